#include "exec/frameworks/switches.h"

#include <string.h>

Needs machine_offers(const json_t *info) {
    if (strcmp(json_string_value(json_object_get(info, "device")), "cpu") != 0)
        return ON_CUDA;
    bool wide = json_integer_value(json_object_get(info, "vector_bits")) == 512;
    return ON_CPU | (wide ? WITH_AVX512 : 0);
}

Needs graph_offers(const Graph *graph) {
    Needs offers = graph_op_count(graph) > 1 ? WITH_SEVERAL_OPS : 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (dtype_is_half(node->dtype))
            offers |= WITH_HALVES;
        if (node_is_input(node))
            continue;
        Family family = node->call.op->family;
        if (family == FAMILY_CONTRACTION)
            offers |= WITH_CONTRACTION;
        if (family == FAMILY_REDUCTION || family == FAMILY_COMPOSITE)
            offers |= WITH_FOLD;
    }
    return offers;
}

bool switch_could_matter(const Switch *candidate, Needs offers, const Graph *graph) {
    const Setting *setting = &candidate->suspect.setting;
    const char *current = graph_setting(graph, setting->key);
    return !(candidate->needs & ~offers) && !(current && strcmp(current, setting->value) == 0);
}
