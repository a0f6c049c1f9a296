#include "fuzz/probe.h"

#include "ir/edit.h"
#include "ir/evaluate.h"

#include <string.h>

enum { PROBES_A_ROUND = 24 };

// The ops that the diverging observation depends on, in order. Gives how many.
static int find_path(const Trial *trial, int *path, Arena *arena) {
    const Graph *graph = trial->graph;
    const Observation *seen = &graph->observations[trial->judgement.observation];
    int *map = ARENA_ARRAY(arena, int, graph->node_count);
    graph_prune(graph, &seen->node, 1, arena, map);
    int count = 0;
    for (int node = 0; node < graph->node_count; node++)
        if (map[node] != NO_NODE && !node_is_input(&graph->nodes[node]))
            path[count++] = node;
    return count;
}

static bool run_prefixes(Lab *lab, const Graph *graph, const int *nodes, int count, Probe *probes,
                         Arena *arena, Error *error) {
    const Graph *prefixes[PROBES_A_ROUND] = {0};
    for (int i = 0; i < count; i++)
        prefixes[i] = graph_prefix(graph, nodes[i], arena);
    const Trial *trials = lab_run_only(lab, prefixes, count, arena, error);
    for (int i = 0; trials && i < count; i++)
        if (trials[i].eager.status == RUN_OK && trials[i].fused.status == RUN_OK)
            probes[nodes[i]] = (Probe){trials[i].eager.observed, trials[i].fused.observed};
    return trials != NULL;
}

static bool differs(const Probe *probe) {
    const Observed *eager = probe->eager, *fused = probe->fused;
    if (!eager || eager->dtype != fused->dtype ||
        !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return eager != NULL;
    size_t size = dtype_bytes(eager->dtype, shape_elements(&eager->layout.shape));
    return size > 0 && memcmp(eager->data, fused->data, size) != 0;
}

Probe *probe_case(Lab *lab, const Trial *trial, Arena *arena, Error *error) {
    const Graph *graph = trial->graph;
    Probe *probes = ARENA_ARRAY(arena, Probe, graph->node_count);
    int *path = ARENA_ARRAY(arena, int, graph->node_count);
    for (int length = find_path(trial, path, arena); length > 0;) {
        int count = length < PROBES_A_ROUND ? length : PROBES_A_ROUND;
        int places[PROBES_A_ROUND] = {0}, nodes[PROBES_A_ROUND] = {0};
        for (int i = 0; i < count; i++) {
            places[i] = (i + 1) * length / count - 1;
            nodes[i] = path[places[i]];
        }
        if (!run_prefixes(lab, graph, nodes, count, probes, arena, error))
            return NULL;
        int first = 0;
        while (first < count && !differs(&probes[nodes[first]]))
            first++;
        if (first == count)
            break;
        int start = first ? places[first - 1] + 1 : 0;
        path += start;
        length = places[first] - start;
    }
    return probes;
}

static const void *eager_value(const Trial *trial, const Probe *probes, int index, Arena *arena) {
    const Node *node = &trial->graph->nodes[index];
    if (probes[index].eager)
        return probes[index].eager->data;
    const Step *step = &trial->graph->steps[node->step];
    if (step->opaque)
        return NULL;
    void *data = arena_alloc_raw(arena, dtype_bytes(step->dtype, step->elements));
    dtype_store_all(step->dtype, data, step->elements,
                    evaluate(evaluation_new(trial->graph, arena), node->step));
    return data;
}

static bool add_stand_in(Edit *edit, const Trial *trial, const Probe *probes, int index) {
    const Node *node = &edit->source->nodes[index];
    Input input = node->input;
    if (!input.is_scalar) {
        input = (Input){.dtype = node->dtype, .layout = layout_contiguous(&node->layout.shape)};
        input.data = eager_value(trial, probes, index, edit->graph->arena);
        if (!input.data)
            return false;
    }
    Error refused;
    edit->map[index] = graph_add_input(edit->graph, node->name, &input, &refused);
    return edit->map[index] != NO_NODE;
}

Graph *probe_cut(const Trial *trial, const Probe *probes, int node, int depth, Arena *arena) {
    const Graph *graph = trial->graph;
    // How many ops back from here the cut reaches, plus 1; 0 for a node outside it.
    int *reach = ARENA_ARRAY(arena, int, graph->node_count);
    reach[node] = depth + 2;
    for (int n = node; n >= 0; n--) {
        if (reach[n] < 2 || node_is_input(&graph->nodes[n]))
            continue;
        for (int i = 0; i < node_operand_count(&graph->nodes[n]); i++) {
            int operand = node_operand(&graph->nodes[n], i);
            reach[operand] = reach[operand] < reach[n] ? reach[n] - 1 : reach[operand];
        }
    }
    Edit edit = edit_start(graph, arena);
    Error refused;
    for (int n = 0; n <= node; n++) {
        bool is_kept = reach[n] > 1 && !node_is_input(&graph->nodes[n]);
        if (is_kept ? !edit_copy(&edit, n, &refused)
                    : reach[n] && !add_stand_in(&edit, trial, probes, n))
            return NULL;
    }
    return edit_finish(&edit, &edit.map[node], 1, &refused);
}
