// Tensors that are made inside the graph, which a compiler knows the values of.
#include "ir/ops/fit.h"
#include "ir/ops/movement/movement.h"

#include <math.h>

static DType chosen_dtype(const Builder *builder, DType otherwise) {
    return build_has(builder, "dtype") ? build_arg(builder, "dtype")->dtype : otherwise;
}

static DType dtype_of_number(const Arg *number) {
    return number->kind == ARG_BOOL ? DTYPE_BOOL : number->kind == ARG_INT ? DTYPE_I64 : DTYPE_F32;
}

// The value is `fill_value`, or else the row's variant. The shape is `size`, or that of `input`.
static Ref lower_filled(Builder *builder) {
    bool has_value = build_has(builder, "fill_value");
    const Node *like = build_node(builder, "input");
    DType dtype = has_value ? dtype_of_number(build_arg(builder, "fill_value")) : DTYPE_F32;
    dtype = chosen_dtype(builder, like ? like->dtype : dtype);
    Ref value = has_value ? move_fill_value(builder, "fill_value", dtype)
                          : build_constant(builder, dtype, builder->op->variant);
    return build_expand(builder, value, like ? like->layout.shape : move_sizes(builder, "size"));
}

static void fit_filled(Fitting *fitting) {
    Shape shape = {.rank = (int)fit_between(fitting, 0, 3)};
    for (int dim = 0; dim < shape.rank; dim++)
        shape.dims[dim] = fit_chance(fitting, 0.02) ? 0 : fit_size(fitting);
    fit_list(fitting, 0, shape);
}

static Ref lower_scalar_tensor(Builder *builder) {
    return move_fill_value(builder, "s", chosen_dtype(builder, DTYPE_F32));
}

static Ref lower_tensor(Builder *builder) {
    const Arg *data = build_arg(builder, "data");
    DType dtype = chosen_dtype(builder, data->count > 0 ? DTYPE_I64 : DTYPE_F32);
    Ref place = build_iota(builder, SHAPE(data->count));
    Ref value = place;
    for (int i = 0; i < data->count; i++) {
        int64_t item = data->items[i];
        BUILD_CHECK(builder, dtype_category(dtype) != 1 || dtype_wrap(dtype, item) == item,
                    "item %d of data does not fit in %s", i, DTYPES[dtype].name);
        value = build_select(builder, move_math(builder, "eq", place, i),
                             build_integer(builder, item), value);
    }
    return build_cast(builder, value, dtype);
}

static void fit_tensor(Fitting *fitting) {
    // Inductor inlines constants of up to 8 elements.
    Shape data = {.rank = (int)fit_between(fitting, 1, 10)};
    int64_t lowest = fit_chance(fitting, 0.5) ? 0 : -3;
    int64_t highest = fit_chance(fitting, 0.2) ? lowest : fit_between(fitting, 1, 9);
    for (int i = 0; i < data.rank; i++)
        data.dims[i] = fit_between(fitting, lowest, highest);
    fit_list(fitting, 0, data);
}

// start + step * place, rounded to `dtype`.
static Ref progression(Builder *builder, DType dtype, Ref start, Ref step, Ref place) {
    place = build_cast(builder, place, build_dtype(builder, step));
    Ref distance = build_exact_map(builder, "mul", step, place);
    if (dtype_is_half(dtype))
        distance = build_either(builder, REWRITE_FRAMEWORK, distance,
                                move_widen(builder, build_cast(builder, distance, dtype)));
    return build_cast(builder, build_exact_map(builder, "add", start, distance), dtype);
}

static Ref lower_arange(Builder *builder) {
    static const char *const NAMES[] = {"start", "end", "step"};
    bool whole = true;
    for (int i = 0; i < COUNT_OF(NAMES); i++) {
        BUILD_CHECK(builder, fabs(build_real(builder, NAMES[i])) <= 0x1p52,
                    "%s must be within +-2^52", NAMES[i]);
        whole = whole && build_arg(builder, NAMES[i])->kind != ARG_FLOAT;
    }
    DType dtype = chosen_dtype(builder, whole ? DTYPE_I64 : DTYPE_F32);
    BUILD_CHECK(builder, dtype != DTYPE_BOOL && (whole || dtype_is_float(dtype)),
                "these bounds give no range of %s", DTYPES[dtype].name);
    double step = build_real(builder, "step");
    double length =
        step == 0 ? -1 : (build_real(builder, "end") - build_real(builder, "start")) / step;
    BUILD_CHECK(builder, length >= 0, "step must not be 0, and must lead from start to end");
    BUILD_CHECK(builder, length <= INT32_MAX, "the range is too long");
    DType wide = dtype_is_float(dtype) ? dtype_compute(dtype) : DTYPE_I64;
    return progression(builder, dtype, move_fill_value(builder, "start", wide),
                       move_fill_value(builder, "step", wide),
                       build_iota(builder, SHAPE((int64_t)ceil(length))));
}

static void fit_arange(Fitting *fitting) {
    enum { START, END, STEP, DTYPE };
    const Arg *args = fitting->args;
    int64_t start = fit_chance(fitting, 0.5) ? 0 : fit_between(fitting, -20, 20);
    int64_t step = fit_chance(fitting, 0.5) ? 1 : fit_between(fitting, 1, 4);
    step *= fit_chance(fitting, 0.25) ? -1 : 1;
    int64_t end = start + step * fit_size(fitting) + fit_between(fitting, 0, 1);
    bool halves = (args[DTYPE].kind == ARG_NONE || dtype_is_float(args[DTYPE].dtype)) &&
                  fit_chance(fitting, 0.4);
    const int64_t numbers[] = {[START] = start, [END] = end, [STEP] = step};
    for (int i = START; i <= STEP; i++)
        fitting->args[i] = halves ? FLOAT_ARG((double)numbers[i] / 2) : INT_ARG(numbers[i]);
}

// The first half counts up from start and the second down from end, so that both ends are exact.
static Ref lower_linspace(Builder *builder) {
    DType dtype = builder->dtype = chosen_dtype(builder, DTYPE_F32);
    int64_t steps = build_int(builder, "steps");
    BUILD_CHECK(builder, dtype_is_float(dtype), "dtype must be floating");
    BUILD_CHECK(builder, steps >= 0, "steps must not be negative");
    Ref start = move_widen(builder, move_fill_value(builder, "start", dtype));
    Ref end = move_widen(builder, move_fill_value(builder, "end", dtype));
    if (steps <= 1)
        return build_expand(builder, build_cast(builder, start, dtype), SHAPE(steps));
    Ref span = move_round(builder, build_exact_map(builder, "sub", end, start));
    Ref gaps = move_round(builder, build_integer(builder, steps - 1));
    Ref step = move_round(builder, build_map(builder, "div", span, gaps));
    Ref place = build_iota(builder, SHAPE(steps));
    Ref up = progression(builder, dtype, start, step, place);
    Ref down = progression(builder, dtype, end, step, move_math(builder, "sub", place, steps - 1));
    Ref value = build_select(builder, move_math(builder, "lt", place, steps / 2), up, down);
    // Implementations differ in where the halves meet.
    Ref later = build_select(builder, move_math(builder, "lt", place, (steps + 1) / 2), up, down);
    return build_either(builder, REWRITE_FRAMEWORK, value, later);
}

static Ref lower_eye(Builder *builder) {
    int64_t height = build_int(builder, "n");
    int64_t width = build_has(builder, "m") ? build_int(builder, "m") : height;
    BUILD_CHECK(builder, height >= 0 && width >= 0, "n and m must not be negative");
    Ref ones = build_map(builder, "eq", build_iota(builder, SHAPE(height, 1)),
                         build_iota(builder, SHAPE(1, width)));
    return build_cast(builder, ones, chosen_dtype(builder, DTYPE_F32));
}

// Sixteenths between -1 and 1, which every floating dtype holds.
static Ref lower_parameter(Builder *builder) {
    DType dtype = builder->dtype = build_arg(builder, "dtype")->dtype;
    int64_t seed = build_int(builder, "seed");
    BUILD_CHECK(builder, dtype_is_float(dtype), "dtype must be floating");
    BUILD_CHECK(builder, seed >= 0 && seed <= INT32_MAX, "seed must be from 0 to 2^31 - 1");
    Ref place = build_iota(builder, move_sizes(builder, "size"));
    Ref step = move_math(builder, "add", move_math(builder, "mul", place, 37), seed);
    Ref whole = move_math(builder, "sub", move_math(builder, "fmod", step, 31), 15);
    Ref value = build_exact_map(builder, "mul", build_cast(builder, whole, DTYPE_F32),
                                build_constant(builder, DTYPE_F32, 1.0 / 16));
    return build_cast(builder, value, dtype);
}

#define DTYPE "DType? dtype=None"
#define MADE .dtypes = ALL_DTYPES, .no_gradient = true

// clang-format off
static Op rows[] = {
    {"full", "Ints size, Number fill_value, " DTYPE, FAMILY_MOVEMENT, MADE,
        .lower = lower_filled, .fit = fit_filled, .weight = 2,
        JAX("jnp.full(result_shape, fill_value, result_dtype)"),
        TF("tf.fill(result_shape, tf.constant(fill_value, result_dtype))")},
    {"zeros", "Ints size, " DTYPE, FAMILY_MOVEMENT, MADE, .lower = lower_filled, .fit = fit_filled, .weight = 1,
        JAX("jnp.zeros(result_shape, result_dtype)"), TF("tf.zeros(result_shape, result_dtype)")},
    {"ones", "Ints size, " DTYPE, FAMILY_MOVEMENT, MADE,
        .lower = lower_filled, .variant = 1, .fit = fit_filled, .weight = 1,
        JAX("jnp.ones(result_shape, result_dtype)"), TF("tf.ones(result_shape, result_dtype)")},
    {"full_like", "Tensor input, Number fill_value, " DTYPE, FAMILY_MOVEMENT, MADE, .lower = lower_filled, .weight = 3,
        JAX("jnp.full(result_shape, fill_value, result_dtype)"),
        TF("tf.fill(result_shape, tf.constant(fill_value, result_dtype))")},
    {"zeros_like", "Tensor input, " DTYPE, FAMILY_MOVEMENT, MADE, .lower = lower_filled, .weight = 3,
        JAX("jnp.zeros(result_shape, result_dtype)"), TF("tf.zeros(result_shape, result_dtype)")},
    {"ones_like", "Tensor input, " DTYPE, FAMILY_MOVEMENT, MADE, .lower = lower_filled, .variant = 1, .weight = 2,
        JAX("jnp.ones(result_shape, result_dtype)"), TF("tf.ones(result_shape, result_dtype)")},
    {"scalar_tensor", "Number s, " DTYPE, FAMILY_MOVEMENT, MADE, .lower = lower_scalar_tensor, .weight = 1,
        JAX("jnp.array(s, result_dtype)"), TF("tf.constant(s, result_dtype)")},
    {"tensor", "Ints data, " DTYPE, FAMILY_MOVEMENT, MADE, .lower = lower_tensor, .fit = fit_tensor, .weight = 2,
        JAX("jnp.array(data).astype(result_dtype)"),
        TF("tf.cast(tf.constant(data, tf.int64), result_dtype)")},
    {"parameter", "Ints size, Int{0, 5, 11, 23} seed, DType{f32, f64, f16, bf16} dtype", FAMILY_MOVEMENT,
        FLOATS, .no_gradient = true, .lower = lower_parameter, .fit = fit_filled, .is_parameter = true, .weight = 1,
        .torch = "(((torch.arange(torch.Size({0}).numel()) * 37 + {1}) % 31 - 15) / 16).to({2}).reshape({0})"},
    {"eye", "Int{0, 1, 2, 3, 4, 8, 9} n, Int{1, 2, 3, 5, 17}? m=None, " DTYPE, FAMILY_MOVEMENT, MADE,
        .lower = lower_eye, .weight = 1, JAX("jnp.eye(n, m, dtype=result_dtype)"),
        TF("tf.eye(n, m, dtype=result_dtype)")},
    {"arange", "Number start, Number end, Number step=1, " DTYPE, FAMILY_MOVEMENT, NUMBERS,
        .lower = lower_arange, .fit = fit_arange, .weight = 3,
        JAX("start + step * jnp.arange(*result_shape, dtype=result_dtype)", .without = FLOATS),
        TF("start + step * tf.cast(tf.range(*result_shape), result_dtype)", .without = FLOATS)},
    {"linspace", "Number{0, -1, 0.5, 3} start, Number{1, 0, -2, 10} end, Int{0, 1, 2, 3, 5, 8, 17} steps, DType{f32, f64, f16, bf16}? dtype=None",
        FAMILY_COMPOSITE, FLOATS, .lower = lower_linspace, .weight = 1},
};
// clang-format on

const OpTable CREATION_OPS = {rows, COUNT_OF(rows)};
