#include "exec/frameworks/onnxruntime/onnxruntime.h"

#include "exec/frameworks/settings.h"
#include "exec/frameworks/spelled_function.h"

#include <string.h>

extern const char EMBEDDED_FOR_ONNX_PY[];

static const Syntax SYNTAX = {"np.", "op.cast", "op.constant", .numbers_follow_tensors = true,
                              .helpers = EMBEDDED_FOR_ONNX_PY};

// Many fusions need constant weights, but each input set then takes a session of its own.
static const double WEIGHTS_SHARE = 0.4;

static bool is_first_operand(const Graph *graph, int input) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (!node_is_input(node) && node_first_operand(graph, node) == &graph->nodes[input])
            return true;
    return false;
}

// After f, the names of its arguments that are initializers.
static const char *source(const Framework *self, const Graph *graph, PythonStyle style,
                          Arena *arena) {
    bool has_weights = strcmp(settings_value(graph, ONNXRUNTIME_WEIGHTS_KEY, ""), "true") == 0;
    const char *names = "";
    for (int i = 0; has_weights && i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_input(node) && !node->input.is_scalar && !is_first_operand(graph, i))
            names = python_append(
                names, arena_format(arena, "\"%s\"", python_name(graph, i, arena)), arena);
    }
    return arena_format(arena, "%s\nWEIGHTS = [%s]\n",
                        spelled_function(graph, &self->dialect, &SYNTAX, style.widened, arena),
                        names);
}

// The worker takes no setting but switches.
static const char *allowed_names(const Setting *setting) {
    (void)setting;
    return NULL;
}

// The last to run comes first, since an earlier one may only have made the nodes that it fuses.
static int suspects(const Framework *self, const json_t *info, const Graph *graph, Suspect *list,
                    const char **fallback) {
    *fallback = framework_backend(self, graph);
    const json_t *keys = json_object_get(info, "switches");
    int count = 0;
    for (size_t i = json_array_size(keys); i-- > 0 && count < MAX_SUSPECTS;) {
        const char *key = json_string_value(json_array_get(keys, i));
        // A fusion makes one rewrite, in whichever of our ops its nodes came from.
        if (!graph_setting(graph, key))
            list[count++] = (Suspect){{key, "false"},
                                      key + strlen(ONNXRUNTIME_PREFIX),
                                      .is_one_fault = strstr(key, "Fusion") != NULL};
    }
    return count;
}

static int draw_settings(const json_t *info, Random *random, Setting *settings, int capacity) {
    (void)info;
    if (capacity < 1 || !random_chance(random, WEIGHTS_SHARE))
        return 0;
    settings[0] = (Setting){ONNXRUNTIME_WEIGHTS_KEY, "true"};
    return 1;
}

const Framework ONNXRUNTIME_FRAMEWORK = {
    // The CPU provider has almost no kernels for bf16.
    .dialect = {"onnxruntime", .spelling = onnx_spelling, .without = DTYPE_BIT(DTYPE_BF16),
                .templates = ONNX_TEMPLATES},
    .package = "onnx and onnxruntime",
    .module = "ort.main",
    .audit_module = "ort.audit.main",
    .import_module = "ort.audit.main",
    .model_suffix = ".onnx",
    .python_variable = "UNFUSE_PYTHON_ONNXRUNTIME",
    .source = source,
    .usual_backend = {ONNXRUNTIME_PREFIX "backend", "optimizer"},
    .tf32_key = ONNXRUNTIME_PREFIX "tf32",
    .prefixes = {{ONNXRUNTIME_PREFIX, ONNXRUNTIME_PREFIX}},
    .option_example = "an optimizer to turn off, such as onnxruntime.ConstantFolding=false",
    .allowed_names = allowed_names,
    .rewrites = REWRITE_BIT(REWRITE_ONNX) | REWRITE_BIT(REWRITE_MOVED_SCALES) |
                REWRITE_BIT(REWRITE_ALGEBRA) | REWRITE_BIT(REWRITE_IDENTITIES) |
                REWRITE_BIT(REWRITE_TF32_PRODUCTS),
    .costs = {[DEVICE_CPU] = {8, 12}, [DEVICE_CUDA] = {8, 12}},
    .has_redundant_passes = true,
    .suspects = suspects,
    .draw_settings = draw_settings,
};
