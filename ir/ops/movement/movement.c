#include "ir/ops/movement/movement.h"

#include <inttypes.h>
#include <math.h>

int move_list_count(const Arg *list) {
    return list->kind == ARG_INTS ? list->count : list->kind != ARG_NONE;
}

int64_t move_list_item(const Arg *list, int index) {
    return list->kind == ARG_INTS ? list->items[index] : list->integer;
}

int64_t move_times(Builder *builder, int64_t a, int64_t b) {
    int64_t product = 0;
    BUILD_CHECK(builder, !__builtin_mul_overflow(a, b, &product) && product <= INT32_MAX,
                "a size of %" PRId64 " times %" PRId64 " is too large", a, b);
    return product;
}

int64_t move_span(Builder *builder, const Shape *shape, int from, int to) {
    int64_t count = 1;
    for (int dim = from; dim < to; dim++)
        count = move_times(builder, count, shape->dims[dim]);
    return count;
}

Shape move_shape(Builder *builder, const char *name, int lowest, int highest) {
    Shape shape = build_node(builder, name)->layout.shape;
    if (shape.rank >= lowest && shape.rank <= highest)
        return shape;
    if (lowest == highest)
        build_refuse(builder, "%s must have %d dimensions, not %d", name, lowest, shape.rank);
    build_refuse(builder, "%s must have %d to %d dimensions, not %d", name, lowest, highest,
                 shape.rank);
}

Shape move_sizes(Builder *builder, const char *name) {
    Shape shape = build_shape_arg(builder, name);
    int64_t elements = 1;
    for (int dim = 0; dim < shape.rank; dim++) {
        BUILD_CHECK(builder, shape.dims[dim] >= 0, "%s %s has a negative item", name,
                    shape_text(&shape).text);
        elements = move_times(builder, elements, move_max(shape.dims[dim], 1));
    }
    return shape;
}

void move_check_shape(Builder *builder, const char *name, Shape expected) {
    const Shape *shape = &build_node(builder, name)->layout.shape;
    BUILD_CHECK(builder, shape_equal(shape, &expected), "%s must have shape %s, not %s", name,
                shape_text(&expected).text, shape_text(shape).text);
}

Shape move_batched(Builder *builder, Shape a, Shape b, int64_t height, int64_t width) {
    a.rank -= 2;
    b.rank -= 2;
    Shape shape;
    BUILD_CHECK(builder, shape_broadcast(&a, &b, &shape), "the batches %s and %s do not broadcast",
                shape_text(&a).text, shape_text(&b).text);
    shape_insert(&shape, shape.rank, height);
    shape_insert(&shape, shape.rank, width);
    return shape;
}

Ref move_broadcast(Builder *builder, const char *name, Ref value, Shape shape) {
    Shape own = build_shape(builder, value);
    Shape joint;
    BUILD_CHECK(builder, shape_broadcast(&own, &shape, &joint) && shape_equal(&joint, &shape),
                "%s of shape %s does not broadcast to %s", name, shape_text(&own).text,
                shape_text(&shape).text);
    return build_expand(builder, value, shape);
}

static bool dtype_holds(DType dtype, const Arg *number) {
    const DTypeInfo *info = &DTYPES[dtype];
    double value = arg_as_double(number);
    if (dtype == DTYPE_BOOL)
        return true;
    if (dtype_is_float(dtype))
        return !isfinite(value) || fabs(value) <= info->largest;
    if (number->kind == ARG_FLOAT)
        return value >= (double)info->min && value <= (double)info->max && value < 0x1p63;
    return number->integer >= info->min && number->integer <= info->max;
}

Ref move_fill_value(Builder *builder, const char *name, DType dtype) {
    const Arg *number = build_arg(builder, name);
    BUILD_CHECK(builder, dtype_holds(dtype, number), "%s %g does not fit in %s", name,
                arg_as_double(number), DTYPES[dtype].name);
    return build_number(builder, dtype, number);
}

Ref move_widen(Builder *builder, Ref value) {
    return build_cast(builder, value, dtype_compute(build_dtype(builder, value)));
}

Ref move_round(Builder *builder, Ref value) {
    return move_widen(builder, build_cast(builder, value, builder->dtype));
}

Ref move_math(Builder *builder, const char *formula, Ref value, int64_t number) {
    return build_map(builder, formula, value, build_integer(builder, number));
}

Ref move_clamp(Builder *builder, Ref positions, int64_t size) {
    return move_math(builder, "minimum", move_math(builder, "maximum", positions, 0), size - 1);
}

Ref move_inside(Builder *builder, Ref positions, int64_t size) {
    Ref from_start = build_map(builder, "le", build_integer(builder, 0), positions);
    return build_map(builder, "bit_and", from_start, move_math(builder, "lt", positions, size));
}

Ref move_indices(Builder *builder, const char *name, int64_t size, bool wraps) {
    Ref indices = build_tensor(builder, name);
    Shape shape = build_shape(builder, indices);
    if (shape_elements(&shape) == 0)
        return indices;
    BUILD_CHECK(builder, size > 0, "%s points into a dimension of size 0", name);
    Domain domain = {.bounded = true, .low = wraps ? (double)-size : 0, .high = (double)size - 1};
    indices = build_require(builder, indices, domain);
    if (!wraps)
        return indices;
    return build_select(builder, move_math(builder, "lt", indices, 0),
                        move_math(builder, "add", indices, size), indices);
}

Ref move_positions(Builder *builder, Shape shape, int dim, Ref indices) {
    Layout rest = layout_contiguous(&shape);
    Ref along = move_math(builder, "mul", indices, rest.strides[dim]);
    rest.shape = build_shape(builder, indices);
    if (shape_elements(&rest.shape) == 0)
        return indices;
    rest.strides[dim] = 0;
    return build_map(builder, "add", along, build_view(builder, build_iota(builder, shape), &rest));
}

Layout move_dense(const Builder *builder, Ref value) {
    Shape shape = build_shape(builder, value);
    return layout_contiguous(&shape);
}

Ref move_flip(Builder *builder, Ref value, unsigned dims) {
    Layout layout = move_dense(builder, value);
    if (shape_elements(&layout.shape) == 0)
        return value;
    for (int dim = 0; dim < layout.shape.rank; dim++) {
        if (dims >> dim & 1U) {
            layout.offset += layout.strides[dim] * (layout.shape.dims[dim] - 1);
            layout.strides[dim] = -layout.strides[dim];
        }
    }
    return build_view(builder, value, &layout);
}

// PyTorch tells the formats apart by the strides of dimensions of size 1 too, and those are
// certain only for an input.
static bool is_plainly_contiguous(const Node *node) {
    const Layout *layout = &node->layout;
    Layout plain = layout_contiguous(&layout->shape);
    for (int dim = 0; dim < layout->shape.rank; dim++)
        if (layout->strides[dim] != plain.strides[dim])
            return false;
    if (layout->shape.rank < 3 || node_is_input(node))
        return node->layout_known;
    Layout other = layout_channels_last(&layout->shape);
    return node->layout_known && !layout_is_contiguous(&other) &&
           shape_elements(&layout->shape) > 0;
}

bool move_operands_are_plain(const Builder *builder) {
    for (int param = 0; param < builder->op->param_count; param++) {
        const Arg *arg = &builder->args[param];
        if (arg->kind != ARG_TENSOR && arg->kind != ARG_TENSORS)
            continue;
        for (int i = 0; i < arg_node_count(arg); i++)
            if (!is_plainly_contiguous(&builder->graph->nodes[arg_node(arg, i)]))
                return false;
    }
    return true;
}

Ref move_image_result(Builder *builder, Ref value) {
    Layout layout = move_dense(builder, value);
    return move_operands_are_plain(builder) ? build_with_layout(builder, value, &layout) : value;
}
