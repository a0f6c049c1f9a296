#include "ir/ops/reductions/softmax.h"

#include "ir/ops/reductions/rowwise.h"

// clang-format off
// Kernels also take powers of 2, subtract the logarithm of the sum, or rescale a running sum. Each
// moves the exponent by a rounding of the logits. Where that is large, such a kernel is at fault.
#define EXPONENTIALS(operand)                                                                      \
    WHEN(":empty") "x"                                                                             \
    ALWAYS "logits = " operand "; top = amax(logits); z = logits - top;"                           \
    "z = near(z, 2 * epsilon * minimum(abs(z) + abs(top) + 1, 1024));"                             \
    "e = exp(z); total = sum(e);"
// The CPU's 16-bit kernels pass some intermediates through the result's dtype.
#define SHARES                                                                                     \
    WHEN(":half") "e = " OR_ELSE("e", "narrow(e)") ";"                                             \
    ALWAYS OR_ELSE("e / total", "e * (1 / total)")
#define LOG_SHARES                                                                                 \
    WHEN(":half") "z - " OR_ELSE("log(total)", "narrow(log(narrow(total)))")                       \
    ALWAYS "z - log(total)"

#define SHARES_GRADIENT                                                                            \
    FOR(logits) "weighted = g * result; mean = narrow(sum(weighted));"                             \
    OR_ELSE("result * (g - mean)", "weighted - result * mean")
#define LOG_SHARES_GRADIENT FOR(logits) "g - about(exp(result), 2 * epsilon) * sum(g)"

#define SOFTMAX(op, operand, form, ...)                                                            \
    COMPOSITE_BY(rowwise_map, op, "Tensor input, Dim dim" FLOAT_DTYPE,                             \
        .body = EXPONENTIALS(operand) form, .gradient = form##_GRADIENT,                           \
        .dtypes = FLOATS, .variant = NEEDS_FLOAT, VARIES, __VA_ARGS__)

static Op rows[] = {
    SOFTMAX(softmax, "x", SHARES, .sums_to_one = true, .weight = 6,
        JAX("jax.nn.softmax(input, dim)"), TF("tf.nn.softmax(input, dim)")),
    SOFTMAX(softmin, "-x", SHARES, FUNCTIONAL(softmin), .weight = 1,
        JAX("jax.nn.softmax(-input, dim)")),
    SOFTMAX(log_softmax, "x", LOG_SHARES, .weight = 3,
        JAX("jax.nn.log_softmax(input, dim)"), TF("tf.nn.log_softmax(input, dim)")),
};
// clang-format on

const OpTable SOFTMAX_OPS = {rows, COUNT_OF(rows)};

Ref log_softmax_of_rows(Builder *builder, Ref value) {
    build_let(builder, "x", value);
    return body_derive(builder, body_evaluate(builder, EXPONENTIALS("x") LOG_SHARES),
                       LOG_SHARES_GRADIENT, NULL);
}
