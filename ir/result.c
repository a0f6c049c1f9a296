#include "ir/result.h"

static int storage_of(const Graph *graph, int observation) {
    return graph->nodes[graph->observations[observation].node].storage;
}

Observed observed_expected(const Graph *graph, int observation) {
    const Observation *seen = &graph->observations[observation];
    const Node *node = &graph->nodes[seen->node];
    Observed expected = {.dtype = node->dtype, .layout = node->layout, .storage = observation};
    if (seen->is_input) {
        expected.layout = layout_contiguous(&SHAPE(layout_extent(&node->layout)));
        return expected;
    }
    // Input buffers go first, and they stand after the outputs.
    for (int i = 0; i < graph->observation_count; i++) {
        expected.storage = (i + graph->output_count) % graph->observation_count;
        if (storage_of(graph, expected.storage) == node->storage)
            break;
    }
    return expected;
}
