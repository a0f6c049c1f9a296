// Mutations. Each replays the parent with one thing changed.
#include "gen/replay.h"
#include "gen/templates.h"

static int insert_call(Replay *replay, int index) {
    Draft *draft = replay->draft;
    int node = replay_node(replay, index);
    const Op *op = draft_draw_op(draft, FAMILY_COUNT);
    if (!draft_has_tensor(draft, node) || !op)
        return node;
    Wish wish = wish_for(op);
    wish.feed = TENSOR_ARG(node);
    int inserted = draft_add_call(draft, &wish);
    return inserted == NO_NODE || random_chance(draft->random, 0.2) ? node : inserted;
}

static int replace_op(Replay *replay, int index) {
    Draft *draft = replay->draft;
    Wish old = replay_wish(replay, index);
    const Op *op = draft_draw_op(draft, random_chance(draft->random, 0.8) ? old.call.op->family
                                                                          : FAMILY_COUNT);
    if (!op)
        return replay_node(replay, index);
    Wish wish = wish_for(op);
    for (int i = 0; i < op->param_count && i < old.call.op->param_count; i++) {
        wish.call.args[i] = old.call.args[i];
        wish.pinned[i] = old.pinned[i] && old.call.args[i].kind == ARG_TENSOR &&
                         param_takes_tensors(&op->params[i]);
    }
    int node = draft_refit(draft, wish);
    return node == NO_NODE ? replay_node(replay, index) : node;
}

static int redraw_parameter(Replay *replay, int index, bool tensor) {
    Wish wish = replay_wish(replay, index);
    const Op *op = wish.call.op;
    if (!style_allows(&replay->draft->options, replay->draft->style.theme, op))
        return replay_skip(replay, index);
    double weights[MAX_PARAMS] = {0};
    for (int i = 0; i < op->param_count; i++)
        weights[i] =
            op->params[i].kind == PARAM_OPERAND || param_takes_tensors(&op->params[i]) == tensor;
    int freed = random_weighted(replay->draft->random, weights, op->param_count);
    if (freed >= 0)
        wish.pinned[freed] = false;
    wish.pick_pinned = tensor;
    int node = draft_add_call(replay->draft, &wish);
    return node == NO_NODE ? replay_node(replay, index) : node;
}

static int rewire(Replay *replay, int index) { return redraw_parameter(replay, index, true); }

// The same sizes, dimensions or tensors in another order are what a careless guard lets through.
static int swap_list_items(Replay *replay, int index) {
    Draft *draft = replay->draft;
    Wish wish = replay_wish(replay, index);
    const Op *op = wish.call.op;
    double weights[MAX_PARAMS] = {0};
    for (int i = 0; i < op->param_count; i++)
        weights[i] = wish.call.args[i].count > 1;
    int chosen = random_weighted(draft->random, weights, op->param_count);
    if (chosen < 0 || !wish_is_complete(&wish) ||
        !style_allows(&draft->options, draft->style.theme, op))
        return NO_NODE;
    Arg *list = &wish.call.args[chosen];
    int64_t *items = arena_copy(draft->arena, list->items, sizeof *items * (size_t)list->count);
    int first = random_below(draft->random, list->count);
    int second = (first + random_between(draft->random, 1, list->count - 1)) % list->count;
    items[first] = list->items[second];
    items[second] = list->items[first];
    list->items = items;
    return draft_try_call(draft, &wish.call, false);
}

// A rewrite that is right for x - 0 may be let loose on 0 - x.
static int swap_operands(Replay *replay, int index) {
    Draft *draft = replay->draft;
    Wish wish = replay_wish(replay, index);
    Arg *args = wish.call.args, first = args[0];
    if (wish.call.op->param_count < 2 || !wish_is_complete(&wish) || first.kind != ARG_TENSOR ||
        args[1].kind != ARG_TENSOR || wish.call.op->family != FAMILY_POINTWISE ||
        wish.call.in_place || !style_allows(&draft->options, draft->style.theme, wish.call.op))
        return NO_NODE;
    args[0] = args[1];
    args[1] = first;
    return draft_try_call(draft, &wish.call, false);
}

static int change_argument(Replay *replay, int index) {
    int node = random_chance(replay->draft->random, 0.4) ? swap_list_items(replay, index) : NO_NODE;
    if (node == NO_NODE && random_chance(replay->draft->random, 0.3))
        node = swap_operands(replay, index);
    if (node != NO_NODE)
        return node;
    replay->draft->style.keeps_default = 0.15;
    return redraw_parameter(replay, index, false);
}

static int toggle_in_place(Replay *replay, int index) {
    Wish wish = replay_wish(replay, index);
    wish.call.in_place = !wish.call.in_place;
    int node = NO_NODE;
    if (wish_is_complete(&wish) && wish.call.op->has_in_place && !wish.call.op->only_in_place &&
        style_allows(&replay->draft->options, replay->draft->style.theme, wish.call.op))
        node = draft_try_call(replay->draft, &wish.call, false);
    return node == NO_NODE ? replay_node(replay, index) : node;
}

static int change_layout(Replay *replay, int index) {
    Draft *draft = replay->draft;
    const Node *node = &replay->edit.source->nodes[index];
    if (node->input.is_scalar || !(draft->options.dtypes & DTYPE_BIT(node->dtype)))
        return replay_node(replay, index);
    draft->style.strided = layout_is_contiguous(&node->layout) ? 1 : 0.6;
    draft->style.shared = draft->style.theme == THEME_GRADIENT ? 0 : 0.15;
    int input = draft_add_input(draft, node->dtype, &node->layout.shape,
                                input_range(&node->input, draft->arena));
    return input == NO_NODE ? replay_node(replay, index) : input;
}

// These two only choose a change, which replay_input then makes to every input that it fits.
static void plan_size(Replay *replay) {
    Draft *draft = replay->draft;
    const Shape *shape = &replay->edit.source->nodes[replay->target].layout.shape;
    if (shape->rank == 0)
        return;
    int64_t size = shape->dims[random_below(draft->random, shape->rank)];
    const int64_t sizes[] = {1, size + 1, size > 1 ? size - 1 : 2,
                             draft_draw_size(draft, (double)size * 2),
                             draft_draw_size(draft, (double)size / 2)};
    replay->old_size = size;
    replay->new_size = sizes[random_below(draft->random, COUNT_OF(sizes))];
}

static void plan_dtype(Replay *replay) {
    const Node *node = &replay->edit.source->nodes[replay->target];
    DType dtype;
    if (!node_is_mask_or_index(node) &&
        draft_draw_dtype(replay->draft, ~DTYPE_BIT(node->dtype), true, &dtype)) {
        replay->old_dtype = node->dtype;
        replay->new_dtype = replay->draft->style.dtype = dtype;
    }
}

typedef struct {
    double weight;
    bool of_input;
    int growth; // in ops
    void (*plan)(Replay *replay);
    int (*replace)(Replay *replay, int index);
    void (*append)(Draft *draft);
} Mutation;

static void append_call(Draft *draft) {
    draft->near_outputs = true;
    draft_add_any(draft);
}

static const Mutation MUTATIONS[] = {
    {3, .growth = 1, .replace = insert_call},
    {1, .of_input = true, .growth = 1, .replace = insert_call},
    {2, .growth = 1, .append = append_call},
    {1, .growth = 1, .append = draft_add_template},
    {3, .growth = -1, .replace = replay_skip},
    {4, .replace = replace_op},
    {2, .replace = rewire},
    {4, .replace = change_argument},
    {1.5, .replace = toggle_in_place},
    {2, .of_input = true, .replace = change_layout},
    {2, .of_input = true, .plan = plan_size},
    {2, .of_input = true, .plan = plan_dtype},
};

static const Mutation *draw_mutation(const Draft *draft, const Graph *graph) {
    double excess = graph_op_count(graph) / (double)draft->options.op_count;
    double weights[COUNT_OF(MUTATIONS)];
    for (int i = 0; i < COUNT_OF(MUTATIONS); i++) {
        const Mutation *mutation = &MUTATIONS[i];
        weights[i] = mutation->weight;
        if (mutation->growth > 0)
            weights[i] *= excess >= 1.5 ? 0 : excess > 1 ? 0.4 : 1;
        else if (mutation->growth < 0)
            weights[i] *= excess > 1 ? 4 : excess;
    }
    return &MUTATIONS[random_weighted(draft->random, weights, COUNT_OF(MUTATIONS))];
}

static int draw_target(const Draft *draft, const Graph *graph, bool of_input) {
    double *weights = ARENA_ARRAY(draft->arena, double, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Op *op = graph->nodes[i].call.op;
        weights[i] = of_input ? !op : op && !op->outside;
    }
    return random_weighted(draft->random, weights, graph->node_count);
}

static Graph *apply(const Mutation *mutation, Draft *draft, const Graph *graph, Arena *arena) {
    Replay replay = replay_start(draft, graph);
    replay.target = draw_target(draft, graph, mutation->of_input);
    if (replay.target < 0 && !mutation->append)
        return NULL;
    if (mutation->plan)
        mutation->plan(&replay);
    for (int i = 0; i < graph->node_count; i++)
        replay.edit.map[i] =
            (i == replay.target && mutation->replace ? mutation->replace : replay_node)(&replay, i);
    replay_keep_outputs(&replay, 0.85);
    if (mutation->append)
        mutation->append(draft);
    return draft_finish(draft, arena);
}

// Takes some or all of the inputs from a drawn set.
static Graph *mutate_values(Draft *draft, const Graph *graph, Arena *arena) {
    char *sets = arena_alloc_raw(draft->arena, 2 * graph->set_size);
    gen_input_sets(graph, draft->random, 2, sets);
    Graph *changed = graph_with_inputs(graph, sets + graph->set_size, draft->arena);
    bool all = random_chance(draft->random, 0.5);
    for (int i = 0; i < graph->node_count && !all; i++)
        if (random_chance(draft->random, 0.5))
            changed->nodes[i].input = graph->nodes[i].input;
    Replay replay = replay_start(draft, changed);
    for (int i = 0; i < graph->node_count; i++)
        replay.edit.map[i] = replay_node(&replay, i);
    replay_keep_outputs(&replay, 1);
    return draft_finish(draft, arena);
}

static Graph *mutate_anything(Draft *draft, const Graph *graph, Arena *arena) {
    return random_chance(draft->random, 0.08)
               ? mutate_values(draft, graph, arena)
               : apply(draw_mutation(draft, graph), draft, graph, arena);
}

static Graph *mutate_argument(Draft *draft, const Graph *graph, Arena *arena) {
    return apply(&(Mutation){.replace = change_argument}, draft, graph, arena);
}

static Graph *find_child(Graph *(*mutate)(Draft *, const Graph *, Arena *),
                         const GenOptions *options, const Graph *graph, Random *random,
                         Arena *arena) {
    Arena *scratch = arena_new();
    Graph *result = NULL;
    for (int attempt = 0; attempt < MUTATION_ATTEMPTS && !result; attempt++) {
        arena_reset(scratch);
        Draft draft = draft_from_parent(options, graph, random, scratch);
        Graph *child = mutate(&draft, graph, scratch);
        if (draft_accepts_child(child, graph, &draft))
            result = graph_clone(child, arena);
    }
    arena_free(scratch);
    return result;
}

Graph *gen_mutate(const GenOptions *options, const Graph *graph, Random *random, Arena *arena) {
    return find_child(mutate_anything, options, graph, random, arena);
}

Graph *gen_mutate_argument(const GenOptions *options, const Graph *graph, Random *random,
                           Arena *arena) {
    return find_child(mutate_argument, options, graph, random, arena);
}
