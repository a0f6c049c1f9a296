// A case as a script for JAX or TensorFlow.
#include "exec/frameworks/settings.h"
#include "exec/frameworks/xla/print_function.h"
#include "report/exporters/arrays.h"
#include "report/exporters/exporter.h"
#include "report/exporters/inputs.h"

#include <string.h>

static bool is_jax(const Script *script) { return xla_is_jax(&script->framework->dialect); }

static bool has_backend(const Script *script, const char *backend) {
    return strcmp(framework_backend(script->framework, script->graph), backend) == 0;
}

// The settings under `prefix`, as the items of a dict. NULL if there are none.
static const char *options_text(const Script *script, const char *prefix, const char *lead) {
    const char *items = NULL, *key = NULL;
    json_t *value = NULL;
    json_object_foreach (script->settings, key, value) {
        const char *name = settings_after_prefix(key, prefix);
        if (name)
            items = arena_format(script->arena, "%s%s\"%s%s\": %s", items ? items : "",
                                 items ? ", " : "", lead, name, script_value(script, value));
    }
    return items;
}

static bool has_bfloat16_input(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (node_is_input(&graph->nodes[i]) && graph->nodes[i].dtype == DTYPE_BF16)
            return true;
    return false;
}

static void print_imports(const Script *script, const char *functions) {
    FILE *file = script->file;
    fputs(strncmp(functions, "def f(", strlen("def f(")) ? XLA_PYTHON_FIRST_IMPORT : "", file);
    script_print_start(script, "");
    if (!is_jax(script))
        fputs("import os\nos.environ.pop(\"TF_XLA_FLAGS\", None)  # it may name a cache\n", file);
    const char *flags = options_text(script, "xla.", "xla_");
    if (flags && !is_jax(script))
        fprintf(
            file,
            "flags = {%s}\n"
            "os.environ[\"XLA_FLAGS\"] = \" \".join(f\"--{k}={v}\" for k, v in flags.items())\n",
            flags);
    fprintf(file, "%s%s", xla_python_imports(&script->framework->dialect),
            has_bfloat16_input(script->graph) ? "from ml_dtypes import bfloat16\n" : "");
}

static void print_modes(const Script *script) {
    const char *grappler = options_text(script, "grappler.", "");
    fputs(is_jax(script) ? "jax.config.update(\"jax_enable_x64\", True)\n"
                           "jax.config.update(\"jax_enable_compilation_cache\", False)\n"
                         : "",
          script->file);
    if (json_is_false(json_object_get(script->settings, script->framework->tf32_key)))
        fputs(is_jax(script) ? "jax.config.update(\"jax_default_matmul_precision\", \"highest\")\n"
                             : "tf.config.experimental.enable_tensor_float_32_execution(False)\n",
              script->file);
    if (grappler && !is_jax(script))
        fprintf(script->file, "tf.config.optimizer.set_experimental_options({%s})\n", grappler);
}

// Gives the names of the inputs.
static const char *print_inputs(const Script *script) {
    const char *names = "";
    for (int i = 0; i < script->graph->node_count; i++) {
        const Node *node = &script->graph->nodes[i];
        if (!node_is_input(node) || node->input.is_scalar)
            continue;
        const char *name = python_name(script->graph, i, script->arena);
        fprintf(script->file, "        %s = %s(", name,
                is_jax(script) ? "jnp.asarray" : "tf.constant");
        export_py_numpy_array(script->graph, i, script->arena, script->file);
        fputs(")\n", script->file);
        names = arena_format(script->arena, "%s%s%s", names, *names ? ", " : "", name);
    }
    return names;
}

static void print_run_function(const Script *script) {
    fprintf(script->file, "def run(function, device):\n    with %s:\n",
            is_jax(script) ? "jax.default_device(jax.devices(device)[0])" : "tf.device(device)");
    const char *names = print_inputs(script);
    fprintf(script->file, "        return [np.asarray(%s) for t in [*function(%s)%s%s]]\n",
            is_jax(script) ? "t" : "t.numpy()", names, *names ? ", " : "", names);
}

static const char *optimized_text(const Script *script) {
    if (has_backend(script, "eager"))
        return "f";
    if (!is_jax(script))
        return has_backend(script, "xla") ? "tf.function(f, jit_compile=True, autograph=False)"
                                          : "tf.function(f, autograph=False)";
    const char *flags = options_text(script, "xla.", "xla_");
    return flags ? arena_format(script->arena, "jax.jit(f, compiler_options={%s})", flags)
                 : "jax.jit(f)";
}

static const char *device_text(const Script *script, const char *device) {
    if (is_jax(script))
        return device;
    return strcmp(device, "cpu") == 0 ? "/CPU:0" : "/GPU:0";
}

static void print_runs(const Script *script) {
    FILE *file = script->file;
    int outputs = script->graph->output_count;
    const char *device = device_text(script, script->device);
    fprintf(file,
            "np.seterr(all=\"ignore\")\nnp.set_printoptions(floatmode=\"unique\")\n"
            "eager = run(f, \"%s\")\nprint(\"eager   \", eager[:%d], flush=True)\n",
            device_text(script, script->eager_device), outputs);
    script_print_compiling(script);
    fprintf(file,
            "optimized = %s\ncompiled = run(optimized, \"%s\")\n"
            "print(\"compiled\", compiled[:%d])\n",
            optimized_text(script), device, outputs);
    arrays_print_verdict(script, arena_format(script->arena, "run(optimized, \"%s\")", device));
}

static void print_script(const Script *script) {
    const char *functions =
        xla_python_functions(script->graph, &script->framework->dialect, false, script->arena);
    print_imports(script, functions);
    print_modes(script);
    fprintf(script->file, "\n%s\n", functions);
    print_run_function(script);
    arrays_print_helpers(script);
    fputc('\n', script->file);
    print_runs(script);
}

static void write_table_note(const Repro *repro, const Graph *graph, FILE *file) {
    (void)repro, (void)graph;
    fputs("\nThe range allows for flushed subnormals, excess precision and algebraic rewrites.\n\n",
          file);
}

const Exporter JAX_EXPORTER = {"jax",
                               print_script,
                               .needs = "JAX",
                               .shows = "eager and compiled",
                               .environment =
                                   "python -c 'import jax; jax.print_environment_info()'",
                               write_table_note};

const Exporter TF_EXPORTER = {"tf",
                              print_script,
                              .needs = "TensorFlow",
                              .shows = "eager and compiled",
                              .environment = "python -m pip freeze",
                              write_table_note};
