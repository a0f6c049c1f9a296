#include "exec/target.h"

#include "exec/frameworks/allowlist.h"
#include "exec/frameworks/framework.h"
#include "exec/frameworks/options.h"
#include "exec/frameworks/settings.h"
#include "exec/fused/passes.h"
#include "exec/native.h"

#include <string.h>

static bool is_named(const char *text, size_t length, const char *name) {
    return strlen(name) == length && strncmp(text, name, length) == 0;
}

static bool check_device(const char *target, DeviceKind device, Error *error) {
    size_t length = strcspn(target, ":");
    if (device == DEVICE_KIND_COUNT)
        return error_set(
            error, "unknown device in target '%s': use :cuda, :ptx, :cpu, or no suffix", target);
    return device != DEVICE_PTX || is_named(target, length, "native") ||
           is_named(target, length, "torch") ||
           error_set(error, "only native and torch have a :ptx target: use %.*s:cpu or :cuda",
                     (int)length, target);
}

// Without a suffix, --eager-device asks for the GPU: on the CPU alone it would compare nothing new.
static bool check_eager_device(const TargetOptions *options, bool is_native, DeviceKind *device,
                               Error *error) {
    const char *asked = options->eager_device;
    if (!asked)
        return true;
    if (strcmp(asked, "cpu") != 0 && strcmp(asked, "cuda") != 0)
        return error_set(error, "--eager-device is cpu or cuda, not '%s'", asked);
    if (strcmp(asked, "cuda") == 0 && (is_native || *device == DEVICE_CPU || *device == DEVICE_PTX))
        return error_set(error, "the eager side of this target runs on the CPU: to compare two "
                                "devices, give --eager-device cpu and a :cuda target");
    *device = *device == DEVICE_ANY ? DEVICE_CUDA : *device;
    return true;
}

static const char *framework_option(const TargetOptions *options) {
    if (options->python)
        return "--python";
    if (options->worker)
        return "--worker";
    if (options->backend)
        return "--backend";
    if (options->mode)
        return "--mode";
    if (options->label)
        return "--label";
    return options->option_count > 0 ? "--option" : NULL;
}

static Target *open_native(const TargetOptions *options, DeviceKind device, Error *error) {
    const char *stray = framework_option(options);
    if (stray) {
        error_set(error, "%s does not apply to the native target: drop it, or use --target torch",
                  stray);
        return NULL;
    }
    return native_target_open(&(NativeOptions){.device = device, .passes = options->passes}, error);
}

static Target *open_framework(const TargetOptions *options, Error *error) {
    if (options->passes) {
        error_set(error, "--passes applies to the native target only: drop it, or set the "
                         "compiler's own switches with --option KEY=VALUE");
        return NULL;
    }
    return framework_target_open(options, error);
}

Target *target_open(const TargetOptions *options, Error *error) {
    const char *target = options->target ? options->target : options->worker ? "worker" : "native";
    size_t length = strcspn(target, ":");
    bool is_native = is_named(target, length, "native");
    Dialect dialect;
    if (strchr(target, ',')) {
        error_set(error, "only `unfuse check` takes several targets: name one");
        return NULL;
    }
    if (!is_native && !dialect_find(target, &dialect) && !options->worker) {
        error_set(
            error,
            "unknown target '%s': use native, torch, jax or tf, with :cuda, :ptx or :cpu to choose "
            "the device",
            target);
        return NULL;
    }
    DeviceKind device = device_of_target(target);
    if (!check_device(target, device, error) ||
        !check_eager_device(options, is_native, &device, error))
        return NULL;
    return is_native ? open_native(options, device, error) : open_framework(options, error);
}

TargetOptions target_options_for(const TargetOptions *options, const char *target, Arena *arena) {
    Dialect dialect;
    if (!dialect_find(target, &dialect))
        return (TargetOptions){
            .target = target, .passes = options->passes, .eager_device = options->eager_device};
    TargetOptions chosen = *options;
    const char **kept = ARENA_ARRAY(arena, const char *, options->option_count);
    chosen.target = target;
    chosen.passes = NULL;
    chosen.mode = dialect == DIALECT_TORCH ? options->mode : NULL;
    chosen.options = kept;
    chosen.option_count = 0;
    for (int i = 0; i < options->option_count; i++)
        if (option_belongs_to(options->options[i], dialect))
            kept[chosen.option_count++] = options->options[i];
    return chosen;
}

const Graph *target_apply_settings(const Target *target, const Graph *graph, Arena *arena) {
    for (int i = 0; i < target->setting_count; i++)
        graph =
            graph_with_setting(graph, target->settings[i].key, target->settings[i].value, arena);
    return graph;
}

// A target skips the settings of other targets, so a misspelt prefix would go unnoticed.
static bool check_setting(const Setting *setting, Error *error) {
    static const char *const OWNERS[] = {"autocast", "native", "torch",    "inductor", "jax",
                                         "tf",       "xla",    "grappler", "worker"};
    const char *key = setting->key;
    if (strcmp(key, EAGER_DEVICE_KEY) == 0)
        return strcmp(setting->value, "cpu") == 0 || strcmp(setting->value, "default") == 0 ||
               error_set(error, "%s is cpu or default, not %s", key, setting->value);
    for (int i = 0; i < COUNT_OF(OWNERS); i++)
        if (is_named(key, strcspn(key, "."), OWNERS[i]))
            return true;
    return error_set(error,
                     "no target reads the setting %s: a key starts with native., torch., "
                     "inductor., jax., tf., xla., grappler. or worker.",
                     key);
}

bool target_accepts(const Target *target, const Graph *graph, Error *error) {
    for (int i = 0; i < graph->setting_count; i++)
        if (!check_setting(&graph->settings[i], error))
            return false;
    if (!allowlist_check(target, graph, error))
        return false;
    Error reason;
    if (!dialect_accepts(target->dialect, graph, &reason))
        return error_set(error,
                         "%s cannot run %s: use --target torch, or see `unfuse ops --target %s`",
                         target->name, reason.message, DIALECT_NAMES[target->dialect]);
    if (target->is_framework)
        return true;
    for (int i = 0; i < graph->node_count; i++) {
        const Op *op = graph->nodes[i].call.op;
        if (op && op->framework_only)
            return error_set(error,
                             "%s cannot run '%s', which only a framework computes: use "
                             "--target torch",
                             target->name, op->name);
    }
    const char *feature = NULL;
    if (graph_is_opaque(graph))
        feature = "values that only a framework computes";
    else if (graph_setting(graph, "autocast"))
        feature = "autocast";
    else if (graph->earlier_call_count > 0)
        feature = "earlier calls";
    for (Ref ref = 0; !feature && ref < graph->step_count; ref++)
        if (graph->steps[ref].elements > graph->limits.elements)
            feature = "so large a convolution or product";
    if (feature)
        return error_set(error, "%s cannot run a graph with %s: use --target torch", target->name,
                         feature);
    Rewrites passes = 0;
    return passes_of_graph(graph, &passes, error);
}
