// Ops that read the elements that a tensor of indices names.
#include "ir/ops/movement/indexing.h"

#include "ir/ops/body.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

Ref indexing_elements(Builder *builder) {
    Shape shape = build_shape(builder, build_at_least_1d(builder, build_tensor(builder, "input")));
    int dim = build_dim(builder, "dim", shape.rank);
    Ref indices =
        build_at_least_1d(builder, move_indices(builder, "index", shape.dims[dim], false));
    Shape extent = build_shape(builder, indices);
    BUILD_CHECK(builder, extent.rank == shape.rank, "index must have as many dimensions as input");
    for (int other = 0; other < shape.rank; other++)
        BUILD_CHECK(builder, other == dim || extent.dims[other] <= shape.dims[other],
                    "index of shape %s is larger than input in dimension %d",
                    shape_text(&extent).text, other);
    return move_positions(builder, shape, dim, indices);
}

Ref indexing_slices(Builder *builder, bool wraps) {
    Shape shape = build_shape(builder, build_at_least_1d(builder, build_tensor(builder, "input")));
    int dim = build_dim(builder, "dim", shape.rank);
    Shape index = move_shape(builder, "index", 0, 1);
    Ref indices =
        build_at_least_1d(builder, move_indices(builder, "index", shape.dims[dim], wraps));
    BUILD_CHECK(builder,
                build_node(builder, "input")->layout.shape.rank > 0 || shape_elements(&index) == 1,
                "a 0-d input takes exactly one index");
    return build_take_along(builder, build_iota(builder, shape), dim, indices);
}

Ref indexing_subscript(Builder *builder, int dim) {
    int count = 1 + build_has(builder, "second");
    Shape shape = move_shape(builder, "input", dim + count, MAX_RANK);
    // PyTorch takes a 0-d index for a Python integer, and gives a view.
    move_shape(builder, "indices", 1, MAX_RANK);
    Ref indices = move_indices(builder, "indices", shape.dims[dim], true);
    if (count == 2) {
        move_shape(builder, "second", 1, MAX_RANK);
        indices = build_map(builder, "add", move_math(builder, "mul", indices, shape.dims[dim + 1]),
                            move_indices(builder, "second", shape.dims[dim + 1], true));
        shape.dims[dim] *= shape.dims[dim + 1];
        shape_remove(&shape, dim + 1);
    }
    Shape index = build_shape(builder, indices);
    BUILD_CHECK(builder, shape.rank - 1 + index.rank <= MAX_RANK,
                "the result would have more than %d dimensions", MAX_RANK);
    Ref flat = build_reshape(builder, indices, SHAPE(shape_elements(&index)));
    Ref positions = build_take_along(builder, build_iota(builder, shape), dim, flat);
    shape_remove(&shape, dim);
    for (int i = 0; i < index.rank; i++)
        shape_insert(&shape, dim + i, index.dims[i]);
    return build_reshape(builder, positions, shape);
}

Shape indexing_fit_elements(Fitting *fitting, int dim_param) {
    Shape shape = fitting->first->shape;
    int dim = fit_dim(fitting, dim_param);
    for (int other = 0; other < shape.rank; other++)
        if (other == dim && shape.dims[dim] > 0 && fit_chance(fitting, 0.7))
            shape.dims[other] = fit_size(fitting);
        else if (shape.dims[other] > 1 && fit_chance(fitting, 0.2))
            shape.dims[other] = fit_between(fitting, 1, shape.dims[other]);
    return shape;
}

Shape indexing_fit_slices(Fitting *fitting, int dim_param) {
    if (fitting->first->shape.rank == 0 || fit_chance(fitting, 0.05))
        return (Shape){0};
    bool none = fit_dim_size(fitting, dim_param) == 0 || fit_chance(fitting, 0.02);
    return SHAPE(none ? 0 : fit_size(fitting));
}

Shape indexing_fit_indices(Fitting *fitting) {
    if (fit_chance(fitting, 0.25))
        return SHAPE(fit_between(fitting, 1, 3), fit_between(fitting, 1, 4));
    return SHAPE(fit_chance(fitting, 0.02) ? 0 : fit_size(fitting));
}

static Ref read_at(Builder *builder, Ref positions) {
    return build_gather(builder, build_tensor(builder, "input"), positions);
}

static Ref lower_gather(Builder *builder) {
    return build_reshape(builder, read_at(builder, indexing_elements(builder)),
                         build_node(builder, "index")->layout.shape);
}

static void fit_gather(Fitting *fitting) {
    enum { INPUT, DIM, INDEX };
    fitting->shapes[INDEX] = indexing_fit_elements(fitting, DIM);
}

static Ref lower_index_select(Builder *builder) {
    Ref value = read_at(builder, indexing_slices(builder, false));
    bool is_0d = build_node(builder, "input")->layout.shape.rank == 0;
    return is_0d ? build_reshape(builder, value, (Shape){0}) : value;
}

static void fit_index_select(Fitting *fitting) {
    enum { INPUT, DIM, INDEX };
    fitting->shapes[INDEX] = indexing_fit_slices(fitting, DIM);
}

// The row's variant is the first dimension that it indexes.
static Ref lower_index(Builder *builder) {
    return read_at(builder, indexing_subscript(builder, builder->op->variant));
}

static void fit_index(Fitting *fitting) { fitting->shapes[1] = indexing_fit_indices(fitting); }

static void fit_index_pairs(Fitting *fitting) {
    fitting->shapes[1] = fitting->shapes[2] = indexing_fit_indices(fitting);
    if (fit_chance(fitting, 0.3))
        fitting->shapes[1] = SHAPE(fit_between(fitting, 1, 3), 1, 1);
}

static Ref lower_take(Builder *builder) {
    int64_t elements = shape_elements(&build_node(builder, "input")->layout.shape);
    return read_at(builder, move_indices(builder, "index", elements, true));
}

static Ref lower_take_along_dim(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    if (!build_has(builder, "dim")) {
        Ref indices = move_indices(builder, "indices", shape_elements(&shape), false);
        const Node *index = build_node(builder, "indices");
        // PyTorch flattens both with view().
        if (!index->layout_known || !layout_is_contiguous(&index->layout) ||
            !build_node(builder, "input")->layout_known ||
            !layout_is_contiguous(&build_node(builder, "input")->layout))
            build_doubt(builder);
        return read_at(
            builder, build_reshape(builder, indices, SHAPE(shape_elements(&index->layout.shape))));
    }
    move_shape(builder, "input", 1, MAX_RANK);
    Shape extent = move_shape(builder, "indices", shape.rank, shape.rank);
    int dim = build_dim(builder, "dim", shape.rank);
    int64_t size = shape.dims[dim];
    shape.dims[dim] = extent.dims[dim];
    Shape result;
    BUILD_CHECK(builder, shape_broadcast(&shape, &extent, &result),
                "indices must broadcast with input in every dimension but %d", dim);
    Ref indices = build_expand(builder, move_indices(builder, "indices", size, false), result);
    result.dims[dim] = size;
    return build_gather(builder, build_expand(builder, value, result),
                        move_positions(builder, result, dim, indices));
}

static void fit_take_along_dim(Fitting *fitting) {
    enum { INPUT, INDICES, DIM };
    Shape shape = fitting->first->shape;
    for (int dim = 0; dim < shape.rank; dim++)
        shape.dims[dim] = fit_chance(fitting, 0.2) ? 1 : shape.dims[dim];
    if (fitting->args[DIM].kind == ARG_NONE)
        shape = indexing_fit_indices(fitting);
    else
        shape.dims[fit_dim(fitting, DIM)] = fit_size(fitting);
    fitting->shapes[INDICES] = shape;
}

static Ref lower_embedding(Builder *builder) {
    Shape table = move_shape(builder, "weight", 2, 2);
    Shape shape = move_shape(builder, "input", 0, MAX_RANK - 1);
    int64_t padding = build_int(builder, "padding_idx");
    BUILD_CHECK(builder, padding == 0 || (padding >= -table.dims[0] && padding < table.dims[0]),
                "padding_idx must be within the %" PRId64 " rows of weight", table.dims[0]);
    Ref indices = move_indices(builder, "input", table.dims[0], false);
    indices = build_reshape(builder, indices, SHAPE(shape_elements(&shape)));
    shape_insert(&shape, shape.rank, table.dims[1]);
    Ref taken = build_take_along(builder, build_tensor(builder, "weight"), 0, indices);
    if (build_has(builder, "padding_idx")) {
        Ref rows = build_reshape(builder, indices, SHAPE(build_shape(builder, indices).dims[0], 1));
        build_let(builder, "learns",
                  move_math(builder, "ne", rows, padding < 0 ? padding + table.dims[0] : padding));
        build_let(builder, "x", taken);
        taken = body_derive(builder, taken, "where(learns, g, 0)", NULL);
    }
    return build_reshape(builder, taken, shape);
}

static Ref lower_one_hot(Builder *builder) {
    Shape shape = move_shape(builder, "tensor", 0, MAX_RANK - 1);
    int64_t classes = build_int(builder, "num_classes");
    BUILD_CHECK(builder, classes > 0, "num_classes must be positive, so that the shape is known");
    shape_insert(&shape, shape.rank, 1);
    Ref indices = build_reshape(builder, move_indices(builder, "tensor", classes, false), shape);
    return build_cast(
        builder, build_map(builder, "eq", indices, build_iota(builder, SHAPE(classes))), DTYPE_I64);
}

// clang-format off
static Op rows[] = {
    MOVEMENT("gather", "Tensor input, Dim dim, Index index", .lower = lower_gather, .fit = fit_gather, .weight = 5,
        JAX(WHEN("!:empty") "input[_positions(index, dim)]"),
        TF(WHEN("!:empty") "tf.gather_nd(input, _positions(index, dim))")),
    MOVEMENT("index_select", "Tensor input, Dim dim, Index index",
        .lower = lower_index_select, .fit = fit_index_select, .weight = 4,
        JAX("jnp.take(input, index.reshape(-1), dim)"),
        TF("tf.gather(input, tf.reshape(index, [-1]), axis=dim)")),
    MOVEMENT("index", "Tensor[N, ...] input, Index indices",
        .lower = lower_index, .fit = fit_index, .torch = "{0}[{1}]", .odd_layout = true, .weight = 5,
        JAX("input[indices]"), TF("tf.gather(input, indices % input.shape[0])")),
    MOVEMENT("index_columns", "Tensor[M, N, ...] input, Index indices",
        .lower = lower_index, .variant = 1, .fit = fit_index, .torch = "{0}[:, {1}]", .odd_layout = true, .weight = 2,
        JAX("input[:, indices]"),
        TF("tf.gather(input, indices % input.shape[1], axis=1)")),
    MOVEMENT("index_pairs", "Tensor[M, N, ...] input, Index indices, Index second",
        .lower = lower_index, .fit = fit_index_pairs, .torch = "{0}[{1}, {2}]", .odd_layout = true, .weight = 2,
        JAX("input[indices, second]")),
    MOVEMENT("take", "Tensor input, Index index", .lower = lower_take, .fit = fit_index, .weight = 1,
        JAX("input.reshape(-1)[index]"),
        TF("tf.gather(tf.reshape(input, [-1]), index % tf.size(input, tf.int64))")),
    MOVEMENT("take_along_dim", "Tensor[..., N] input, Index indices, Dim? dim=None",
        .lower = lower_take_along_dim, .fit = fit_take_along_dim, .weight = 1,
        JAX(WHEN("dim") "jnp.take_along_axis(input, indices, dim)")),
    MOVEMENT("embedding", "Index[N, ...] input, Tensor[V, D] weight, Int{0, -1}? padding_idx=None",
        .lower = lower_embedding, .torch = "F.embedding", .weight = 2,
        JAX("weight[input]"), TF("tf.gather(weight, input)")),
    {"one_hot", "Index tensor, Int{1, 2, 3, 5, 9} num_classes", FAMILY_MOVEMENT, DTYPE_BIT(DTYPE_I64),
        .lower = lower_one_hot, .torch = "F.one_hot", .weight = 1,
        JAX("jax.nn.one_hot(tensor, num_classes, dtype=result_dtype)"),
        TF("tf.one_hot(tensor, num_classes, dtype=result_dtype)")},
};
// clang-format on

const OpTable INDEXING_OPS = {rows, COUNT_OF(rows)};
