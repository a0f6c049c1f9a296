// Framework-only special functions: libraries give no bound on their errors.
#include "ir/ops/pointwise/pointwise.h"

#include <math.h>

enum { MAX_ORDER = 1000 };

// The zeta series takes a step for each unit by which this operand is negative, so eager would
// hang.
static void require_short_series(Builder *builder, const char *name) {
    Domain domain = {.bounded = true, .low = -MAX_ORDER, .high = HUGE_VAL};
    build_require(builder, build_operand(builder, name), domain);
}

static Ref lower_zeta(Builder *builder) {
    require_short_series(builder, "other");
    return pointwise_lower(builder);
}

static Ref lower_polygamma(Builder *builder) {
    int64_t order = build_int(builder, "n");
    BUILD_CHECK(builder, order >= 0 && order <= MAX_ORDER, "n must be between 0 and %d", MAX_ORDER);
    // The gradient of order 1 is order 2.
    if (order > 0)
        require_short_series(builder, "input");
    return pointwise_lower(builder);
}

// clang-format off
#define OPAQUE_BY(function, op, parameters, ...)                                                   \
    POINTWISE_BY(function, op, parameters, .framework_only = true, .weight = 1, __VA_ARGS__)
#define OPAQUE(...) OPAQUE_BY(pointwise_lower, __VA_ARGS__)
#define BESSEL(op) OPAQUE(op, UNARY, NO_HALVES, SPECIAL(op), .no_gradient = true)

static Op rows[] = {
    OPAQUE(lgamma, UNARY, TO_FLOAT, IN_PLACE,
        JAX("lax.lgamma(input)"), TF("tf.math.lgamma(input)")),
    OPAQUE(digamma, UNARY, TO_FLOAT, IN_PLACE,
        TF("tf.math.digamma(input)")),
    OPAQUE_BY(lower_polygamma, polygamma, UNARY ", Int{0, 1, 2, 3} n", TO_FLOAT,
        .torch = "torch.polygamma({1}, {0})"),
    OPAQUE(igamma, "Tensor{positive} input, Tensor{positive} other", PROMOTES(WIDE_FLOATS),
        .no_gradient = true),
    OPAQUE(igammac, "Tensor{positive} input, Tensor{positive} other", PROMOTES(WIDE_FLOATS),
        .no_gradient = true),
    OPAQUE_BY(lower_zeta, zeta, "Tensor{positive} input, Tensor{positive} other", NO_HALVES,
        SPECIAL(zeta), .no_gradient = true),

    OPAQUE(erfinv, UNARY, TO_FLOAT, IN_PLACE, VARIES, JAX("lax.erf_inv(input)"),
        TF("tf.math.erfinv(input)")),
    OPAQUE(erfcx, UNARY, NO_HALVES, SPECIAL(erfcx)),
    OPAQUE(ndtri, UNARY, NO_HALVES, SPECIAL(ndtri),
        JAX("jax.scipy.special.ndtri(input)"),
        TF("tf.math.ndtri(input)")),
    OPAQUE(log_ndtr, UNARY, NO_HALVES, SPECIAL(log_ndtr)),

    BESSEL(airy_ai),
    BESSEL(bessel_j0),
    BESSEL(bessel_j1),
    BESSEL(bessel_y0),
    BESSEL(bessel_y1),
    BESSEL(modified_bessel_k0),
    BESSEL(modified_bessel_k1),
    BESSEL(scaled_modified_bessel_k0),
    BESSEL(scaled_modified_bessel_k1),
};
// clang-format on

const OpTable SPECIAL_OPS = {rows, COUNT_OF(rows)};
