// Ops that move an image onto another grid, or between an image and its patches.
#include "ir/guard.h"
#include "ir/ops/contractions/window.h"
#include "ir/ops/fit.h"

#include <inttypes.h>
#include <math.h>

// The shape that "size" or "scale_factor" gives. A row's variant is the number of dimensions that
// it resizes, or 0 for any from 1 to 3.
static Shape resized_shape(Builder *builder) {
    int rank = builder->op->variant;
    Shape shape = move_shape(builder, "input", rank ? rank + 2 : 3, rank ? rank + 2 : 5);
    window_input_shape(builder, shape.rank - 2);
    const Arg *size = build_arg(builder, "size");
    BUILD_CHECK(builder, build_has(builder, "size") != build_has(builder, "scale_factor"),
                "give either size or scale_factor");
    BUILD_CHECK(builder, size->kind == ARG_NONE || size->count == shape.rank - 2,
                "size must have %d items", shape.rank - 2);
    for (int dim = 2; dim < shape.rank; dim++) {
        double wanted = size->kind != ARG_NONE
                            ? (double)size->items[dim - 2]
                            : floor((double)shape.dims[dim] * build_real(builder, "scale_factor"));
        BUILD_CHECK(builder, wanted >= 1 && wanted <= INT32_MAX,
                    "dimension %d cannot be resized to %g", dim, wanted);
        shape.dims[dim] = (int64_t)wanted;
    }
    return shape;
}

// PyTorch finds the nearest source in f32. Where its rounding decides, the envelope holds both.
static Ref nearest_sources(Builder *builder, int64_t size, int64_t output) {
    Ref place = build_iota(builder, SHAPE(output));
    Ref scale = build_has(builder, "scale_factor")
                    ? build_constant(builder, DTYPE_F32, 1 / build_real(builder, "scale_factor"))
                    : build_constant(builder, DTYPE_F32, (double)size / (double)output);
    Ref centre = build_cast(builder, place, DTYPE_F32);
    if (build_word_is(builder, "mode", "nearest-exact"))
        centre = build_exact_map(builder, "add", centre, build_constant(builder, DTYPE_F32, 0.5));
    Ref sources = build_cast(builder, build_exact_map(builder, "mul", centre, scale), DTYPE_I64);
    sources = move_clamp(builder, sources, size);
    if (output != size && output != 2 * size)
        return sources;
    // Some kernels take a short cut for these two ratios, whatever scale_factor is.
    return build_either(builder, REWRITE_FRAMEWORK, sources,
                        move_math(builder, "div", place, output / size));
}

static Ref lower_nearest(Builder *builder) {
    Shape shape = resized_shape(builder);
    Ref value = build_tensor(builder, "input");
    for (int dim = 2; dim < shape.rank; dim++) {
        Ref sources =
            nearest_sources(builder, build_shape(builder, value).dims[dim], shape.dims[dim]);
        value = build_take_along(builder, value, dim, sources);
    }
    return move_image_result(builder, value);
}

static Ref lower_upsample(Builder *builder) {
    BUILD_CHECK(builder, !build_int(builder, "antialias") || !dtype_is_half(builder->dtype),
                "antialias is not defined for %s", DTYPES[builder->dtype].name);
    return build_opaque(builder, builder->dtype, resized_shape(builder));
}

static void fit_resize(Fitting *fitting) {
    enum { INPUT, SIZE, SCALE_FACTOR };
    static const double SCALES[] = {2, 2, 0.5, 1, 1.5, 0.75, 1.3, 2.5, 3};
    Shape sizes = {.rank = (int)move_min(fitting->first->shape.rank - 2, MAX_WINDOW_RANK)};
    for (int i = 0; i < sizes.rank; i++)
        sizes.dims[i] = fit_between(fitting, 1, 2 * fitting->first->shape.dims[2 + i] + 1);
    fit_list(fitting, SIZE, sizes);
    fitting->args[SCALE_FACTOR] =
        FLOAT_ARG(SCALES[random_below(fitting->random, COUNT_OF(SCALES))]);
    fitting->args[fit_chance(fitting, 0.5) ? SIZE : SCALE_FACTOR] = NONE_ARG;
}

static Ref lower_grid_sample(Builder *builder) {
    Shape shape = move_shape(builder, "input", 4, 5);
    int rank = shape.rank - 2;
    window_input_shape(builder, rank);
    Shape grid = move_shape(builder, "grid", shape.rank, shape.rank);
    BUILD_CHECK(builder, grid.dims[0] == shape.dims[0] && grid.dims[rank + 1] == rank,
                "grid must have the batch size of input, and %d coordinates in its last dimension",
                rank);
    BUILD_CHECK(builder, rank == 2 || !build_word_is(builder, "mode", "bicubic"),
                "mode bicubic needs an input of 4 dimensions");
    for (int i = 0; i < rank; i++)
        shape.dims[2 + i] = grid.dims[1 + i];
    // Kernels turn coordinates into integers, which is undefined for the largest floats and NaN.
    build_require(builder, build_tensor(builder, "grid"),
                  (Domain){.bounded = true, .low = -4, .high = 4});
    return build_opaque(builder, builder->dtype, shape);
}

static Ref lower_affine_grid(Builder *builder) {
    Shape size = move_sizes(builder, "size");
    BUILD_CHECK(builder, (size.rank == 4 || size.rank == 5) && shape_elements(&size) > 0,
                "size must have 4 or 5 positive items");
    int rank = size.rank - 2;
    move_check_shape(builder, "theta", SHAPE(size.dims[0], rank, rank + 1));
    shape_remove(&size, 1);
    shape_insert(&size, size.rank, rank);
    return build_opaque(builder, builder->dtype, size);
}

static void fit_affine_grid(Fitting *fitting) {
    fit_list(fitting, 1,
             SHAPE(fitting->first->shape.dims[0], 1, fit_size(fitting), fit_size(fitting)));
}

// Each patch of an image as a column: [..., channels * taps, places].
static Ref image_columns(Builder *builder, const Window *window, Ref padded) {
    Shape shape = build_shape(builder, padded);
    shape.rank -= 2;
    Shape planes = SHAPE(move_span(builder, &shape, 0, shape.rank), shape.dims[shape.rank],
                         shape.dims[shape.rank + 1]);
    Layout layout = window_layout(window, layout_contiguous(&planes));
    layout = layout_permute(&layout, (const int[]){0, 3, 4, 1, 2});
    shape.dims[shape.rank - 1] =
        move_times(builder, shape.dims[shape.rank - 1], window_taps(builder, window));
    shape_insert(&shape, shape.rank, window_places(builder, window));
    return build_reshape(builder, build_view(builder, padded, &layout), shape);
}

static Ref lower_im2col(Builder *builder) {
    Shape shape = window_input_shape(builder, 2);
    Window window = window_read(builder, &shape, 2);
    window_place(builder, &window, false);
    return image_columns(builder, &window,
                         window_pad(builder, &window, build_tensor(builder, "input")));
}

static void fit_im2col(Fitting *fitting) {
    enum { INPUT, KERNEL_SIZE, DILATION, PADDING, STRIDE };
    Window window = window_draw(fitting, 2, true, false);
    window_fit(fitting, KERNEL_SIZE, &window, offsetof(Axis, kernel));
    window_fit(fitting, DILATION, &window, offsetof(Axis, dilation));
    window_fit(fitting, PADDING, &window, offsetof(Axis, padding));
    window_fit(fitting, STRIDE, &window, offsetof(Axis, stride));
}

static Ref lower_fold(Builder *builder) {
    Shape shape = window_input_shape(builder, 1);
    Shape image = move_sizes(builder, "output_size");
    BUILD_CHECK(builder, shape_elements(&image) > 0, "output_size must be positive");
    Window window = window_read(builder, &image, 2);
    window_place(builder, &window, false);
    int64_t taps = window_taps(builder, &window);
    int64_t places = window_places(builder, &window);
    BUILD_CHECK(
        builder, shape.dims[shape.rank - 2] % taps == 0 && shape.dims[shape.rank - 1] == places,
        "input must end in a multiple of %" PRId64 " rows, and %" PRId64 " columns", taps, places);
    shape.dims[shape.rank - 2] /= taps;
    shape.dims[shape.rank - 1] = image.dims[0];
    shape_insert(&shape, shape.rank, image.dims[1]);
    return build_opaque(builder, builder->dtype, shape);
}

// Works back from the columns to an image that has as many patches.
static void fit_fold(Fitting *fitting) {
    enum { INPUT, OUTPUT_SIZE, KERNEL_SIZE, DILATION, PADDING, STRIDE };
    const Shape *shape = &fitting->first->shape;
    Shape kernel = fit_factors(fitting, fit_divisor(fitting, shape->dims[1]), 2);
    Shape places = fit_factors(fitting, shape->dims[2], 2);
    Window window = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        Axis *axis = &window.axes[i];
        *axis = (Axis){.kernel = kernel.dims[i],
                       .stride = fit_between(fitting, 1, 2),
                       .dilation = fit_between(fitting, 1, 2)};
        int64_t padded = (places.dims[i] - 1) * axis->stride + axis_reach(axis);
        axis->padding = padded > 2 && fit_chance(fitting, 0.4);
        axis->size = padded - 2 * axis->padding + fit_between(fitting, 0, axis->stride - 1);
    }
    window_fit(fitting, OUTPUT_SIZE, &window, offsetof(Axis, size));
    window_fit(fitting, KERNEL_SIZE, &window, offsetof(Axis, kernel));
    window_fit(fitting, DILATION, &window, offsetof(Axis, dilation));
    window_fit(fitting, PADDING, &window, offsetof(Axis, padding));
    window_fit(fitting, STRIDE, &window, offsetof(Axis, stride));
}

// clang-format off
#define RESIZE "Ints? size=None, Number? scale_factor=None"
#define PATCHES "Ints2 kernel_size, Ints2 dilation=1, Ints2 padding=0, Ints2 stride=1"
#define IMAGE .family = FAMILY_COMPOSITE, .odd_layout = true
#define OPAQUE IMAGE, .framework_only = true, .autocast = AUTOCAST_VARIES
#define UPSAMPLE(mode, n, pattern, more_parameters, more_arguments, op_weight) \
    {"upsample_" mode #n "d", "Tensor[" pattern "] input, " RESIZE ", Bool align_corners=False" more_parameters, OPAQUE, \
        .dtypes = FLOATS, .lower = lower_upsample, .variant = (n), .fit = fit_resize, .weight = (op_weight), \
        .torch = "F.interpolate({0}, {1}, {2}, \"" mode "\", {3}" more_arguments ")"}

static Op rows[] = {
    {"interpolate", "Tensor[N, C, W, ...] input, " RESIZE ", Word{nearest, nearest-exact} mode=nearest", IMAGE,
        .dtypes = FLOATS | DTYPE_BIT(DTYPE_U8), .lower = lower_nearest, .fit = fit_resize,
        .autocast = AUTOCAST_VARIES, .torch = "F.interpolate", .weight = 3,
        JAX_AND_TF(WHEN("scale_factor=2") AS_STORED "_double(input)")},
    UPSAMPLE("linear", 1, "N, C, W", "", "", 1),
    UPSAMPLE("bilinear", 2, "N, C, H, W", ", Bool antialias=False", ", antialias={4}", 3),
    UPSAMPLE("bicubic", 2, "N, C, H, W", ", Bool antialias=False", ", antialias={4}", 1),
    UPSAMPLE("trilinear", 3, "N, C, D, H, W", "", "", 1),
    {"grid_sample", "Tensor[N, C, H, W] input, Tensor[N, P, Q, 2] grid, Word{bilinear, nearest, bicubic} mode=bilinear, "
        "Word{zeros, border, reflection} padding_mode=zeros, Bool? align_corners=None", OPAQUE,
        .dtypes = WIDE_FLOATS, .lower = lower_grid_sample, .torch = "F.grid_sample", .weight = 1,
        .reads_precision = WHEN("mode=nearest")},
    {"affine_grid", "Tensor[N, 2, 3] theta, Ints size, Bool align_corners", OPAQUE,
        .dtypes = WIDE_FLOATS, .lower = lower_affine_grid, .fit = fit_affine_grid, .torch = "F.affine_grid", .weight = 1},
    {"im2col", "Tensor[N, C, H, W] input, " PATCHES, FAMILY_MOVEMENT,
        .dtypes = FLOATS, .lower = lower_im2col, .fit = fit_im2col, .torch = "F.unfold", .weight = 1},
    {"fold", "Tensor[N, C, L] input, Ints2 output_size, " PATCHES, OPAQUE,
        .dtypes = WIDE_FLOATS, .lower = lower_fold, .fit = fit_fold, .torch = "F.fold", .weight = 1},
};
// clang-format on

const OpTable RESAMPLING_OPS = {rows, COUNT_OF(rows)};
