// Arithmetic of two and three operands: sums, products, divisions, powers and bounds.
#include "ir/ops/pointwise/pointwise.h"

#include <math.h>
#include <stdlib.h>

// Inductor multiplies out integer exponents below this magnitude.
enum { UNROLLED_EXPONENTS = 32 };

static Ref lower_div(Builder *builder) {
    if (build_has(builder, "rounding_mode"))
        BUILD_CHECK(builder, builder->dtype != DTYPE_BOOL, "cannot round a quotient of bools");
    else if (!dtype_is_float(builder->dtype))
        builder->dtype = DTYPE_F32;
    return pointwise_lower(builder);
}

static Ref power_by_squaring(Builder *builder, Ref base, int64_t exponent) {
    if (exponent == 0)
        return build_constant(builder, build_dtype(builder, base), 1);
    if (exponent == 1)
        return base;
    Ref power = power_by_squaring(builder, base, exponent / 2);
    power = build_map(builder, "square", power, NO_REF);
    return exponent % 2 ? build_map(builder, "mul", power, base) : power;
}

// What multiplying out gives, or else what pow() does.
static Ref float_power(Builder *builder, double exponent) {
    if (exponent != trunc(exponent) || fabs(exponent) >= UNROLLED_EXPONENTS) {
        build_let(builder, "power",
                  build_constant(builder, dtype_compute(builder->dtype), exponent));
        return build_expression(builder, "pow(input, narrow(power))");
    }
    Ref base = build_expression(builder, exponent < 0 ? "1 / input" : "input");
    return power_by_squaring(builder, base, llabs((long long)exponent));
}

static void let_product(Builder *builder, const Arg *exponent) {
    bool is_float = dtype_is_float(builder->dtype);
    BUILD_CHECK(builder, is_float || exponent->integer >= 0,
                "cannot raise integers to a negative power");
    build_let(builder, "product",
              is_float
                  ? float_power(builder, arg_as_double(exponent))
                  : power_by_squaring(builder, build_operand(builder, "input"), exponent->integer));
}

// The next lower power, by any of the kernels that POWER lists.
static void let_lowered_power(Builder *builder) {
    if (!arg_is_number(build_arg(builder, "exponent")))
        return;
    double lower = build_real(builder, "exponent") - 1;
    build_let(builder, "product", float_power(builder, lower));
    build_let(builder, "lower", build_constant(builder, dtype_compute(builder->dtype), lower));
    build_let(builder, "special",
              build_expression(builder, lower == 0.5    ? "sqrt(input)"
                                        : lower == -0.5 ? STEPWISE "1 / sqrt(input)"
                                        : lower == -2   ? STEPWISE "1 / square(input)"
                                        : lower == 3    ? STEPWISE "square(input) * input"
                                                        : "product"));
    build_let(builder, "lowered",
              build_expression(
                  builder, OR_ELSE(OR_ELSE("special", "product"), "pow(input, narrow(lower))")));
}

static Ref lower_pow(Builder *builder) {
    const Arg *exponent = build_arg(builder, "exponent");
    if (arg_is_number(exponent))
        let_product(builder, exponent);
    return pointwise_lower(builder);
}

static Ref lower_float_power(Builder *builder) {
    builder->dtype = DTYPE_F64;
    return lower_pow(builder);
}

static Ref lower_clamp(Builder *builder) {
    const Arg *low = build_arg(builder, "min");
    const Arg *high = build_arg(builder, "max");
    BUILD_CHECK(builder, low->kind != ARG_NONE || high->kind != ARG_NONE, "needs min or max");
    bool has_tensor = low->kind == ARG_TENSOR || high->kind == ARG_TENSOR;
    BUILD_CHECK(builder, !has_tensor || !(arg_is_number(low) || arg_is_number(high)),
                "min and max must both be tensors or both be numbers");
    return pointwise_lower(builder);
}

static void fit_clamp(Fitting *fitting) {
    Arg *low = &fitting->args[1];
    Arg *high = &fitting->args[2];
    if (low->kind == ARG_NONE && high->kind == ARG_NONE)
        *(random_chance(fitting->random, 0.5) ? low : high) = INT_ARG(0);
    else if (low->kind == ARG_TENSOR && arg_is_number(high))
        *low = INT_ARG(-1);
    else if (high->kind == ARG_TENSOR && arg_is_number(low))
        *high = INT_ARG(1);
}

static Ref lower_nan_to_num(Builder *builder) {
    if (!dtype_is_float(builder->dtype))
        return build_tensor(builder, "input");
    return pointwise_lower(builder);
}

// clang-format off
#define ALPHA ", Number{2, -1, 0, 1, 3, 0.5} alpha=1"
#define VALUE ", Number{2, -1, 0, 1, 0.5} value=1"

// Eager adds with -alpha, and the integer 0 has no sign to flip.
#define DIFFERENCE(a, b)                                                                           \
    WHEN("alpha=1") a " - " b                                                                      \
    WHEN("alpha=0") OR_ELSE(a " - alpha * " b, a " + alpha * " b)                                  \
    ALWAYS a " - narrow(alpha * " b ")"

// Autograd scales the gradient before it sums over a broadcast.
#define SCALED_GRADIENT(plain, scaled, sign)                                                       \
    .gradient = FOR(plain) "g" WHEN("@" #scaled " alpha=1") sign "g" FOR(scaled) sign "g * alpha"

// Eager keeps a Python factor or divisor in f32, where a compiler may make it a 16-bit constant.
#define WIDE_FACTOR WHEN(":half other:number") "other = " OR_ELSE("other", "narrow(other)") ";"

// CUDA multiplies by the reciprocal of a Python number, and Inductor by that of any constant.
#define QUOTIENT                                                                                   \
    WHEN("!:whole") "q = input / other;"                                                           \
    WHEN("!:whole other:number") "q = " OR_ELSE("q", "input * (1 / other)") ";"

#define ROUNDS_DOWN "m = fmod(input, other); down = (m != 0) & ((other < 0) != (m < 0));"

// The floating form is Python's: the quotient of input - m is an integer but for rounding.
#define FLOORS                                                                                     \
    "d = narrow(narrow(quotient(narrow(input - m), other)) - down); r = round(d);"                 \
    "r = where(r - d >= 0.5, r - 1, r); s = quotient(input, other);"                               \
    "floored = where(other == 0, s, where(d == 0, copysign(0, s), r));"
#define FLOOR_QUOTIENT                                                                             \
    ALWAYS ROUNDS_DOWN WHEN(":whole") "input / other - down" ALWAYS FLOORS "floored"

// Eager has kernels of its own for a few exponents. sqrt and pow differ at -0 and -inf.
#define POWER                                                                                      \
    WHEN(":whole exponent:number") "product"                                                       \
    WHEN("exponent=0.5") OR_ELSE("sqrt(input)", "product")                                         \
    WHEN("exponent=-0.5") OR_ELSE(OR_ELSE("rsqrt(input)", "1 / narrow(sqrt(input))"), "product")   \
    WHEN("exponent=0") "product"                                                                   \
    WHEN("exponent=1") "product"                                                                   \
    WHEN("exponent=2") "either(xla_functions, product, pow(input, exponent))"                      \
    WHEN("exponent=3") OR_ELSE("narrow(square(input)) * input", "pow(input, exponent)")            \
    WHEN("exponent=-2") OR_ELSE(OR_ELSE("1 / narrow(square(input))", "product"),                   \
                                "pow(input, exponent)")                                            \
    WHEN("exponent:number") OR_ELSE("pow(input, exponent)", "product")                             \
    WHEN("!:whole") "pow(input, exponent)"
#define EXPONENT "Operand{2, 3, 0.5, -1, -2, -0.5, 0, 1, 4, 7, 1.5, 31, 32, -3, 2.0} exponent"

#define POWER_GRADIENT                                                                             \
    WHEN("@input exponent=0") "0"                                                                  \
    WHEN("@input exponent:number") STEPWISE "g * (exponent * narrow(lowered))"                             \
    FOR(input) STEPWISE "where(exponent == 0, 0, g * (exponent * pow(input, exponent - 1)))"       \
    FOR(exponent) STEPWISE "g * where((input == 0) & (exponent >= 0), 0, result * log(input))"
#define DIFFERENTIATES_POWER .gradient = POWER_GRADIENT, .prepare_gradient = let_lowered_power

// Equal operands share the gradient.
#define SHARED_AT_TIES(loses)                                                                      \
    FOR(input) "where(input == other, g / 2, where(input " loses " other, 0, g))"                  \
    FOR(other) "where(input == other, g / 2, where(other " loses " input, 0, g))"
#define SKIP_NAN(extreme)                                                                          \
    "where(isnan(input), other, where(isnan(other), input, " extreme "(input, other)))"
// Beside a NaN, releases differ in which operand gets the gradient.
#define SKIPPING(own, rival, wins, loses)                                                          \
    FOR(own) "where(" #own wins #rival ", g, where(" #own loses #rival ", 0, "                     \
        OR_ELSE(OR_ELSE("g / 2", "g"), "0") "))"
#define SKIP_NAN_GRADIENT(wins, loses)                                                             \
    SKIPPING(input, other, wins, loses) SKIPPING(other, input, wins, loses)

static Op rows[] = {
    POINTWISE(add, BINARY ALPHA,
        WHEN(":bool") "input | (alpha & other)"
        WHEN("alpha=1") "input + other"
        ALWAYS "input + narrow(alpha * other)",
        PROMOTES(ALL_DTYPES), IN_PLACE, .weight = 10, SCALED_GRADIENT(input, other, ""),
        JAX(WHEN("alpha=1") "jnp.add"
            WHEN(":whole other:number") LEFT_OUT
            ALWAYS "input + alpha * other"),
        TF(WHEN("alpha=1") "tf.add"
           ALWAYS "input + alpha * other", .without = BOOLS)),
    POINTWISE(sub, BINARY ALPHA, DIFFERENCE("input", "other"), SCALED_GRADIENT(input, other, "-"),
        PROMOTES(NUMBERS), .variant = NO_BOOL_OPERAND, IN_PLACE, .weight = 8,
        JAX(WHEN("alpha=1") "jnp.subtract"
            WHEN(":whole other:number") LEFT_OUT
            ALWAYS "input - alpha * other"),
        TF(WHEN("alpha=1") "tf.subtract"
           ALWAYS "input - alpha * other")),
    POINTWISE(rsub, BINARY ALPHA, DIFFERENCE("other", "input"), SCALED_GRADIENT(other, input, "-"),
        PROMOTES(NUMBERS), .variant = NO_BOOL_OPERAND, .weight = 2,
        JAX_AND_TF(WHEN("alpha=1") AS_STORED "other - input"
                   ALWAYS "other - alpha * input")),
    POINTWISE(mul, BINARY, WIDE_FACTOR WHEN(":bool") "input & other" ALWAYS "input * other",
        PROMOTES(ALL_DTYPES), .variant = EXACT_NUMBERS, IN_PLACE, .weight = 10,
        JAX("jnp.multiply"), TF("tf.multiply", .without = BOOLS)),
    POINTWISE_BY(lower_div, div, BINARY ", Word{trunc, floor}? rounding_mode=None",
        .body = WIDE_FACTOR
                WHEN("rounding_mode=trunc :whole") "input / other"
                QUOTIENT
                WHEN("!rounding_mode") "q"
                WHEN("rounding_mode=trunc") "trunc(narrow(q))"
                FLOOR_QUOTIENT,
        PROMOTES(ALL_DTYPES), .variant = DIVIDES | EXACT_NUMBERS, IN_PLACE, .weight = 8,
        JAX(WHEN("!rounding_mode") "jnp.divide"
            WHEN("rounding_mode=trunc :whole") "_quotient(input, other)"
            WHEN("rounding_mode=trunc") "jnp.trunc(input / other)"
            WHEN(":whole") "jnp.floor_divide"),
        TF(WHEN("!rounding_mode") "tf.divide"
           WHEN("rounding_mode=trunc :whole") "tf.truncatediv"
           WHEN(":whole") "tf.math.floordiv"),
        .gradient = WHEN("@input rounding_mode") "0" WHEN("@other rounding_mode") "0"
            FOR(input) OR_ELSE("g / other", "g * (1 / other)")
            FOR(other) STEPWISE "-g * (input / other / other)"),
    POINTWISE(floor_divide, BINARY, WIDE_FACTOR FLOOR_QUOTIENT,
        PROMOTES(NUMBERS), .variant = DIVIDES | EXACT_NUMBERS, IN_PLACE, .no_gradient = true,
        .weight = 3,
        JAX("jnp.floor_divide", .without = FLOATS), TF("tf.math.floordiv", .without = FLOATS)),
    POINTWISE(remainder, BINARY, ROUNDS_DOWN "where(down, m + other, m)",
        PROMOTES(NUMBERS), .variant = DIVIDES, IN_PLACE, .weight = 3,
        JAX("jnp.remainder"), TF("tf.math.floormod"),
        .gradient = FOR(input) "g" FOR(other) FLOORS "-g * narrow(floored)"),
    POINTWISE(fmod, BINARY, "fmod(input, other)",
        PROMOTES(NUMBERS), .variant = DIVIDES, IN_PLACE, .weight = 2,
        JAX("jnp.fmod"), TF("tf.truncatemod", .without = SHORT_INTEGERS | HALVES)),

    POINTWISE_BY(lower_pow, pow, "Tensor input, " EXPONENT, .body = POWER,
        PROMOTES(NUMBERS), .variant = CHECKED_OPERANDS | NO_BOOL_OPERAND, IN_PLACE, VARIES,
        .weight = 4,
        JAX(WHEN("exponent:number") "input ** exponent"
            ALWAYS "jnp.power"),
        TF("tf.pow", .without = SHORT_INTEGERS),
        DIFFERENTIATES_POWER),
    POINTWISE_BY(lower_float_power, float_power, "Tensor input, " EXPONENT, .body = POWER,
        PROMOTES(ALL_DTYPES), .weight = 1,
        DIFFERENTIATES_POWER),
    // base ** input. It is a row of its own because an op's first argument is a tensor.
    POINTWISE(rpow, "Tensor input, Number{2, 10, 0.5, 1, 0, -1, 10000.0} base",
        WHEN("base=2") OR_ELSE("pow(base, input)", "exp2(input)") ALWAYS "pow(base, input)",
        .dtypes = FLOATS, .torch = "torch.pow({1}, {0})", VARIES, .weight = 1,
        JAX("jnp.power(base, input)"), TF("tf.pow(tf.constant(base, input.dtype), input)"),
        .gradient = STEPWISE "g * where((base == 0) & (input >= 0), 0, result * about(log(base), epsilon))"),

    // Given a value, Dynamo splits these two into separate ops, each of which rounds.
    POINTWISE(addcmul, "Tensor input, Tensor tensor1, Tensor tensor2" VALUE,
        "input + " OR_ELSE("value * tensor1 * tensor2",
                           "narrow(value * narrow(tensor1 * tensor2))"),
        PROMOTES(NUMBERS), .variant = EXACT_NUMBERS, IN_PLACE, .weight = 2,
        JAX_AND_TF("input + value * tensor1 * tensor2"),
        .gradient = FOR(input) "g" FOR(tensor1) STEPWISE OR_ELSE("g * (tensor2 * value)", "g * value * tensor2")
            FOR(tensor2) STEPWISE OR_ELSE("g * (tensor1 * value)", "g * value * tensor1")),
    POINTWISE(addcdiv, "Tensor input, Tensor tensor1, Tensor tensor2" VALUE,
        "input + " OR_ELSE("value * tensor1 / tensor2",
                           "narrow(value * narrow(tensor1 / tensor2))"),
        .dtypes = FLOATS, .variant = EXACT_NUMBERS, IN_PLACE, .weight = 2,
        JAX_AND_TF("input + value * tensor1 / tensor2"),
        .gradient = FOR(input) "g"
            FOR(tensor1) STEPWISE OR_ELSE("g * " OR_ELSE("narrow(value) / tensor2", "value * (1 / tensor2)"),
                                          "g * value / tensor2")
            FOR(tensor2) STEPWISE OR_ELSE("-g * (value * tensor1 / (tensor2 * tensor2))",
                                          "-(g * value) * (tensor1 / tensor2 / tensor2)")),
    POINTWISE(lerp, "Tensor input, Tensor end, Operand{0, 1, 0.5, 0.25, 0.9, -1, 2} weight",
        "d = end - input;"
        "where(abs(weight) < 0.5, input + weight * d, "
            OR_ELSE("end - d * (1 - weight)", "end + (weight - 1) * d") ")",
        .dtypes = FLOATS, .variant = CHECKED_OPERANDS, IN_PLACE, .weight = 2,
        JAX_AND_TF("_lerp(input, end, weight)"),
        .gradient = FOR(input) STEPWISE "g * (1 - weight)" FOR(end) "g * weight"
            FOR(weight) STEPWISE "g * (end - input)"),

    POINTWISE(maximum, TWO_TENSORS, "maximum(input, other)", PROMOTES(ALL_DTYPES), .weight = 4,
        JAX("jnp.maximum"), TF("tf.maximum", .without = BOOLS),
        .gradient = SHARED_AT_TIES("<")),
    POINTWISE(minimum, TWO_TENSORS, "minimum(input, other)", PROMOTES(ALL_DTYPES), .weight = 4,
        JAX("jnp.minimum"), TF("tf.minimum", .without = BOOLS),
        .gradient = SHARED_AT_TIES(">")),
    POINTWISE(fmax, TWO_TENSORS, SKIP_NAN("maximum"), PROMOTES(ALL_DTYPES), .weight = 1,
        JAX("jnp.fmax"),
        .gradient = SKIP_NAN_GRADIENT(">", "<")),
    POINTWISE(fmin, TWO_TENSORS, SKIP_NAN("minimum"), PROMOTES(ALL_DTYPES), .weight = 1,
        JAX("jnp.fmin"),
        .gradient = SKIP_NAN_GRADIENT("<", ">")),
    POINTWISE_BY(lower_clamp, clamp,
        "Tensor input, Operand{0, 1e-6, -1, 1, 0.5, -0.0, 1e-12, -inf}? min=None, "
        "Operand{1, 0, 6, -1, 0.5, 100, inf}? max=None",
        .body = WHEN("!max") "maximum(input, min)"
                WHEN("!min") "minimum(input, max)"
                ALWAYS "minimum(maximum(input, min), max)",
        PROMOTES(NUMBERS), .variant = CHECKED_OPERANDS, .fit = fit_clamp, IN_PLACE, .weight = 6,
        JAX(AS_STORED "jnp.clip(input, min, max)"),
        TF(WHEN("!max") AS_STORED "tf.maximum(input, min)"
           WHEN("!min") AS_STORED "tf.minimum(input, max)"
           ALWAYS AS_STORED "tf.minimum(tf.maximum(input, min), max)")),
    POINTWISE(clamp_min, "Tensor input, Operand{0, 1e-6, -1, 1, 0.5} min", "maximum(input, min)",
        PROMOTES(NUMBERS), .variant = CHECKED_OPERANDS, IN_PLACE, .weight = 2,
        JAX("jnp.maximum"), TF("tf.maximum")),
    POINTWISE(clamp_max, "Tensor input, Operand{0, 1, -1, 6, 0.5} max", "minimum(input, max)",
        PROMOTES(NUMBERS), .variant = CHECKED_OPERANDS, IN_PLACE, .weight = 1,
        JAX("jnp.minimum"), TF("tf.minimum")),
    POINTWISE_BY(lower_nan_to_num, nan_to_num,
        "Tensor input, Number{0.0, 1, -1, inf} nan=0.0, Number{0, 1, 1000.0}? posinf=None, "
        "Number{0, -1, -1000.0}? neginf=None",
        .body = WHEN("!posinf") "posinf = largest;"
                WHEN("!neginf") "neginf = -largest;"
                ALWAYS "where(isnan(input), nan,"
                       "where(input == inf, posinf, where(input == -inf, neginf, input)))",
        .dtypes = ALL_DTYPES, IN_PLACE, .weight = 2,
        JAX(WHEN("!nan=inf !nan=-inf") AS_STORED "jnp.nan_to_num(input, nan=nan, posinf=posinf, "
                "neginf=neginf)", .without = WHOLES),
        .gradient = "g * number(abs(input) < inf)"),
    POINTWISE(heaviside, "Tensor input, Tensor values",
        "where(input == 0, values, number(input > 0))",
        .dtypes = ALL_DTYPES, IN_PLACE, .no_gradient = true, .weight = 1),
};
// clang-format on

const OpTable ARITHMETIC_OPS = {rows, COUNT_OF(rows)};
