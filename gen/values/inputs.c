// Declares new inputs: their strides, the buffers that they share, and their first values.
#include "gen/draft.h"
#include "ir/graph_build.h"

static Layout dense_in_order(const Shape *shape, const int *innermost_first) {
    Layout layout = {.shape = *shape};
    int64_t stride = 1;
    for (int i = 0; i < shape->rank; i++) {
        int dim = innermost_first[i];
        layout.strides[dim] = stride;
        stride *= shape->dims[dim] > 0 ? shape->dims[dim] : 1;
    }
    return layout;
}

Layout layout_ordered_like(const Layout *model, const Shape *shape) {
    int order[SHAPE_CAPACITY] = {0};
    for (int i = 0; i < shape->rank; i++) {
        int dim = shape->rank - 1 - i, place = i;
        for (; place > 0 && model->strides[order[place - 1]] > model->strides[dim]; place--)
            order[place] = order[place - 1];
        order[place] = dim;
    }
    return dense_in_order(shape, order);
}

static Layout transposed(Random *random, const Shape *shape) {
    int order[SHAPE_CAPACITY] = {0};
    for (int i = 0; i < shape->rank; i++)
        order[i] = shape->rank - 1 - i;
    for (int round = 0; round == 0 || random_chance(random, 0.25); round++) {
        // Moving the innermost dimension is what changes the generated loops most.
        int from = round == 0 ? 0 : random_below(random, shape->rank);
        int to = 1 + random_below(random, shape->rank - 1), kept = order[from];
        order[from] = order[to];
        order[to] = kept;
    }
    return dense_in_order(shape, order);
}

// Every second element of a dimension, or a part of it.
static Layout sliced(Random *random, const Shape *shape) {
    int dim = random_chance(random, 0.5) ? shape->rank - 1 : random_below(random, shape->rank);
    int64_t step = random_chance(random, 0.5) ? 2 : 1, margin = random_between(random, 1, 3);
    Shape whole = *shape;
    whole.dims[dim] = shape->dims[dim] * step + margin;
    Layout layout = layout_contiguous(&whole);
    layout.shape = *shape;
    layout.offset = layout.strides[dim] * random_between(random, 0, margin);
    layout.strides[dim] *= step;
    return layout;
}

static Layout expanded(Random *random, const Shape *shape) {
    Shape thin = *shape;
    int dim = random_below(random, shape->rank);
    thin.dims[dim] = 1;
    Layout layout = layout_contiguous(&thin);
    layout.shape = *shape;
    // A stride of 1 makes sliding windows, which overlap without repeating.
    layout.strides[dim] = random_chance(random, 0.15) ? 1 : 0;
    return layout;
}

static Layout gapped(const Shape *shape) {
    Layout layout = layout_contiguous(shape);
    for (int i = 0; i < shape->rank; i++)
        layout.strides[i] *= 2;
    return layout;
}

static Layout draw_layout(Draft *draft, const Shape *shape) {
    Random *random = draft->random;
    Layout layout = layout_contiguous(shape);
    if (shape_elements(shape) == 0)
        return layout;
    Striding striding = draft->style.striding;
    if (striding == STRIDING_GAPPED)
        return gapped(shape);
    double form = striding == STRIDING_ODD ? 1 : random_unit(random);
    form *= striding == STRIDING_TURNED ? 0.6 : 1;
    if (shape->rank >= 4 && form < 0.35)
        return layout_channels_last(shape);
    if (shape->rank >= 2 && form < 0.6)
        return transposed(random, shape);
    form = random_unit(random);
    if (shape->rank >= 1 && form < 0.45)
        return sliced(random, shape);
    if (shape->rank >= 1 && form < 0.7)
        return expanded(random, shape);
    layout.offset = random_between(random, 1, 5);
    return layout;
}

int draft_add_laid_out(Draft *draft, DType dtype, const Layout *layout, Range range) {
    Layout plain = layout_contiguous(&layout->shape);
    layout = dialect_can(draft->options.dialect, CAN_STRIDES) ? layout : &plain;
    Input input = {.dtype = dtype, .layout = *layout};
    Error error;
    if (!graph_check_input(draft->graph, &input, &error))
        return NO_NODE;
    int64_t count = layout_extent(layout);
    Fill fill = {.random = draft->random, .dtype = dtype, .layout = layout, .count = count};
    fill.cells = arena_alloc_raw(draft->arena, (size_t)count * sizeof(Cell));
    values_plain(&fill);
    values_keep_range(&fill, range);
    void *data = arena_alloc_raw(draft->arena, dtype_bytes(dtype, count));
    dtype_store_all(dtype, data, count, fill.cells);
    input.data = data;
    return graph_add_input(draft->graph, NULL, &input, &error);
}

// Places the layout somewhere in the buffer of an earlier input that has room for it.
static int add_sharing(Draft *draft, DType dtype, Layout layout) {
    const Graph *graph = draft->graph;
    layout.offset = 0;
    int64_t extent = layout_extent(&layout);
    for (int base = graph->node_count - 1; base >= 0 && extent > 0; base--) {
        const Node *node = &graph->nodes[base];
        if (!node_owns_buffer(node) || node->dtype != dtype)
            continue;
        int64_t room = layout_extent(&node->input.layout) - extent;
        if (room < 0)
            continue;
        layout.offset = random_between(draft->random, 0, room);
        Input input = {.dtype = dtype, .layout = layout, .shares = true, .base = base};
        Error error;
        return graph_add_input(draft->graph, NULL, &input, &error);
    }
    return NO_NODE;
}

int draft_add_input(Draft *draft, DType dtype, const Shape *shape, Range range) {
    Random *random = draft->random;
    const Style *style = &draft->style;
    int64_t most = 16 * (style->elements > draft->options.elements ? style->elements
                                                                   : draft->options.elements);
    for (int i = 0; i < draft->graph->node_count; i++) {
        int64_t elements = shape_elements(&draft->graph->nodes[i].layout.shape);
        most = elements > most ? elements : most;
    }
    if (shape->rank > MAX_RANK || shape_elements(shape) > most)
        return NO_NODE;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            return NO_NODE;
    Layout layout = random_chance(random, style->strided) ? draw_layout(draft, shape)
                                                          : layout_contiguous(shape);
    if (range == RANGE_ANY && random_chance(random, style->shared)) {
        int node = add_sharing(draft, dtype, layout);
        if (node != NO_NODE)
            return node;
        // Leaves room before this input, so that a later one of its size can overlap it in part.
        if (shape_elements(shape) > 0)
            layout.offset += random_between(random, 0, 3);
    }
    return draft_add_laid_out(draft, dtype, &layout, range);
}

Range input_range(const Input *input, Arena *arena) {
    if (!input->data)
        return RANGE_ANY;
    Fill fill = {.dtype = input->dtype, .count = layout_extent(&input->layout)};
    fill.cells = ARENA_ARRAY(arena, Cell, fill.count);
    dtype_load_all(fill.dtype, input->data, fill.count, fill.cells);
    return values_range(&fill);
}

Arg draft_scalar_input(Draft *draft, Arg number) {
    const Graph *graph = draft->graph;
    // An ordinary float stays symbolic, and a stale one shows. Compilers specialise on 0 and 1.
    if (dtype_is_float(draft->style.dtype) && random_chance(draft->random, 0.6))
        number = FLOAT_ARG(0.125 + 0.25 * (double)random_between(draft->random, -2, 5));
    int node = NO_NODE;
    for (int i = 0; i < graph->node_count && node == NO_NODE; i++) {
        const Input *input = &graph->nodes[i].input;
        if (node_is_input(&graph->nodes[i]) && input->is_scalar &&
            input->scalar.kind == number.kind && random_chance(draft->random, 0.7))
            node = i;
    }
    Error error;
    if (node == NO_NODE)
        node = graph_add_input(draft->graph, NULL, &(Input){.is_scalar = true, .scalar = number},
                               &error);
    if (node == NO_NODE)
        return number;
    Arg arg = graph->nodes[node].input.scalar;
    arg.from_input = true;
    arg.node = node;
    return arg;
}
