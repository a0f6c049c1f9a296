// Ops whose result is always a view of their operand, with its dimensions reordered or cut.
#include "ir/ops/movement/views.h"

#include "ir/ops/fit.h"

#include <inttypes.h>

Layout view_input(Builder *builder, int lowest_rank) {
    move_shape(builder, "input", lowest_rank, MAX_RANK);
    return build_node(builder, "input")->layout;
}

Ref view_result(Builder *builder, Layout layout) { return build_alias(builder, &layout); }

static Ref lower_same(Builder *builder) { return view_result(builder, view_input(builder, 0)); }

static Ref swap_dims(Builder *builder, int first, int second) {
    Layout layout = view_input(builder, 0);
    int order[SHAPE_CAPACITY];
    for (int dim = 0; dim < SHAPE_CAPACITY; dim++)
        order[dim] = dim == first ? second : dim == second ? first : dim;
    return view_result(builder, layout_permute(&layout, order));
}

static Ref lower_transpose(Builder *builder) {
    int rank = view_input(builder, 0).shape.rank;
    return swap_dims(builder, build_dim(builder, "dim0", rank), build_dim(builder, "dim1", rank));
}

static Ref lower_t(Builder *builder) {
    return swap_dims(builder, 0, move_shape(builder, "input", 0, 2).rank == 2);
}

static Ref lower_permute(Builder *builder) {
    Layout layout = view_input(builder, 0);
    int rank = layout.shape.rank;
    Shape dims = build_shape_arg(builder, "dims");
    BUILD_CHECK(builder, dims.rank == rank, "dims must have %d items, not %d", rank, dims.rank);
    int order[SHAPE_CAPACITY] = {0};
    unsigned seen = 0;
    for (int i = 0; i < rank; i++) {
        order[i] = build_wrap_dim(builder, dims.dims[i], rank);
        BUILD_CHECK(builder, !(seen >> order[i] & 1U), "dims names dimension %d twice", order[i]);
        seen |= 1U << order[i];
    }
    return view_result(builder, layout_permute(&layout, order));
}

static void fit_permute(Fitting *fitting) {
    enum { INPUT, DIMS };
    Shape order = fit_permutation(fitting, fitting->first->shape.rank);
    for (int i = 0; i < order.rank; i++)
        order.dims[i] = fit_spell(fitting, order.dims[i], order.rank);
    fit_list(fitting, DIMS, order);
}

static Ref lower_movedim(Builder *builder) {
    Layout layout = view_input(builder, 0);
    int from = build_dim(builder, "source", layout.shape.rank);
    int to = build_dim(builder, "destination", layout.shape.rank);
    if (from != to) {
        int64_t size = layout.shape.dims[from];
        int64_t stride = layout.strides[from];
        layout_remove(&layout, from);
        layout_insert(&layout, to, size, stride);
    }
    return view_result(builder, layout);
}

Layout move_select(Builder *builder, Layout layout) {
    BUILD_CHECK(builder, layout.shape.rank > 0, "input must have at least one dimension");
    int dim = build_dim(builder, "dim", layout.shape.rank);
    int64_t size = layout.shape.dims[dim];
    int64_t index = build_int(builder, "index");
    BUILD_CHECK(builder, index >= -size && index < size,
                "index %" PRId64 " is outside a dimension of size %" PRId64, index, size);
    layout.offset += (index < 0 ? index + size : index) * layout.strides[dim];
    layout_remove(&layout, dim);
    return layout;
}

static Ref lower_select(Builder *builder) {
    return view_result(builder, move_select(builder, view_input(builder, 1)));
}

static void fit_select_row(Fitting *fitting) { fit_select(fitting, 1); }

Layout view_cut(Layout layout, int dim, int64_t start, int64_t length) {
    layout.offset += start * layout.strides[dim];
    layout.shape.dims[dim] = length;
    return layout;
}

static int64_t slice_bound(const Builder *builder, const char *name, int64_t size,
                           int64_t omitted) {
    int64_t bound = build_has(builder, name) ? build_int(builder, name) : omitted;
    return bound < 0 ? move_max(bound + size, 0) : move_min(bound, size);
}

Layout move_slice(Builder *builder, Layout layout) {
    BUILD_CHECK(builder, layout.shape.rank > 0, "input must have at least one dimension");
    int dim = build_dim(builder, "dim", layout.shape.rank);
    int64_t size = layout.shape.dims[dim];
    int64_t step = build_int(builder, "step");
    BUILD_CHECK(builder, step > 0, "step must be positive");
    int64_t start = slice_bound(builder, "start", size, 0);
    int64_t end = move_max(slice_bound(builder, "end", size, size), start);
    layout = view_cut(layout, dim, start, (end - start + step - 1) / step);
    layout.strides[dim] = move_times(builder, layout.strides[dim], step);
    return layout;
}

static Ref lower_slice(Builder *builder) {
    return view_result(builder, move_slice(builder, view_input(builder, 1)));
}

static void fit_slice_row(Fitting *fitting) { fit_slice(fitting, 1); }

static Ref lower_narrow(Builder *builder) {
    Layout layout = view_input(builder, 1);
    int dim = build_dim(builder, "dim", layout.shape.rank);
    int64_t size = layout.shape.dims[dim];
    int64_t given = build_int(builder, "start");
    int64_t start = given < 0 ? given + size : given;
    int64_t length = build_int(builder, "length");
    BUILD_CHECK(builder, start >= 0 && length >= 0 && start + length <= size,
                "%" PRId64 " elements from %" PRId64 " do not fit a dimension of size %" PRId64,
                length, given, size);
    return view_result(builder, view_cut(layout, dim, start, length));
}

static void fit_narrow(Fitting *fitting) {
    enum { INPUT, DIM, START, LENGTH };
    int64_t size = fit_dim_size(fitting, DIM);
    int64_t length = size == 0 || fit_chance(fitting, 0.02) ? 0 : fit_between(fitting, 1, size);
    int64_t start = fit_between(fitting, 0, size - length);
    fitting->args[START] = INT_ARG(fit_spell(fitting, start, size));
    fitting->args[LENGTH] = INT_ARG(length);
}

Layout move_diagonal(Builder *builder, Layout layout) {
    int first = build_dim(builder, "dim1", layout.shape.rank);
    int second = build_dim(builder, "dim2", layout.shape.rank);
    BUILD_CHECK(builder, first != second, "dim1 and dim2 must be different dimensions");
    int64_t offset = build_int(builder, "offset");
    int64_t length = move_min(layout.shape.dims[first] + move_min(offset, 0),
                              layout.shape.dims[second] - move_max(offset, 0));
    int64_t stride = layout.strides[first] + layout.strides[second];
    if (length > 0)
        layout.offset += offset * (offset >= 0 ? layout.strides[second] : -layout.strides[first]);
    layout_remove(&layout, (int)move_max(first, second));
    layout_remove(&layout, (int)move_min(first, second));
    layout_insert(&layout, layout.shape.rank, move_max(length, 0), stride);
    return layout;
}

static Ref lower_diagonal(Builder *builder) {
    return view_result(builder, move_diagonal(builder, view_input(builder, 2)));
}

static void fit_diagonal_row(Fitting *fitting) { fit_diagonal(fitting, 1); }

static Ref lower_unfold(Builder *builder) {
    Layout layout = view_input(builder, 0);
    int dim = build_dim(builder, "dimension", layout.shape.rank);
    int64_t length = move_size(&layout.shape, dim);
    int64_t size = build_int(builder, "size");
    int64_t step = build_int(builder, "step");
    BUILD_CHECK(builder, size >= 0 && size <= length, "size must be from 0 to %" PRId64, length);
    BUILD_CHECK(builder, step > 0, "step must be positive");
    int64_t stride = 1;
    if (layout.shape.rank > 0) {
        stride = layout.strides[dim];
        layout.shape.dims[dim] = (length - size) / step + 1;
        layout.strides[dim] = move_times(builder, stride, step);
    }
    layout_insert(&layout, layout.shape.rank, size, stride);
    return view_result(builder, layout);
}

static void fit_unfold(Fitting *fitting) {
    enum { INPUT, DIMENSION, SIZE };
    int64_t length = fit_dim_size(fitting, DIMENSION);
    fitting->args[SIZE] = INT_ARG(move_min(fit_size(fitting), length));
}

static Ref expand_to(Builder *builder, Shape shape) {
    Layout layout = view_input(builder, 0);
    int added = shape.rank - layout.shape.rank;
    Shape target = shape;
    bool valid = added >= 0;
    for (int dim = 0; valid && dim < shape.rank; dim++) {
        if (shape.dims[dim] == -1 && dim >= added)
            target.dims[dim] = layout.shape.dims[dim - added];
        valid = target.dims[dim] >= 0;
    }
    Layout result;
    BUILD_CHECK(builder, valid && layout_expand(&layout, &target, &result),
                "shape %s does not expand to %s", shape_text(&layout.shape).text,
                shape_text(&shape).text);
    return view_result(builder, result);
}

static Ref lower_expand(Builder *builder) {
    return expand_to(builder, build_shape_arg(builder, "size"));
}

static Ref lower_expand_as(Builder *builder) {
    build_doubt_gradient(builder); // `other` has none
    return expand_to(builder, build_node(builder, "other")->layout.shape);
}

static Shape draw_expansion(Fitting *fitting, bool may_omit) {
    Shape shape = fitting->first->shape;
    bool grew = false;
    for (int dim = 0; dim < shape.rank; dim++) {
        if (shape.dims[dim] == 1 && fit_chance(fitting, 0.8)) {
            shape.dims[dim] = fit_size(fitting);
            grew = true;
        } else if (may_omit && fit_chance(fitting, 0.3)) {
            shape.dims[dim] = -1;
        }
    }
    if (fit_chance(fitting, grew ? 0.2 : 0.9))
        shape_insert(&shape, 0, fit_between(fitting, 1, 4));
    return shape;
}

static void fit_expand(Fitting *fitting) { fit_list(fitting, 1, draw_expansion(fitting, true)); }

static void fit_expand_as(Fitting *fitting) { fitting->shapes[1] = draw_expansion(fitting, false); }

static Ref lower_unsqueeze(Builder *builder) {
    Layout layout = view_input(builder, 0);
    int rank = layout.shape.rank;
    int dim = build_dim(builder, "dim", rank + 1);
    layout_insert(&layout, dim, 1, dim < rank ? layout.shape.dims[dim] * layout.strides[dim] : 1);
    return view_result(builder, layout);
}

static void fit_unsqueeze(Fitting *fitting) {
    int rank = fitting->first->shape.rank;
    fitting->args[1] = INT_ARG(fit_between(fitting, -rank - 1, rank));
}

static Ref lower_squeeze(Builder *builder) {
    Layout layout = view_input(builder, 0);
    unsigned dims = build_dims(builder, "dim", layout.shape.rank);
    if (build_has(builder, "dim") && move_list_count(build_arg(builder, "dim")) == 0)
        dims = 0;
    for (int dim = layout.shape.rank - 1; dim >= 0; dim--)
        if (dims >> dim & 1U && layout.shape.dims[dim] == 1)
            layout_remove(&layout, dim);
    return view_result(builder, layout);
}

// clang-format off
static Op rows[] = {
    MOVEMENT("detach", "Tensor input", .lower = lower_same, .no_gradient = true, .weight = 1,
        JAX("lax.stop_gradient"), TF("tf.stop_gradient")),
    MOVEMENT("alias", "Tensor input", .lower = lower_same, .torch = "torch.ops.aten.alias", .weight = 1,
        JAX_AND_TF("input")),
    MOVEMENT("transpose", "Tensor input, Dim dim0, Dim dim1", .lower = lower_transpose, .weight = 8,
        JAX("jnp.swapaxes(input, dim0, dim1)"), TF("_swap(input, dim0, dim1)")),
    MOVEMENT("t", "Tensor[M, N] input", .lower = lower_t, .weight = 4,
        JAX("jnp.transpose"), TF("tf.transpose")),
    MOVEMENT("permute", "Tensor input, Ints dims", .lower = lower_permute, .fit = fit_permute, .weight = 6,
        JAX("jnp.transpose(input, dims)"),
        TF("tf.transpose(input, [d % len(dims) for d in dims])")),
    MOVEMENT("movedim", "Tensor input, Dim source, Dim destination", .lower = lower_movedim, .weight = 2,
        JAX("jnp.moveaxis(input, source, destination)"),
        TF("tf.experimental.numpy.moveaxis(input, source, destination)")),
    MOVEMENT("select", "Tensor[..., N] input, Dim dim, Int index",
        .lower = lower_select, .fit = fit_select_row, .weight = 5,
        JAX("lax.index_in_dim(input, index, dim, keepdims=False)"),
        TF("_along(input, dim, index)")),
    MOVEMENT("slice", "Tensor[..., N] input, Dim dim=0, Int? start=None, Int? end=None, Int{1, 1, 2, 3} step=1",
        .lower = lower_slice, .fit = fit_slice_row, .torch = "torch.ops.aten.slice", .weight = 8,
        JAX_AND_TF("_along(input, dim, slice(start, end, step))")),
    MOVEMENT("narrow", "Tensor[..., N] input, Dim dim, Int start, Int length",
        .lower = lower_narrow, .fit = fit_narrow, .weight = 2,
        JAX_AND_TF("_along(_along(input, dim, slice(start, None)), dim, slice(length))")),
    MOVEMENT("diagonal", "Tensor[..., M, N] input, Int offset=0, Dim dim1=0, Dim dim2=1",
        .lower = lower_diagonal, .fit = fit_diagonal_row, .weight = 3,
        JAX("jnp.diagonal(input, offset, dim1, dim2)"),
        TF(WHEN("!:empty") "tf.experimental.numpy.diagonal(input, offset, dim1, dim2)")),
    MOVEMENT("unfold", "Tensor input, Dim dimension, Int size, Int{1, 2, 3} step",
        .lower = lower_unfold, .fit = fit_unfold, .torch = ".unfold", .weight = 3),
    MOVEMENT("expand", "Tensor input, Ints size",
        .lower = lower_expand, .fit = fit_expand, .torch = ".expand", .weight = 5,
        JAX("jnp.broadcast_to(input, result_shape)"), TF("tf.broadcast_to(input, result_shape)")),
    MOVEMENT("expand_as", "Tensor input, Tensor{constant} other",
        .lower = lower_expand_as, .fit = fit_expand_as, .torch = ".expand_as", .weight = 1,
        JAX("jnp.broadcast_to(input, result_shape)"), TF("tf.broadcast_to(input, result_shape)")),
    MOVEMENT("unsqueeze", "Tensor input, Int dim", .lower = lower_unsqueeze, .fit = fit_unsqueeze, .weight = 4,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
    MOVEMENT("squeeze", "Tensor input, Dims? dim=None", .lower = lower_squeeze, .weight = 2,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
};
// clang-format on

const OpTable VIEW_OPS = {rows, COUNT_OF(rows)};
