// Convolutions, as a product of the input's windows with the filters. A row's variant is the
// number of dimensions that it slides over.
#include "ir/ops/body.h"
#include "ir/ops/contractions/products.h"
#include "ir/ops/contractions/window.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

// Images are [batch, groups, channels of a group, ...] here, and weights are
// [groups, filters of a group, channels of a group, taps].

static Ref as_factor(Builder *builder, Ref value) {
    if (builder->dtype != DTYPE_F32)
        return value;
    return build_either(builder, REWRITE_TF32, value, build_map(builder, "tf32", value, NO_REF));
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

// Puts zeros between and around the elements of one dimension, so that a plain convolution with a
// stride of 1 does the work of the transposed one. Updates the axis to match.
static Ref spread(Builder *builder, Ref value, int dim, Axis *axis) {
    int64_t filled = move_times(builder, axis->size - 1, axis->stride) + 1;
    int64_t margin = axis_reach(axis) - 1;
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

static Product window_product(Builder *builder, const Window *window, Ref left, Ref right) {
    Product product = {left, right, .slides = window_taps(builder, window) > 1};
    product.shape = build_shape(builder, left);
    product.shape.dims[2] = build_shape(builder, right).dims[1];
    for (const Axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        product.padded |= axis->padding > 0;
        product.slides &= axis->stride == 1 && axis->dilation == 1;
    }
    return product;
}

// `window` has its outputs. `bias` is [groups, 1, filters of a group], or NO_REF.
static Ref convolve(Builder *builder, Window window, bool transposed, Ref image, Ref weight,
                    Ref bias) {
    for (int i = 0; transposed && i < window.rank; i++)
        image = spread(builder, image, 3 + i, &window.axes[i]);
    if (transposed)
        weight = build_move_dim(builder, move_flip(builder, weight, 1U << 3), 2, 1);
    else
        image = window_pad(builder, &window, image);
    Shape filters = build_shape(builder, weight);
    weight =
        build_reshape(builder, weight,
                      SHAPE(filters.dims[0], filters.dims[1], filters.dims[2] * filters.dims[3]));
    Product product =
        window_product(builder, &window, window_rows(builder, &window, image), weight);
    product.padded |= transposed;
    product.rounds_sums = transposed; // such kernels add each tap's product into the result
    Ref sums = product_with_addend(
        builder, &product, bias == NO_REF ? NO_REF : build_expand(builder, bias, product.shape));
    Shape shape = window_output_shape(&window, build_shape(builder, image));
    shape.dims[2] = filters.dims[1];
    sums = build_reshape(
        builder, sums,
        SHAPE(shape.dims[1], shape.dims[0], window_places(builder, &window), shape.dims[2]));
    return build_reshape(builder, build_permute(builder, sums, (const int[]){1, 0, 3, 2}), shape);
}

// The gradient of the weight of a plain convolution. Kernels add it up over the batch as it is
// stored.
static Ref correlate(Builder *builder, const Window *window, Ref image, Ref arriving,
                     Shape weight) {
    Ref taps =
        build_transpose(builder, window_rows(builder, window, window_pad(builder, window, image)));
    Shape shape = build_shape(builder, arriving);
    arriving = build_reshape(
        builder, build_move_dim(builder, arriving, 0, 2),
        SHAPE(shape.dims[1], shape.dims[2], shape.dims[0] * window_places(builder, window)));
    Product product = window_product(builder, window, taps, arriving);
    product.rounds_sums = true;
    return build_reshape(
        builder, build_transpose(builder, product_with_addend(builder, &product, NO_REF)), weight);
}

static bool is_transposed(const Builder *builder) { return build_has(builder, "output_padding"); }

static Window read_window(Builder *builder) {
    Shape shape = window_input_shape(builder, builder->op->variant);
    Window window = window_read(builder, &shape, builder->op->variant);
    if (!is_transposed(builder))
        window_place(builder, &window, false);
    for (int i = 0; is_transposed(builder) && i < window.rank; i++) {
        Axis *axis = &window.axes[i];
        int64_t extra = build_item(builder, "output_padding", i);
        BUILD_CHECK(builder, extra >= 0 && extra < move_max(axis->stride, axis->dilation),
                    "output_padding must be from 0 to less than the stride or the dilation");
        axis->output = move_times(builder, axis->size - 1, axis->stride) + axis_reach(axis) -
                       2 * axis->padding + extra;
        BUILD_CHECK(builder, axis->output > 0, "padding leaves nothing of the output");
    }
    return window;
}

// A convolution and its transpose are each other's gradient.
static void prepare_gradient(Builder *builder) {
    Ref g = build_local(builder, "g"), x = build_local(builder, "x"), w = build_local(builder, "w");
    Window window = read_window(builder), back = window;
    for (int i = 0; i < window.rank; i++) {
        back.axes[i].size = window.axes[i].output;
        back.axes[i].output = window.axes[i].size;
    }
    Shape weight = build_shape(builder, w);
    bool transposed = is_transposed(builder);
    Ref passed;
    if (builder->wanted[0] == 'x') {
        passed = convolve(builder, back, !transposed, as_factor(builder, g), w, NO_REF);
    } else if (builder->wanted[0] == 'w') {
        g = as_factor(builder, g);
        passed = transposed ? correlate(builder, &back, g, x, weight)
                            : correlate(builder, &window, x, g, weight);
    } else {
        Ref rows = build_rows(builder, g, (1U << (3 + window.rank)) - 1 - (3U << 1));
        rows = build_cast(builder, rows, builder->dtype);
        // A product with ones, since oneDNN's bf16 kernel flushes here as in its other products.
        Shape shape = build_shape(builder, rows);
        Ref ones = build_expand(builder, build_constant(builder, builder->dtype, 1),
                                SHAPE(shape.dims[0], 1, shape.dims[2]));
        passed = build_dot(builder, ones, rows, NO_REF, 1, false, false);
    }
    build_let(builder, "passed", move_round(builder, passed));
}

// Gives the number of channels of the result.
static int64_t check_weight(Builder *builder, int64_t channels, int64_t groups) {
    Shape weight = build_node(builder, "weight")->layout.shape;
    BUILD_CHECK(builder, groups > 0 && channels % groups == 0,
                "groups must be positive, and divide the %" PRId64 " channels of input", channels);
    if (is_transposed(builder)) {
        BUILD_CHECK(builder, weight.dims[0] == channels && weight.dims[1] > 0,
                    "weight must have %" PRId64
                    " channels in dimension 0, and filters in dimension 1",
                    channels);
        return groups * weight.dims[1];
    }
    BUILD_CHECK(builder, weight.dims[1] == channels / groups,
                "weight must have %" PRId64 " channels in dimension 1, not %" PRId64,
                channels / groups, weight.dims[1]);
    BUILD_CHECK(builder, weight.dims[0] > 0 && weight.dims[0] % groups == 0,
                "the %" PRId64 " filters of weight must be a positive multiple of groups",
                weight.dims[0]);
    return weight.dims[0];
}

static Ref lower_convolution(Builder *builder) {
    Window window = read_window(builder);
    Shape image = build_node(builder, "input")->layout.shape,
          result = window_output_shape(&window, image);
    if (image.rank == window.rank + 1)
        shape_insert(&image, 0, 1);
    int64_t groups = build_int(builder, "groups"),
            filters = check_weight(builder, image.dims[1], groups);
    result.dims[result.rank - window.rank - 1] = filters;
    image.dims[1] /= groups;
    shape_insert(&image, 1, groups);
    Shape weight = build_node(builder, "weight")->layout.shape;
    weight = SHAPE(groups, weight.dims[0] / groups, weight.dims[1], window_taps(builder, &window));
    build_let(builder, "x",
              build_reshape(builder, as_factor(builder, build_operand(builder, "input")), image));
    build_let(builder, "w",
              build_reshape(builder, as_factor(builder, build_operand(builder, "weight")), weight));
    if (build_has(builder, "bias")) {
        move_check_shape(builder, "bias", SHAPE(filters));
        build_let(builder, "b",
                  build_reshape(builder, build_operand(builder, "bias"),
                                SHAPE(groups, 1, filters / groups)));
    }
    Ref sums = convolve(builder, window, is_transposed(builder), build_local(builder, "x"),
                        build_local(builder, "w"), build_local(builder, "b"));
    sums = body_derive(builder, sums, PASSED(x) PASSED(w) PASSED(b), prepare_gradient);
    return move_image_result(builder, build_reshape(builder, body_result(builder, sums), result));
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
            FIELDS(n), .lower = lower_convolution, .fit = fit_transposed,                          \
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
