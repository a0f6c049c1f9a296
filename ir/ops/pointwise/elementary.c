// Signs, rounding, and the elementary functions.
#include "ir/ops/pointwise/pointwise.h"

#include <math.h>

enum { MAX_DECIMALS = 30 };

static Ref lower_round(Builder *builder) {
    int64_t decimals = build_int(builder, "decimals");
    BUILD_CHECK(builder, decimals == 0 || dtype_is_float(builder->dtype),
                "decimals needs a floating tensor");
    BUILD_CHECK(builder, decimals >= -MAX_DECIMALS && decimals <= MAX_DECIMALS,
                "decimals must be between -%d and %d", MAX_DECIMALS, MAX_DECIMALS);
    if (decimals != 0) {
        DType compute = dtype_compute(builder->dtype);
        Ref scale = build_constant(builder, compute, pow(10, fabs((double)decimals)));
        build_let(builder, "scale", scale);
        build_let(builder, "enlarge", build_constant(builder, DTYPE_BOOL, decimals > 0));
    }
    return pointwise_lower(builder);
}

// clang-format off
// An op that is one formula of the same name.
#define FUNCTION(op, ...) POINTWISE(op, UNARY, #op "(input)", TO_FLOAT, IN_PLACE, __VA_ARGS__)
#define ROUNDING(op, ...)                                                                          \
    POINTWISE(op, UNARY, #op "(input)", .dtypes = NUMBERS, IN_PLACE, __VA_ARGS__)

#define X_TIMES(logarithm)                                                                         \
    "where(isnan(other), other, where(input == 0, 0, input * narrow(" logarithm "(other))))"
#define X_TIMES_GRADIENT(logarithm, argument)                                                      \
    FOR(input) STEPWISE "where((input == 0) & (" argument " <= 0), 0, "                            \
        OR_ELSE("where(isnan(other), other, where(g == 0, 0, g * " logarithm "(other)))",          \
                "g * " logarithm "(other)") ")"                                                    \
    FOR(other) STEPWISE "g * input / " argument
#define LOG_ADD_GRADIENT(power)                                                                    \
    FOR(input) STEPWISE "g / (1 + " power "(other - input))"                                       \
    FOR(other) STEPWISE "g / (1 + " power "(input - other))"
// Equal infinities would give inf - inf.
#define LOG_ADD(tail)                                                                              \
    "gap = abs(input - other);"                                                                    \
    "where((input == other) & (abs(input) == inf), input, maximum(input, other) + " tail ")"

static Op rows[] = {
    POINTWISE(neg, UNARY, "neg(input)", .dtypes = NUMBERS, IN_PLACE, .weight = 5,
        JAX("jnp.negative"), TF("tf.negative", .without = DTYPE_BIT(DTYPE_U8))),
    POINTWISE(abs, UNARY, "abs(input)", .dtypes = NUMBERS, IN_PLACE, .weight = 5,
        JAX("jnp.abs"), TF("tf.abs", .without = DTYPE_BIT(DTYPE_U8))),
    POINTWISE(square, UNARY, "square(input)", .dtypes = NUMBERS, IN_PLACE, VARIES, .weight = 3,
        JAX("jnp.square"), TF("tf.square")),
    POINTWISE(sign, UNARY, WHEN(":bool") "input" ALWAYS "number(input > 0) - number(input < 0)",
        .dtypes = ALL_DTYPES, IN_PLACE, .weight = 2,
        JAX(WHEN(":whole") "jnp.sign"
            ALWAYS AS_STORED "(input > 0).astype(result_dtype) - (input < 0)", .without = BOOLS),
        TF("tf.sign", .without = FLOATS | BOOLS | DTYPE_BIT(DTYPE_U8)),
        .gradient = "0"),
    POINTWISE(copysign, BINARY, "copysign(input, other)", TO_FLOAT, IN_PLACE, .weight = 2,
        JAX("jnp.copysign")),
    POINTWISE(angle, UNARY, "where(isnan(input), input, number(input < 0) * pi)",
        TO_FLOAT, .weight = 1,
        .gradient = "0"),

    ROUNDING(floor, .weight = 2,
        JAX("jnp.floor", .without = INTEGERS), TF("tf.floor", .without = INTEGERS)),
    ROUNDING(ceil, .weight = 2,
        JAX("jnp.ceil", .without = INTEGERS), TF("tf.math.ceil", .without = INTEGERS)),
    ROUNDING(trunc, .weight = 2, JAX("jnp.trunc", .without = INTEGERS)),
    POINTWISE_BY(lower_round, round, UNARY ", Int{0, 0, 1, 2, -1, 3} decimals=0",
        .body = WHEN("decimals=0") "round(input)"
                ALWAYS "s = narrow(scale);"
                "larger = narrow(input * s);"
                "smaller = narrow(" OR_ELSE("input / s", "input * (1 / s)") ");"
                "r = round(where(enlarge, larger, smaller));"
                OR_ELSE("where(enlarge, r / s, r * s)", "r * where(enlarge, 1 / s, s)"),
        .dtypes = NUMBERS, IN_PLACE, .weight = 2,
        JAX(WHEN("decimals=0") "jnp.round"),
        TF(WHEN("decimals=0") "tf.math.rint(input)", .without = INTEGERS),
        .gradient = "0"),
    // As input - trunc(input), without naming the input twice. That difference is never -0.
    POINTWISE(frac, UNARY, "f = fmod(input, 1); where(f == 0, 0, f)",
        .dtypes = FLOATS, IN_PLACE, .weight = 1, JAX("input - jnp.trunc(input)"),
        .gradient = "g"),

    POINTWISE(reciprocal, UNARY, "1 / input", TO_FLOAT, IN_PLACE, VARIES, .weight = 3,
        JAX("jnp.reciprocal"), TF("tf.math.reciprocal"),
        .gradient = STEPWISE "-g * (result * result)"),
    // The CPU's goes through MKL, whose square root is within 1 ULP but not correctly rounded.
    POINTWISE(sqrt, UNARY,
        "r = sqrt(input);" OR_ELSE(OR_ELSE("r", "r * (1 - epsilon)"), "r * (1 + epsilon)"),
        TO_FLOAT, IN_PLACE, .weight = 4, JAX("jnp.sqrt"), TF("tf.sqrt"),
        .gradient = STEPWISE "g / (2 * result)"),
    POINTWISE(rsqrt, UNARY,
        WHEN(":half") OR_ELSE("rsqrt(input)", "1 / narrow(sqrt(input))") ALWAYS "rsqrt(input)",
        TO_FLOAT, IN_PLACE, VARIES, .weight = 3, JAX("lax.rsqrt"), TF("tf.math.rsqrt"),
        .gradient = STEPWISE "-0.5 * g * (result * result * result)"),
    POINTWISE(hypot, TWO_TENSORS, "hypot(input, other)", PROMOTES(FLOATS), IN_PLACE, .weight = 1,
        JAX("jnp.hypot(input, other)")),

    FUNCTION(exp, VARIES, .weight = 5, JAX("jnp.exp"), TF("tf.math.exp")),
    FUNCTION(exp2, .weight = 1, JAX("jnp.exp2(input)"),
        TF("tf.experimental.numpy.exp2(input)")),
    FUNCTION(expm1, VARIES, .weight = 2, JAX("jnp.expm1(input)"), TF("tf.math.expm1(input)")),
    FUNCTION(log, VARIES, .weight = 5, JAX("jnp.log"), TF("tf.math.log")),
    FUNCTION(log2, VARIES, .weight = 2, JAX("jnp.log2(input)")),
    FUNCTION(log10, VARIES, .weight = 1, JAX("jnp.log10(input)")),
    FUNCTION(log1p, VARIES, .weight = 2, JAX("jnp.log1p(input)"), TF("tf.math.log1p(input)")),
    POINTWISE(xlogy, BINARY, X_TIMES("log"), TO_FLOAT, IN_PLACE, .weight = 1,
        JAX("jnp.where(jnp.isnan(other), other, jax.scipy.special.xlogy(input, other))"),
        .gradient = X_TIMES_GRADIENT("log", "other")),
    POINTWISE(xlog1py, BINARY, X_TIMES("log1p"), TO_FLOAT, SPECIAL(xlog1py), .weight = 1,
        .gradient = X_TIMES_GRADIENT("log1p", "(other + 1)"),
        JAX(WHEN("!other:number") "jax.scipy.special.xlog1py(input, other)")),
    POINTWISE(logaddexp, TWO_TENSORS, LOG_ADD("log1p(exp(-gap))"), PROMOTES(FLOATS), .weight = 1,
        JAX("jnp.logaddexp(input, other)"),
        .gradient = LOG_ADD_GRADIENT("exp")),
    POINTWISE(logaddexp2, TWO_TENSORS, LOG_ADD("log1p(exp2(-gap)) * 1.4426950408889634"),
        PROMOTES(FLOATS), .weight = 1,
        .gradient = LOG_ADD_GRADIENT("exp2")),
    POINTWISE(logit, UNARY ", Number{1e-6, 0.25, 0.0, 0.001}? eps=None",
        WHEN("!eps") "x = input;"
        WHEN("eps") "top = narrow(1 - eps);"
                    "x = where(input < eps, eps, where(input > top, top, input));"
        ALWAYS "log(narrow(x / narrow(1 - x)))",
        TO_FLOAT, IN_PLACE, .weight = 1, JAX(WHEN("!eps") "jax.scipy.special.logit(input)"),
        .gradient = WHEN("!eps") "outside = (input < 0) | (input > 1); there = nan;"
            WHEN("eps") "outside = (input < eps) | (input > top);"
                "outside = " OR_ELSE("outside", "outside | isnan(input)") "; there = 0;"
            ALWAYS STEPWISE "d = input * (1 - input); where(outside, there, g / " EITHER_ZERO("d") ")"),
    POINTWISE(entr, UNARY,
        "where(input == 0, 0, where(input < 0, -inf, -input * narrow(log(input))))",
        TO_FLOAT, SPECIAL(entr), .weight = 1,
        .gradient = STEPWISE "g * -(1 + log(input))",
        JAX("jax.scipy.special.entr(input)")),

    FUNCTION(sin, .weight = 3, JAX("jnp.sin"), TF("tf.math.sin")),
    FUNCTION(cos, .weight = 3, JAX("jnp.cos"), TF("tf.math.cos")),
    FUNCTION(tan, VARIES, .weight = 1, JAX("jnp.tan"), TF("tf.math.tan")),
    // XLA doubles an arctangent, which a processor that flushes loses near the least normal number.
    POINTWISE(asin, UNARY, "y = asin(input); either(flush, y, y * 0.5 * 2)", TO_FLOAT, IN_PLACE,
        VARIES, .weight = 1, JAX("jnp.arcsin(input)"), TF("tf.math.asin(input)")),
    FUNCTION(acos, VARIES, .weight = 1, JAX("jnp.arccos(input)"), TF("tf.math.acos(input)")),
    FUNCTION(atan, .weight = 1, JAX("jnp.arctan"), TF("tf.math.atan")),
    POINTWISE(atan2, TWO_TENSORS, "atan2(input, other)", TO_FLOAT, IN_PLACE, .weight = 1,
        JAX("jnp.arctan2"), TF("tf.atan2")),
    POINTWISE(sinc, UNARY, "x = input * pi; where(input == 0, 1, sin(x) / x)",
        TO_FLOAT, IN_PLACE, .weight = 1, JAX("jnp.sinc(input)"),
        .gradient = STEPWISE "x = input * pi;"
            "where(square(input) * pi == 0, 0, g * ((x * cos(x) - sin(x)) / (input * input * pi)))"),
    POINTWISE(deg2rad, UNARY, "input * 0.017453292519943295", TO_FLOAT, IN_PLACE, .weight = 1,
        JAX("jnp.deg2rad(input)"),
        TF("input * 0.017453292519943295")),
    POINTWISE(rad2deg, UNARY, "input * 57.29577951308232", TO_FLOAT, IN_PLACE, .weight = 1,
        JAX("jnp.rad2deg(input)")),

    FUNCTION(sinh, VARIES, .weight = 1, JAX("jnp.sinh(input)"), TF("tf.math.sinh(input)")),
    FUNCTION(cosh, VARIES, .weight = 1, JAX("jnp.cosh(input)"), TF("tf.math.cosh(input)")),
    FUNCTION(tanh, .weight = 5, JAX("jnp.tanh"), TF("tf.math.tanh")),
    FUNCTION(asinh, .weight = 1, JAX("jnp.arcsinh(input)"), TF("tf.math.asinh(input)")),
    FUNCTION(acosh, .weight = 1, JAX("jnp.arccosh(input)"), TF("tf.math.acosh(input)")),
    FUNCTION(atanh, .weight = 1, JAX("jnp.arctanh(input)"), TF("tf.math.atanh(input)")),

    FUNCTION(erf, .weight = 2, JAX("lax.erf"), TF("tf.math.erf")),
    FUNCTION(erfc, .weight = 1, JAX("lax.erfc(input)"), TF("tf.math.erfc(input)")),
    POINTWISE(ndtr, UNARY, "narrow(1 + narrow(erf(narrow(input * 0.7071067811865476)))) * 0.5",
        TO_FLOAT, SPECIAL(ndtr), .weight = 1,
        JAX("jax.scipy.special.ndtr(input)")),
};
// clang-format on

const OpTable ELEMENTARY_OPS = {rows, COUNT_OF(rows)};
