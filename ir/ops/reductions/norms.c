// Vector norms, and the ops that scale by one or measure a distance with one.
#include "ir/ops/reductions/norms.h"

#include "ir/ops/movement/movement.h"
#include "ir/ops/reductions/rowwise.h"

#include <math.h>

// clang-format off
// PyTorch takes the norm of one element as its magnitude, which cannot overflow or underflow.
#define OR_LONE(norm) "norm = " norm ";" OR_ELSE("norm", "where(count(x) == 1, sum(abs(x)), norm)")
#define SIGN "(number(x > 0) - number(x < 0))"
#define AT_EXTREMES(others)                                                                        \
    "at = number(!(abs(x) " others " result) & (isnan(x) | !isnan(result)));"                      \
    STEPWISE SIGN " * (g / maximum(sum(at), 1) * at)"
#define POWER_OF(base, exponent)                                                                   \
    "about(where(" exponent " == -2, " OR_ELSE("pow(" base ", -2)", "1 / square(" base ")") ","    \
    "pow(" base ", narrow(" exponent "))), 2 * roundoff)"
#define UNLESS_ZERO(value, otherwise) "where(" value " == 0, 0, " otherwise ")"
#define SCALED UNLESS_ZERO("result", "g / " POWER_OF("result", "p - 1"))
// clang-format on

static const char *gradient_of_order(double order) {
    if (isinf(order))
        return order > 0 ? AT_EXTREMES("<") : AT_EXTREMES(">");
    if (order == 0 || order == 1)
        return order == 0 ? "0" : SIGN " * g";
    if (order == 2)
        return STEPWISE "g * " UNLESS_ZERO("result", "x / result");
    if (order < 1)
        return STEPWISE UNLESS_ZERO("x", SIGN " * " POWER_OF("abs(x)", "p - 1")) " * g * " POWER_OF(
            "result", "1 - p");
    return order < 2 ? STEPWISE SIGN " * " POWER_OF("abs(x)", "p - 1") " * " SCALED
                     : STEPWISE "x * " POWER_OF("abs(x)", "p - 2") " * " SCALED;
}

Ref norm_of_rows(Builder *builder, Ref rows, double order) {
    build_let(builder, "x", rows);
    build_let(builder, "p", build_constant(builder, dtype_compute(builder->dtype), order));
    const char *body = order == 2     ? OR_LONE("sqrt(sum(square(x)))")
                       : order == 1   ? "sum(abs(x))"
                       : order == 0   ? "sum(number(x != 0))"
                       : isinf(order) ? (order > 0 ? "amax(abs(x))" : "amin(abs(x))")
                                      : OR_LONE("pow(sum(pow(abs(x), p)), 1 / p)");
    return body_derive(builder, build_expression(builder, body), gradient_of_order(order), NULL);
}

static Ref reduce_to_norm(Builder *builder, Ref input, unsigned mask, double order) {
    if (order == 0)
        build_doubt_gradient(builder);
    Shape shape = rowwise_reduced_shape(builder, build_shape(builder, input), mask);
    Ref norm = norm_of_rows(builder, build_rows(builder, input, mask), order);
    return build_reshape(builder, body_result(builder, norm), shape);
}

static Ref lower_vector_norm(Builder *builder) {
    const Shape *shape = &build_node(builder, "x")->layout.shape;
    BUILD_CHECK(builder, build_real(builder, "ord") >= 0 || shape_elements(shape) > 0,
                "an empty tensor has no norm of negative order");
    Ref input = rowwise_input(builder);
    return reduce_to_norm(builder, input, rowwise_dims(builder, shape->rank),
                          build_real(builder, "ord"));
}

// The body scales each row `x` by its `norm`.
static Ref scale_rows(Builder *builder, Ref input, unsigned mask) {
    build_let(builder, "norm",
              norm_of_rows(builder, build_rows(builder, input, mask), build_real(builder, "p")));
    Ref scaled = body_result(builder, body_evaluate(builder, builder->op->body));
    return build_unrows(builder, scaled, build_shape(builder, input), mask);
}

static Ref lower_normalize(Builder *builder) {
    Ref input = rowwise_input(builder);
    return scale_rows(builder, input, rowwise_dims(builder, build_shape(builder, input).rank));
}

static Ref lower_renorm(Builder *builder) {
    int rank = build_node(builder, "input")->layout.shape.rank;
    BUILD_CHECK(builder, rank >= 2, "needs at least two dimensions");
    BUILD_CHECK(builder, build_real(builder, "p") > 0 && build_real(builder, "maxnorm") >= 0,
                "p must be positive, and maxnorm not negative");
    Ref input = rowwise_input(builder);
    unsigned others = ((1U << rank) - 1) ^ rowwise_dims(builder, rank);
    Shape shape = build_shape(builder, input);
    return shape_elements(&shape) > 0 ? scale_rows(builder, input, others)
                                      : body_result(builder, input);
}

static Ref unit_rows(Builder *builder, const char *name, Shape shape, unsigned mask) {
    Ref rows =
        build_rows(builder, build_expand(builder, build_operand(builder, name), shape), mask);
    build_let(builder, "norm", norm_of_rows(builder, rows, 2));
    return build_expression(builder, "narrow(x / maximum(narrow(norm), eps))");
}

static Ref lower_cosine_similarity(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "eps") >= 0, "eps may not be negative");
    Shape shape = body_broadcast_shape(builder);
    unsigned mask = build_dims(builder, "dim", shape.rank);
    build_let(builder, "u", unit_rows(builder, "x1", shape, mask));
    build_let(builder, "v", unit_rows(builder, "x2", shape, mask));
    return build_reshape(builder,
                         body_result(builder, build_expression(builder, "sum(narrow(u * v))")),
                         rowwise_reduced_shape(builder, shape, mask));
}

// The norm of a difference: along the last dimension where the row has `eps`, else over all.
static Ref lower_distance(Builder *builder) {
    Shape shape = body_broadcast_shape(builder);
    BUILD_CHECK(builder, shape_elements(&shape) > 0, "the tensors may not be empty");
    unsigned all = (1U << shape.rank) - 1;
    return reduce_to_norm(builder, body_evaluate(builder, builder->op->body),
                          build_has(builder, "eps") ? all - (all >> 1) : all,
                          build_real(builder, "p"));
}

// Between each row of `a` and each of `b`.
static Ref all_distances(Builder *builder, Ref a, Ref b, Shape result) {
    Shape left = build_shape(builder, a), right = build_shape(builder, b);
    if (left.dims[left.rank - 1] == 0)
        return build_expand(builder, build_constant(builder, builder->dtype, 0), result);
    shape_insert(&left, left.rank - 1, 1);
    shape_insert(&right, right.rank - 2, 1);
    build_let(builder, "a", build_reshape(builder, a, left));
    build_let(builder, "b", build_reshape(builder, b, right));
    build_let(builder, "norm",
              norm_of_rows(builder, build_expression(builder, "a - b"), build_real(builder, "p")));
    return build_reshape(builder, body_evaluate(builder, builder->op->body), result);
}

static Ref lower_cdist(Builder *builder) {
    enum { MOST_ROWS_WITHOUT_PRODUCT = 25 };
    Shape a = move_shape(builder, "x1", 2, MAX_RANK), b = move_shape(builder, "x2", 2, MAX_RANK);
    BUILD_CHECK(builder, a.dims[a.rank - 1] == b.dims[b.rank - 1],
                "x1 and x2 must have equally many columns");
    BUILD_CHECK(builder, build_real(builder, "p") >= 0, "p must not be negative");
    int64_t height = a.dims[a.rank - 2], width = b.dims[b.rank - 2];
    Shape shape = move_batched(builder, a, b, height, width);
    build_allow_opaque(builder, builder->dtype, shape);
    if (build_real(builder, "p") == 2 && move_max(height, width) > MOST_ROWS_WITHOUT_PRODUCT)
        builder->wanted = "expanded";
    return all_distances(builder, build_operand(builder, "x1"), build_operand(builder, "x2"),
                         shape);
}

// The part above the diagonal. All else is written to one more place, which is then cut off.
static Ref lower_pdist(Builder *builder) {
    Ref input = build_operand(builder, "input");
    Shape shape = build_shape(builder, input);
    BUILD_CHECK(builder, shape.rank == 2, "needs a matrix, not %s", shape_text(&shape).text);
    BUILD_CHECK(builder, build_real(builder, "p") >= 0, "p may not be negative");
    int64_t count = shape.dims[0], pairs = count * (count - 1) / 2;
    build_allow_opaque(builder, builder->dtype, SHAPE(pairs));
    Ref distances = all_distances(builder, input, input, SHAPE(count, count));
    build_let(builder, "i", build_iota(builder, SHAPE(count, 1)));
    build_let(builder, "j", build_iota(builder, SHAPE(count)));
    build_let(builder, "n", build_integer(builder, count));
    Ref places = build_expression(
        builder, "where(j > i, i * n - i * (i + 1) / 2 + j - i - 1, n * (n - 1) / 2)");
    Ref room = build_expand(builder, build_constant(builder, builder->dtype, 0), SHAPE(pairs + 1));
    return build_narrow(builder, build_scatter(builder, room, places, distances, FOLD_REPLACE), 0,
                        0, pairs);
}

static Ref lower_matrix_norm(Builder *builder) {
    Shape shape = move_shape(builder, "input", 2, MAX_RANK);
    double order = build_real(builder, "ord");
    BUILD_CHECK(builder, fabs(order) == 1 || isinf(order), "ord must be 1, -1, inf or -inf");
    BUILD_CHECK(builder, shape.dims[shape.rank - 1] > 0 && shape.dims[shape.rank - 2] > 0,
                "the matrices must not be empty");
    Ref input = build_operand(builder, "input");
    Ref sums = move_round(
        builder, norm_of_rows(builder, isinf(order) ? input : build_transpose(builder, input), 1));
    Ref norm = norm_of_rows(builder, build_transpose(builder, sums), copysign(HUGE_VAL, order));
    return build_reshape(builder, body_result(builder, norm),
                         rowwise_reduced_shape(builder, shape, 3U << (shape.rank - 2)));
}

// clang-format off
// With many rows, PyTorch expands the square of a difference into a matrix product, which cancels.
// Its kernels for the greatest difference pass over a NaN.
#define DISTANCES                                                                                  \
    FOR(expanded) "size = sum(square(a)) + sum(square(b));"                                        \
        "y = " OR_ELSE("norm", "sqrt(maximum(near(square(norm), (count(a) + 4) * epsilon * (2 * size)), 0))") ";" \
        UNLESS_OVERFLOW("y", "4 * size") \
    WHEN("p=inf") OR_ELSE("norm", "amax(where(isnan(x), 0, abs(x)))")                              \
    WHEN("p=0") OR_ELSE("norm", "sum(minimum(ceil(abs(x)), 1))") \
    ALWAYS "norm"
#define RARE VARIES, .weight = 1

static Op rows[] = {
    REDUCTION_BY(lower_vector_norm, vector_norm,
        "Tensor x, Number" ORDERS " ord=2, Dims? dim=None, Bool keepdim=False",
        .dtypes = FLOATS, .torch = "torch.linalg.vector_norm", VARIES, .weight = 3,
        JAX(WHEN("!:empty") "jnp.linalg.vector_norm(x, ord=ord, axis=dim, keepdims=keepdim)"),
        TF(WHEN("ord=2") "tf.sqrt(tf.reduce_sum(tf.square(x), dim, keepdims=keepdim))")),
    COMPOSITE_BY(lower_normalize, normalize,
        "Tensor input, Number{2, 1, inf, 3} p=2.0, Dim dim=1, Number{1e-12, 1e-6, 0, 1} eps=1e-12",
        .body = "x / maximum(narrow(norm), narrow(eps))",
        .dtypes = FLOATS, FUNCTIONAL(normalize), VARIES, .weight = 2,
        JAX("input / jnp.maximum(jnp.linalg.vector_norm(input, ord=p, axis=dim, keepdims=True), "
                "eps)")),
    COMPOSITE_BY(lower_renorm, renorm,
        "Tensor[a, b, ...] input, Number{2, 1, 3} p, Dim dim, Number{1, 0.5, 0, 10} maxnorm",
        .body = "norm = narrow(norm); x * narrow(where(norm > maxnorm, maxnorm / (norm + 1e-7), 1))",
        .gradient = UNMODELLED, .dtypes = FLOATS, RARE),
    COMPOSITE_BY(lower_cosine_similarity, cosine_similarity,
        "Tensor x1, Tensor x2, Dim dim=1, Number{1e-8, 1e-6, 0, 1} eps=1e-8",
        .gradient = UNMODELLED, .dtypes = FLOATS, FUNCTIONAL(cosine_similarity), RARE),
    COMPOSITE_BY(lower_distance, pairwise_distance,
        "Tensor x1, Tensor x2, Number" ORDERS " p=2.0, Number{1e-6, 0, 0.5} eps=1e-6, "
        "Bool keepdim=False",
        .body = "narrow(narrow(x1 - x2) + eps)", .dtypes = FLOATS, FUNCTIONAL(pairwise_distance), RARE),
    COMPOSITE_BY(lower_distance, dist, TWO_TENSORS ", Number" ORDERS " p=2",
        .body = "narrow(input - other)", .dtypes = FLOATS, RARE),
    COMPOSITE_BY(lower_cdist, cdist,
        "Tensor[..., P, M] x1, Tensor[..., R, M] x2, Number{0.0, 0.5, 1.0, 2.0, 3.0, inf} p=2.0",
        .body = DISTANCES, .gradient = UNMODELLED, .dtypes = WIDE_FLOATS, .odd_layout = true, RARE),
    COMPOSITE_BY(lower_pdist, pdist, "Tensor[N, M] input, Number{1, 0, 3, inf} p=2",
        .body = DISTANCES, .gradient = UNMODELLED, .dtypes = WIDE_FLOATS, FUNCTIONAL(pdist), RARE),
    COMPOSITE_BY(lower_matrix_norm, matrix_norm,
        "Tensor[..., M, N] input, Number{1, -1, inf, -inf} ord, Bool keepdim=False",
        .dtypes = FLOATS, .gradient = UNMODELLED, .torch = "torch.linalg.matrix_norm", .odd_layout = true, RARE),
};
// clang-format on

const OpTable NORM_OPS = {rows, COUNT_OF(rows)};
