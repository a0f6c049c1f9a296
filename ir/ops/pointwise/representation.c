// Exact ops on the representation of a number, and on the divisors of an integer.
#include "ir/ops/pointwise/pointwise.h"

static Ref lower_frexp(Builder *builder) {
    Ref value = pointwise_lower(builder);
    return builder->pick == 1 ? build_cast(builder, value, DTYPE_I32) : value;
}

// Euclid's algorithm, for as many rounds as neighbouring Fibonacci numbers take.
static Ref lower_with_divisor(Builder *builder) {
    body_broadcast_shape(builder);
    build_expression(builder, "a = abs(input); b = abs(other); a");
    for (int round = 0; round < 12 * DTYPES[builder->dtype].size; round++)
        build_expression(builder, "rest = fmod(b, a); b = where(a == 0, b, a); a = rest; a");
    return body_evaluate(builder, builder->op->body);
}

// clang-format off
static Op rows[] = {
    // Just below a power of two, the spacing is that of the next smaller one.
    POINTWISE(nextafter, TWO_TENSORS,
        "x = abs(input); grows = where(input < 0, other < input, other > input) | (x == 0);"
        "unit = binade(where(grows, x, x * (1 - roundoff)));"
        "spacing = maximum(unit * (2 * roundoff), smallest);"
        "next = where(grows, x + spacing, where(x == inf, largest, x - spacing));"
        "next = copysign(next, where(x == 0, other, input));"
        "where(isnan(input) | isnan(other), nan, where(input == other, other, next))",
        .dtypes = FLOATS, IN_PLACE, .no_gradient = true, .weight = 1,
        JAX("jnp.nextafter"),
        TF("tf.math.nextafter", .without = HALVES)),
    POINTWISE(ldexp, TWO_TENSORS, "input * narrow(pow(2, other))", .dtypes = FLOATS, VARIES,
        .weight = 1,
        .gradient = FOR(input) STEPWISE "g * pow(2, other)"
            FOR(other) STEPWISE "g * result * 0.6931471805599453"),
    POINTWISE_BY(lower_frexp, frexp, UNARY,
        .body = "unit = binade(input); is_plain = (unit > 0) & (unit < inf);"
                WHEN(":second") "where(is_plain, round(log2(where(is_plain, unit, 1))) + 1, 0)"
                ALWAYS "where(is_plain, quotient(input, unit) * 0.5, input)",
        .gradient = UNMODELLED, .dtypes = FLOATS, .results = 2, .weight = 1,
        JAX(AS_STORED "jnp.frexp(input)[pick]")),
    POINTWISE_BY(lower_with_divisor, gcd, TWO_TENSORS, .body = "b",
        PROMOTES(INTEGERS), IN_PLACE, .weight = 1),
    // C widens the narrow types, so their product wraps only after its sign is taken off.
    POINTWISE_BY(lower_with_divisor, lcm, TWO_TENSORS,
        .body = WHEN(":i8") "abs(input / b) * abs(other)" WHEN(":i16") "abs(input / b) * abs(other)"
                ALWAYS "abs(input / b * other)",
        PROMOTES(INTEGERS), IN_PLACE, .weight = 1),
};
// clang-format on

const OpTable REPRESENTATION_OPS = {rows, COUNT_OF(rows)};
