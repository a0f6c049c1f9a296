#include "report/exporters/script.h"

#include "db/json.h"
#include "exec/frameworks/allowlist.h"
#include "oracle/difference.h"
#include "oracle/profile/allowances.h"
#include "report/exporters/inputs.h"

#include <stdlib.h>
#include <string.h>

enum { CHILD_SECONDS = 600 };

bool script_crosses_devices(const Script *script) {
    return strcmp(script->device, script->eager_device) != 0;
}

// Hardware hides these faults, and PyTorch's allocator would hide them from the sanitizer.
static void print_sanitizer(const Script *script, const char *tool) {
    fprintf(script->file,
            "\nif sys.argv[1:] != [\"child\"]:  # the fault need not change a value\n"
            "    os.environ[\"PYTORCH_NO_CUDA_MEMORY_CACHING\"] = \"1\"\n"
            "    command = [\"compute-sanitizer\", \"--tool=%s\", \"--error-exitcode=1\"]\n"
            "    sys.exit(subprocess.run([*command, sys.executable, __file__, "
            "\"child\"]).returncode != 0)\n\n",
            tool);
}

// The worker lists these after the versions, as NAME=VALUE (unfuse_worker/variables.py).
static const char *recorded_variables(const Script *script) {
    static const char *const NAMES[] = {"ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA",
                                        "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "MKL_CBWR"};
    const char *lines = "";
    for (int i = 0; script->versions && i < COUNT_OF(NAMES); i++) {
        const char *item = strstr(script->versions, arena_format(script->arena, "%s=", NAMES[i]));
        char value[32];
        if (item && sscanf(item, "%*[^=]=%31[A-Za-z0-9_]", value) == 1)
            lines = arena_format(script->arena, "%sos.environ[\"%s\"] = \"%s\"\n", lines, NAMES[i],
                                 value);
    }
    return lines;
}

// A database may come from anyone, and its script is made to be run.
static void print_setting_guards(const Script *script) {
    const Graph *graph = script->graph;
    for (const Setting *each = graph->settings; each < graph->settings + graph->setting_count;
         each++)
        if (!allowlist_has(each))
            fprintf(script->file,
                    "sys.exit(\"%s=%s may start a program or write a file: if you trust it, delete "
                    "this line\")\n",
                    each->key, each->value);
}

void script_print_start(const Script *script, const char *setup) {
    static const char *const SANITIZERS[SYMPTOM_COUNT] = {[SYMPTOM_OUT_OF_BOUNDS] = "memcheck",
                                                          [SYMPTOM_UNWRITTEN] = "initcheck",
                                                          [SYMPTOM_RACE] = "racecheck"};
    const char *tool = strcmp(script->device, "cpu") == 0 ? NULL : SANITIZERS[script->symptom];
    bool runs_in_child = script->symptom == SYMPTOM_SIGNAL || script->symptom == SYMPTOM_TIMEOUT;
    const char *variables = recorded_variables(script);
    fprintf(script->file, "import %s%ssys%s\n", *setup || tool || *variables ? "os, " : "",
            tool || runs_in_child ? "subprocess, " : "", *setup ? ", tempfile" : "");
    print_setting_guards(script);
    fputs("sys.excepthook = lambda *e: (sys.__excepthook__(*e), sys.exit(125))  # cannot tell\n",
          script->file);
    if (export_py_has_nonfinite(script->graph))
        fputs("from math import inf, nan\n", script->file);
    if (tool)
        print_sanitizer(script, tool);
    if (runs_in_child)
        fprintf(script->file,
                "\nif sys.argv[1:] != [\"child\"]:  # the fault ends or hangs its process\n"
                "    sys.excepthook = sys.__excepthook__\n"
                "    status = subprocess.run([sys.executable, __file__, \"child\"], timeout=%d)"
                ".returncode\n"
                "    sys.exit(status if status in (0, 125) else f\"exit status {status}\")\n\n",
                CHILD_SECONDS);
    fprintf(script->file, "%s%s", variables, setup);
}

void script_print_compiling(const Script *script) {
    if (script->symptom == SYMPTOM_EXCEPTION)
        fputs("sys.excepthook = sys.__excepthook__  # from here on, an exception is the fault\n",
              script->file);
}

// The strings of settings_to_json need no escapes.
const char *script_value(const Script *script, json_t *value) {
    if (json_is_boolean(value))
        return json_is_true(value) ? "True" : "False";
    if (json_is_null(value))
        return "None";
    char *dump = json_dumps(value, JSON_ENCODE_ANY);
    const char *text = arena_string(script->arena, dump);
    free(dump);
    return text;
}

bool script_has_halves(const Script *script) {
    const Graph *graph = script->graph;
    for (int i = 0; i < graph->node_count; i++)
        if (dtype_is_half(graph->nodes[i].dtype))
            return true;
    return false;
}

// Results rarely stray across a whole envelope, and a wrong one may lie just outside it, so half
// the width is allowed. One that is only a few units wide is all in use.
static double allowance(DType dtype, const Envelope *envelope) {
    Envelope stored = envelope_stored(dtype, envelope);
    if (!envelope_has_interval(&stored))
        return 0;
    double low = envelope_finite_low(&stored);
    double high = envelope_finite_high(&stored);
    double width = (high - low) / fmax(fabs(low), fabs(high));
    return fmin(width, fmax(width / 2, ldexp(8, -DTYPES[dtype].precision)));
}

static double rounding_tolerance(const Script *script) {
    const Graph *graph = script->graph;
    double gross = difference_share(script_has_halves(script));
    if (graph_is_opaque(graph))
        return gross;
    Rewrites profile =
        framework_profiles(script->framework,
                           strcmp(script->device, "cuda") == 0 ? DEVICE_CUDA : DEVICE_CPU)
            .fused;
    Propagation *propagation = propagation_new(graph, profile_of(profile), script->arena);
    double widest = 0;
    for (int i = 0; i < graph->observation_count; i++) {
        const Step *step = &graph->steps[graph->observations[i].step];
        const Envelope *envelopes = propagate(propagation, graph->observations[i].step);
        for (int64_t k = 0; dtype_is_float(step->dtype) && k < step->elements; k++)
            widest = fmax(widest, allowance(step->dtype, &envelopes[k]));
    }
    return fmin(widest * 1.05, gross); // it is printed to two digits
}

double script_tolerance(const Script *script) {
    double eager = strtod(field_text(script->worst, "eager"), NULL);
    double fused = strtod(field_text(script->worst, "fused"), NULL);
    double seen = fabs(eager - fused) / fmax(fabs(eager), fabs(fused));
    // Printed with few digits, two neighbours can look twice as far apart as they are.
    return fmin(rounding_tolerance(script), seen > 0 ? seen / 2.5 : HUGE_VAL);
}
