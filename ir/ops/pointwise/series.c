// Special functions that are a recurrence or a series of positive terms.
#include "ir/ops/pointwise/pointwise.h"

// Intervals double in width with each step of a recurrence, so a long one is left to a band.
enum { MAX_DEGREE = 1000, MAX_MODELLED_DEGREE = 16 };

static void let_number(Builder *builder, const char *name, double value) {
    build_let(builder, name, build_constant(builder, dtype_compute(builder->dtype), value));
}

// The body gives degree 1 for @first, and for @next degree k + 1 from `last` and `before`.
static Ref lower_polynomial(Builder *builder) {
    int64_t degree = build_int(builder, "n");
    BUILD_CHECK(builder, degree >= 0 && degree <= MAX_DEGREE, "n must be between 0 and %d",
                MAX_DEGREE);
    Shape shape = body_broadcast_shape(builder);
    if (degree > MAX_MODELLED_DEGREE)
        return build_opaque(builder, builder->dtype, shape);
    let_number(builder, "last", 1);
    for (int64_t k = 0; k < degree; k++) {
        let_number(builder, "k", (double)k);
        builder->wanted = k == 0 ? "first" : "next";
        Ref next = body_evaluate(builder, builder->op->body);
        build_let(builder, "before", build_local(builder, "last"));
        build_let(builder, "last", next);
    }
    // Within [-1, 1], Chebyshev's are also computed as a cosine of n times an angle.
    let_number(builder, "n", (double)degree);
    return build_expand(
        builder,
        body_evaluate(builder, builder->op->variant && degree > 1
                                   ? "near(last, where(abs(u) <= 1, 4 * n * n * n * epsilon, 0) /"
                                     "where(abs(u) < 1, sqrt(1 - abs(u)), 1))"
                                   : "near(last, 0)"),
        shape);
}

// The variant is the order. By the power series up to 20, and by the asymptotic one beyond. Both
// reach the precision of f64.
static Ref lower_modified_bessel(Builder *builder) {
    enum { POWER_TERMS = 36, ASYMPTOTIC_TERMS = 22 };
    double order = builder->op->variant;
    build_expression(builder, "x = abs(input); q = square(minimum(x, 20)) * 0.25; r = 1 / "
                              "maximum(x, 20); series = 1; tail = 1; x");
    for (int k = POWER_TERMS; k > 0; k--) {
        let_number(builder, "c", 1 / (k * (k + order)));
        build_let(builder, "series", build_expression(builder, "1 + q * c * series"));
    }
    for (int k = ASYMPTOTIC_TERMS; k > 0; k--) {
        let_number(builder, "c", ((2.0 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
        build_let(builder, "tail", build_expression(builder, "1 + r * c * tail"));
    }
    build_let(builder, "tail", build_expression(builder, "tail * 0.3989422804014327 / sqrt(x)"));
    return body_result(builder, body_evaluate(builder, builder->op->body));
}

// clang-format off
#define POLYNOMIAL(op, is_chebyshev, text)                                                         \
    POINTWISE_BY(lower_polynomial, op, "Tensor x, Int{0, 1, 2, 3, 7, 12} n", .body = text,         \
        .variant = (is_chebyshev), NO_HALVES, SPECIAL(op), .no_gradient = true, .weight = 1)
#define CHEBYSHEV(op, argument, kind)                                                              \
    POLYNOMIAL(op, true,                                                                           \
        FOR(first) "u = " argument "; " FIRST_DEGREE_##kind FOR(next) "(u + u) * last - before")
#define FIRST_DEGREE_T "u"
#define FIRST_DEGREE_U "u + u"
#define FIRST_DEGREE_V "u + u - 1"
#define FIRST_DEGREE_W "u + u + 1"

// Cephes, which PyTorch follows, multiplies by exp(x), and so overflows a little early.
#define GROWING(small)                                                                             \
    "half = exp(x * 0.5); large = " OR_ELSE("exp(x) * tail", "half * tail * half") ";"             \
    "large = " OR_ELSE("large", "where(x == inf, inf, large)") ";"                                 \
    "y = about(where(x <= 20, " small ", large), 32 * epsilon);"
#define DAMPED(small) "y = about(where(x <= 20, " small " * exp(-x), tail), 32 * epsilon + 16 * roundoff);"
#define EVEN(form) .body = form("series") "y"
#define ODD(form) .body = form("x * 0.5 * series") "near(copysign(y, input), smallest)", .variant = 1
#define MODIFIED_BESSEL(op, ...)                                                                   \
    POINTWISE_BY(lower_modified_bessel, op, UNARY, .gradient = UNMODELLED, .weight = 1, __VA_ARGS__)

static Op rows[] = {
    CHEBYSHEV(chebyshev_polynomial_t, "x", T),
    CHEBYSHEV(chebyshev_polynomial_u, "x", U),
    CHEBYSHEV(chebyshev_polynomial_v, "x", V),
    CHEBYSHEV(chebyshev_polynomial_w, "x", W),
    CHEBYSHEV(shifted_chebyshev_polynomial_t, "x + x - 1", T),
    CHEBYSHEV(shifted_chebyshev_polynomial_u, "x + x - 1", U),
    CHEBYSHEV(shifted_chebyshev_polynomial_v, "x + x - 1", V),
    CHEBYSHEV(shifted_chebyshev_polynomial_w, "x + x - 1", W),
    POLYNOMIAL(hermite_polynomial_h, false,
        FOR(first) "x + x" FOR(next) "(x + x) * last - (k + k) * before"),
    POLYNOMIAL(hermite_polynomial_he, false, FOR(first) "x" FOR(next) "x * last - k * before"),
    POLYNOMIAL(laguerre_polynomial_l, false,
        FOR(first) "1 - x" FOR(next) "((k + k + (1 - x)) * last - k * before) / (k + 1)"),
    POLYNOMIAL(legendre_polynomial_p, false,
        FOR(first) "x" FOR(next) "((k + k + 1) * x * last - k * before) / (k + 1)"),

    MODIFIED_BESSEL(i0, EVEN(GROWING), TO_FLOAT, IN_PLACE,
        JAX("jnp.i0(input)"),
        TF("tf.math.bessel_i0(input)")),
    MODIFIED_BESSEL(i0e, EVEN(DAMPED), TO_FLOAT, SPECIAL(i0e),
        JAX("lax.bessel_i0e(input)"), TF("tf.math.bessel_i0e(input)")),
    MODIFIED_BESSEL(i1, ODD(GROWING), NO_HALVES, SPECIAL(i1),
        JAX("jax.scipy.special.i1(input)"),
        TF("tf.math.bessel_i1(input)")),
    MODIFIED_BESSEL(i1e, ODD(DAMPED), NO_HALVES, SPECIAL(i1e),
        JAX("lax.bessel_i1e(input)"), TF("tf.math.bessel_i1e(input)")),
    MODIFIED_BESSEL(modified_bessel_i0, EVEN(GROWING), NO_HALVES, SPECIAL(modified_bessel_i0),
        .no_gradient = true),
    MODIFIED_BESSEL(modified_bessel_i1, ODD(GROWING), NO_HALVES, SPECIAL(modified_bessel_i1),
        .no_gradient = true),
    POINTWISE(spherical_bessel_j0, UNARY,
        "about(where(abs(input) == inf, 0, where(input == 0, 1, sin(input) / input)), 2 * epsilon)",
        NO_HALVES, SPECIAL(spherical_bessel_j0), .no_gradient = true, .weight = 1),
};
// clang-format on

const OpTable SERIES_OPS = {rows, COUNT_OF(rows)};
