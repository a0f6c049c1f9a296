// Ops that move an image onto another grid.
#include "ir/ops/body.h"
#include "ir/ops/contractions/window.h"
#include "ir/ops/fit.h"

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
    Ref value = build_iota(builder, build_node(builder, "input")->layout.shape);
    for (int dim = 2; dim < shape.rank; dim++) {
        Ref sources =
            nearest_sources(builder, build_shape(builder, value).dims[dim], shape.dims[dim]);
        value = build_take_along(builder, value, dim, sources);
    }
    return move_image_result(builder, build_gather(builder, build_tensor(builder, "input"), value));
}

// clang-format off
// The weight of a source at the distance `d`. Kernels evaluate the cubic in several orders.
#define TRIANGLE "maximum(1 - d, 0)"
#define CUBIC                                                                                      \
    "where(d >= 2, 0, near(where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,"                     \
    "a * (d - 1) * square(d - 2)), 32 * epsilon))"
// `j` are the sources around each place `i`. A kernel finds the centre with a few roundings, and may
// keep weights in the op's dtype. Without antialiasing, sources outside repeat the edge.
#define UPSAMPLE_WEIGHTS                                                                           \
    WHEN("align_corners=1 !antialias=1") "centre = scale * i;"                                     \
    WHEN("align_corners=0 !antialias=1") "centre = scale * (i + 0.5) - 0.5;"                       \
    WHEN("antialias=1") "centre = scale * (i + 0.5) - 0.5;"                                        \
    ALWAYS "centre = where(copies, " OR_ELSE("centre", "i") ", centre);"                           \
        "d = maximum(near(abs(j - centre), 4 * epsilon * (abs(centre) + 2)), 0) / stretch;"        \
    FOR(cubic) "w = " CUBIC ";"                                                                    \
    WHEN("!@cubic") "w = " TRIANGLE ";"                                                            \
    WHEN("antialias=1") "w = where((j < 0) | (j >= size), 0, w); w = w / sum(w);"                  \
    WHEN(":half") "w = where(w == 0, 0, near(w, 4 * roundoff));"                                   \
    ALWAYS "about(w, sums * roundoff)"
// clang-format on

// Kernels take the dimensions in any order, or all at once, and so overflow at other values.
static Ref open_near_overflow(Builder *builder, Ref value) {
#define OPEN(value)                                                                                \
    "y = near(" value                                                                              \
    ", 16 * finest); where(abs(y) >= widest / 16, " OR_ELSE("y", "near(0, inf)") ", y)"
    build_let(builder, "x", value);
    return body_derive(builder, body_evaluate(builder, OPEN("x")), OPEN("g"), NULL);
}

static void let_real(Builder *builder, const char *name, double value) {
    build_let(builder, name, build_constant(builder, dtype_compute(builder->dtype), value));
}

// `values` is [places, lines, taps], and each place has one row of weights for all its lines.
static Ref weigh_sources(Builder *builder, Ref weights, Ref values) {
    Shape shape = build_shape(builder, values);
    weights = build_reshape(builder, weights, SHAPE(shape.dims[0], 1, shape.dims[2]));
    return build_dot(builder, weights, values, NO_REF, 1, true, false);
}

static Ref resize_along(Builder *builder, Ref value, int dim, int64_t output) {
    Shape shape = build_shape(builder, value);
    int64_t size = shape.dims[dim];
    bool aligns = build_int(builder, "align_corners"), smooths = build_int(builder, "antialias");
    bool is_cubic = strstr(builder->op->name, "cubic") != NULL;
    double scale = aligns ? (double)(size - 1) * (output > 1) / (double)move_max(output - 1, 1)
                   : build_has(builder, "scale_factor") ? 1 / build_real(builder, "scale_factor")
                                                        : (double)size / (double)output;
    // Where no size changes, the linear kernels of every device copy, whatever scale_factor is.
    Shape resized = resized_shape(builder);
    if (!is_cubic && !smooths && shape_equal(&resized, &build_node(builder, "input")->layout.shape))
        scale = 1;
    double stretch = smooths ? fmax(scale, 1) : 1, shift = aligns && !smooths ? 0 : (scale - 1) / 2;
    // One more source on each side allows for the rounding of the centre, and for a plain copy.
    int64_t reach = (int64_t)ceil(stretch * (1 + is_cubic)) + 1, taps = 2 * reach + 1;
    enum { FIXED_POINT = 1 << 24 };
    Ref place = build_iota(builder, SHAPE(output, 1));
    Ref first = move_math(builder, "mul", place, llround(scale * FIXED_POINT));
    first = move_math(builder, "add", first, llround((shift + 0.5 - (double)reach) * FIXED_POINT));
    Ref sources = build_map(builder, "add", move_math(builder, "shift_right", first, 24),
                            build_iota(builder, SHAPE(taps)));
    builder->wanted = is_cubic ? "cubic" : NULL;
    build_let(builder, "i", build_cast(builder, place, dtype_compute(builder->dtype)));
    build_let(builder, "j", build_cast(builder, sources, dtype_compute(builder->dtype)));
    let_real(builder, "copies", size == output);
    let_real(builder, "scale", scale);
    let_real(builder, "stretch", stretch);
    let_real(builder, "size", (double)size);
    let_real(builder, "a", smooths ? -0.5 : -0.75);
    // A kernel may sum over all the dimensions at once, going forward or back.
    let_real(builder, "sums",
             dtype_is_half(builder->dtype)
                 ? 2
                 : 4 * (double)taps * fmax((double)output / (double)size, 1));
    Ref weights = body_evaluate(builder, UPSAMPLE_WEIGHTS);
    int64_t lines =
        move_span(builder, &shape, 0, dim) * move_span(builder, &shape, dim + 1, shape.rank);
    value = build_reshape(builder, build_move_dim(builder, value, dim, 0), SHAPE(size, lines));
    value = build_take_along(
        builder, value, 0,
        build_reshape(builder, move_clamp(builder, sources, size), SHAPE(output * taps)));
    value = weigh_sources(
        builder, weights,
        build_transpose(builder, build_reshape(builder, value, SHAPE(output, taps, lines))));
    shape_remove(&shape, dim);
    shape_insert(&shape, 0, output);
    return build_move_dim(builder, build_reshape(builder, value, shape), 0, dim);
}

static Ref lower_upsample(Builder *builder) {
    BUILD_CHECK(builder, !build_int(builder, "antialias") || !dtype_is_half(builder->dtype),
                "antialias is not defined for %s", DTYPES[builder->dtype].name);
    Shape shape = resized_shape(builder);
    build_allow_opaque(builder, builder->dtype, shape);
    // The CPU's antialiasing kernel reads the wrong rows of an image that is one column wide.
    if (build_int(builder, "antialias") && shape.dims[shape.rank - 1] == 1)
        build_doubt(builder);
    Ref value = open_near_overflow(builder, build_operand(builder, "input"));
    for (int dim = shape.rank - 1; dim >= 2; dim--)
        value = resize_along(builder, value, dim, shape.dims[dim]);
    return body_result(builder, open_near_overflow(builder, value));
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

// clang-format off
// Brings the coordinate `at` inside an axis of `size`, as the padding asks.
#define PAD_COORDINATE                                                                             \
    WHEN("padding_mode=reflection align_corners=1") "low = 0; span = size - 1;"                    \
    WHEN("padding_mode=reflection !align_corners=1") "low = -0.5; span = size;"                    \
    WHEN("padding_mode=reflection")                                                                \
        "at = where(span == 0, 0, low + span - abs(fmod(abs(at - low), 2 * span) - span));"        \
    WHEN("padding_mode=zeros") "at" ALWAYS "minimum(maximum(at, 0), size - 1)"
#define UNNORMALIZE                                                                                \
    WHEN("align_corners=1") "at = (c + 1) / 2 * (size - 1);"                                       \
    WHEN("!align_corners=1") "at = ((c + 1) * size - 1) / 2;"                                      \
    ALWAYS "near(at, 4 * epsilon * (abs(c) + 1) * size)"
// clang-format on

// Names the sources `j` of each coordinate `c` along one axis, and gives their weights.
static Ref sample_axis(Builder *builder, int64_t taps) {
    build_let(builder, "t", build_cast(builder, build_iota(builder, SHAPE(taps)), builder->dtype));
    build_let(builder, "at", body_evaluate(builder, UNNORMALIZE));
    if (taps < 4) {
        build_let(builder, "at", body_evaluate(builder, PAD_COORDINATE));
        return build_expression(
            builder, taps == 1 ? "j = round(at); t + 1"
                               : "j = floor(at) + t; d = abs(j - at); near(" TRIANGLE ", epsilon)");
    }
    Ref weights = build_expression(
        builder, "a = -0.75; j = floor(at) - 1 + t; d = abs(j - at); at = j;" CUBIC);
    build_let(builder, "j", body_evaluate(builder, PAD_COORDINATE));
    return weights;
}

static Ref sample(Builder *builder, Ref grid, Shape result) {
    Shape input = build_node(builder, "input")->layout.shape;
    int rank = input.rank - 2;
    int64_t batch = input.dims[0], channels = input.dims[1],
            places = move_span(builder, &result, 2, result.rank);
    int64_t taps = build_word_is(builder, "mode", "nearest")    ? 1
                   : build_word_is(builder, "mode", "bilinear") ? 2
                                                                : 4;
    grid = build_reshape(builder, grid, SHAPE(batch, places, rank));
    Ref planes = build_iota(builder, SHAPE(batch, 1, channels, 1));
    build_let(builder, "positions", planes);
    build_expression(builder, "weights = 1; inside = weights == 1; inside");
    // Tap number `tap` of all the axes together is number `tap / stride % taps` of one.
    Ref tap = build_iota(builder, SHAPE((int64_t)pow((double)taps, rank)));
    for (int i = 0; i < rank; i++, tap = move_math(builder, "div", tap, taps)) {
        build_let(builder, "c",
                  build_reshape(builder, build_narrow(builder, grid, 2, rank - 1 - i, 1),
                                SHAPE(batch, places, 1, 1)));
        let_real(builder, "size", (double)input.dims[2 + i]);
        Ref own = move_math(builder, "fmod", tap, taps);
        Ref weights = sample_axis(builder, taps), sources = build_local(builder, "j");
        build_let(builder, "w",
                  build_take_along(builder, weights, build_shape(builder, weights).rank - 1, own));
        build_let(builder, "j",
                  build_take_along(builder, build_cast(builder, sources, DTYPE_I64), 3, own));
        build_let(builder, "n", build_integer(builder, input.dims[2 + i]));
        build_expression(builder, "weights = weights * w; inside = inside & (j >= 0) & (j < n);"
                                  "positions = positions * n + minimum(maximum(j, 0), n - 1); n");
    }
    build_let(builder, "values",
              build_gather(builder, open_near_overflow(builder, build_operand(builder, "input")),
                           build_local(builder, "positions")));
    Ref values = build_expression(builder, "where(inside, values, 0)");
    Shape shape = build_shape(builder, values);
    Ref weights = build_expand(builder, build_expression(builder, "about(weights, 8 * epsilon)"),
                               SHAPE(batch, places, 1, shape.dims[3]));
    Ref sums = weigh_sources(
        builder, weights,
        build_reshape(builder, values, SHAPE(batch * places, channels, shape.dims[3])));
    sums = build_transpose(builder, build_reshape(builder, sums, SHAPE(batch, places, channels)));
    return build_reshape(builder, open_near_overflow(builder, sums), result);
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
    Ref coordinates = build_require(builder, build_tensor(builder, "grid"),
                                    (Domain){.bounded = true, .low = -4, .high = 4});
    build_allow_opaque(builder, builder->dtype, shape);
    return sample(builder, coordinates, shape);
}

static Ref lower_affine_grid(Builder *builder) {
    Shape size = move_sizes(builder, "size");
    BUILD_CHECK(builder, (size.rank == 4 || size.rank == 5) && shape_elements(&size) > 0,
                "size must have 4 or 5 positive items");
    int rank = size.rank - 2;
    move_check_shape(builder, "theta", SHAPE(size.dims[0], rank, rank + 1));
    shape_remove(&size, 1);
    int64_t places = move_span(builder, &size, 1, size.rank), stride = 1;
    build_let(builder, "column", build_iota(builder, SHAPE(rank + 1)));
    let_real(builder, "base", 1);
    for (int i = 0; i < rank; stride *= size.dims[rank - i++]) {
        Ref index = move_math(builder, "div", build_iota(builder, SHAPE(places, 1)), stride);
        build_let(builder, "i",
                  build_cast(builder, move_math(builder, "fmod", index, size.dims[rank - i]),
                             builder->dtype));
        build_let(builder, "axis", build_integer(builder, i));
        let_real(builder, "n", (double)size.dims[rank - i]);
        build_let(builder, "base", body_evaluate(builder, builder->op->body));
    }
    Ref base =
        build_expand(builder, build_local(builder, "base"), SHAPE(size.dims[0], places, rank + 1));
    shape_insert(&size, size.rank, rank);
    return build_reshape(
        builder, build_dot(builder, base, build_operand(builder, "theta"), NO_REF, 1, false, false),
        size);
}

static void fit_affine_grid(Fitting *fitting) {
    fit_list(fitting, 1,
             SHAPE(fitting->first->shape.dims[0], 1, fit_size(fitting), fit_size(fitting)));
}

// clang-format off
#define RESIZE "Ints? size=None, Number? scale_factor=None"
#define IMAGE .family = FAMILY_COMPOSITE, .odd_layout = true
#define INTERPOLATION IMAGE, .autocast = AUTOCAST_VARIES
#define UPSAMPLE(mode, n, pattern, more_parameters, more_arguments, op_weight) \
    {"upsample_" mode #n "d", "Tensor[" pattern "] input, " RESIZE ", Bool align_corners=False" more_parameters, INTERPOLATION, \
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
        "Word{zeros, border, reflection} padding_mode=zeros, Bool? align_corners=None", INTERPOLATION,
        .dtypes = WIDE_FLOATS, .lower = lower_grid_sample, .torch = "F.grid_sample", .weight = 1,
        .gradient = UNMODELLED},
    {"affine_grid", "Tensor[N, 2, 3] theta, Ints size, Bool align_corners", INTERPOLATION,
        .dtypes = WIDE_FLOATS, .lower = lower_affine_grid,
        .body = WHEN("align_corners=1") "span = n - 1;" WHEN("align_corners=0") "span = n;"
                ALWAYS "where(column != axis, base, where(n == 1, 0, near((2 * i - (n - 1)) / span, 2 * epsilon)))",
        .fit = fit_affine_grid, .torch = "F.affine_grid", .weight = 1},
};
// clang-format on

const OpTable RESAMPLING_OPS = {rows, COUNT_OF(rows)};
