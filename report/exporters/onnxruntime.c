// A case as a script for ONNX Runtime.
#include "exec/frameworks/onnxruntime/onnxruntime.h"
#include "exec/frameworks/settings.h"
#include "report/exporters/arrays.h"
#include "report/exporters/exporter.h"
#include "report/exporters/inputs.h"

#include <ctype.h>
#include <string.h>

extern const char EMBEDDED_BUILDER_PY[];

#define FIRST_IMPORT "from __future__ import annotations\n"

static void print_model(const Script *script) {
    const Framework *framework = script->framework;
    fprintf(script->file, "%s\n\n%s\narrays = {\n",
            strstr(EMBEDDED_BUILDER_PY, FIRST_IMPORT) + strlen(FIRST_IMPORT),
            framework->source(framework, script->graph, (PythonStyle){"cpu"}, script->arena));
    for (int i = 0; i < script->graph->node_count; i++) {
        const Node *node = &script->graph->nodes[i];
        if (!node_is_input(node) || node->input.is_scalar)
            continue;
        fprintf(script->file, "    \"%s\": ", python_name(script->graph, i, script->arena));
        export_py_numpy_array(script->graph, i, script->arena, script->file);
        fputs(",\n", script->file);
    }
    fputs("}\nmodel = build(f, arrays, WEIGHTS)\nprint(onnx.printer.to_text(model), flush=True)\n",
          script->file);
}

// Optimizers have names that start with a capital, and our own switches do not.
static const char *disabled_text(const Script *script) {
    const char *names = "", *key = NULL;
    json_t *value = NULL;
    json_object_foreach (script->settings, key, value) {
        const char *name = settings_after_prefix(key, ONNXRUNTIME_PREFIX);
        if (name && isupper((unsigned char)*name) && json_is_false(value))
            names =
                python_append(names, arena_format(script->arena, "\"%s\"", name), script->arena);
    }
    return names;
}

static const char *run_text(const Script *script, bool optimizes, const char *device) {
    bool allows_tf32 =
        !json_is_false(json_object_get(script->settings, script->framework->tf32_key));
    const char *provider =
        strcmp(device, "cpu") == 0
            ? "\"CPUExecutionProvider\""
            : arena_format(script->arena, "(\"CUDAExecutionProvider\", {\"use_tf32\": %d})",
                           allows_tf32);
    return arena_format(script->arena, "run(ort.GraphOptimizationLevel.ORT_%s_ALL, %s)",
                        optimizes ? "ENABLE" : "DISABLE", provider);
}

static void print_script(const Script *script) {
    FILE *file = script->file;
    fputs(FIRST_IMPORT, file);
    script_print_start(script, "");
    fputs("import onnx\nimport onnxruntime as ort", file);
    print_model(script);
    fprintf(file,
            "\ndef run(level, provider):\n"
            "    options = ort.SessionOptions()\n"
            "    options.graph_optimization_level, options.intra_op_num_threads = level, 1\n"
            "    session = ort.InferenceSession(model.SerializeToString(), options, [provider], "
            "disabled_optimizers=[%s])\n"
            "    feed = {name: x for name, x in arrays.items() if name not in WEIGHTS}\n"
            "    return [np.asarray(y) for y in session.run(None, feed)]\n",
            disabled_text(script));
    arrays_print_helpers(script);
    bool optimizes = strcmp(framework_backend(script->framework, script->graph), "eager") != 0;
    const char *compiled = run_text(script, optimizes, script->device);
    fprintf(file,
            "\nnp.seterr(all=\"ignore\")\nnp.set_printoptions(floatmode=\"unique\")\n"
            "eager = %s\nprint(\"unoptimized\", eager, flush=True)\n",
            run_text(script, false, script->eager_device));
    script_print_compiling(script);
    fprintf(file, "compiled = %s\nprint(\"optimized  \", compiled)\n", compiled);
    arrays_print_verdict(script, compiled);
}

static void write_table_note(const Repro *repro, const Graph *graph, FILE *file) {
    (void)repro, (void)graph;
    fputs(
        "\nEager is the session with ORT_DISABLE_ALL. The range allows for approximate functions, "
        "moved scales and algebraic rewrites.\n\n",
        file);
}

const Exporter ONNXRUNTIME_EXPORTER = {"onnxruntime",
                                       print_script,
                                       .needs = "onnx and onnxruntime",
                                       .shows = "unoptimized and optimized",
                                       .environment = "python -m pip freeze",
                                       write_table_note};
