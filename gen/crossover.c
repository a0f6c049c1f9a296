// Splices two graphs.
#include "gen/replay.h"

// The node after which `ops` calls have been made, or the end.
static int position_after(const Graph *graph, int ops) {
    int position = 0;
    for (; position < graph->node_count && ops > 0; position++)
        ops -= !node_is_input(&graph->nodes[position]);
    return position;
}

// Stands in for a value from before the cut: the draft's own for the first, else a new input.
static int stand_in(Replay *replay, int index, bool *joined) {
    Draft *draft = replay->draft;
    const Node *node = &replay->edit.source->nodes[index];
    int own = *joined || node->input.is_scalar || node_is_mask_or_index(node)
                  ? NO_NODE
                  : draft_pick_node(draft, NULL);
    *joined |= own != NO_NODE;
    if (own != NO_NODE || node_is_input(node))
        return own != NO_NODE ? own : replay_input(replay, index);
    DType dtype = draft->options.dtypes & DTYPE_BIT(node->dtype) ? node->dtype : draft->style.dtype;
    return draft_add_input(draft, dtype, &node->layout.shape, RANGE_ANY);
}

// The head of one parent, then a run of the other's calls, which goes on from the head's values.
static Graph *splice(Draft *draft, const Graph *first, const Graph *second, Arena *arena) {
    Random *random = draft->random;
    int wanted = draft->style.op_count, available = graph_op_count(second);
    int head = 1 + random_below(random, wanted - 1 < graph_op_count(first) ? wanted - 1
                                                                           : graph_op_count(first));
    Replay replay = replay_start(draft, first);
    for (int i = 0, end = position_after(first, head); i < end; i++)
        replay.edit.map[i] = replay_node(&replay, i);
    replay_keep_outputs(&replay, 0.7);
    int tail = wanted > head ? wanted - head : 1,
        skipped = random_below(random, available - tail + 1);
    int start = position_after(second, skipped), end = position_after(second, skipped + tail);
    replay = replay_start(draft, second);
    bool joined = false;
    for (int i = start; i < end; i++) {
        const Node *node = &second->nodes[i];
        if (node_is_input(node))
            continue;
        for (int j = 0; j < node_operand_count(node); j++)
            if (replay.edit.map[node_operand(node, j)] == NO_NODE)
                replay.edit.map[node_operand(node, j)] =
                    stand_in(&replay, node_operand(node, j), &joined);
        replay.edit.map[i] = replay_node(&replay, i);
    }
    replay_keep_outputs(&replay, 0.7);
    return draft_finish(draft, arena);
}

Graph *gen_crossover(const GenOptions *options, const Graph *first, const Graph *second,
                     Random *random, Arena *arena) {
    Arena *scratch = arena_new();
    Graph *result = NULL;
    for (int attempt = 0; attempt < MUTATION_ATTEMPTS && !result; attempt++) {
        arena_reset(scratch);
        Draft draft = draft_from_parent(options, first, random, scratch);
        Graph *child = splice(&draft, first, second, scratch);
        if (draft_accepts_child(child, first->work > second->work ? first : second, &draft))
            result = graph_clone(child, arena);
    }
    arena_free(scratch);
    return result;
}
