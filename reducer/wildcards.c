// Finds the ops of a reduced graph that only have to be there, whichever they are.
#include "reducer/reducer.h"

#include "ir/eval/evaluate.h"
#include "ir/kin.h"
#include "ir/op_table.h"
#include "reducer/revision.h"

#include <string.h>

enum { SWAPS_PER_OP = 3 };

typedef struct {
    const Op *op;
    int nodes, steps;
} Swap;

static bool is_operand(const Param *param, const Arg *arg) {
    return param_takes_tensors(param) && arg->kind != ARG_NONE;
}

// Operands go over by position and other arguments by name. What is still missing gets its default
// or the row's first choice.
static bool adapt_call(const Call *old, const Op *op, Call *call) {
    *call = (Call){.op = op, .in_place = old->in_place, .pick = op->results ? old->pick : 0};
    op_default_args(op, call->args);
    for (int i = 0, next = 0; i < op->param_count; i++) {
        const Param *param = &op->params[i];
        int namesake = op_param(old->op, param->name);
        if (param_takes_tensors(param) && !param->has_default) {
            while (next < old->op->param_count &&
                   !is_operand(&old->op->params[next], &old->args[next]))
                next++;
            if (next == old->op->param_count)
                return false;
            call->args[i] = old->args[next++];
        } else if (namesake >= 0 && old->args[namesake].kind != ARG_NONE) {
            call->args[i] = old->args[namesake];
        } else if (!param->has_default && param->choice_count > 0) {
            call->args[i] = param->choices[0];
        }
    }
    return true;
}

static bool is_view(const Graph *graph, int node) {
    return graph->nodes[node].storage != node && !graph->nodes[node].call.in_place;
}

// A swap tells something only if it is another op in the same role. The same view under another
// name is no other op, and one that does nothing is none at all.
static bool plays_same_role(const Graph *graph, int node, const Graph *swapped, int new_node) {
    const Node *old = &graph->nodes[node], *new = &swapped->nodes[new_node];
    if (new->dtype != old->dtype || (new->doubtful && !old->doubtful) ||
        is_view(graph, node) != is_view(swapped, new_node))
        return false;
    const Node *operand = node_operand_count(new) ? &swapped->nodes[node_operand(new, 0)] : NULL;
    if (is_view(graph, node))
        return !layout_equal(&new->layout, &old->layout) &&
               !layout_equal(&new->layout, &operand->layout);
    return shape_equal(&new->layout.shape, &old->layout.shape) &&
           (!operand || new->step != operand->step);
}

// Only inputs can have gone from `swapped`, so its ops come in the same order.
static int counterpart(const Graph *graph, int node, const Graph *swapped) {
    int place = -1;
    for (int i = 0; i <= node; i++) {
        if (node_is_input(&graph->nodes[i]))
            continue;
        do
            place++;
        while (node_is_input(&swapped->nodes[place]));
    }
    return place;
}

static const Graph *swap_op(const Graph *graph, int node, const Op *op, Arena *arena) {
    Revision *revision = revision_new(graph, arena);
    if (!adapt_call(&graph->nodes[node].call, op, &revision->graph.nodes[node].call))
        return NULL;
    const Graph *swapped = revision_build(revision);
    if (!swapped || graph_op_count(swapped) != graph_op_count(graph))
        return NULL;
    if (!plays_same_role(graph, node, swapped, counterpart(graph, node, swapped)) ||
        !evaluation_accepts(evaluation_new(swapped, arena)))
        return NULL;
    return swapped;
}

// One that drops an operand drops its layout and values too, and then the fault may go for that.
static bool is_better(Swap a, Swap b) {
    if (a.nodes != b.nodes)
        return a.nodes > b.nodes;
    return a.steps != b.steps ? a.steps < b.steps : a.op->weight > b.op->weight;
}

// `best` has room for one more than it keeps.
static int find_swaps(const Graph *graph, int node, const Predicate *predicate, Swap *best) {
    const Op *old = graph->nodes[node].call.op;
    Arena *scratch = arena_new();
    int count = 0;
    for (int i = 0; i < op_count() && !old->outside; i++) {
        const Op *op = op_at(i);
        if (op == old || (op_kin(old) && op_kin(op) == op_kin(old)) || op->family != old->family ||
            op_needs_framework(op) ||
            (predicate->can_run && !predicate->can_run(predicate->context, op)))
            continue;
        arena_reset(scratch);
        const Graph *swapped = swap_op(graph, node, op, scratch);
        if (!swapped)
            continue;
        Swap swap = {op, swapped->node_count, swapped->step_count};
        int place = count;
        for (; place > 0 && is_better(swap, best[place - 1]); place--)
            best[place] = best[place - 1];
        best[place] = swap;
        count += count < SWAPS_PER_OP;
    }
    arena_free(scratch);
    return count;
}

// If each op can be swapped, keeps the one that the fewest swaps could replace, the last of those.
static void keep_one(const Graph *graph, const int *survivals, bool *wild) {
    int kept = NO_NODE;
    for (int i = 0; i < graph->node_count; i++)
        if (!node_is_input(&graph->nodes[i]) &&
            (kept == NO_NODE || survivals[i] <= survivals[kept]))
            kept = i;
    wild[kept] = false;
}

static int last_pointwise_write(const Graph *graph) {
    int index = graph->node_count - 1;
    for (; index >= 0; index--) {
        const Call *call = &graph->nodes[index].call;
        if (call->in_place && call->op->family == FAMILY_POINTWISE)
            break;
    }
    return index;
}

// A reduced graph that still has a pointwise write shows a fault in the order of writes. What is
// written, through which views, and what reads afterwards do not matter then, though few of those
// can be swapped.
static bool is_beside_write_order(const Graph *graph, int index) {
    int write = last_pointwise_write(graph);
    return write >= 0 && !node_is_input(&graph->nodes[index]) &&
           (index >= write || is_view(graph, index));
}

void reduce_find_wildcards(const Graph *graph, const Predicate *predicate, bool *wild) {
    memset(wild, 0, sizeof(bool) * (size_t)graph->node_count);
    int ops = graph_op_count(graph);
    if (ops < 2)
        return;
    Arena *arena = arena_new();
    int room = predicate->batch_size, share = room / ops > 1 ? room / ops : 1, count = 0;
    int most = ops * SWAPS_PER_OP;
    const Graph **candidates = ARENA_ARRAY(arena, const Graph *, most);
    int *swapped_nodes = ARENA_ARRAY(arena, int, most);
    for (int node = 0; node < graph->node_count && count < room; node++) {
        Swap swaps[SWAPS_PER_OP + 1];
        int found =
            node_is_input(&graph->nodes[node]) ? 0 : find_swaps(graph, node, predicate, swaps);
        for (int i = 0; i < found && i < share; i++) {
            swapped_nodes[count] = node;
            candidates[count++] = swap_op(graph, node, swaps[i].op, arena);
        }
    }
    Outcome *outcomes = ARENA_ARRAY(arena, Outcome, count);
    int *survivals = ARENA_ARRAY(arena, int, graph->node_count);
    if (count > 0 && predicate->test(predicate->context, candidates, count, outcomes))
        for (int i = 0; i < count; i++)
            survivals[swapped_nodes[i]] += outcomes[i].fails;
    for (int node = 0; node < graph->node_count; node++) {
        survivals[node] += is_beside_write_order(graph, node) ? SWAPS_PER_OP + 1 : 0;
        wild[node] = survivals[node] > 0;
    }
    keep_one(graph, survivals, wild);
    arena_free(arena);
}
