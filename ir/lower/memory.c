// Buffers behind nodes. This is where views and writes in place become pure steps: each write makes
// a new version of its buffer, and a read takes the version that is present.
#include "ir/lower/emit.h"

#include <string.h>

static int last_write(const Graph *graph, int node) {
    return graph->nodes[graph->nodes[node].storage].last_write;
}

Ref memory_buffer(const Graph *graph, int node) {
    return graph->nodes[last_write(graph, node)].buffer;
}

// A view as a wider dtype leaves out the bytes at the end that make no whole element.
static Ref buffer_as(Builder *builder, Ref buffer, DType dtype) {
    const Step *step = emit_lookup(builder, buffer);
    if (step->dtype == dtype)
        return buffer;
    int64_t count = (int64_t)dtype_bytes(step->dtype, step->elements) / DTYPES[dtype].size;
    Layout whole = layout_contiguous(&SHAPE(count * DTYPES[dtype].size / DTYPES[step->dtype].size));
    return build_bitcast(builder, build_view(builder, buffer, &whole), dtype, SHAPE(count));
}

static Ref read_through(Builder *builder, int node, const Layout *layout, DType dtype) {
    Ref buffer = buffer_as(builder, memory_buffer(builder->graph, node), dtype);
    return build_view(builder, buffer, layout);
}

DType memory_read_dtype(const Builder *builder, int node) {
    DType dtype = builder->graph->nodes[node].dtype;
    bool lowers = builder->op && builder->op->autocast == AUTOCAST_LOWERS &&
                  !builder->node->call.in_place && dtype_is_float(dtype) && dtype != DTYPE_F64;
    const char *autocast = lowers ? graph_setting(builder->graph, "autocast") : NULL;
    if (autocast)
        dtype_find(autocast, &dtype);
    return dtype;
}

Ref build_read(Builder *builder, int node) {
    const Node *read = &builder->graph->nodes[node];
    bool is_current = last_write(builder->graph, node) <= node;
    Ref value = is_current ? read->step : read_through(builder, node, &read->layout, read->dtype);
    return build_cast(builder, value, memory_read_dtype(builder, node));
}

static int first_operand(Builder *builder) {
    BUILD_CHECK(builder, builder->args[0].kind == ARG_TENSOR, "`%s` must be a tensor",
                builder->op->params[0].name);
    return builder->args[0].node;
}

Ref build_alias_as(Builder *builder, const Layout *layout, DType dtype) {
    int first = first_operand(builder);
    builder->is_alias = true;
    builder->node->layout = *layout;
    return read_through(builder, first, layout, dtype);
}

Ref build_alias(Builder *builder, const Layout *layout) {
    return build_alias_as(builder, layout, builder->graph->nodes[first_operand(builder)].dtype);
}

static void mark_unsure(const Builder *builder, Node *storage) {
    if (storage->unsure_since == NO_NODE)
        storage->unsure_since = builder->node_index;
}

Ref build_alias_or_copy(Builder *builder, Shape shape, bool needs_contiguous) {
    const Node *first = &builder->graph->nodes[first_operand(builder)];
    Ref copy = build_reshape(builder, build_read(builder, first_operand(builder)), shape);
    Layout layout = layout_contiguous(&shape);
    if (!first->layout_known) {
        mark_unsure(builder, &builder->graph->nodes[first->storage]);
        mark_unsure(builder, builder->node);
        return needs_contiguous ? build_with_layout(builder, copy, &layout) : copy;
    }
    if (needs_contiguous && !layout_is_contiguous(&first->layout))
        return build_with_layout(builder, copy, &layout);
    if (shape_equal(&shape, &first->layout.shape))
        return build_alias(builder, &first->layout);
    return layout_reshape(&first->layout, &shape, &layout)
               ? build_alias(builder, &layout)
               : build_with_layout(builder, copy, &layout);
}

Ref build_with_layout(Builder *builder, Ref value, const Layout *layout) {
    builder->has_layout = true;
    builder->node->layout = *layout;
    return value;
}

static bool operands_are_contiguous(const Builder *builder) {
    for (int i = 0; i < node_operand_count(builder->node); i++) {
        const Node *operand = &builder->graph->nodes[node_operand(builder->node, i)];
        if (!operand->layout_known || !layout_is_contiguous(&operand->layout))
            return false;
    }
    return true;
}

static void place_new(Builder *builder, Ref value) {
    Node *node = builder->node;
    if (!builder->has_layout)
        node->layout = layout_contiguous(&emit_lookup(builder, value)->shape);
    node->layout_known =
        builder->has_layout || (!builder->op->odd_layout && operands_are_contiguous(builder));
    int order[SHAPE_CAPACITY];
    layout_order(&node->layout, order);
    node->buffer =
        layout_is_contiguous(&node->layout) ? value : build_permute(builder, value, order);
    node->step = value;
}

static void share_storage(Builder *builder, Ref value) {
    const Node *first = &builder->graph->nodes[first_operand(builder)];
    builder->node->storage = first->storage;
    builder->node->layout_known = first->layout_known;
    builder->node->step = value;
}

static bool are_apart(const Node *a, const Node *b) {
    return dtype_bytes(a->dtype, layout_extent(&a->layout)) <=
               dtype_bytes(b->dtype, b->layout.offset) ||
           dtype_bytes(b->dtype, layout_extent(&b->layout)) <=
               dtype_bytes(a->dtype, a->layout.offset);
}

// PyTorch raises on some overlaps between a destination and an operand, and on the others its
// result depends on the order of its loop.
static void check_destination(Builder *builder, const Node *target) {
    const Graph *graph = builder->graph;
    BUILD_CHECK(builder, !layout_may_overlap(&target->layout),
                "it would write to a tensor whose elements share memory");
    BUILD_CHECK(builder, graph->nodes[target->storage].unsure_since == NO_NODE,
                "an earlier reshape may or may not share this tensor's memory: clone it first");
    for (int i = 1; i < node_operand_count(builder->node); i++) {
        const Node *operand = &graph->nodes[node_operand(builder->node, i)];
        if (operand->storage != target->storage)
            continue;
        bool in_step = builder->op->family == FAMILY_POINTWISE && operand->dtype == target->dtype &&
                       layout_equal(&operand->layout, &target->layout) &&
                       memcmp(operand->layout.strides, target->layout.strides,
                              sizeof(int64_t) * (size_t)target->layout.shape.rank) == 0;
        BUILD_CHECK(builder, in_step || (target->layout_known && are_apart(operand, target)),
                    "an operand overlaps the tensor that it writes to");
    }
}

static Ref written_buffer(Builder *builder, const Node *target, Ref value) {
    Ref old = memory_buffer(builder->graph, target->storage);
    Step stored = *emit_lookup(builder, old);
    Ref buffer = buffer_as(builder, old, target->dtype);
    int64_t count = emit_lookup(builder, buffer)->elements;
    if (emit_lookup(builder, value)->elements == count) {
        int order[SHAPE_CAPACITY];
        layout_order(&target->layout, order);
        buffer = build_permute(builder, value, order);
    } else {
        Ref positions = build_view(builder, build_iota(builder, SHAPE(count)), &target->layout);
        buffer = build_scatter(builder, buffer, positions, value, FOLD_REPLACE);
    }
    return stored.dtype == target->dtype
               ? build_reshape(builder, buffer, stored.shape)
               : build_bitcast(builder, buffer, stored.dtype, stored.shape);
}

static void place_write(Builder *builder, Ref value) {
    Node *node = builder->node;
    const Node *target = &builder->graph->nodes[first_operand(builder)];
    Step result = *emit_lookup(builder, value);
    BUILD_CHECK(builder, shape_equal(&result.shape, &target->layout.shape),
                "a result of shape %s cannot be written to a tensor of shape %s",
                shape_text(&result.shape).text, shape_text(&target->layout.shape).text);
    BUILD_CHECK(builder, dtype_category(result.dtype) <= dtype_category(target->dtype),
                "a result of dtype %s cannot be written to a tensor of dtype %s",
                DTYPES[result.dtype].name, DTYPES[target->dtype].name);
    check_destination(builder, target);
    share_storage(builder, build_cast(builder, value, target->dtype));
    node->layout = target->layout;
    node->buffer = written_buffer(builder, target, node->step);
    node->previous_write = last_write(builder->graph, target->storage);
    builder->graph->nodes[node->storage].last_write = builder->node_index;
}

void memory_place_result(Builder *builder, Ref value) {
    if (builder->node->call.in_place)
        place_write(builder, value);
    else if (builder->is_alias)
        share_storage(builder, value);
    else
        place_new(builder, value);
    builder->node->dtype = build_dtype(builder, builder->node->step);
}

void memory_place_input(Builder *builder) {
    Node *node = builder->node;
    if (node->input.shares) {
        node->storage = builder->graph->nodes[node->input.base].storage;
        node->step = read_through(builder, node->storage, &node->layout, node->dtype);
        return;
    }
    Shape buffer = SHAPE(layout_extent(&node->layout));
    node->buffer = emit_step(
        builder, (Step){STEP_INPUT, node->dtype, buffer, NO_OPERANDS, .node = builder->node_index});
    node->step = build_view(builder, node->buffer, &node->layout);
}
