// Comparisons, logic, bits and selection.
#include "ir/ops/pointwise/pointwise.h"

static Ref lower_isclose(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "rtol") >= 0 && build_real(builder, "atol") >= 0,
                "rtol and atol may not be negative");
    return pointwise_lower(builder);
}

// clang-format off
#define COMPARISON(op, text, share, ...)                                                           \
    POINTWISE(op, BINARY, text, PROMOTES(ALL_DTYPES), IN_PLACE, .weight = (share), __VA_ARGS__)
#define PROPERTY(op, text, share, ...)                                                             \
    POINTWISE(op, UNARY, text, .dtypes = ALL_DTYPES, .weight = (share), __VA_ARGS__)
#define FLOAT_PROPERTY(op, text, otherwise, ...)                                                   \
    PROPERTY(op, WHEN(":whole") "input " otherwise " input" ALWAYS text, 1, __VA_ARGS__)
#define LOGICAL(op, operator, ...)                                                                 \
    POINTWISE(op, TWO_TENSORS, "(input != 0) " operator " (other != 0)",                           \
        PROMOTES(ALL_DTYPES), IN_PLACE, .weight = 1, __VA_ARGS__)
#define BITWISE(op, formula, set, operands, ...)                                                   \
    POINTWISE(op, "Tensor input, Operand{" operands "} other", formula "(input, other)",           \
        PROMOTES(set), IN_PLACE, .weight = 2, __VA_ARGS__)
#define MASKS "0, 1, -1, 3, 15, 127, 128, 255"
#define SHIFTS "0, 1, 2, 7, 8, 15, 16, 31, 32, 63, 64, -1"

static Op rows[] = {
    COMPARISON(eq, "input == other", 2, JAX("jnp.equal"), TF("tf.equal")),
    COMPARISON(ne, "input != other", 2, JAX("jnp.not_equal"), TF("tf.not_equal")),
    COMPARISON(lt, "input < other", 3, JAX("jnp.less"), TF("tf.less", .without = BOOLS)),
    COMPARISON(le, "input <= other", 2,
        JAX("jnp.less_equal"), TF("tf.less_equal", .without = BOOLS)),
    COMPARISON(gt, "input > other", 3, JAX("jnp.greater"), TF("tf.greater", .without = BOOLS)),
    COMPARISON(ge, "input >= other", 2,
        JAX("jnp.greater_equal"), TF("tf.greater_equal", .without = BOOLS)),
    POINTWISE_BY(lower_isclose, isclose,
        TWO_TENSORS ", Number{0, 0.01, 0.5} rtol=1e-5, Number{0, 0.001, 1} atol=1e-8, "
        "Bool equal_nan=False",
        .body = "gap = abs(narrow(input - other));"
                "close = (input == other) |"
                "((gap < inf) & (gap <= narrow(atol + abs(narrow(rtol * other)))));"
                WHEN("equal_nan=1") "close | (isnan(input) & isnan(other))"
                ALWAYS "close",
        .dtypes = FLOATS, .weight = 1,
        JAX("jnp.isclose(input, other, rtol, atol, equal_nan)")),

    PROPERTY(isnan, "isnan(input)", 2, JAX("jnp.isnan"), TF("tf.math.is_nan", .without = WHOLES)),
    PROPERTY(signbit, "signbit(input)", 2, JAX("jnp.signbit")),
    FLOAT_PROPERTY(isinf, "abs(input) == inf", "!=",
        JAX("jnp.isinf"), TF("tf.math.is_inf", .without = WHOLES)),
    FLOAT_PROPERTY(isposinf, "input == inf", "!=", JAX("jnp.isposinf"),
        TF("tf.experimental.numpy.isposinf", .without = WHOLES)),
    FLOAT_PROPERTY(isneginf, "input == -inf", "!=", JAX("jnp.isneginf"),
        TF("tf.experimental.numpy.isneginf", .without = WHOLES)),
    FLOAT_PROPERTY(isfinite, "abs(input) < inf", "==",
        JAX("jnp.isfinite"), TF("tf.math.is_finite", .without = WHOLES)),

    LOGICAL(logical_and, "&",
        JAX("jnp.logical_and"), TF("tf.math.logical_and", .without = NUMBERS)),
    LOGICAL(logical_or, "|", JAX("jnp.logical_or"), TF("tf.math.logical_or", .without = NUMBERS)),
    LOGICAL(logical_xor, "!=",
        JAX("jnp.logical_xor"), TF("tf.math.logical_xor", .without = NUMBERS)),
    POINTWISE(logical_not, UNARY, "input == 0", .dtypes = ALL_DTYPES, IN_PLACE, .weight = 1,
        JAX("jnp.logical_not"), TF("tf.math.logical_not", .without = NUMBERS)),

    BITWISE(bitwise_and, "bit_and", INTEGERS | BOOLS, MASKS,
        JAX("jnp.bitwise_and"), TF("tf.bitwise.bitwise_and", .without = BOOLS)),
    BITWISE(bitwise_or, "bit_or", INTEGERS | BOOLS, MASKS,
        JAX("jnp.bitwise_or"), TF("tf.bitwise.bitwise_or", .without = BOOLS)),
    BITWISE(bitwise_xor, "bit_xor", INTEGERS | BOOLS, MASKS,
        JAX("jnp.bitwise_xor"), TF("tf.bitwise.bitwise_xor", .without = BOOLS)),
    BITWISE(bitwise_left_shift, "shift_left", INTEGERS, SHIFTS, JAX("jnp.left_shift")),
    BITWISE(bitwise_right_shift, "shift_right", INTEGERS, SHIFTS, JAX("jnp.right_shift")),
    POINTWISE(bitwise_not, UNARY, WHEN(":bool") "!input" ALWAYS "neg(input) - 1",
        .dtypes = INTEGERS | BOOLS, IN_PLACE, .weight = 2,
        JAX("jnp.invert"), TF("tf.bitwise.invert", .without = BOOLS)),

    POINTWISE(where, "Mask condition, Operand input, Operand other",
        "where(condition, input, other)",
        PROMOTES(ALL_DTYPES), .variant = CHECKED_OPERANDS, .weight = 6,
        JAX("jnp.where"), TF("tf.where")),
    POINTWISE(masked_fill,
        "Tensor[...] input, Mask[~...] mask, "
        "Number{0, 1, -1, -inf, inf, nan, -10000.0, -0.0} value",
        "where(mask, value, input)", .dtypes = ALL_DTYPES, IN_PLACE, .weight = 4,
        JAX(AS_STORED "jnp.where(mask, value, input)"),
        TF(AS_STORED "tf.where(mask, tf.constant(value, result_dtype), input)")),
};
// clang-format on

const OpTable LOGIC_OPS = {rows, COUNT_OF(rows)};
