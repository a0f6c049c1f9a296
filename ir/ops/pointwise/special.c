// Framework-only pointwise ops: special functions, and those that work on the representation.
#include "ir/ops/pointwise/pointwise.h"

#include <math.h>

// Polynomials are evaluated by recurrence, so the time of a run grows with the degree.
enum { MAX_ORDER = 1000 };

static Ref lower_with_order(Builder *builder) {
    int64_t order = build_int(builder, "n");
    BUILD_CHECK(builder, order >= 0 && order <= MAX_ORDER, "n must be between 0 and %d", MAX_ORDER);
    return pointwise_lower(builder);
}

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
    // The gradient of order 1 is order 2.
    if (build_int(builder, "n") > 0)
        require_short_series(builder, "input");
    return lower_with_order(builder);
}

static Ref lower_frexp(Builder *builder) {
    DType dtype = builder->pick == 1 ? DTYPE_I32 : builder->dtype;
    return build_opaque(builder, dtype, body_broadcast_shape(builder));
}

// clang-format off
#define OPAQUE_BY(function, op, parameters, ...)                                                   \
    POINTWISE_BY(function, op, parameters, .framework_only = true, .weight = 1, __VA_ARGS__)
#define OPAQUE(...) OPAQUE_BY(pointwise_lower, __VA_ARGS__)
#define NO_HALVES .dtypes = ALL_DTYPES & ~HALVES, .promotion = PROMOTE_FLOAT
#define BESSEL(op) OPAQUE(op, UNARY, NO_HALVES, SPECIAL(op), .no_gradient = true)
#define POLYNOMIAL(op)                                                                             \
    OPAQUE_BY(lower_with_order, op, "Tensor x, Int{0, 1, 2, 3, 7, 12} n", NO_HALVES, SPECIAL(op),  \
        .no_gradient = true)

static Op rows[] = {
    OPAQUE(lgamma, UNARY, TO_FLOAT, IN_PLACE, .has_gamma_poles = true,
        JAX("lax.lgamma(input)"), TF("tf.math.lgamma(input)")),
    OPAQUE(digamma, UNARY, TO_FLOAT, IN_PLACE, .has_gamma_poles = true),
    OPAQUE_BY(lower_polygamma, polygamma, UNARY ", Int{0, 1, 2, 3} n", TO_FLOAT,
        .has_gamma_poles = true, .torch = "torch.polygamma({1}, {0})"),
    OPAQUE(igamma, "Tensor{positive} input, Tensor{positive} other", PROMOTES(WIDE_FLOATS),
        .no_gradient = true),
    OPAQUE(igammac, "Tensor{positive} input, Tensor{positive} other", PROMOTES(WIDE_FLOATS),
        .no_gradient = true),
    OPAQUE_BY(lower_zeta, zeta, "Tensor{positive} input, Tensor{positive} other", NO_HALVES,
        SPECIAL(zeta), .no_gradient = true),

    OPAQUE(erfinv, UNARY, TO_FLOAT, IN_PLACE, VARIES, JAX("lax.erf_inv(input)")),
    OPAQUE(erfcx, UNARY, NO_HALVES, SPECIAL(erfcx)),
    OPAQUE(ndtri, UNARY, NO_HALVES, SPECIAL(ndtri)),
    OPAQUE(log_ndtr, UNARY, NO_HALVES, SPECIAL(log_ndtr)),

    OPAQUE(i0, UNARY, TO_FLOAT, IN_PLACE),
    OPAQUE(i0e, UNARY, TO_FLOAT, SPECIAL(i0e),
        JAX("lax.bessel_i0e(input)"), TF("tf.math.bessel_i0e(input)")),
    OPAQUE(i1, UNARY, NO_HALVES, SPECIAL(i1)),
    OPAQUE(i1e, UNARY, NO_HALVES, SPECIAL(i1e),
        JAX("lax.bessel_i1e(input)"), TF("tf.math.bessel_i1e(input)")),
    BESSEL(airy_ai),
    BESSEL(bessel_j0),
    BESSEL(bessel_j1),
    BESSEL(bessel_y0),
    BESSEL(bessel_y1),
    BESSEL(modified_bessel_i0),
    BESSEL(modified_bessel_i1),
    BESSEL(modified_bessel_k0),
    BESSEL(modified_bessel_k1),
    BESSEL(scaled_modified_bessel_k0),
    BESSEL(scaled_modified_bessel_k1),
    BESSEL(spherical_bessel_j0),

    POLYNOMIAL(chebyshev_polynomial_t),
    POLYNOMIAL(chebyshev_polynomial_u),
    POLYNOMIAL(chebyshev_polynomial_v),
    POLYNOMIAL(chebyshev_polynomial_w),
    POLYNOMIAL(shifted_chebyshev_polynomial_t),
    POLYNOMIAL(shifted_chebyshev_polynomial_u),
    POLYNOMIAL(shifted_chebyshev_polynomial_v),
    POLYNOMIAL(shifted_chebyshev_polynomial_w),
    POLYNOMIAL(hermite_polynomial_h),
    POLYNOMIAL(hermite_polynomial_he),
    POLYNOMIAL(laguerre_polynomial_l),
    POLYNOMIAL(legendre_polynomial_p),

    OPAQUE(nextafter, TWO_TENSORS, .dtypes = FLOATS, IN_PLACE, .no_gradient = true,
           .reads_precision = ALWAYS),
    OPAQUE(ldexp, TWO_TENSORS, .dtypes = FLOATS, VARIES),
    OPAQUE_BY(lower_frexp, frexp, UNARY, .dtypes = FLOATS, .results = 2),
    OPAQUE(gcd, TWO_TENSORS, PROMOTES(INTEGERS), IN_PLACE),
    OPAQUE(lcm, TWO_TENSORS, PROMOTES(INTEGERS), IN_PLACE),
};
// clang-format on

const OpTable SPECIAL_OPS = {rows, COUNT_OF(rows)};
