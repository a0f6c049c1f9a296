// Mutation and crossover. Both replay a parent into a draft, node by node, with one thing changed.
// A later call that the change has made invalid is drawn again around the operands that it still
// has, so most changes of size or dtype survive.
#include "gen/templates.h"

#include "ir/edit.h"

enum { MUTATION_ATTEMPTS = 24 };

typedef struct {
    Draft *draft;
    Edit edit;
    int target; // the node of the parent that the mutation is about
    // A change to every input that has the one size or dtype.
    int64_t old_size, new_size;
    DType old_dtype, new_dtype;
} Replay;

static Replay replay_start(Draft *draft, const Graph *source) {
    Replay replay = {.draft = draft, .edit = {source, draft->graph}, .target = NO_NODE};
    replay.edit.map = ARENA_ARRAY(draft->arena, int, source->node_count);
    for (int i = 0; i < source->node_count; i++)
        replay.edit.map[i] = NO_NODE;
    return replay;
}

static bool is_mask_or_index(const Node *node) {
    return node->dtype == DTYPE_BOOL || (node->dtype == DTYPE_I64 && node->domain.bounded);
}

static int copy_input(Replay *replay, int index) {
    Draft *draft = replay->draft;
    const Node *node = &replay->edit.source->nodes[index];
    Input input = node->input;
    Error error;
    if (input.is_scalar)
        return draft->options.for_framework ? graph_add_input(draft->graph, NULL, &input, &error)
                                            : NO_NODE;
    Shape shape = input.layout.shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] == replay->old_size ? replay->new_size : shape.dims[i];
    DType dtype = input.dtype == replay->old_dtype ? replay->new_dtype : input.dtype;
    if (!(draft->options.dtypes & DTYPE_BIT(dtype)) && !is_mask_or_index(node))
        dtype = draft->style.dtype;
    bool resized = !shape_equal(&shape, &input.layout.shape);
    if (!resized && dtype == input.dtype) {
        input.base = input.shares ? replay->edit.map[input.base] : 0;
        int copy = graph_add_input(draft->graph, NULL, &input, &error);
        if (copy != NO_NODE)
            return copy;
    }
    if (resized && shape_elements(&shape) > shape_elements(&input.layout.shape) &&
        shape_elements(&shape) > 4 * draft->style.elements)
        return NO_NODE;
    Layout layout = resized ? layout_ordered_like(&input.layout, &shape) : input.layout;
    return draft_add_laid_out(draft, dtype, &layout, input_range(&node->input, draft->arena));
}

static bool names_missing_node(const Arg *arg) {
    for (int i = 0; i < arg_node_count(arg); i++)
        if (arg_node(arg, i) == NO_NODE)
            return true;
    return false;
}

// The parent's call, with all that is still there pinned.
static Wish wish_to_repeat(const Replay *replay, int index) {
    Wish wish = {.pick_pinned = true};
    edit_map_call(&replay->edit, index, &wish.call);
    wish.writing = wish.call.in_place ? WRITE_ALWAYS : WRITE_NEVER;
    for (int i = 0; i < wish.call.op->param_count; i++)
        wish.pinned[i] = !names_missing_node(&wish.call.args[i]);
    return wish;
}

static bool is_complete(const Wish *wish) {
    for (int i = 0; i < wish->call.op->param_count; i++)
        if (!wish->pinned[i])
            return false;
    return true;
}

// Frees first the plain arguments, then all but the first operand.
static int refit(Draft *draft, Wish wish) {
    const Op *op = wish.call.op;
    wish.pick_pinned = false;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < op->param_count; i++)
            wish.pinned[i] &= param_takes_tensors(&op->params[i]) && (round == 0 || i == 0);
        if (round == 1 && wish.pinned[0] && wish.call.args[0].kind == ARG_TENSORS)
            wish.call.args[0] = TENSOR_ARG(arg_node(&wish.call.args[0], 0));
        int node = draft_add_call(draft, &wish);
        if (node != NO_NODE)
            return node;
    }
    return NO_NODE;
}

static int skip_call(Replay *replay, int index) {
    const Node *node = &replay->edit.source->nodes[index];
    for (int i = 0; i < node_operand_count(node); i++)
        if (!replay->edit.source->nodes[node_operand(node, i)].input.is_scalar)
            return replay->edit.map[node_operand(node, i)];
    return NO_NODE;
}

static int copy_node(Replay *replay, int index) {
    Draft *draft = replay->draft;
    const Op *op = replay->edit.source->nodes[index].call.op;
    if (!op)
        return copy_input(replay, index);
    // Gradients are added again when the draft is finished.
    if (op->outside)
        return NO_NODE;
    if (!style_allows(&draft->options, draft->style.theme, op))
        return skip_call(replay, index);
    Wish wish = wish_to_repeat(replay, index);
    int node = is_complete(&wish) ? draft_try_call(draft, &wish.call, false) : NO_NODE;
    node = node == NO_NODE ? refit(draft, wish) : node;
    return node == NO_NODE ? skip_call(replay, index) : node;
}

static bool is_tensor(const Draft *draft, int node) {
    return node != NO_NODE && !draft->graph->nodes[node].input.is_scalar;
}

static int insert_call(Replay *replay, int index) {
    Draft *draft = replay->draft;
    int node = copy_node(replay, index);
    const Op *op = draft_draw_op(draft, FAMILY_COUNT);
    if (!is_tensor(draft, node) || !op)
        return node;
    Wish wish = wish_for(op);
    wish.feed = TENSOR_ARG(node);
    int inserted = draft_add_call(draft, &wish);
    return inserted == NO_NODE || random_chance(draft->random, 0.2) ? node : inserted;
}

static int replace_op(Replay *replay, int index) {
    Draft *draft = replay->draft;
    Wish old = wish_to_repeat(replay, index);
    const Op *op = draft_draw_op(draft, random_chance(draft->random, 0.8) ? old.call.op->family
                                                                          : FAMILY_COUNT);
    if (!op)
        return copy_node(replay, index);
    Wish wish = wish_for(op);
    for (int i = 0; i < op->param_count && i < old.call.op->param_count; i++) {
        wish.call.args[i] = old.call.args[i];
        wish.pinned[i] = old.pinned[i] && old.call.args[i].kind == ARG_TENSOR &&
                         param_takes_tensors(&op->params[i]);
    }
    int node = refit(draft, wish);
    return node == NO_NODE ? copy_node(replay, index) : node;
}

static int redraw_parameter(Replay *replay, int index, bool tensor) {
    Wish wish = wish_to_repeat(replay, index);
    const Op *op = wish.call.op;
    if (!style_allows(&replay->draft->options, replay->draft->style.theme, op))
        return skip_call(replay, index);
    double weights[MAX_PARAMS] = {0};
    for (int i = 0; i < op->param_count; i++)
        weights[i] =
            op->params[i].kind == PARAM_OPERAND || param_takes_tensors(&op->params[i]) == tensor;
    int freed = draw_weighted(replay->draft->random, weights, op->param_count);
    if (freed >= 0)
        wish.pinned[freed] = false;
    wish.pick_pinned = tensor;
    int node = draft_add_call(replay->draft, &wish);
    return node == NO_NODE ? copy_node(replay, index) : node;
}

static int rewire(Replay *replay, int index) { return redraw_parameter(replay, index, true); }

static int change_argument(Replay *replay, int index) {
    replay->draft->style.keeps_default = 0.15;
    return redraw_parameter(replay, index, false);
}

static int toggle_in_place(Replay *replay, int index) {
    Wish wish = wish_to_repeat(replay, index);
    wish.call.in_place = !wish.call.in_place;
    int node = NO_NODE;
    if (is_complete(&wish) && wish.call.op->has_in_place && !wish.call.op->only_in_place &&
        style_allows(&replay->draft->options, replay->draft->style.theme, wish.call.op))
        node = draft_try_call(replay->draft, &wish.call, false);
    return node == NO_NODE ? copy_node(replay, index) : node;
}

static int change_layout(Replay *replay, int index) {
    Draft *draft = replay->draft;
    const Node *node = &replay->edit.source->nodes[index];
    if (node->input.is_scalar || !(draft->options.dtypes & DTYPE_BIT(node->dtype)))
        return copy_node(replay, index);
    draft->style.strided = layout_is_contiguous(&node->layout) ? 1 : 0.6;
    draft->style.shared = draft->style.theme == THEME_GRADIENT ? 0 : 0.15;
    int input = draft_add_input(draft, node->dtype, &node->layout.shape,
                                input_range(&node->input, draft->arena));
    return input == NO_NODE ? copy_node(replay, index) : input;
}

// These two copy the target as it is: `replay` then changes every input.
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
    if (!is_mask_or_index(node) &&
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
    {3, .growth = -1, .replace = skip_call},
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
            weights[i] *= excess > 1 ? 3 * excess : excess;
    }
    return &MUTATIONS[draw_weighted(draft->random, weights, COUNT_OF(MUTATIONS))];
}

static int draw_target(const Draft *draft, const Graph *graph, bool of_input) {
    double *weights = ARENA_ARRAY(draft->arena, double, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Op *op = graph->nodes[i].call.op;
        weights[i] = of_input ? !op : op && !op->outside;
    }
    return draw_weighted(draft->random, weights, graph->node_count);
}

// A draft with the parent's settings and in its theme. A plain parent may gain gradients.
static Draft draft_from(const GenOptions *options, const Graph *parent, Random *random,
                        Arena *arena) {
    Theme theme = options->for_framework ? theme_of_graph(parent) : THEME_PLAIN;
    if (options->for_framework && theme == THEME_PLAIN && random_chance(random, 0.04))
        theme = THEME_GRADIENT;
    // Otherwise the themes that need a compile of their own would pile up in a corpus.
    else if (theme != THEME_PLAIN && theme != THEME_SCALARS && random_chance(random, 0.15))
        theme = THEME_PLAIN;
    Draft draft = draft_start(options, theme, graph_new(arena), random);
    const char *autocast = graph_setting(parent, "autocast");
    Error error;
    if (theme == THEME_AUTOCAST)
        graph_set(draft.graph, "autocast", autocast, &error);
    else
        draft_open_theme(&draft);
    for (int i = parent->node_count - 1; i >= 0; i--) {
        const Node *node = &parent->nodes[i];
        if (node_owns_buffer(node) && !is_mask_or_index(node) &&
            draft.options.dtypes & DTYPE_BIT(node->dtype))
            draft.style.dtype = node->dtype;
    }
    return draft;
}

static void keep_outputs(const Replay *replay, double chance) {
    const Graph *source = replay->edit.source;
    for (int i = 0; i < source->output_count; i++) {
        int node = replay->edit.map[source->observations[i].node];
        if (is_tensor(replay->draft, node) && random_chance(replay->draft->random, chance))
            draft_keep(replay->draft, node);
    }
    replay->draft->style.returned = 0.02;
}

static Graph *mutate_structure(Draft *draft, const Graph *graph, Arena *arena) {
    const Mutation *mutation = draw_mutation(draft, graph);
    Replay replay = replay_start(draft, graph);
    replay.target = draw_target(draft, graph, mutation->of_input);
    if (replay.target < 0 && !mutation->append)
        return NULL;
    if (mutation->plan)
        mutation->plan(&replay);
    for (int i = 0; i < graph->node_count; i++)
        replay.edit.map[i] =
            (i == replay.target && mutation->replace ? mutation->replace : copy_node)(&replay, i);
    keep_outputs(&replay, 0.85);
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
        replay.edit.map[i] = copy_node(&replay, i);
    keep_outputs(&replay, 1);
    return draft_finish(draft, arena);
}

// Growth is bounded against the parent too, since copied calls are not held to the style's limits.
static bool is_new_and_modest(const Graph *child, const Graph *parent, const Draft *draft) {
    int64_t usual_work = 200 * draft->options.elements * draft->options.op_count;
    return child && (child->work <= usual_work || child->work <= parent->work + parent->work / 8) &&
           graph_hash(child) != graph_hash(parent);
}

Graph *gen_mutate(const GenOptions *options, const Graph *graph, Random *random, Arena *arena) {
    Arena *scratch = arena_new();
    Graph *result = NULL;
    for (int attempt = 0; attempt < MUTATION_ATTEMPTS && !result; attempt++) {
        arena_reset(scratch);
        Draft draft = draft_from(options, graph, random, scratch);
        Graph *child = random_chance(random, 0.08) ? mutate_values(&draft, graph, scratch)
                                                   : mutate_structure(&draft, graph, scratch);
        if (is_new_and_modest(child, graph, &draft))
            result = graph_clone(child, arena);
    }
    arena_free(scratch);
    return result;
}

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
    int own = *joined || node->input.is_scalar || is_mask_or_index(node)
                  ? NO_NODE
                  : draft_pick_node(draft, NULL);
    *joined |= own != NO_NODE;
    if (own != NO_NODE || node_is_input(node))
        return own != NO_NODE ? own : copy_input(replay, index);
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
        replay.edit.map[i] = copy_node(&replay, i);
    keep_outputs(&replay, 0.7);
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
        replay.edit.map[i] = copy_node(&replay, i);
    }
    keep_outputs(&replay, 0.7);
    return draft_finish(draft, arena);
}

Graph *gen_crossover(const GenOptions *options, const Graph *first, const Graph *second,
                     Random *random, Arena *arena) {
    Arena *scratch = arena_new();
    Graph *result = NULL;
    for (int attempt = 0; attempt < MUTATION_ATTEMPTS && !result; attempt++) {
        arena_reset(scratch);
        Draft draft = draft_from(options, first, random, scratch);
        Graph *child = splice(&draft, first, second, scratch);
        if (is_new_and_modest(child, first->work > second->work ? first : second, &draft))
            result = graph_clone(child, arena);
    }
    arena_free(scratch);
    return result;
}
