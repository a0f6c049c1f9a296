// Ops that copy their operand's elements into another order, or some of them.
#include "ir/ops/body.h"
#include "ir/ops/fit.h"
#include "ir/ops/movement/movement.h"

#include <inttypes.h>

static Ref lower_flip(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    unsigned dims = build_dims(builder, "dims", build_shape(builder, value).rank);
    return move_flip(builder, value, move_list_count(build_arg(builder, "dims")) > 0 ? dims : 0);
}

static Ref roll_along(Builder *builder, Ref value, int dim, int64_t shift) {
    int64_t size = build_shape(builder, value).dims[dim];
    if (size == 0)
        return value;
    Ref from = move_math(builder, "add", build_iota(builder, SHAPE(size)), size - shift % size);
    return build_take_along(builder, value, dim, move_math(builder, "fmod", from, size));
}

static Ref lower_roll(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    const Arg *shifts = build_arg(builder, "shifts");
    const Arg *dims = build_arg(builder, "dims");
    int count = move_list_count(dims);
    BUILD_CHECK(builder, move_list_count(shifts) == move_max(count, 1),
                "shifts must have one item for each of dims, or one if there are none");
    if (count == 0) {
        Ref flat = build_reshape(builder, value, SHAPE(shape_elements(&shape)));
        flat = roll_along(builder, flat, 0, move_list_item(shifts, 0));
        return move_image_result(builder, build_reshape(builder, flat, shape));
    }
    BUILD_CHECK(builder, shape.rank > 0, "a 0-d input has no dimension to roll along");
    for (int i = 0; i < count; i++) {
        int dim = build_wrap_dim(builder, move_list_item(dims, i), shape.rank);
        value = roll_along(builder, value, dim, move_list_item(shifts, i));
    }
    return move_image_result(builder, value);
}

static void fit_roll(Fitting *fitting) {
    enum { INPUT, SHIFTS, DIMS };
    if (fitting->first->shape.rank == 0)
        fitting->args[DIMS] = NONE_ARG;
    Shape shifts = {.rank = (int)move_max(move_list_count(&fitting->args[DIMS]), 1)};
    for (int i = 0; i < shifts.rank; i++) {
        int64_t reach = fit_chance(fitting, 0.8) ? 3 : 40;
        shifts.dims[i] = fit_between(fitting, -reach, reach);
    }
    fit_list(fitting, SHIFTS, shifts);
}

static Ref lower_rot90(Builder *builder) {
    int rank = move_shape(builder, "input", 2, MAX_RANK).rank;
    Shape dims = build_shape_arg(builder, "dims");
    BUILD_CHECK(builder, dims.rank == 2, "dims must have two items");
    int first = build_wrap_dim(builder, dims.dims[0], rank);
    int second = build_wrap_dim(builder, dims.dims[1], rank);
    BUILD_CHECK(builder, first != second, "dims must be two different dimensions");
    int64_t turns = (build_int(builder, "k") % 4 + 4) % 4;
    unsigned flips = (turns >= 2 ? 1U << first : 0) | (turns == 1 || turns == 2 ? 1U << second : 0);
    Ref value = move_flip(builder, build_tensor(builder, "input"), flips);
    if (turns % 2 == 0)
        return value;
    int order[SHAPE_CAPACITY];
    for (int dim = 0; dim < SHAPE_CAPACITY; dim++)
        order[dim] = dim == first ? second : dim == second ? first : dim;
    return build_permute(builder, value, order);
}

static void fit_rot90(Fitting *fitting) {
    enum { INPUT, K, DIMS };
    int rank = fitting->first->shape.rank;
    Shape order = fit_permutation(fitting, rank);
    fit_list(fitting, DIMS, SHAPE(order.dims[0], fit_spell(fitting, order.dims[1], rank)));
}

// Repeats the whole of a dimension, or each of its elements.
static Ref repeat_along(Builder *builder, Ref value, int dim, int64_t times, bool each) {
    if (times == 1)
        return value;
    Layout layout = move_dense(builder, value);
    Shape shape = layout.shape;
    shape.dims[dim] = move_times(builder, shape.dims[dim], times);
    layout_insert(&layout, dim + each, times, 0);
    return build_reshape(builder, build_view(builder, value, &layout), shape);
}

// PyTorch sums the gradient of the copies in stages, and stores each.
static Ref derive_copies(Builder *builder, Ref repeated, Ref input, Shape times) {
    Shape shape = build_shape(builder, input), spaced = {0}, copies = {0};
    if (2 * shape.rank > SHAPE_CAPACITY) {
        build_doubt_gradient(builder);
        return repeated;
    }
    for (int dim = 0; dim < shape.rank; dim++) {
        shape_insert(&spaced, spaced.rank, 1);
        shape_insert(&spaced, spaced.rank, shape.dims[dim]);
        shape_insert(&copies, copies.rank, times.dims[dim]);
        shape_insert(&copies, copies.rank, shape.dims[dim]);
    }
    build_let(builder, "x", build_reshape(builder, input, spaced));
    Ref value =
        body_derive(builder, build_reshape(builder, repeated, copies), "stored_sum_to(g, x)", NULL);
    return build_reshape(builder, value, build_shape(builder, repeated));
}

enum { REPEAT, TILE };

static Ref lower_repeat(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    Shape times = move_sizes(builder, builder->op->params[1].name);
    BUILD_CHECK(builder, builder->op->variant == TILE || times.rank >= shape.rank,
                "repeats must have at least %d items", shape.rank);
    while (times.rank < shape.rank)
        shape_insert(&times, 0, 1);
    while (shape.rank < times.rank)
        shape_insert(&shape, 0, 1);
    Ref input = value = build_reshape(builder, value, shape);
    for (int dim = 0; dim < shape.rank; dim++)
        value = repeat_along(builder, value, dim, times.dims[dim], false);
    return derive_copies(builder, value, input, times);
}

static void fit_times(Fitting *fitting, int count) {
    Shape times = {.rank = count};
    for (int i = 0; i < count; i++)
        times.dims[i] = fit_chance(fitting, 1.5 / count) ? fit_between(fitting, 2, 3) : 1;
    if (count > 0 && fit_chance(fitting, 0.02))
        times.dims[0] = 0;
    fit_list(fitting, 1, times);
}

static void fit_repeat(Fitting *fitting) {
    fit_times(fitting, fitting->first->shape.rank + fit_chance(fitting, 0.3));
}

static void fit_tile(Fitting *fitting) {
    fit_times(fitting, (int)fit_between(fitting, 1, fitting->first->shape.rank + 1));
}

static Ref lower_repeat_interleave(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    int64_t times = build_int(builder, "repeats");
    BUILD_CHECK(builder, times >= 0, "repeats must not be negative");
    int dim = 0;
    if (build_has(builder, "dim")) {
        BUILD_CHECK(builder, shape.rank > 0, "a 0-d input takes no dim");
        dim = build_dim(builder, "dim", shape.rank);
    } else {
        value = build_reshape(builder, value, SHAPE(shape_elements(&shape)));
    }
    return repeat_along(builder, value, dim, times, true);
}

static void fit_repeat_interleave(Fitting *fitting) {
    enum { INPUT, REPEATS, DIM };
    if (fitting->first->shape.rank == 0)
        fitting->args[DIM] = NONE_ARG;
}

// Splits the elements as `parts`, reorders those, and merges them into `result`.
static Ref shuffle(Builder *builder, Shape parts, const int *order, Shape result) {
    Ref value = build_reshape(builder, build_tensor(builder, "input"), parts);
    value = build_reshape(builder, build_permute(builder, value, order), result);
    return move_image_result(builder, value);
}

static Shape pixels_shape(Builder *builder) {
    Shape shape = move_shape(builder, "input", 3, MAX_RANK);
    BUILD_CHECK(builder, shape_elements(&shape) > 0, "input must not be empty");
    // The CPU's kernel raises for strides that look like channels_last_3d.
    if (shape.rank == 5 && !move_operands_are_plain(builder))
        build_doubt(builder);
    if (shape.rank == 5)
        build_doubt_gradient(builder);
    return shape;
}

static Ref lower_pixel_shuffle(Builder *builder) {
    Shape shape = pixels_shape(builder);
    int64_t factor = build_int(builder, "upscale_factor");
    int64_t *image = &shape.dims[shape.rank - 3];
    BUILD_CHECK(builder, factor > 0 && image[0] % move_times(builder, factor, factor) == 0,
                "upscale_factor must be positive, and its square divide the %" PRId64 " channels",
                image[0]);
    image[0] /= factor * factor;
    Shape parts =
        SHAPE(move_span(builder, &shape, 0, shape.rank - 2), factor, factor, image[1], image[2]);
    image[1] *= factor;
    image[2] *= factor;
    return shuffle(builder, parts, (const int[]){0, 3, 1, 4, 2}, shape);
}

static Ref lower_pixel_unshuffle(Builder *builder) {
    Shape shape = pixels_shape(builder);
    int64_t factor = build_int(builder, "downscale_factor");
    int64_t *image = &shape.dims[shape.rank - 3];
    BUILD_CHECK(builder, factor > 0 && image[1] % factor == 0 && image[2] % factor == 0,
                "downscale_factor must be positive, and divide the height and the width");
    image[1] /= factor;
    image[2] /= factor;
    Shape parts =
        SHAPE(move_span(builder, &shape, 0, shape.rank - 2), image[1], factor, image[2], factor);
    image[0] *= factor * factor;
    return shuffle(builder, parts, (const int[]){0, 2, 4, 1, 3}, shape);
}

static Ref lower_channel_shuffle(Builder *builder) {
    Shape shape = move_shape(builder, "input", 3, MAX_RANK);
    int64_t groups = build_int(builder, "groups");
    BUILD_CHECK(builder, groups > 0 && shape.dims[1] % groups == 0,
                "groups must be positive, and divide the %" PRId64 " channels", shape.dims[1]);
    if (shape_elements(&shape) == 0)
        return build_alias(builder, &build_node(builder, "input")->layout);
    Shape parts = SHAPE(shape.dims[0], groups, shape.dims[1] / groups,
                        move_span(builder, &shape, 2, shape.rank));
    return shuffle(builder, parts, (const int[]){0, 2, 1, 3}, shape);
}

static void fit_channel_shuffle(Fitting *fitting) {
    fitting->args[1] = INT_ARG(fit_divisor(fitting, fitting->first->shape.dims[1]));
}

// How far each element of a matrix lies above the main diagonal.
static Ref diagonal_offsets(Builder *builder, int64_t height, int64_t width) {
    return build_map(builder, "sub", build_iota(builder, SHAPE(1, width)),
                     build_iota(builder, SHAPE(height, 1)));
}

enum { LOWER, UPPER };

static Ref lower_triangle(Builder *builder) {
    Shape shape = move_shape(builder, "input", 2, MAX_RANK);
    Ref offsets = diagonal_offsets(builder, shape.dims[shape.rank - 2], shape.dims[shape.rank - 1]);
    Ref edge = build_integer(builder, build_int(builder, "diagonal"));
    Ref kept = builder->op->variant == LOWER ? build_map(builder, "le", offsets, edge)
                                             : build_map(builder, "le", edge, offsets);
    return build_select(builder, kept, build_tensor(builder, "input"),
                        build_constant(builder, builder->dtype, 0));
}

// Square matrices in the last two dimensions, with the rows of the input on one diagonal.
static Ref embed_diagonal(Builder *builder, int64_t offset) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    Ref zero = build_constant(builder, builder->dtype, 0);
    int last = shape.rank - 1;
    value = build_pad(builder, value, last, move_max(offset, 0), move_max(-offset, 0), zero);
    shape = build_shape(builder, value);
    int64_t size = shape.dims[last];
    shape_insert(&shape, last, 1);
    Ref on_diagonal = move_math(builder, "eq", diagonal_offsets(builder, size, size), offset);
    return build_select(builder, on_diagonal, build_reshape(builder, value, shape), zero);
}

static Ref lower_diag_embed(Builder *builder) {
    int rank = move_shape(builder, "input", 1, MAX_RANK - 1).rank + 1;
    int first = build_dim(builder, "dim1", rank);
    int second = build_dim(builder, "dim2", rank);
    BUILD_CHECK(builder, first != second, "dim1 and dim2 must be different dimensions");
    int order[SHAPE_CAPACITY] = {0};
    for (int dim = 0, next = 0; dim < rank; dim++)
        order[dim] = dim == first ? rank - 2 : dim == second ? rank - 1 : next++;
    return build_permute(builder, embed_diagonal(builder, build_int(builder, "offset")), order);
}

static void fit_diag_embed(Fitting *fitting) {
    enum { INPUT, OFFSET, DIM1, DIM2 };
    fit_two_dims(fitting, DIM1, DIM2, fitting->first->shape.rank + 1);
}

// clang-format off
static Op rows[] = {
    MOVEMENT("flip", "Tensor input, Dims dims", .lower = lower_flip, .torch = ".flip", .weight = 5,
        JAX("jnp.flip(input, dims)"), TF("tf.reverse(input, dims)")),
    MOVEMENT("roll", "Tensor input, Ints shifts, Dims? dims=None",
        .lower = lower_roll, .fit = fit_roll, .odd_layout = true, .weight = 4,
        JAX("jnp.roll(input, shifts, dims)"),
        TF(WHEN("dims !:empty") "tf.roll(input, shifts, dims)")),
    MOVEMENT("rot90", "Tensor[..., M, N] input, Int{-1, 0, 1, 2, 3, 5} k=1, Ints dims=[0, 1]",
        .lower = lower_rot90, .fit = fit_rot90, .odd_layout = true, .weight = 1,
        JAX("jnp.rot90(input, k, dims)")),
    MOVEMENT("repeat", "Tensor input, Ints repeats",
        .lower = lower_repeat, .variant = REPEAT, .fit = fit_repeat, .torch = ".repeat", .weight = 3,
        JAX("jnp.tile(input, repeats)"), TF("_tile(input, repeats)")),
    MOVEMENT("tile", "Tensor input, Ints dims",
        .lower = lower_repeat, .variant = TILE, .fit = fit_tile, .weight = 1,
        JAX("jnp.tile(input, dims)"), TF("_tile(input, dims)")),
    MOVEMENT("repeat_interleave", "Tensor input, Int{1, 2, 2, 2, 3, 3, 4, 0} repeats, Dim? dim=None",
        .lower = lower_repeat_interleave, .fit = fit_repeat_interleave, .weight = 3,
        JAX("jnp.repeat(input, repeats, dim)"), TF("tf.repeat(input, repeats, dim)")),
    MOVEMENT("pixel_shuffle", "Tensor[..., C*upscale_factor*upscale_factor, H, W] input, Int{1, 2, 2, 2, 3} upscale_factor",
        .lower = lower_pixel_shuffle, .odd_layout = true, .weight = 2,
        JAX_AND_TF(WHEN("!:empty") "_pixel_shuffle(input, upscale_factor)")),
    MOVEMENT("pixel_unshuffle", "Tensor[..., C, H*downscale_factor, W*downscale_factor] input, Int{1, 2, 2, 2, 3} downscale_factor",
        .lower = lower_pixel_unshuffle, .odd_layout = true, .weight = 1),
    MOVEMENT("channel_shuffle", "Tensor[N, C, L, ...] input, Int groups",
        .lower = lower_channel_shuffle, .fit = fit_channel_shuffle, .odd_layout = true, .weight = 1),
    MOVEMENT("tril", "Tensor[..., M, N] input, Int{0, 0, 1, -1, 2, -3, 9} diagonal=0",
        .lower = lower_triangle, .variant = LOWER, .has_in_place = true, .weight = 2,
        JAX("jnp.tril(input, diagonal)"),
        TF("tf.where(_diagonals(input) <= diagonal, input, tf.zeros_like(input))")),
    MOVEMENT("triu", "Tensor[..., M, N] input, Int{0, 0, 1, -1, 2, 3, -9} diagonal=0",
        .lower = lower_triangle, .variant = UPPER, .has_in_place = true, .weight = 2,
        JAX("jnp.triu(input, diagonal)"),
        TF("tf.where(_diagonals(input) >= diagonal, input, tf.zeros_like(input))")),
    MOVEMENT("diag_embed", "Tensor[..., N] input, Int{0, 0, 1, -1, 2} offset=0, Int dim1=-2, Int dim2=-1",
        .lower = lower_diag_embed, .fit = fit_diag_embed, .weight = 1),
};
// clang-format on

const OpTable REARRANGE_OPS = {rows, COUNT_OF(rows)};
