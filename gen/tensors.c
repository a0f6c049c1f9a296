// Brings the tensors of a call, in shapes and dtypes that suit those it has already.
#include "gen/drawing.h"

static bool carries_dtype(const Param *param) {
    return param->kind != PARAM_MASK && param->kind != PARAM_INDEX;
}

static bool note_tensor(Drawing *drawing, const Param *param, int index) {
    const Node *node = &drawing->draft->graph->nodes[index];
    if (!drawing->has_dtype && carries_dtype(param)) {
        drawing->has_dtype = true;
        drawing->dtype = node->dtype;
    }
    if (!drawing->has_reference) {
        drawing->has_reference = true;
        drawing->reference = node->layout.shape;
    } else if (!param->pattern) {
        Shape both;
        if (shape_broadcast(&drawing->reference, &node->layout.shape, &both))
            drawing->reference = both;
    }
    return !param->pattern ||
           pattern_match(param->pattern, &drawing->call, &node->layout.shape, &drawing->bindings);
}

bool drawing_note_tensors(Drawing *drawing) {
    drawing->bindings = (Bindings){0};
    bool matches = true;
    for (int i = 0; i < drawing->op->param_count; i++) {
        const Arg *arg = &drawing->call.args[i];
        if (is_tensor_arg(arg) && arg->node != NO_NODE && arg_node_count(arg) > 0)
            matches &= note_tensor(drawing, &drawing->op->params[i], arg_node(arg, 0));
    }
    return matches;
}

static bool shape_suits(void *context, const Shape *shape) {
    const Drawing *drawing = context;
    if (drawing->exact)
        return shape_equal(drawing->exact, shape);
    if (drawing->param->pattern) {
        Bindings trial = drawing->bindings;
        return pattern_match(drawing->param->pattern, &drawing->call, shape, &trial);
    }
    Shape both;
    return !drawing->has_reference || shape_broadcast(&drawing->reference, shape, &both);
}

static Shape draw_shape(void *context) {
    const Drawing *drawing = context;
    Draft *draft = drawing->draft;
    if (drawing->exact)
        return *drawing->exact;
    if (drawing->param->pattern)
        return pattern_draw(draft, drawing->param->pattern, &drawing->call, &drawing->bindings);
    if (!drawing->has_reference)
        return draft_draw_shape(draft, -1);
    Shape shape = drawing->reference;
    if (random_chance(draft->random, 0.25))
        shape = draft_thin_shape(draft, &shape);
    // A collapsed value is widened again, as when a mean is subtracted.
    if (shape_elements(&drawing->reference) * 4 <= draft->style.elements &&
        !drawing->call.in_place && random_chance(draft->random, 0.4)) {
        shape = drawing->reference;
        if (shape.rank < 3)
            shape_insert(&shape, 0, 1);
        for (int i = 0; i < shape.rank; i++)
            shape.dims[i] = shape.dims[i] == 1 ? -1 : shape.dims[i];
        draft_complete_shape(draft, &shape);
    }
    return shape;
}

static bool choose_dtypes(Drawing *drawing, Need *need) {
    Draft *draft = drawing->draft;
    need->dtypes = param_dtypes(drawing->op, drawing->param);
    if (!carries_dtype(drawing->param)) {
        need->dtype = drawing->param->kind == PARAM_MASK ? DTYPE_BOOL : DTYPE_I64;
        return true;
    }
    bool mixed = random_chance(draft->random, draft->style.mixed);
    if (drawing->has_dtype && (!mixed || drawing->op->promotion == PROMOTE_SAME)) {
        // A comparison gives bool even where no input may have that dtype.
        need->dtypes = DTYPE_BIT(drawing->dtype);
        if (draft_draw_dtype(draft, need->dtypes, false, &need->dtype))
            return true;
        need->dtypes = drawing->op->dtypes;
    }
    return draft_draw_dtype(draft, need->dtypes, mixed, &need->dtype);
}

int drawing_bring(Drawing *drawing, const Param *param, const Shape *exact) {
    drawing->param = param;
    drawing->exact = exact;
    Need need = {
        .call = &drawing->call, .suits = shape_suits, .draw_shape = draw_shape, .context = drawing};
    if (!choose_dtypes(drawing, &need))
        return NO_NODE;
    need.reuse = drawing->draft->saw_nan ? 0.25 : drawing->has_reference ? 0.5 : 0.75;
    if (param_wants_positive(param))
        need.range = RANGE_POSITIVE;
    // Only the values of an input can be kept in a domain.
    if (param_wants_positive(param) || param->kind == PARAM_INDEX)
        need.reuse = 0.15;
    int node = draft_bring(drawing->draft, &need);
    if (node != NO_NODE)
        note_tensor(drawing, param, node);
    return node;
}

// Completes a list, of which the first tensor may be there already.
static bool bring_list(Drawing *drawing, int index) {
    Fitting *fitting = &drawing->fitting;
    Arg *arg = &drawing->call.args[index];
    int64_t items[1 + MAX_LIST_TENSORS];
    int count = 0;
    if (arg->node != NO_NODE)
        items[count++] = arg->node;
    if (!drawing->op->fit) {
        fitting->list_count = (int)random_between(drawing->draft->random, 1, 3);
        for (int i = 0; i < fitting->list_count; i++)
            fitting->list_shapes[i] = drawing->reference;
    }
    for (int i = 0; i < fitting->list_count; i++) {
        items[count] =
            drawing_bring(drawing, &drawing->op->params[index], &fitting->list_shapes[i]);
        if (items[count++] == NO_NODE)
            return false;
    }
    *arg = arg_list(drawing->draft->arena, ARG_TENSORS, items, count);
    return true;
}

bool drawing_bring_others(Drawing *drawing) {
    for (int i = 0; i < drawing->op->param_count; i++) {
        const Param *param = &drawing->op->params[i];
        const Shape *shape = &drawing->fitting.shapes[i];
        Arg *arg = &drawing->call.args[i];
        if (arg->kind != ARG_TENSOR)
            continue;
        if (param->kind == PARAM_TENSORS) {
            if (!bring_list(drawing, i))
                return false;
        } else if (arg->node == NO_NODE) {
            arg->node = drawing_bring(drawing, param, shape->rank >= 0 ? shape : NULL);
            if (arg->node == NO_NODE)
                return false;
        }
    }
    return true;
}
