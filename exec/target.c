#include "exec/target.h"

#include "exec/frameworks/allowlist.h"
#include "exec/frameworks/list.h"
#include "exec/frameworks/settings.h"
#include "exec/fused/passes.h"

#include <string.h>
#include <xxhash.h>

const Graph *target_apply_settings(const Target *target, const Graph *graph, Arena *arena) {
    for (int i = 0; i < target->setting_count; i++)
        graph =
            graph_with_setting(graph, target->settings[i].key, target->settings[i].value, arena);
    return graph;
}

// A target skips the settings of other targets, so a misspelt prefix would go unnoticed.
static bool check_setting(const Setting *setting, Error *error) {
    const char *key = setting->key;
    if (strcmp(key, EAGER_DEVICE_KEY) == 0)
        return strcmp(setting->value, "cpu") == 0 || strcmp(setting->value, "default") == 0 ||
               error_set(error, "%s is cpu or default, not %s", key, setting->value);
    const OptionPrefix *prefix = framework_option_prefix(key);
    if (strcmp(key, "autocast") == 0 || settings_after_prefix(key, "native.") ||
        settings_after_prefix(key, "worker.") || strcmp(prefix->written, prefix->stored) == 0)
        return true;
    return error_set(error,
                     "no target reads the setting %s: a key starts with a target's name, or with "
                     "inductor., xla., grappler. or worker.",
                     key);
}

uint32_t target_feature(const char *name) { return (uint32_t)XXH3_64bits(name, strlen(name)); }

// Frozen weights go to oneDNN with the pointwise ops that follow, which then flush subnormals as it
// does. REWRITE_MOVED_SCALES would cover folded factors too, but also hide real faults.
Profiles target_profiles(const Target *target, const Graph *graph) {
    Profiles profiles = target->profiles;
    Setting freezing = target->freezing;
    if (freezing.key && strcmp(settings_value(graph, freezing.key, ""), freezing.value) == 0)
        profiles.fused |= REWRITE_BIT(REWRITE_FLUSH_F32);
    return profiles;
}

bool target_accepts(const Target *target, const Graph *graph, Error *error) {
    for (int i = 0; i < graph->setting_count; i++)
        if (!check_setting(&graph->settings[i], error))
            return false;
    if (!allowlist_check(graph, target->settings, target->setting_count, error))
        return false;
    Error reason;
    if (target->dialect && !dialect_accepts(target->dialect, graph, &reason))
        return error_set(error,
                         "%s cannot run %s: use --target torch, or see `unfuse ops --target %s`",
                         target->name, reason.message, target->dialect->name);
    if (dialect_can(target->dialect, CAN_OPAQUE))
        return true;
    for (int i = 0; i < graph->node_count; i++) {
        const Op *op = graph->nodes[i].call.op;
        if (op && op_needs_framework(op))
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
