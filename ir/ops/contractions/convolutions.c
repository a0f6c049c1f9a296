// Convolutions, as a product of the input's windows with the filters. A row's variant is the
// number of dimensions that it slides over.
#include "ir/ops/contractions/products.h"
#include "ir/ops/contractions/window.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

static Ref read_factor(Builder *builder, const char *name) {
    Ref value = move_widen(builder, build_tensor(builder, name));
    if (builder->dtype != DTYPE_F32)
        return value;
    return build_either(builder, REWRITE_TF32, value, build_map(builder, "tf32", value, NO_REF));
}

// The input as [batch, groups, channels of a group, ...].
static Ref read_grouped_input(Builder *builder, Shape shape, int rank) {
    if (shape.rank == rank + 1)
        shape_insert(&shape, 0, 1);
    int64_t groups = build_int(builder, "groups");
    BUILD_CHECK(builder, groups > 0 && shape.dims[1] % groups == 0,
                "groups must be positive, and divide the %" PRId64 " channels of input",
                shape.dims[1]);
    shape.dims[1] /= groups;
    shape_insert(&shape, 1, groups);
    return build_reshape(builder, read_factor(builder, "input"), shape);
}

// [groups, batch * places, channels of a group * taps], from a grouped and padded input.
static Ref window_rows(Builder *builder, const Window *window, Ref padded) {
    Layout layout = window_layout(window, move_dense(builder, padded));
    int order[SHAPE_CAPACITY] = {1, 0};
    for (int dim = 2; dim < SHAPE_CAPACITY; dim++)
        order[dim] = dim < 2 + window->rank ? dim + 1 : dim == 2 + window->rank ? 2 : dim;
    const int64_t *dims = layout.shape.dims;
    Shape flat = SHAPE(dims[1], move_times(builder, dims[0], window_places(builder, window)),
                       move_times(builder, dims[2], window_taps(builder, window)));
    layout = layout_permute(&layout, order);
    return build_reshape(builder, build_view(builder, padded, &layout), flat);
}

// `filters` is [groups, filters of a group, channels of a group * taps].
static Ref convolve(Builder *builder, const Window *window, Ref padded, Ref filters) {
    Shape input = build_node(builder, "input")->layout.shape;
    Shape filter_shape = build_shape(builder, filters);
    int64_t groups = filter_shape.dims[0];
    int64_t width = filter_shape.dims[1];
    bool transposed = build_has(builder, "output_padding");
    Product product = {
        .left = window_rows(builder, window, padded),
        .right = filters,
        .shape = SHAPE(groups, build_shape(builder, padded).dims[0], window_places(builder, window),
                       width),
        .padded = transposed,
        // The transposed kernels add each tap's product into the result.
        .rounds_sums = transposed,
    };
    product.slides = window_taps(builder, window) > 1;
    for (int i = 0; i < window->rank; i++) {
        product.padded = product.padded || window->axes[i].padding > 0;
        product.slides =
            product.slides && window->axes[i].stride == 1 && window->axes[i].dilation == 1;
    }
    Ref bias = NO_REF;
    if (build_has(builder, "bias")) {
        move_check_shape(builder, "bias", SHAPE(groups * width));
        bias = move_widen(builder, build_tensor(builder, "bias"));
        bias = build_reshape(builder, bias, SHAPE(groups, 1, 1, width));
        bias = build_expand(builder, bias, product.shape);
    }
    Ref sums = build_cast(builder, product_with_addend(builder, &product, bias), builder->dtype);
    Shape shape = window_output_shape(window, input);
    shape.dims[shape.rank - window->rank - 1] = groups * width;
    sums = build_permute(builder, sums, (const int[]){1, 0, 3, 2});
    return move_image_result(builder, build_reshape(builder, sums, shape));
}

static Ref lower_convolution(Builder *builder) {
    int rank = builder->op->variant;
    Shape shape = window_input_shape(builder, rank);
    Window window = window_read(builder, &shape, rank);
    window_place(builder, &window, false);
    Ref input = read_grouped_input(builder, shape, rank);
    int64_t groups = build_shape(builder, input).dims[1];
    int64_t channels = build_shape(builder, input).dims[2];
    Shape weight = build_node(builder, "weight")->layout.shape;
    BUILD_CHECK(builder, weight.dims[1] == channels,
                "weight must have %" PRId64 " channels in dimension 1, not %" PRId64, channels,
                weight.dims[1]);
    BUILD_CHECK(builder, weight.dims[0] > 0 && weight.dims[0] % groups == 0,
                "the %" PRId64 " filters of weight must be a positive multiple of groups",
                weight.dims[0]);
    Shape flat = SHAPE(groups, weight.dims[0] / groups, channels * window_taps(builder, &window));
    Ref filters = build_reshape(builder, read_factor(builder, "weight"), flat);
    return convolve(builder, &window, window_pad(builder, &window, input), filters);
}

// Puts zeros between and around the elements of one dimension, so that a plain convolution with a
// stride of 1 does the work of the transposed one. Updates the axis to match.
static Ref spread(Builder *builder, Ref value, int dim, Axis *axis, int64_t extra) {
    BUILD_CHECK(builder, extra >= 0 && extra < move_max(axis->stride, axis->dilation),
                "output_padding must be from 0 to less than the stride or the dilation");
    int64_t filled = move_times(builder, axis->size - 1, axis->stride) + 1;
    int64_t margin = axis_reach(axis) - 1;
    axis->output = filled + margin - 2 * axis->padding + extra;
    BUILD_CHECK(builder, axis->output > 0, "padding leaves nothing of the output");
    Shape line = SHAPE(axis->output + margin);
    Ref place = move_math(builder, "sub", build_iota(builder, line), margin - axis->padding);
    Ref on_element = move_math(builder, "eq", move_math(builder, "fmod", place, axis->stride), 0);
    Ref kept = build_map(builder, "bit_and", on_element, move_inside(builder, place, filled));
    Ref source = move_clamp(builder, move_math(builder, "div", place, axis->stride), axis->size);
    value = build_take_along(builder, value, dim, source);
    while (line.rank < build_shape(builder, value).rank - dim)
        shape_insert(&line, line.rank, 1);
    axis->stride = 1;
    return build_select(builder, build_reshape(builder, kept, line), value,
                        build_constant(builder, build_dtype(builder, value), 0));
}

static Ref lower_transposed(Builder *builder) {
    int rank = builder->op->variant;
    Shape shape = window_input_shape(builder, rank);
    Window window = window_read(builder, &shape, rank);
    Ref input = read_grouped_input(builder, shape, rank);
    int64_t groups = build_shape(builder, input).dims[1];
    int64_t channels = build_shape(builder, input).dims[2];
    Shape weight = build_node(builder, "weight")->layout.shape;
    BUILD_CHECK(builder, weight.dims[0] == groups * channels && weight.dims[1] > 0,
                "weight must have %" PRId64 " channels in dimension 0, and filters in dimension 1",
                groups * channels);
    for (int i = 0; i < rank; i++)
        input = spread(builder, input, 3 + i, &window.axes[i],
                       build_item(builder, "output_padding", i));
    int64_t taps = window_taps(builder, &window);
    Ref filters = read_factor(builder, "weight");
    filters = build_reshape(builder, filters, SHAPE(groups, channels, weight.dims[1], taps));
    filters = build_move_dim(builder, move_flip(builder, filters, 1U << 3), 2, 1);
    filters = build_reshape(builder, filters, SHAPE(groups, weight.dims[1], channels * taps));
    return convolve(builder, &window, input, filters);
}

enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING };

// Gives the number of groups.
static int64_t fit_filters(Fitting *fitting, const Window *window, bool transposed) {
    int64_t channels = move_max(fitting->first->shape.dims[1], 1);
    int64_t groups = fit_chance(fitting, 0.6) ? 1 : fit_divisor(fitting, channels);
    int64_t width = groups > 1 ? fit_between(fitting, 1, 2) : fit_size(fitting);
    Shape weight = transposed ? SHAPE(channels, width) : SHAPE(groups * width, channels / groups);
    for (int i = 0; i < window->rank; i++)
        shape_insert(&weight, weight.rank, window->axes[i].kernel);
    fitting->shapes[WEIGHT] = weight;
    fitting->shapes[BIAS] = SHAPE(groups * width);
    window_fit(fitting, STRIDE, window, offsetof(Axis, stride));
    window_fit(fitting, PADDING, window, offsetof(Axis, padding));
    return groups;
}

static int window_rank(const Fitting *fitting) {
    return (int)move_min(move_max(fitting->first->shape.rank - 2, 1), MAX_WINDOW_RANK);
}

static void fit_convolution(Fitting *fitting) {
    enum { DILATION = PADDING + 1, GROUPS };
    Window window = window_draw(fitting, window_rank(fitting), true, false);
    fitting->args[GROUPS] = INT_ARG(fit_filters(fitting, &window, false));
    window_fit(fitting, DILATION, &window, offsetof(Axis, dilation));
}

static void fit_transposed(Fitting *fitting) {
    enum { OUTPUT_PADDING = PADDING + 1, GROUPS, DILATION };
    Window window = window_draw(fitting, window_rank(fitting), true, false);
    Shape extra = {.rank = window.rank};
    for (int i = 0; i < window.rank; i++) {
        Axis *axis = &window.axes[i];
        axis->kernel = move_min(axis->kernel, 4);
        int64_t whole = (axis->size - 1) * axis->stride + axis_reach(axis);
        axis->padding = move_min(axis->padding, (whole - 1) / 2);
        extra.dims[i] = fit_between(fitting, 0, axis->stride - 1);
    }
    fitting->args[GROUPS] = INT_ARG(fit_filters(fitting, &window, true));
    fit_list(fitting, OUTPUT_PADDING, extra);
    window_fit(fitting, DILATION, &window, offsetof(Axis, dilation));
}

#define SHARED(n, pattern)                                                                         \
    "Tensor[" pattern "] input, Tensor weight, Tensor? bias=None, Ints" #n " stride=1, Ints" #n    \
    " padding=0, "
#define FIELDS(n)                                                                                  \
    .family = FAMILY_CONTRACTION, .dtypes = FLOATS, .variant = (n), .odd_layout = true,            \
    .autocast = AUTOCAST_LOWERS
#define CONVOLUTION(n, pattern, op_weight, ...)                                                    \
    {                                                                                              \
        "conv" #n "d", SHARED(n, pattern) "Ints" #n " dilation=1, Int groups=1", FIELDS(n),        \
            .lower = lower_convolution, .fit = fit_convolution, .torch = "F.conv" #n "d",          \
            .weight = (op_weight), __VA_ARGS__                                                     \
    }
#define TRANSPOSED(n, pattern, op_weight, ...)                                                     \
    {                                                                                              \
        "conv_transpose" #n "d",                                                                   \
            SHARED(n, pattern) "Ints" #n " output_padding=0, Int groups=1, Ints" #n " dilation=1", \
            FIELDS(n), .lower = lower_transposed, .fit = fit_transposed,                           \
                       .torch = "F.conv_transpose" #n "d", .weight = (op_weight), __VA_ARGS__      \
    }

// clang-format off
static Op rows[] = {
    CONVOLUTION(1, "N, C, W", 3,
        JAX_AND_TF(AS_STORED "_conv(input, weight, bias, stride, padding, dilation, groups)")),
    CONVOLUTION(2, "N, C, H, W", 8,
        JAX_AND_TF(AS_STORED "_conv(input, weight, bias, stride, padding, dilation, groups)")),
    CONVOLUTION(3, "N, C, D, H, W", 1,
        JAX(AS_STORED "_conv(input, weight, bias, stride, padding, dilation, groups)"),
        TF(WHEN("dilation=1 groups=1") "_conv(input, weight, bias, stride, padding, dilation, "
               "groups)")),
    TRANSPOSED(1, "N, C, W", 1,
        JAX(AS_STORED "_conv_transpose(input, weight, bias, stride, padding, dilation, groups, "
                "result_shape)")),
    TRANSPOSED(2, "N, C, H, W", 2,
        JAX(AS_STORED "_conv_transpose(input, weight, bias, stride, padding, dilation, groups, "
                "result_shape)"),
        TF(WHEN("dilation=1 groups=1") AS_STORED "_conv_transpose(input, weight, bias, stride, "
               "padding, result_shape)")),
    TRANSPOSED(3, "N, C, D, H, W", 1,
        JAX(AS_STORED "_conv_transpose(input, weight, bias, stride, padding, dilation, groups, "
                "result_shape)")),
};
// clang-format on

const OpTable CONVOLUTION_OPS = {rows, COUNT_OF(rows)};
