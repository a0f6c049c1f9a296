#include "analysis/prefix_probe.h"

#include "ir/edit.h"
#include "oracle/judge/tensor_difference.h"

typedef struct {
    Runner *runner;
    const Trial *trial;
    Arena *arena;
    Error *error;
    Probe *probes;
    int *path, length; // the ops that the diverging observation depends on, in order
} Prober;

static Prober prober_start(Runner *runner, const Trial *trial, Arena *arena, Error *error) {
    const Graph *graph = trial->graph;
    Prober prober = {runner,
                     trial,
                     arena,
                     error,
                     ARENA_ARRAY(arena, Probe, graph->node_count),
                     ARENA_ARRAY(arena, int, graph->node_count)};
    int *map = ARENA_ARRAY(arena, int, graph->node_count);
    graph_prune(graph, &graph->observations[trial->judgement.observation].node, 1, arena, map);
    for (int node = 0; node < graph->node_count; node++)
        if (map[node] != NO_NODE && !node_is_input(&graph->nodes[node]))
            prober.path[prober.length++] = node;
    return prober;
}

static bool run_prefixes(Prober *prober, const int *nodes, int count) {
    Arena *scratch = arena_new();
    const Graph **prefixes = ARENA_ARRAY(scratch, const Graph *, count);
    for (int i = 0; i < count; i++)
        prefixes[i] = graph_prefix(prober->trial->graph, nodes[i], scratch);
    const Trial *trials = runner_run_only(prober->runner, prefixes, count, scratch, prober->error);
    for (int i = 0; trials && i < count; i++)
        if (trials[i].eager.status == RUN_OK && trials[i].fused.status == RUN_OK)
            prober->probes[nodes[i]] =
                (Probe){observed_copy(trials[i].eager.observed, 1, prober->arena),
                        observed_copy(trials[i].fused.observed, 1, prober->arena)};
    arena_free(scratch);
    return trials != NULL;
}

Probe *probe_case(Runner *runner, const Trial *trial, Arena *arena, Error *error) {
    Prober prober = prober_start(runner, trial, arena, error);
    return run_prefixes(&prober, prober.path, prober.length) ? prober.probes : NULL;
}

static bool probe_once(Prober *prober, int node) {
    return prober->probes[node].eager || node_is_input(&prober->trial->graph->nodes[node]) ||
           run_prefixes(prober, &node, 1);
}

// The first place on the path where the sides differ, given that they do at `last`; -1 on error.
static int bisect(Prober *prober, int last, bool grossly) {
    for (int first = 0; first < last;) {
        int middle = (first + last) / 2, node = prober->path[middle];
        if (!probe_once(prober, node))
            return -1;
        TensorDifference difference =
            tensor_difference_at(prober->trial->judge, node, &prober->probes[node]);
        if (grossly ? difference.gross : difference.differs)
            last = middle;
        else
            first = middle + 1;
    }
    return last;
}

Probe *probe_by_halves(Runner *runner, const Trial *trial, int *gross, Arena *arena, Error *error) {
    Prober prober = prober_start(runner, trial, arena, error);
    *gross = NO_NODE;
    if (prober.length == 0)
        return prober.probes;
    int place = bisect(&prober, prober.length - 1, true);
    if (place < 0 || !probe_once(&prober, prober.path[place]))
        return NULL;
    *gross = prober.path[place];
    const Node *node = &trial->graph->nodes[*gross];
    for (int i = 0; i < node_operand_count(node); i++)
        if (!probe_once(&prober, node_operand(node, i)))
            return NULL;
    return bisect(&prober, place, false) < 0 ? NULL : prober.probes;
}

Snapshots *probe_snapshots(const Graph *graph, const Probe *probes, bool fused, Arena *arena) {
    Snapshots *snapshots = snapshots_new(graph, arena);
    for (int node = 0; node < graph->node_count; node++)
        snapshots_add_result(snapshots, node, fused ? probes[node].fused : probes[node].eager);
    return snapshots;
}
