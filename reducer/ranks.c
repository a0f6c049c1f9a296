// Takes dimensions away: flattens a pointwise graph, and drops those of size 1.
#include "reducer/passes.h"

#include "reducer/revision.h"

// The shape that all tensors broadcast to. False unless every op is pointwise.
static bool common_shape(const Graph *graph, Shape *shape) {
    *shape = (Shape){0};
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        Shape so_far = *shape;
        if (node_is_input(node) ? node->input.shares : node->call.op->family != FAMILY_POINTWISE)
            return false;
        if (!shape_broadcast(&so_far, &node->layout.shape, shape))
            return false;
    }
    return shape_elements(shape) > 0;
}

// Where the failing element lies in the common shape.
static int64_t failing_position(Subject *subject, const Shape *shape) {
    const Graph *graph = subject->graph;
    for (int i = 0; i < graph->node_count; i++)
        if (node_is_tensor_input(&graph->nodes[i]) &&
            shape_equal(&graph->nodes[i].layout.shape, shape))
            return subject_focus(subject, i);
    return subject->outcome.element > 0 ? subject->outcome.element : 0;
}

// Every tensor becomes a vector of `value` elements, from the failing one on.
static Graph *apply_flatten(Subject *subject, const Change *change, Arena *arena) {
    const Graph *graph = subject->graph;
    Shape shape;
    if (!common_shape(graph, &shape) || change->value > shape_elements(&shape))
        return NULL;
    int64_t start = failing_position(subject, &shape),
            last = shape_elements(&shape) - change->value;
    Revision *revision = revision_new(graph, arena);
    Arena *scratch = arena_new();
    for (int i = 0; i < graph->node_count; i++) {
        Input *input = &revision->graph.nodes[i].input;
        Layout expanded;
        if (!node_owns_buffer(&graph->nodes[i]) || input->layout.shape.rank == 0 ||
            !layout_expand(&input->layout, &shape, &expanded))
            continue;
        const int32_t *positions = positions_of(&expanded, scratch) + (start < last ? start : last);
        void *elements = elements_at(input->dtype, input->data, positions, change->value, scratch);
        input->layout = layout_contiguous(&SHAPE(change->value));
        input_set_elements(input, elements, arena);
        arena_reset(scratch);
    }
    arena_free(scratch);
    return revision_build(revision);
}

void pass_flatten(Gate *gate, Subject *subject) {
    Shape shape;
    if (!common_shape(subject->graph, &shape))
        return;
    const int64_t sizes[] = {1, 8, 16, 17, 33, shape_elements(&shape)};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        gate_offer(gate,
                   (Change){.apply = apply_flatten, .value = sizes[i], .known_by_shapes = true});
}

// Axes count from the innermost, as broadcasting aligns them.
static bool squeeze(Layout *layout, int axis) {
    int dim = layout->shape.rank - 1 - axis;
    if (layout->shape.rank < 2 || dim < 0 || layout->shape.dims[dim] != 1)
        return false;
    layout_remove(layout, dim);
    return true;
}

// Gives the arguments that name dimensions the same ones, in an operand that has lost `axis`.
static void renumber_dims(Call *call, int rank, int axis, Arena *arena) {
    int64_t gone = rank - 1 - axis;
    for (int i = 0; i < call->op->param_count && rank > 1 && gone >= 0; i++) {
        Arg *arg = &call->args[i];
        if (call->op->params[i].kind != PARAM_DIM && call->op->params[i].kind != PARAM_DIMS)
            continue;
        bool is_list = arg->kind == ARG_INTS;
        int count = is_list ? arg->count : arg->kind == ARG_INT;
        int64_t *dims = ARENA_ARRAY(arena, int64_t, count);
        int kept = 0;
        for (int k = 0; k < count; k++) {
            int64_t dim = is_list ? arg->items[k] : arg->integer;
            int64_t place = dim < 0 ? dim + rank : dim;
            if (place == gone && count > 1)
                continue;
            if (dim < 0)
                dims[kept++] = place < gone || place == 0 ? dim + 1 : dim;
            else
                dims[kept++] = place > gone || place == rank - 1 ? dim - 1 : dim;
        }
        if (count > 0)
            *arg = is_list ? arg_list(arena, ARG_INTS, dims, kept) : INT_ARG(dims[0]);
    }
}

// Of every input or, given a name, of that one.
static Graph *drop_axis(const Graph *graph, int axis, const char *name, Arena *arena) {
    Revision *revision = revision_new(graph, arena);
    int only = name ? node_named(graph, name) : NO_NODE;
    bool dropped = false;
    for (int i = 0; i < graph->node_count; i++) {
        Node *node = &revision->graph.nodes[i];
        if (node_is_tensor_input(node) && (!name || i == only))
            dropped = squeeze(&node->input.layout, axis) || dropped;
        else if (!name && !node_is_input(node) && node_operand_count(node) > 0)
            renumber_dims(&node->call, graph->nodes[node_operand(node, 0)].layout.shape.rank, axis,
                          arena);
    }
    for (int call = 0; call < graph->earlier_call_count; call++) {
        EarlierCall *earlier = &revision->graph.earlier_calls[call];
        for (int k = 0; k < earlier->count; k++)
            if (!name || earlier->overrides[k].node == only)
                squeeze(&earlier->overrides[k].input.layout, axis);
    }
    return dropped ? revision_build(revision) : NULL;
}

static Graph *apply_drop_one(Subject *subject, const Change *change, Arena *arena) {
    return drop_axis(subject->graph, change->index, change->name, arena);
}

static Graph *apply_drop_all(Subject *subject, const Change *change, Arena *arena) {
    (void)change;
    Graph *result = NULL;
    for (int axis = MAX_RANK - 1; axis >= 0; axis--) {
        Graph *dropped = drop_axis(result ? result : subject->graph, axis, NULL, arena);
        result = dropped ? dropped : result;
    }
    return result;
}

void pass_drop_dimensions(Gate *gate, Subject *subject) {
    const Graph *graph = subject->graph;
    gate_offer(gate, (Change){.apply = apply_drop_all, .known_by_shapes = true});
    for (int axis = MAX_RANK - 1; axis >= 0; axis--)
        gate_offer(gate, (Change){apply_drop_one, .index = axis, .known_by_shapes = true,
                                  .stands_alone = true});
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_tensor_input(node) && node->layout.shape.rank > 1)
            gate_offer(gate, (Change){apply_drop_one, node->name, node->layout.shape.rank - 1});
    }
}
