// The builder's steps that move elements without changing them.
#include "ir/lower/emit.h"

#include <inttypes.h>

static bool stays_within(const Layout *layout, int64_t elements) {
    if (shape_elements(&layout->shape) == 0)
        return true;
    double first = (double)layout->offset;
    for (int d = 0; d < layout->shape.rank; d++)
        if (layout->strides[d] < 0)
            first += (double)layout->strides[d] * (double)(layout->shape.dims[d] - 1);
    return first >= 0 && layout_extent(layout) <= elements;
}

Ref build_view(Builder *builder, Ref value, const Layout *layout) {
    Step source = *emit_lookup(builder, value);
    for (int d = 0; d < layout->shape.rank; d++)
        BUILD_CHECK(builder, layout->shape.dims[d] >= 0, "the shape %s has a negative size",
                    shape_text(&layout->shape).text);
    BUILD_CHECK(builder, stays_within(layout, source.elements),
                "it reaches outside a buffer of %" PRId64 " elements", source.elements);
    if (shape_equal(&layout->shape, &source.shape) && layout_is_plain(layout))
        return value;
    if (source.kind == STEP_CONSTANT) {
        source.shape = layout->shape;
        return emit_step(builder, source);
    }
    if (source.kind == STEP_VIEW && layout_is_plain(source.view))
        return build_view(builder, source.operands[0], layout);
    const Layout *kept = arena_copy(builder->graph->arena, layout, sizeof *layout);
    return emit_step(builder, (Step){STEP_VIEW, source.dtype, layout->shape,
                                     OPERANDS(value, NO_REF, NO_REF), .view = kept});
}

// A value as a layout over another, so that a view of a view becomes one step.
typedef struct {
    Ref source;
    Layout layout;
} Strided;

static Strided as_strided(const Builder *builder, Ref value) {
    const Step *step = emit_lookup(builder, value);
    return step->kind == STEP_VIEW ? (Strided){step->operands[0], *step->view}
                                   : (Strided){value, layout_contiguous(&step->shape)};
}

Ref build_reshape(Builder *builder, Ref value, Shape shape) {
    Shape from = build_shape(builder, value);
    if (shape_equal(&from, &shape))
        return value;
    BUILD_CHECK(builder, shape_elements(&from) == shape_elements(&shape),
                "the shape %s cannot become %s", shape_text(&from).text, shape_text(&shape).text);
    Strided strided = as_strided(builder, value);
    if (!layout_reshape(&strided.layout, &shape, &strided.layout))
        strided = (Strided){value, layout_contiguous(&shape)};
    return build_view(builder, strided.source, &strided.layout);
}

Ref build_expand(Builder *builder, Ref value, Shape shape) {
    Shape from = build_shape(builder, value);
    if (shape_equal(&from, &shape))
        return value;
    Strided strided = as_strided(builder, value);
    BUILD_CHECK(builder, layout_expand(&strided.layout, &shape, &strided.layout),
                "the shape %s does not broadcast to %s", shape_text(&from).text,
                shape_text(&shape).text);
    return build_view(builder, strided.source, &strided.layout);
}

Ref build_permute(Builder *builder, Ref value, const int *order) {
    Strided strided = as_strided(builder, value);
    Layout permuted = layout_permute(&strided.layout, order);
    return layout_equal(&permuted, &strided.layout)
               ? value
               : build_view(builder, strided.source, &permuted);
}

Ref build_move_dim(Builder *builder, Ref value, int from, int to) {
    if (from == to)
        return value;
    Strided strided = as_strided(builder, value);
    int64_t size = strided.layout.shape.dims[from], stride = strided.layout.strides[from];
    layout_remove(&strided.layout, from);
    layout_insert(&strided.layout, to, size, stride);
    return build_view(builder, strided.source, &strided.layout);
}

Ref build_narrow(Builder *builder, Ref value, int dim, int64_t start, int64_t length) {
    Strided strided = as_strided(builder, value);
    int64_t size = strided.layout.shape.dims[dim];
    BUILD_CHECK(builder, start >= 0 && length >= 0 && start <= size - length,
                "%" PRId64 " elements from %" PRId64 " do not fit in a dimension of %" PRId64,
                length, start, size);
    if (length == size)
        return value;
    strided.layout.offset += start * strided.layout.strides[dim];
    strided.layout.shape.dims[dim] = length;
    return build_view(builder, strided.source, &strided.layout);
}

// A value of rank 1, repeated over the other dimensions of `shape`.
static Ref spread(Builder *builder, Ref line, Shape shape, int dim) {
    Layout layout = {.shape = shape};
    layout.strides[dim] = 1;
    return build_view(builder, line, &layout);
}

static void check_positions(Builder *builder, Ref value, Ref positions) {
    BUILD_CHECK(builder, build_dtype(builder, positions) == DTYPE_I64, "indices must be i64");
    BUILD_CHECK(builder,
                emit_lookup(builder, value)->elements > 0 ||
                    emit_lookup(builder, positions)->elements == 0,
                "it cannot index into an empty tensor");
}

Ref build_gather(Builder *builder, Ref value, Ref positions) {
    check_positions(builder, value, positions);
    return emit_step(builder,
                     (Step){STEP_GATHER, build_dtype(builder, value),
                            build_shape(builder, positions), OPERANDS(value, positions, NO_REF)});
}

Ref build_take_along(Builder *builder, Ref value, int dim, Ref indices) {
    Shape shape = build_shape(builder, value);
    BUILD_CHECK(builder, shape.dims[dim] > 0 || emit_lookup(builder, indices)->elements == 0,
                "it cannot index into an empty dimension");
    Layout starts = layout_contiguous(&shape);
    Ref offsets = build_map(builder, "mul", indices, build_integer(builder, starts.strides[dim]));
    starts.shape.dims[dim] = emit_lookup(builder, indices)->elements;
    starts.strides[dim] = 0;
    Ref positions =
        build_map(builder, "add", build_view(builder, build_iota(builder, shape), &starts),
                  spread(builder, offsets, starts.shape, dim));
    return build_gather(builder, value, positions);
}

Ref build_pad(Builder *builder, Ref value, int dim, int64_t before, int64_t after, Ref fill) {
    Shape shape = build_shape(builder, value);
    int64_t size = shape.dims[dim];
    shape.dims[dim] += before + after;
    BUILD_CHECK(builder, shape.dims[dim] >= 0, "the padding leaves a negative size");
    if (before <= 0 && after <= 0)
        return build_narrow(builder, value, dim, -before, shape.dims[dim]);
    fill = build_cast(builder, fill, build_dtype(builder, value));
    if (size == 0)
        return build_expand(builder, fill, shape);
    Ref wanted = build_map(builder, "sub", build_iota(builder, SHAPE(shape.dims[dim])),
                           build_integer(builder, before));
    Ref nearest = build_map(builder, "maximum", wanted, build_integer(builder, 0));
    nearest = build_map(builder, "minimum", nearest, build_integer(builder, size - 1));
    Ref inside = spread(builder, build_map(builder, "eq", wanted, nearest), shape, dim);
    return build_select(builder, inside, build_take_along(builder, value, dim, nearest), fill);
}

Ref build_scatter(Builder *builder, Ref value, Ref positions, Ref values, Fold fold) {
    check_positions(builder, value, positions);
    DType dtype = build_dtype(builder, value);
    values = build_cast(builder, values, dtype);
    values = build_expand(builder, values, build_shape(builder, positions));
    return emit_step(builder, (Step){STEP_SCATTER, dtype, build_shape(builder, value),
                                     OPERANDS(value, positions, values), .fold = fold});
}

// The kept dimensions, then those of the mask. Gives the number of kept ones.
static int order_for_rows(int rank, unsigned mask, int *order) {
    int count = 0;
    for (int d = 0; d < rank; d++)
        if (!(mask >> d & 1))
            order[count++] = d;
    int kept = count;
    for (int d = 0; d < rank; d++)
        if (mask >> d & 1)
            order[count++] = d;
    return kept;
}

Ref build_rows(Builder *builder, Ref value, unsigned mask) {
    int order[SHAPE_CAPACITY];
    int kept = order_for_rows(build_shape(builder, value).rank, mask, order);
    value = build_permute(builder, value, order);
    Shape shape = build_shape(builder, value);
    int64_t length = 1;
    while (shape.rank > kept) {
        length *= shape.dims[shape.rank - 1];
        shape_remove(&shape, shape.rank - 1);
    }
    shape_insert(&shape, kept, length);
    return build_reshape(builder, value, shape);
}

Ref build_unrows(Builder *builder, Ref rows, Shape shape, unsigned mask) {
    int order[SHAPE_CAPACITY], inverse[SHAPE_CAPACITY];
    order_for_rows(shape.rank, mask, order);
    Shape permuted = shape;
    for (int d = 0; d < shape.rank; d++) {
        permuted.dims[d] = shape.dims[order[d]];
        inverse[order[d]] = d;
    }
    return build_permute(builder, build_reshape(builder, rows, permuted), inverse);
}

Ref build_transpose(Builder *builder, Ref value) {
    int last = build_shape(builder, value).rank - 1;
    return build_move_dim(builder, value, last - 1, last);
}

Ref build_sum_to(Builder *builder, Ref value, Shape shape) {
    Shape from;
    BUILD_CHECK(builder, shape_broadcast(&emit_lookup(builder, value)->shape, &shape, &from),
                "a sum cannot have the shape %s", shape_text(&shape).text);
    value = build_expand(builder, value, from);
    unsigned mask = 0;
    for (int d = 0, added = from.rank - shape.rank; d < from.rank; d++)
        mask |= (unsigned)(from.dims[d] != (d < added ? 1 : shape.dims[d - added])) << d;
    if (mask)
        value = build_reduce(builder, build_rows(builder, value, mask), FOLD_SUM);
    return build_reshape(builder, value, shape);
}
