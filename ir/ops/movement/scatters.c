// Ops that give their operand with some elements replaced, or with values folded into them.
#include "ir/ops/fit.h"
#include "ir/ops/movement/indexing.h"

#include <math.h>

// The elements that an op writes to, and the values for them.
typedef struct {
    Ref positions, values;
} Update;

static Ref fold_into(Builder *builder, Ref value, Update update, Fold fold) {
    if (fold == FOLD_REPLACE)
        return build_scatter(builder, value, update.positions, update.values, fold);
    Ref wide = build_scatter(builder, move_widen(builder, value), update.positions,
                             move_widen(builder, update.values), fold);
    wide = build_cast(builder, wide, builder->dtype);
    if (!dtype_is_half(builder->dtype) || (fold != FOLD_SUM && fold != FOLD_PROD))
        return wide;
    // Kernels fold straight into the destination, and so round after every value.
    return build_either(builder, REWRITE_FRAMEWORK, wide,
                        build_scatter(builder, value, update.positions, update.values, fold));
}

static Ref identity_of(Builder *builder, Fold fold) {
    DType dtype = builder->dtype;
    if (fold == FOLD_SUM || fold == FOLD_PROD)
        return build_constant(builder, dtype, fold == FOLD_PROD);
    if (dtype_is_float(dtype))
        return build_constant(builder, dtype, (fold == FOLD_MAX ? -1 : 1) * HUGE_VAL);
    return build_number(builder, dtype,
                        &INT_ARG(fold == FOLD_MAX ? DTYPES[dtype].min : DTYPES[dtype].max));
}

static Ref divide_by_counts(Builder *builder, Ref sums, Ref positions, bool include_self) {
    BUILD_CHECK(builder, builder->dtype != DTYPE_BOOL, "the mean of bool is not defined");
    Ref counts =
        build_expand(builder, build_integer(builder, include_self), build_shape(builder, sums));
    counts = build_scatter(builder, counts, positions, build_integer(builder, 1), FOLD_SUM);
    counts = move_math(builder, "maximum", counts, 1);
    if (dtype_is_float(builder->dtype)) {
        Ref mean =
            build_map(builder, "div", move_widen(builder, sums), move_round(builder, counts));
        return build_cast(builder, mean, builder->dtype);
    }
    sums = build_cast(builder, sums, DTYPE_I64);
    Ref rounds_up = move_math(builder, "lt", build_map(builder, "fmod", sums, counts), 0);
    Ref floored = build_map(builder, "sub", build_map(builder, "div", sums, counts),
                            build_cast(builder, rounds_up, DTYPE_I64));
    return build_cast(builder, floored, builder->dtype);
}

// The fold is named by the row's `reduce` or `accumulate`, or else by its variant.
static Ref apply(Builder *builder, Update update) {
    Ref value = build_tensor(builder, "input");
    if (!build_has(builder, "reduce")) {
        Fold fold = build_int(builder, "accumulate") ? FOLD_SUM : (Fold)builder->op->variant;
        return fold_into(builder, value, update, fold);
    }
    Fold fold = build_word_is(builder, "reduce", "prod")   ? FOLD_PROD
                : build_word_is(builder, "reduce", "amax") ? FOLD_MAX
                : build_word_is(builder, "reduce", "amin") ? FOLD_MIN
                                                           : FOLD_SUM;
    bool include_self = build_int(builder, "include_self");
    if (!include_self)
        value = build_scatter(builder, value, update.positions, identity_of(builder, fold),
                              FOLD_REPLACE);
    value = fold_into(builder, value, update, fold);
    if (build_word_is(builder, "reduce", "mean"))
        return divide_by_counts(builder, value, update.positions, include_self);
    return value;
}

static Ref lower_scatter(Builder *builder) {
    Ref positions = indexing_elements(builder);
    if (arg_is_number(build_arg(builder, "src")))
        return apply(builder, (Update){positions, move_fill_value(builder, "src", builder->dtype)});
    Ref values = build_at_least_1d(builder, build_tensor(builder, "src"));
    Shape extent = build_shape(builder, positions);
    Shape source = build_shape(builder, values);
    BUILD_CHECK(builder, source.rank == extent.rank, "src must have as many dimensions as index");
    if (!shape_equal(&source, &extent))
        build_doubt_gradient(builder);
    for (int dim = 0; dim < extent.rank; dim++) {
        BUILD_CHECK(builder, extent.dims[dim] <= source.dims[dim],
                    "index is larger than src in dimension %d", dim);
        values = build_narrow(builder, values, dim, 0, extent.dims[dim]);
    }
    return apply(builder, (Update){positions, values});
}

static void fit_scatter(Fitting *fitting) {
    enum { INPUT, DIM, INDEX, SOURCE };
    Shape shape = fitting->shapes[INDEX] = indexing_fit_elements(fitting, DIM);
    if (shape.rank > 0 && fit_chance(fitting, 0.2))
        shape.dims[random_below(fitting->random, shape.rank)] += fit_between(fitting, 1, 2);
    fitting->shapes[SOURCE] = shape;
}

static Ref lower_index_update(Builder *builder) {
    Ref positions = indexing_slices(builder, false);
    bool is_0d = build_node(builder, "input")->layout.shape.rank == 0;
    move_check_shape(builder, "source", is_0d ? (Shape){0} : build_shape(builder, positions));
    const Node *input = build_node(builder, "input");
    // In place, PyTorch sees an overlap even where there are no elements.
    if (shape_elements(&input->layout.shape) == 0 &&
        input->storage == build_node(builder, "source")->storage)
        build_doubt(builder);
    Ref values = build_tensor(builder, "source");
    if (build_has(builder, "alpha") && build_real(builder, "alpha") != 1) {
        BUILD_CHECK(
            builder,
            dtype_is_float(builder->dtype) ||
                (builder->dtype != DTYPE_BOOL && build_arg(builder, "alpha")->kind == ARG_INT),
            "alpha must be an integer for a tensor of integers, and 1 for bool");
        Ref alpha = move_round(builder, move_fill_value(builder, "alpha", builder->dtype));
        values = build_map(builder, "mul", move_widen(builder, values), alpha);
        values = build_cast(builder, values, builder->dtype);
    }
    return apply(builder, (Update){positions, values});
}

static void fit_index_update(Fitting *fitting) {
    enum { INPUT, DIM, INDEX, SOURCE };
    fitting->shapes[INDEX] = indexing_fit_slices(fitting, DIM);
    fitting->shapes[SOURCE] = fitting->first->shape;
    fitting->shapes[SOURCE].dims[fit_dim(fitting, DIM)] = shape_elements(&fitting->shapes[INDEX]);
}

static Ref lower_index_fill(Builder *builder) {
    Ref positions = indexing_slices(builder, true);
    return apply(builder, (Update){positions, move_fill_value(builder, "value", builder->dtype)});
}

static Ref lower_index_put(Builder *builder) {
    Ref positions = indexing_subscript(builder, 0);
    Ref values = move_broadcast(builder, "values", build_tensor(builder, "values"),
                                build_shape(builder, positions));
    return apply(builder, (Update){positions, values});
}

static void fit_index_put(Fitting *fitting) {
    enum { INPUT, INDICES, VALUES };
    Shape shape = fitting->shapes[INDICES] = indexing_fit_indices(fitting);
    for (int dim = 1; dim < fitting->first->shape.rank; dim++)
        shape_insert(&shape, shape.rank,
                     fit_chance(fitting, 0.1) ? 1 : fitting->first->shape.dims[dim]);
    while (shape.rank > 0 && fit_chance(fitting, 0.2))
        shape_remove(&shape, 0);
    fitting->shapes[VALUES] = shape;
}

static Ref lower_put(Builder *builder) {
    int64_t elements = shape_elements(&build_node(builder, "input")->layout.shape);
    Ref positions = move_indices(builder, "index", elements, true);
    Shape shape = build_shape(builder, positions);
    BUILD_CHECK(builder,
                shape_elements(&shape) ==
                    shape_elements(&build_node(builder, "source")->layout.shape),
                "index and source must have equally many elements");
    return apply(builder, (Update){positions,
                                   build_reshape(builder, build_tensor(builder, "source"), shape)});
}

static void fit_put(Fitting *fitting) {
    fitting->shapes[1] = fitting->shapes[2] = indexing_fit_indices(fitting);
}

static Ref lower_masked_scatter(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    Ref mask = move_broadcast(builder, "mask", build_tensor(builder, "mask"), shape);
    int64_t available = shape_elements(&build_node(builder, "source")->layout.shape);
    BUILD_CHECK(builder, available >= shape_elements(&shape),
                "source must have at least as many elements as input, to serve any mask");
    Ref taken =
        build_reshape(builder, build_cast(builder, mask, DTYPE_I64), SHAPE(shape_elements(&shape)));
    Ref positions = build_map(builder, "sub", build_scan(builder, taken, FOLD_SUM), taken);
    Ref values = build_gather(builder, build_tensor(builder, "source"),
                              build_reshape(builder, positions, shape));
    return build_select(builder, mask, values, value);
}

// Writes src through a view of a copy of input. That copy keeps the strides and offset of input.
static Ref write_through(Builder *builder, Layout (*view)(Builder *, Layout)) {
    const Node *input = build_node(builder, "input");
    Ref value = build_tensor(builder, "input");
    Layout dense = move_dense(builder, value);
    Layout part = view(builder, dense);
    move_check_shape(builder, "src", part.shape);
    Ref positions = build_view(builder, build_iota(builder, dense.shape), &part);
    value = build_scatter(builder, value, positions, build_tensor(builder, "src"), FOLD_REPLACE);
    bool plain = input->layout_known && layout_equal(&input->layout, &dense);
    return plain ? build_with_layout(builder, value, &dense) : value;
}

static Ref lower_slice_scatter(Builder *builder) { return write_through(builder, move_slice); }
static Ref lower_select_scatter(Builder *builder) { return write_through(builder, move_select); }
static Ref lower_diagonal_scatter(Builder *builder) {
    return write_through(builder, move_diagonal);
}

static void fit_slice_scatter(Fitting *fitting) { fitting->shapes[1] = fit_slice(fitting, 2); }
static void fit_select_scatter(Fitting *fitting) { fitting->shapes[1] = fit_select(fitting, 2); }
static void fit_diagonal_scatter(Fitting *fitting) {
    fitting->shapes[1] = fit_diagonal(fitting, 2);
}

#define REPLACES                                                                                   \
    .family = FAMILY_MOVEMENT, .dtypes = ALL_DTYPES, .variant = FOLD_REPLACE, .has_in_place = true
// These do arithmetic, so their results need not match to the bit as those of movements must.
#define FOLDS .family = FAMILY_COMPOSITE, .has_in_place = true
#define THROUGH_VIEW .family = FAMILY_MOVEMENT, .dtypes = ALL_DTYPES, .odd_layout = true

// clang-format off
static Op rows[] = {
    {"scatter", "Tensor input, Dim dim, Index index, Operand src", REPLACES,
        .lower = lower_scatter, .fit = fit_scatter, .weight = 4,
        JAX(WHEN("src:number") "input.at[_positions(index, dim)].set(src)"
            ALWAYS "input.at[_positions(index, dim)].set(_crop(src, index.shape))")},
    {"scatter_add", "Tensor input, Dim dim, Index index, Tensor src", FOLDS, .dtypes = ALL_DTYPES,
        .lower = lower_scatter, .variant = FOLD_SUM, .fit = fit_scatter, .weight = 3,
        JAX("input.at[_positions(index, dim)].add(_crop(src, index.shape))", .without = BOOLS),
        TF("tf.tensor_scatter_nd_add(input, _positions(index, dim), _crop(src, index.shape))",
           .without = BOOLS)},
    {"scatter_reduce", "Tensor input, Dim dim, Index index, Tensor src, Word{sum, prod, mean, amax, amin} reduce, Bool include_self=True",
        FOLDS, .dtypes = ALL_DTYPES, .lower = lower_scatter, .fit = fit_scatter, .weight = 3},
    {"index_copy", "Tensor input, Dim dim, Index index, Tensor source", REPLACES,
        .lower = lower_index_update, .fit = fit_index_update, .autocast = AUTOCAST_VARIES, .weight = 2},
    {"index_add", "Tensor input, Dim dim, Index index, Tensor source, Number{0, 1, -1, 2, 0.5} alpha=1",
        FOLDS, .dtypes = ALL_DTYPES, .lower = lower_index_update, .variant = FOLD_SUM, .fit = fit_index_update, .weight = 3,
        JAX("input.at[(slice(None),) * dim + (index.reshape(-1),)].add(alpha * source)", .without = BOOLS)},
    {"index_reduce", "Tensor input, Dim dim, Index index, Tensor source, Word{prod, mean, amax, amin} reduce, Bool include_self=True",
        FOLDS, .dtypes = NUMBERS, .lower = lower_index_update, .fit = fit_index_update, .weight = 1},
    {"index_fill", "Tensor input, Dim dim, Index index, Number value", REPLACES,
        .lower = lower_index_fill, .fit = fit_index_update, .weight = 2,
        JAX("input.at[(slice(None),) * dim + (index,)].set(value)")},
    {"index_put", "Tensor[N, ...] input, Index indices, Tensor values, Bool accumulate=False",
        FOLDS, .dtypes = ALL_DTYPES, .lower = lower_index_put, .variant = FOLD_REPLACE, .fit = fit_index_put,
        .torch = "{0}.index_put([{1}], {2}, accumulate={3})", .weight = 5,
        JAX(WHEN("accumulate=1") "input.at[indices].add(values)"
            ALWAYS AS_STORED "input.at[indices].set(values)", .without = BOOLS)},
    {"put", "Tensor input, Index index, Tensor source, Bool accumulate=False", FOLDS, .dtypes = ALL_DTYPES,
        .lower = lower_put, .variant = FOLD_REPLACE, .fit = fit_put, .weight = 1},
    {"masked_scatter", "Tensor[...] input, Mask[~...] mask, Tensor[...] source", REPLACES,
        .lower = lower_masked_scatter, .weight = 1},
    {"slice_scatter", "Tensor[..., N] input, Tensor src, Dim dim=0, Int? start=None, Int? end=None, Int{1, 1, 2, 3} step=1",
        THROUGH_VIEW, .lower = lower_slice_scatter, .fit = fit_slice_scatter, .weight = 4,
        JAX("input.at[(slice(None),) * dim + (slice(start, end, step),)].set(src)")},
    {"select_scatter", "Tensor[..., N] input, Tensor src, Dim dim, Int index",
        THROUGH_VIEW, .lower = lower_select_scatter, .fit = fit_select_scatter, .weight = 2,
        JAX("input.at[(slice(None),) * dim + (index,)].set(src)")},
    {"diagonal_scatter", "Tensor[..., M, N] input, Tensor src, Int offset=0, Dim dim1=0, Dim dim2=1",
        THROUGH_VIEW, .lower = lower_diagonal_scatter, .fit = fit_diagonal_scatter, .weight = 2},
};
// clang-format on

const OpTable SCATTER_OPS = {rows, COUNT_OF(rows)};
