// Finds a tensor for a parameter among the existing nodes, or makes one.
#include "gen/templates.h"

static bool is_usable(const Node *node, const Need *need) {
    if (node_is_input(node) ? node->input.is_scalar : node->call.op->outside)
        return false;
    return !need || (need->dtypes & DTYPE_BIT(node->dtype) &&
                     need->suits(need->context, &node->layout.shape));
}

// A value is less worth building on when it has collapsed, or only a framework can compute it.
static double worth(const Draft *draft, const Node *node) {
    const Step *step = &draft->graph->steps[node->step];
    double factor = step->opaque ? 0.2 : 1;
    if (step->elements <= 1)
        factor *= 0.25;
    if (dtype_category(node->dtype) != dtype_category(draft->style.dtype))
        factor *= node_is_input(node) ? 0.1 : 0.4;
    return factor;
}

static bool is_operand_of(const Call *call, int node) {
    for (int i = 0; i < call->op->param_count; i++)
        if (call->args[i].kind == ARG_TENSOR && call->args[i].node == node)
            return true;
    return false;
}

int draft_pick_node(Draft *draft, const Need *need) {
    const Graph *graph = draft->graph;
    const bool *read = draft_find_read(draft);
    double *weights = ARENA_ARRAY(draft->arena, double, graph->node_count);
    double recency = 1;
    bool repeats = !need || random_chance(draft->random, 0.15);
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const Node *node = &graph->nodes[i];
        if (!is_usable(node, need) || (!repeats && is_operand_of(need->call, i)))
            continue;
        weights[i] = (0.08 + recency) * (read[i] ? 1 : 4) * worth(draft, node);
        recency *= 0.6;
    }
    int node = random_weighted(draft->random, weights, graph->node_count);
    return node < 0 ? NO_NODE : node;
}

// Puts an op between a new input and its use, so that every parameter meets computed operands.
static int pass_through_op(Draft *draft, int input) {
    Family family = random_chance(draft->random, 0.75) ? FAMILY_POINTWISE : FAMILY_MOVEMENT;
    const Op *op = draft_draw_op(draft, family);
    if (!op || op->framework_only)
        return input;
    Wish wish = wish_for(op);
    wish.feed = TENSOR_ARG(input);
    wish.writing = WRITE_NEVER;
    return draft_add_call(draft, &wish);
}

// The result of `input`'s way through other ops, if that can stand in for it.
static int compute_operand(Draft *draft, int input) {
    int count = draft->graph->node_count;
    draft->nested = true;
    int node = draft->style.operand ? draft_apply_template(draft, draft->style.operand, input)
                                    : pass_through_op(draft, input);
    draft->nested = false;
    if (node != NO_NODE && draft_same_form(draft, node, input))
        return node;
    draft_truncate(draft, count);
    return input;
}

static double chance_of_computing(const Draft *draft) {
    if (draft->style.operand)
        return 0.6;
    bool has_room = graph_op_count(draft->graph) + 1 < draft->style.op_count;
    return has_room && !draft->style.focused ? 0.15 : 0;
}

static Range draw_range(Draft *draft) {
    if (draft->saw_nan)
        return (Range)random_between(draft->random, RANGE_POSITIVE, RANGE_COUNT - 1);
    return random_chance(draft->random, 0.08) ? RANGE_POSITIVE : RANGE_ANY;
}

int draft_bring(Draft *draft, const Need *need) {
    if (random_chance(draft->random, need->reuse)) {
        int node = draft_pick_node(draft, need);
        if (node != NO_NODE)
            return node;
    }
    Shape shape = need->draw_shape(need->context);
    Range range = need->range == RANGE_ANY ? draw_range(draft) : need->range;
    int input = draft_add_input(draft, need->dtype, &shape, range);
    bool may_compute = need->range == RANGE_ANY && !draft->nested && need->reuse >= 0.3;
    if (input != NO_NODE && may_compute && random_chance(draft->random, chance_of_computing(draft)))
        return compute_operand(draft, input);
    return input;
}
