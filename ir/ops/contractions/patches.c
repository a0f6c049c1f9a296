// Between an image and its patches.
#include "ir/ops/contractions/window.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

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
    Ref zeros = window_pad(
        builder, &window, build_expand(builder, build_constant(builder, builder->dtype, 0), shape));
    Ref positions =
        image_columns(builder, &window, build_iota(builder, build_shape(builder, zeros)));
    Ref sums = build_scatter(builder, zeros, positions, build_tensor(builder, "input"), FOLD_SUM);
    for (int i = 0; i < 2; i++)
        sums =
            build_narrow(builder, sums, shape.rank - 2 + i, window.axes[i].padding, image.dims[i]);
    return sums;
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
#define PATCHES "Ints2 kernel_size, Ints2 dilation=1, Ints2 padding=0, Ints2 stride=1"

static Op rows[] = {
    {"im2col", "Tensor[N, C, H, W] input, " PATCHES, FAMILY_MOVEMENT,
        .dtypes = FLOATS, .lower = lower_im2col, .fit = fit_im2col, .torch = "F.unfold", .weight = 1},
    {"fold", "Tensor[N, C, L] input, Ints2 output_size, " PATCHES, FAMILY_COMPOSITE, .odd_layout = true, .autocast = AUTOCAST_VARIES,
        .dtypes = WIDE_FLOATS, .lower = lower_fold, .fit = fit_fold, .torch = "F.fold", .weight = 1},
};
// clang-format on

const OpTable PATCH_OPS = {rows, COUNT_OF(rows)};
