// Draws one call from an op's signature: first what decides the shapes (plain arguments and the
// first tensor), then dimensions and the row's `fit`, then the other tensors.
#include "gen/drawing.h"

enum { CALL_ATTEMPTS = 6 };

Wish wish_for(const Op *op) { return (Wish){.call = {.op = op}}; }

static bool can_take(const Drawing *drawing, int index, const Arg *feed) {
    const Param *param = &drawing->op->params[index];
    if (drawing->pinned[index])
        return false;
    if (feed->kind != ARG_TENSOR)
        return index > 0 && (param->kind == PARAM_OPERAND || param->kind == PARAM_NUMBER);
    DType dtype = drawing->draft->graph->nodes[feed->node].dtype;
    return param_takes_tensors(param) && param_dtypes(drawing->op, param) & DTYPE_BIT(dtype) &&
           (index == 0 || (param->kind != PARAM_TENSORS && !param_wants_positive(param)));
}

// A list that is fed has its first tensor here, and gets the others later.
static bool place_feed(Drawing *drawing, const Arg *feed) {
    double weights[MAX_PARAMS] = {0};
    for (int i = 0; i < drawing->op->param_count; i++) {
        const Param *param = &drawing->op->params[i];
        bool broadcast = param->pattern && param->pattern[0] == '~';
        if (can_take(drawing, i, feed))
            weights[i] = param->kind == PARAM_MASK ? 8 : i == 0 && !broadcast ? 3 : 1;
    }
    int index = random_weighted(drawing->draft->random, weights, drawing->op->param_count);
    if (index < 0)
        return false;
    drawing->call.args[index] = *feed;
    drawing->pinned[index] = true;
    return true;
}

static Arg draw_number(Drawing *drawing, const Param *param) {
    Draft *draft = drawing->draft;
    Arg number = draft_draw_number(draft, drawing->dtype);
    if (param->choice_count > 0 && !param_wants_positive(param) &&
        random_chance(draft->random, 0.8))
        number = param->choices[random_below(draft->random, param->choice_count)];
    return number;
}

// Decides which tensor parameters get None or a number instead. The rest are marked as still to
// be brought.
static void draw_operand_kinds(Drawing *drawing) {
    Draft *draft = drawing->draft;
    bool has_number = false;
    for (int i = 0; i < drawing->op->param_count; i++) {
        const Param *param = &drawing->op->params[i];
        Arg *arg = &drawing->call.args[i];
        if (drawing->pinned[i] || !param_takes_tensors(param))
            continue;
        double number_chance = draft->style.number_operand * (has_number ? 0.7 : 1);
        if (i == 0)
            number_chance = drawing->op->fit || drawing->call.in_place ? 0 : 0.05;
        else if (param->has_default)
            number_chance = 0.75;
        *arg = TENSOR_ARG(NO_NODE);
        if (param->optional && random_chance(draft->random, 0.35))
            *arg = NONE_ARG;
        else if (param->kind == PARAM_OPERAND && random_chance(draft->random, number_chance))
            *arg = draw_number(drawing, param);
        has_number |= arg_is_number(arg);
    }
}

// Patterns name Int parameters, so those with choices come before any tensor.
static bool comes_early(const Param *param) {
    return param->kind == PARAM_INT && param->choice_count > 0;
}

static void draw_arguments(Drawing *drawing, bool early, const Shape *first) {
    for (int i = 0; i < drawing->op->param_count; i++) {
        const Param *param = &drawing->op->params[i];
        if (!drawing->pinned[i] && !param_takes_tensors(param) && comes_early(param) == early)
            drawing->call.args[i] =
                draft_draw_argument(drawing->draft, param, drawing->dtype, first);
    }
}

static void fit(Drawing *drawing, const Layout *first) {
    Fitting *fitting = &drawing->fitting;
    *fitting = (Fitting){.random = drawing->draft->random,
                         .arena = drawing->draft->arena,
                         .first = first,
                         .dtype = drawing->dtype,
                         .args = drawing->call.args,
                         .pick = -1};
    for (int i = 0; i < MAX_PARAMS; i++)
        fitting->shapes[i].rank = -1;
    if (!drawing->op->fit)
        return;
    Call before = drawing->call;
    drawing->op->fit(fitting);
    for (int i = 0; i < drawing->op->param_count; i++)
        if (drawing->pinned[i])
            drawing->call.args[i] = before.args[i];
    drawing_note_tensors(drawing);
}

// The parameter of the first tensor, or -1. A row without `fit` may leave one that only broadcasts
// for later, when the sizes are known.
static int find_first(const Drawing *drawing) {
    int first = -1;
    for (int i = drawing->op->param_count - 1; i >= 0; i--) {
        const char *pattern = drawing->op->params[i].pattern;
        bool waits =
            first >= 0 && !drawing->op->fit && pattern && pattern[0] == '~' && !drawing->pinned[i];
        if (is_tensor_arg(&drawing->call.args[i]) && !waits)
            first = i;
    }
    return first;
}

// One use that the compiler cannot make symbolic fixes a number everywhere, so operands, which it
// can, are taken more often than keywords.
static void use_scalar_inputs(Drawing *drawing) {
    for (int i = 0; i < drawing->op->param_count; i++) {
        ParamKind kind = drawing->op->params[i].kind;
        Arg *arg = &drawing->call.args[i];
        double chance = kind == PARAM_OPERAND ? 0.6 : kind == PARAM_NUMBER ? 0.2 : 0;
        if (!drawing->pinned[i] && (arg->kind == ARG_FLOAT || arg->kind == ARG_INT) &&
            random_chance(drawing->draft->random, chance))
            *arg = draft_scalar_input(drawing->draft, *arg);
    }
}

static int draw_pick(Drawing *drawing) {
    Random *random = drawing->draft->random;
    if (drawing->fitting.pick >= 0)
        return drawing->fitting.pick;
    return random_below(random, drawing->op->results == MANY_RESULTS ? 3 : drawing->op->results);
}

static bool draw_call(Drawing *drawing, const Wish *wish) {
    Draft *draft = drawing->draft;
    if (wish->feed.kind != ARG_NONE && !place_feed(drawing, &wish->feed))
        return false;
    draw_arguments(drawing, true, NULL);
    if (!drawing_note_tensors(drawing) && !drawing->op->fit)
        return false;
    draw_operand_kinds(drawing);
    int index = find_first(drawing);
    Layout first = {0};
    if (index >= 0) {
        Arg *arg = &drawing->call.args[index];
        if (arg->node == NO_NODE && arg->kind == ARG_TENSOR)
            arg->node = drawing_bring(drawing, &drawing->op->params[index], NULL);
        if (arg_node_count(arg) == 0 || arg_node(arg, 0) == NO_NODE)
            return false;
        const Node *node = &draft->graph->nodes[arg_node(arg, 0)];
        const char *pattern = drawing->op->params[index].pattern;
        first = node->layout;
        // A `fit` function may rely on the rank that the pattern gives.
        if (pattern && !pattern_match(pattern, &drawing->call, &first.shape, &(Bindings){0}))
            return false;
    }
    draw_arguments(drawing, false, index >= 0 ? &first.shape : NULL);
    fit(drawing, index >= 0 ? &first : NULL);
    if (!wish->pick_pinned)
        drawing->call.pick = draw_pick(drawing);
    if (draft->style.theme == THEME_SCALARS)
        use_scalar_inputs(drawing);
    return drawing_bring_others(drawing);
}

static bool draw_in_place(Draft *draft, const Wish *wish) {
    const Op *op = wish->call.op;
    if (op->only_in_place || wish->writing == WRITE_ALWAYS)
        return true;
    return op->has_in_place && wish->writing == WRITE_MAYBE &&
           random_chance(draft->random, draft->style.in_place);
}

int draft_add_call(Draft *draft, const Wish *wish) {
    const Op *op = wish->call.op;
    if (op->only_in_place && wish->writing == WRITE_NEVER)
        return NO_NODE;
    int count = draft->graph->node_count, node = NO_NODE;
    for (int attempt = 0; attempt < CALL_ATTEMPTS && node == NO_NODE; attempt++) {
        Drawing drawing = {
            .draft = draft, .op = op, .call = wish->call, .dtype = draft->style.dtype};
        for (int i = 0; i < op->param_count; i++) {
            drawing.pinned[i] = wish->pinned[i];
            if (!wish->pinned[i])
                drawing.call.args[i] = NONE_ARG;
        }
        drawing.call.in_place = draw_in_place(draft, wish);
        if (draw_call(&drawing, wish))
            node = draft_try_call(draft, &drawing.call, true);
        if (node == NO_NODE)
            draft_truncate(draft, count);
    }
    draft->saw_nan &= node == NO_NODE;
    return node;
}

int draft_add_sibling(Draft *draft, int node) {
    Call call = draft->graph->nodes[node].call;
    if (!call.op || call.op->results == 0)
        return NO_NODE;
    call.pick = call.pick > 0 ? call.pick - 1 : 1;
    return draft_try_call(draft, &call, false);
}

int draft_add_any(Draft *draft) {
    Random *random = draft->random;
    const Op *op = draft_draw_op(draft, FAMILY_COUNT);
    if (!op)
        return NO_NODE;
    Wish wish = wish_for(op);
    int node = NO_NODE, feed = draft_pick_node(draft, NULL);
    // A write matters most to a value that something else has read or will read.
    bool writes =
        op->only_in_place || (op->has_in_place && random_chance(random, draft->style.in_place));
    wish.writing = writes ? WRITE_ALWAYS : WRITE_NEVER;
    if (feed != NO_NODE && writes && random_chance(random, 0.5)) {
        const Node *reader = &draft->graph->nodes[feed];
        if (!node_is_input(reader) && reader->call.args[0].kind == ARG_TENSOR)
            feed = reader->call.args[0].node;
    }
    if (feed != NO_NODE) {
        wish.feed = TENSOR_ARG(feed);
        node = draft_add_call(draft, &wish);
    }
    if (node == NO_NODE) {
        wish.feed = NONE_ARG;
        node = draft_add_call(draft, &wish);
    }
    draft->saw_nan = false;
    if (node != NO_NODE && op->results != 0 && random_chance(random, 0.5))
        draft_add_sibling(draft, node);
    return node;
}
