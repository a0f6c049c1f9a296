// Pools: the maximum or the mean of each window. A row's variant is the number of dimensions that
// it slides over.
#include "ir/ops/body.h"
#include "ir/ops/contractions/window.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

// What the windows read in one channel. Each step broadcasts to [outputs..., kernel...].
typedef struct {
    Window window;
    // A tap outside the input has the position of its window's first real one. That changes
    // neither the maximum nor its first occurrence.
    Ref positions;
    Ref real;                    // false for such a tap
    Ref counts[MAX_WINDOW_RANK]; // how many taps a mean counts along each axis
} Taps;

// 0, 1, ... along one dimension of [outputs..., kernel...].
static Ref count_along(Builder *builder, const Window *window, int dim, int64_t size) {
    Shape shape = {.rank = 2 * window->rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == dim ? size : 1;
    return build_iota(builder, shape);
}

// Adds an axis whose windows begin at `starts`, and have their real taps from `first` to before
// `ends`.
static void add_axis(Builder *builder, Taps *taps, int index, Ref starts, Ref first, Ref ends) {
    const Axis *axis = &taps->window.axes[index];
    Ref steps = count_along(builder, &taps->window, taps->window.rank + index, axis->kernel);
    Ref wanted =
        build_map(builder, "add", starts, move_math(builder, "mul", steps, axis->dilation));
    Ref real = build_map(builder, "bit_and", build_map(builder, "le", first, wanted),
                         build_map(builder, "lt", wanted, ends));
    Ref positions = build_select(builder, real, wanted, first);
    if (index > 0) {
        Ref rows = move_math(builder, "mul", taps->positions, axis->size);
        positions = build_map(builder, "add", rows, positions);
        real = build_map(builder, "bit_and", taps->real, real);
    }
    taps->positions = positions;
    taps->real = real;
    taps->counts[index] = build_map(builder, "sub", ends, first);
}

static Window read_sliding_window(Builder *builder) {
    Shape shape = window_input_shape(builder, builder->op->variant);
    Window window = window_read(builder, &shape, builder->op->variant);
    for (int i = 0; i < window.rank; i++) {
        const Axis *axis = &window.axes[i];
        BUILD_CHECK(builder, axis->padding <= axis->kernel / 2,
                    "padding must be at most half of kernel_size");
        BUILD_CHECK(builder, axis->padding == 0 || axis->dilation <= axis->size,
                    "with this dilation, a window could hold padding only");
        BUILD_CHECK(builder,
                    window.rank < 3 || build_has(builder, "dilation") || axis->kernel <= axis->size,
                    "kernel_size must not exceed the size of input");
    }
    window_place(builder, &window, build_int(builder, "ceil_mode"));
    return window;
}

static Taps sliding_taps(Builder *builder) {
    Taps taps = {.window = read_sliding_window(builder)};
    for (int i = 0; i < taps.window.rank; i++) {
        const Axis *axis = &taps.window.axes[i];
        Ref starts = count_along(builder, &taps.window, i, axis->output);
        starts = move_math(builder, "sub", move_math(builder, "mul", starts, axis->stride),
                           axis->padding);
        Ref shifted = move_math(builder, "add", starts, axis->padding * axis->dilation);
        Ref first = build_map(builder, "maximum", starts,
                              move_math(builder, "fmod", shifted, axis->dilation));
        Ref ends = move_math(builder, "add", starts, axis_reach(axis));
        add_axis(builder, &taps, i, starts, first, move_math(builder, "minimum", ends, axis->size));
        // The overhang of ceil_mode is never counted, even where the padding is.
        if (build_int(builder, "count_include_pad"))
            taps.counts[i] =
                build_map(builder, "sub",
                          move_math(builder, "minimum", ends, axis->size + axis->padding), starts);
    }
    return taps;
}

static Taps adaptive_taps(Builder *builder) {
    int rank = builder->op->variant;
    Shape shape = window_input_shape(builder, rank);
    Taps taps = {.window.rank = rank};
    for (int i = 0; i < rank; i++) {
        int64_t size = shape.dims[shape.rank - rank + i];
        int64_t output = build_item(builder, "output_size", i);
        BUILD_CHECK(builder, output > 0, "output_size must be positive, not %" PRId64, output);
        int64_t kernel = move_min(size / output + (size % output ? 2 : 0), size);
        taps.window.axes[i] =
            (Axis){.size = size, .kernel = kernel, .dilation = 1, .output = output};
        Ref scaled = move_math(builder, "mul", count_along(builder, &taps.window, i, output), size);
        Ref starts = move_math(builder, "div", scaled, output);
        Ref ends =
            move_math(builder, "div", move_math(builder, "add", scaled, size + output - 1), output);
        add_axis(builder, &taps, i, starts, starts, ends);
    }
    return taps;
}

static Taps read_taps(Builder *builder) {
    return build_has(builder, "output_size") ? adaptive_taps(builder) : sliding_taps(builder);
}

// From [outputs..., kernel...] to one row for each window.
static Ref as_rows(Builder *builder, const Taps *taps, Ref value) {
    return build_reshape(
        builder, value,
        SHAPE(window_places(builder, &taps->window), window_taps(builder, &taps->window)));
}

// [channels of all the batch, windows, taps]
static Ref read_windows(Builder *builder, const Taps *taps) {
    Ref value = move_widen(builder, build_tensor(builder, "input"));
    Shape shape = build_shape(builder, value);
    int first = shape.rank - taps->window.rank;
    Shape planes =
        SHAPE(move_span(builder, &shape, 0, first), move_span(builder, &shape, first, shape.rank));
    Ref starts =
        move_math(builder, "mul", build_iota(builder, SHAPE(planes.dims[0], 1, 1)), planes.dims[1]);
    return build_gather(builder, value,
                        build_map(builder, "add", starts, as_rows(builder, taps, taps->positions)));
}

static Ref pooled(Builder *builder, const Taps *taps, Ref value) {
    Shape shape = window_output_shape(&taps->window, build_node(builder, "input")->layout.shape);
    return move_image_result(builder, build_reshape(builder, value, shape));
}

static Ref indices_of_maxima(Builder *builder, const Taps *taps, Ref windows) {
    Ref positions = as_rows(builder, taps, taps->positions);
    Shape shape = build_shape(builder, positions);
    Ref rows =
        move_math(builder, "mul", build_iota(builder, SHAPE(shape.dims[0], 1)), shape.dims[1]);
    Ref taken = build_map(builder, "add", rows, build_reduce(builder, windows, FOLD_ARGMAX));
    Ref first = build_gather(builder, positions, taken);
    // Nothing says which of several NaNs is the maximum, and PyTorch's kernels take the last.
    Ref of_nans =
        build_select(builder, build_map(builder, "isnan", windows, NO_REF), positions, first);
    return build_either(builder, REWRITE_FRAMEWORK, first,
                        build_reduce(builder, of_nans, FOLD_MAX));
}

static Ref lower_max_pool(Builder *builder) {
    Taps taps = read_taps(builder);
    Ref windows = read_windows(builder, &taps);
    if (builder->pick == 1)
        return pooled(builder, &taps, indices_of_maxima(builder, &taps, windows));
    return pooled(builder, &taps,
                  build_cast(builder, build_reduce(builder, windows, FOLD_MAX), builder->dtype));
}

// Divides each window's sum by a count that broadcasts to [outputs..., 1...].
static Ref divide(Builder *builder, const Taps *taps, Ref sums, Ref count) {
    Shape shape = {.rank = 2 * taps->window.rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < taps->window.rank ? taps->window.axes[i].output : 1;
    count = build_cast(builder, build_expand(builder, count, shape), build_dtype(builder, sums));
    count = build_reshape(builder, count, SHAPE(window_places(builder, &taps->window), 1));
    Ref one = build_constant(builder, build_dtype(builder, sums), 1);
    // The counts are known while compiling, so their reciprocals may be too.
    return build_either(
        builder, REWRITE_RECIPROCAL, build_exact_map(builder, "div", sums, count),
        build_exact_map(builder, "mul", sums, build_exact_map(builder, "div", one, count)));
}

// The adaptive kernels divide by the length of each axis in turn. That for three axes does it all
// in the op's dtype.
static Ref mean_by_axes(Builder *builder, const Taps *taps, Ref windows) {
    bool rounds = taps->window.rank == 3;
    windows = rounds ? build_cast(builder, windows, builder->dtype) : windows;
    Ref mean = move_widen(builder, build_reduce(builder, windows, FOLD_SUM));
    for (int i = 0; i < taps->window.rank; i++) {
        mean = divide(builder, taps, mean, taps->counts[i]);
        mean = rounds ? move_round(builder, mean) : mean;
    }
    return mean;
}

static Ref average(Builder *builder, Taps taps, Ref windows) {
    // Kernels divide the gradient by the count, or by each of its factors.
    build_let(builder, "x", windows);
    windows = body_derive(builder, windows, "near(g, 4 * roundoff * abs(g) + 2 * smallest)", NULL);
    Ref zero = build_constant(builder, build_dtype(builder, windows), 0);
    // Of the two zeros, only this one leaves every sum as it is.
    Ref neutral = build_constant(builder, build_dtype(builder, windows), -0.0);
    windows = build_select(builder, as_rows(builder, &taps, taps.real), windows, neutral);
    Ref sums = build_reduce(builder, windows, FOLD_SUM);
    Ref count = taps.counts[0];
    for (int i = 1; i < taps.window.rank; i++)
        count = build_map(builder, "mul", count, taps.counts[i]);
    if (build_has(builder, "divisor_override")) {
        BUILD_CHECK(builder, build_int(builder, "divisor_override") != 0,
                    "divisor_override must not be 0");
        count = build_integer(builder, build_int(builder, "divisor_override"));
    }
    Ref mean = divide(builder, &taps, sums, count);
    if (build_has(builder, "output_size")) {
        mean =
            build_either(builder, REWRITE_FRAMEWORK, mean, mean_by_axes(builder, &taps, windows));
    } else {
        // The CPU's kernel adds the mean to a cleared result, and so never gives -0.0.
        Ref added = build_exact_map(builder, "add", move_round(builder, mean), zero);
        mean = build_either(builder, REWRITE_FRAMEWORK, mean, added);
    }
    return mean;
}

static Ref lower_average_pool(Builder *builder) {
    Taps taps = read_taps(builder);
    return pooled(builder, &taps,
                  body_result(builder, average(builder, taps, read_windows(builder, &taps))));
}

// To the power `p`, which a kernel may round. It takes a square root for a half.
#define POWER(base)                                                                                \
    "y = about(pow(" base                                                                          \
    ", narrow(p)), 2 * roundoff); narrow(where(p == 0.5, " OR_ELSE("y", "sqrt(" base ")") ", y))"

static Ref lower_power_pool(Builder *builder) {
    BUILD_CHECK(builder,
                build_real(builder, "norm_type") > 0 && build_real(builder, "norm_type") <= 1024,
                "norm_type must be above 0, and at most 1024");
    Taps taps = sliding_taps(builder);
    body_let_exact(builder, "norm_type");
    build_let(builder, "x", read_windows(builder, &taps));
    Ref powers = body_evaluate(builder, "p = norm_type;" POWER("x"));
    build_let(builder, "mean", move_round(builder, average(builder, taps, powers)));
    build_let(builder, "taps",
              build_constant(builder, dtype_compute(builder->dtype),
                             (double)window_taps(builder, &taps.window)));
    Ref root = body_evaluate(
        builder, "total = near(narrow(mean * taps), 0); p = 1 / norm_type;" POWER("total"));
    return pooled(builder, &taps, body_result(builder, root));
}

static int window_rank(const Fitting *fitting) { return fitting->first->shape.rank - 2; }

// Fits kernel_size, and the stride that follows it.
static Window fit_kernel(Fitting *fitting, int param, bool dilates) {
    Window window = window_draw(fitting, window_rank(fitting), dilates, true);
    window_fit(fitting, param, &window, offsetof(Axis, kernel));
    window_fit(fitting, param + 1, &window, offsetof(Axis, stride));
    if (fit_chance(fitting, 0.35))
        fitting->args[param + 1] = NONE_ARG;
    return window;
}

enum { INPUT, KERNEL_SIZE, STRIDE, PADDING, DILATION };

static void fit_max_pool(Fitting *fitting) {
    Window window = fit_kernel(fitting, KERNEL_SIZE, true);
    window_fit(fitting, PADDING, &window, offsetof(Axis, padding));
    window_fit(fitting, DILATION, &window, offsetof(Axis, dilation));
}

static void fit_average_pool(Fitting *fitting) {
    Window window = fit_kernel(fitting, KERNEL_SIZE, false);
    window_fit(fitting, PADDING, &window, offsetof(Axis, padding));
}

static void fit_power_pool(Fitting *fitting) { fit_kernel(fitting, 2, false); }

static void fit_adaptive_pool(Fitting *fitting) {
    Shape sizes = {.rank = window_rank(fitting)};
    bool global = fit_chance(fitting, 0.2);
    for (int i = 0; i < sizes.rank; i++) {
        int64_t size = fitting->first->shape.dims[2 + i];
        sizes.dims[i] = global                     ? 1
                        : fit_chance(fitting, 0.3) ? fit_divisor(fitting, size)
                                                   : fit_between(fitting, 1, size + 2);
    }
    fit_list(fitting, 1, sizes);
}

// clang-format off
#define IMAGE1 "Tensor[N, C, W] input, "
#define IMAGE2 "Tensor[N, C, H, W] input, "
#define IMAGE3 "Tensor[N, C, D, H, W] input, "
#define KERNEL(n) "Ints" #n " kernel_size, Ints" #n "? stride=None, "
#define POOL(op_name, n, parameters, ...) \
    {op_name, IMAGE##n parameters, FAMILY_COMPOSITE, .variant = (n), .odd_layout = true, .torch = "F." op_name, __VA_ARGS__}
#define MAX_POOL(op_name, n, ...) \
    POOL(op_name, n, KERNEL(n) "Ints" #n " padding=0, Ints" #n " dilation=1, Bool ceil_mode=False", \
        .dtypes = FLOATS, .lower = lower_max_pool, .fit = fit_max_pool, __VA_ARGS__)
#define AVERAGE_POOL(op_name, n, divisor, ...) \
    POOL(op_name, n, KERNEL(n) "Ints" #n " padding=0, Bool ceil_mode=False, Bool count_include_pad=True" divisor, \
        .lower = lower_average_pool, .fit = fit_average_pool, __VA_ARGS__)
#define DIVISOR ", Int{1, 2, 3, 7, -2}? divisor_override=None"
#define ADAPTIVE(op_name, n, ...) \
    POOL(op_name, n, "Ints" #n " output_size", .fit = fit_adaptive_pool, __VA_ARGS__)
#define POWER_POOL(op_name, n, kernel) \
    POOL(op_name, n, "Number{1, 2, 2, 3, 1.5} norm_type, " kernel "Bool ceil_mode=False", .dtypes = FLOATS, \
        .lower = lower_power_pool, .fit = fit_power_pool, .gradient = UNMODELLED, VARIES, .weight = 1)
#define VARIES .autocast = AUTOCAST_VARIES

static Op rows[] = {
    MAX_POOL("max_pool1d", 1, .weight = 1,
        JAX(AS_STORED "_max_pool(input, kernel_size, stride, padding, dilation, result_shape)"),
        TF(WHEN("dilation=1") AS_STORED "_max_pool(input, kernel_size, stride, padding, "
               "result_shape)")),
    MAX_POOL("max_pool2d", 2, .weight = 4,
        JAX(AS_STORED "_max_pool(input, kernel_size, stride, padding, dilation, result_shape)"),
        TF(WHEN("dilation=1") AS_STORED "_max_pool(input, kernel_size, stride, padding, "
               "result_shape)")),
    MAX_POOL("max_pool3d", 3, VARIES, .weight = 1,
        JAX(AS_STORED "_max_pool(input, kernel_size, stride, padding, dilation, result_shape)")),
    MAX_POOL("max_pool1d_with_indices", 1, .results = 2, .weight = 1),
    MAX_POOL("max_pool2d_with_indices", 2, .results = 2, .weight = 2),
    MAX_POOL("max_pool3d_with_indices", 3, .results = 2, VARIES, .weight = 1),
    AVERAGE_POOL("avg_pool1d", 1, "", .dtypes = FLOATS, .weight = 2,
        JAX("_avg_pool(input, kernel_size, stride, padding, count_include_pad, result_shape)"),
        TF(WHEN("ceil_mode=0 count_include_pad=1") "_avg_pool(input, kernel_size, stride, "
               "padding)")),
    AVERAGE_POOL("avg_pool2d", 2, DIVISOR, .dtypes = FLOATS, .weight = 5,
        JAX(WHEN("!divisor_override") "_avg_pool(input, kernel_size, stride, padding, "
                "count_include_pad, result_shape)"),
        TF(WHEN("!divisor_override ceil_mode=0 count_include_pad=1") "_avg_pool(input, "
               "kernel_size, stride, padding)")),
    AVERAGE_POOL("avg_pool3d", 3, DIVISOR, .dtypes = WIDE_FLOATS, VARIES, .weight = 1,
        JAX(WHEN("!divisor_override") "_avg_pool(input, kernel_size, stride, padding, "
                "count_include_pad, result_shape)")),
    ADAPTIVE("adaptive_avg_pool1d", 1, .dtypes = FLOATS, .lower = lower_average_pool, .weight = 1,
        JAX_AND_TF("_adaptive_avg_pool(input, output_size)")),
    ADAPTIVE("adaptive_avg_pool2d", 2, .dtypes = FLOATS, .lower = lower_average_pool, .weight = 3,
        JAX_AND_TF("_adaptive_avg_pool(input, output_size)")),
    ADAPTIVE("adaptive_avg_pool3d", 3, .dtypes = FLOATS, .lower = lower_average_pool, VARIES, .weight = 1),
    ADAPTIVE("adaptive_max_pool1d", 1, .dtypes = FLOATS, .lower = lower_max_pool, .weight = 1,
        JAX(AS_STORED "_adaptive_pool(input, output_size, jnp.max)"),
        TF(AS_STORED "_adaptive_pool(input, output_size, tf.reduce_max)")),
    ADAPTIVE("adaptive_max_pool2d", 2, .dtypes = FLOATS, .lower = lower_max_pool, .weight = 1,
        JAX(AS_STORED "_adaptive_pool(input, output_size, jnp.max)"),
        TF(AS_STORED "_adaptive_pool(input, output_size, tf.reduce_max)")),
    ADAPTIVE("adaptive_max_pool3d", 3, .dtypes = FLOATS, .lower = lower_max_pool, VARIES, .weight = 1),
    ADAPTIVE("adaptive_max_pool2d_with_indices", 2, .dtypes = FLOATS, .lower = lower_max_pool, .results = 2, .weight = 1),
    POWER_POOL("lp_pool1d", 1, "Int kernel_size, Int? stride=None, "),
    POWER_POOL("lp_pool2d", 2, KERNEL(2)),
};
// clang-format on

const OpTable POOL_OPS = {rows, COUNT_OF(rows)};
