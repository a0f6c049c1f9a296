// Reductions and scans.
#include "ir/ops/reductions/rowwise.h"

enum { MAX_DIFFERENCES = 16 };

static void fit_keepdim(Fitting *fitting) {
    if (fitting->args[1].kind == ARG_NONE)
        fitting->args[2] = BOOL_ARG(false);
}

static Ref lower_count_nonzero(Builder *builder) {
    Ref nonzero = build_cast(builder, build_expression(builder, "input != 0"), DTYPE_I64);
    unsigned mask = rowwise_dims(builder, build_shape(builder, nonzero).rank);
    return rowwise_reduce_value(builder, nonzero, mask);
}

// The body gives one round of differences.
static Ref lower_diff(Builder *builder) {
    Ref value = build_operand(builder, "input");
    Shape shape = build_shape(builder, value);
    BUILD_CHECK(builder, shape.rank > 0, "needs at least one dimension");
    int dim = build_dim(builder, "dim", shape.rank);
    int64_t rounds = build_int(builder, "n");
    BUILD_CHECK(builder, rounds >= 1 && rounds <= MAX_DIFFERENCES, "n must be between 1 and %d",
                MAX_DIFFERENCES);
    for (int64_t length = shape.dims[dim] - 1; rounds > 0 && length >= 0; rounds--, length--) {
        build_let(builder, "earlier", build_narrow(builder, value, dim, 0, length));
        build_let(builder, "later", build_narrow(builder, value, dim, 1, length));
        value = body_evaluate(builder, builder->op->body);
    }
    return body_result(builder, value);
}

// cummax and cummin, whose variant is the fold of their values.
static Ref lower_running_extreme(Builder *builder) {
    Ref input = build_operand(builder, "input");
    Shape shape = build_shape(builder, input);
    unsigned mask = build_dims(builder, "dim", shape.rank);
    Fold fold = (Fold)builder->op->variant;
    if (builder->pick == 1)
        fold = fold == FOLD_MAX ? FOLD_ARGMAX : FOLD_ARGMIN;
    Ref scan = build_scan(builder, build_rows(builder, input, mask), fold);
    return build_unrows(builder, body_result(builder, scan), shape, mask);
}

// clang-format off
#define WITH_KEEPDIM(flags) .variant = KEEPDIM_NEEDS_DIM | (flags), .fit = fit_keepdim
#define SPREAD(op, text, ...)                                                                      \
    REDUCTION(op, OVER_DIMS ", Number{0, 1, 2, 0.5, 100} correction=1",                            \
        WHEN(":second") "mean(x)"                                                                  \
        ALWAYS "freedom = count(x) - correction; variance = m2(x) / maximum(freedom, 0);" text,    \
        .dtypes = FLOATS, __VA_ARGS__)
#define SPREAD_GRADIENT(of_variance)                                                               \
    WHEN(":second") "g / count(x)"                                                                 \
    ALWAYS STEPWISE "g = " of_variance "; gap = x - mean(x);"                                      \
    "where(freedom > 0, narrow(2 / freedom) * g * gap, "                                           \
        OR_ELSE("g * where(gap == 0, nan, inf)", "g * inf * gap") ")"
#define VARIANCE_GRADIENT SPREAD_GRADIENT("g")
#define DEVIATION_GRADIENT SPREAD_GRADIENT("where(result == 0, 0, g / (2 * result))")
// Equal extremes share the gradient.
#define SHARED_GRADIENT                                                                            \
    "at = number(x == result);" STEPWISE "g / where(isnan(result), 0, maximum(sum(at), 1)) * at"
#define EXTREME(op, ...)                                                                           \
    REDUCTION(op, OVER_GIVEN_DIM, WHEN(":second") "arg" #op "(x)" ALWAYS "a" #op "(x)",            \
        .dtypes = ALL_DTYPES, .results = 2, .weight = 3, __VA_ARGS__)
// PyTorch keeps u8 for these two, as it did before it had bool.
#define TRUTH(op, fold, ...)                                                                       \
    REDUCTION(op, OVER_DIMS,                                                                       \
        "truth = " fold "(x != 0);" WHEN(":u8") "number(truth)" ALWAYS "truth",                    \
        .dtypes = ALL_DTYPES, .variant = NO_EMPTY_DIMS, .weight = 2, __VA_ARGS__)
// Some kernels keep the running total of a 16-bit tensor in 16 bits: prod and nansum on the CPU,
// and the scans on CUDA. These clauses name `total`, with the error and overflow that this allows.
#define ROUNDED_SUM(rewrite, fold, terms)                                                          \
    ALWAYS "total = " fold "(" terms ");"                                                          \
    WHEN(":half") "slack = count(x) * roundoff * narrow(" fold "(abs(" terms ")));"                \
                  "total = " WITHIN(rewrite, "total", "slack") ";"
#define ROUNDED_PRODUCT(rewrite, fold)                                                             \
    ALWAYS "total = " fold "(x);"                                                                  \
    WHEN(":half") "peak = narrow(" fold "(maximum(abs(x), 1)));"                                   \
        "slack = abs(total) * expm1(count(x) * roundoff) + count(x) * smallest * peak + 0 * peak;" \
        "total = " WITHIN(rewrite, "total", "slack") ";"
#define SKIP_NAN "present = !isnan(x); kept = where(present, x, 0);" ROUNDED_SUM(framework, "sum", "kept")
#define SCAN(op, text, ...)                                                                        \
    REDUCTION_BY(rowwise_map, op, "Tensor input, Dim dim" ANY_DTYPE, .body = text,                 \
        .dtypes = ALL_DTYPES, .variant = SUMS_IN_I64, .casts_gradient = true, VARIES, __VA_ARGS__)
#define RUNNING(op, fold, ...)                                                                     \
    REDUCTION_BY(lower_running_extreme, op, "Tensor input, Dim dim", .variant = (fold),            \
        .dtypes = ALL_DTYPES, .results = 2, .weight = 1, __VA_ARGS__)

static Op rows[] = {
    REDUCTION(sum, OVER_DIMS ANY_DTYPE, "sum(x)",
        .dtypes = ALL_DTYPES, WITH_KEEPDIM(SUMS_IN_I64), VARIES, .weight = 8,
        JAX(WHEN("dtype") "jnp.sum(input, dim, input.dtype, keepdims=keepdim)"
            ALWAYS "jnp.sum(input, dim, keepdims=keepdim)"),
        TF("tf.reduce_sum(input, dim, keepdims=keepdim)")),
    REDUCTION(nansum, OVER_DIMS, SKIP_NAN ALWAYS "total",
        .dtypes = ALL_DTYPES, .variant = SUMS_IN_I64, .weight = 1,
        JAX("jnp.nansum(input, dim, keepdims=keepdim)"),
        .gradient = "g * number(present)",
        TF("tf.reduce_sum(tf.where(input == input, input, tf.zeros_like(input)), dim, keepdim)", .without = WHOLES)),
    REDUCTION(prod, OVER_DIM ANY_DTYPE, ROUNDED_PRODUCT(framework, "prod") ALWAYS "total",
        .dtypes = ALL_DTYPES, WITH_KEEPDIM(SUMS_IN_I64), VARIES, .weight = 2,
        JAX(WHEN("dtype") "jnp.prod(input, dim, input.dtype, keepdims=keepdim)"
            ALWAYS "jnp.prod(input, dim, keepdims=keepdim)"),
        TF("tf.reduce_prod(input, dim, keepdims=keepdim)"),
        .gradient = UNMODELLED),
    REDUCTION(mean, OVER_DIMS FLOAT_DTYPE, "sum(x) / count(x)",
        .dtypes = FLOATS, WITH_KEEPDIM(NEEDS_FLOAT), .weight = 6,
        JAX("jnp.mean(input, dim, keepdims=keepdim)"),
        TF("tf.reduce_mean(input, dim, keepdims=keepdim)")),
    REDUCTION(nanmean, OVER_DIMS, SKIP_NAN ALWAYS "narrow(total) / narrow(sum(number(present)))",
        .dtypes = FLOATS, .weight = 1,
        .gradient = STEPWISE "g / sum(number(present)) * number(present)",
        JAX("jnp.nanmean(input, dim, keepdims=keepdim)")),
    SPREAD(var, "variance", .weight = 3,
        JAX(WHEN(":empty") LEFT_OUT
            WHEN("correction=0") "jnp.var(input, dim, keepdims=keepdim)"
            ALWAYS "_variance(input, dim, keepdim, correction)"),
        TF(WHEN("!:empty") "_variance(input, dim, keepdim, correction)"),
        .gradient = VARIANCE_GRADIENT),
    SPREAD(std, "sqrt(variance)", .weight = 3,
        JAX(WHEN(":empty") LEFT_OUT
            WHEN("correction=0") "jnp.std(input, dim, keepdims=keepdim)"
            ALWAYS "jnp.sqrt(_variance(input, dim, keepdim, correction))"),
        TF(WHEN("!:empty") "tf.sqrt(_variance(input, dim, keepdim, correction))"),
        .gradient = DEVIATION_GRADIENT),
    SPREAD(var_mean, "variance", .results = 2, .weight = 2,
        .gradient = VARIANCE_GRADIENT),
    SPREAD(std_mean, "sqrt(variance)", .results = 2, .weight = 1,
        .gradient = DEVIATION_GRADIENT),
    REDUCTION(logsumexp, "Tensor input, Dims dim, Bool keepdim=False",
        WHEN(":empty") "log(sum(x))"
        ALWAYS "top = amax(x); top = where(abs(top) == inf, 0, top);"
        "narrow(log(narrow(sum(narrow(exp(narrow(x - top))))))) + top",
        TO_FLOAT, .variant = NO_EMPTY_DIMS, VARIES, .weight = 2,
        JAX(WHEN("!:empty") "jax.nn.logsumexp(input, dim, keepdims=keepdim)"),
        TF(WHEN("!:empty") "tf.reduce_logsumexp(input, dim, keepdims=keepdim)"),
        .gradient = STEPWISE "g * exp(x - result)"),

    REDUCTION(amax, OVER_DIMS, "amax(x)", .dtypes = ALL_DTYPES, .weight = 4,
        JAX(AS_STORED "jnp.max(input, dim, keepdims=keepdim)"),
        TF(AS_STORED "tf.reduce_max(input, dim, keepdims=keepdim)", .without = BOOLS),
        .gradient = SHARED_GRADIENT),
    REDUCTION(amin, OVER_DIMS, "amin(x)", .dtypes = ALL_DTYPES, .weight = 2,
        JAX(AS_STORED "jnp.min(input, dim, keepdims=keepdim)"),
        TF(AS_STORED "tf.reduce_min(input, dim, keepdims=keepdim)", .without = BOOLS),
        .gradient = SHARED_GRADIENT),
    REDUCTION(aminmax, OVER_DIM, WHEN(":second") "amax(x)" ALWAYS "amin(x)",
        .dtypes = ALL_DTYPES, .results = 2, .no_gradient = true, .weight = 1,
        JAX(WHEN(":second") AS_STORED "jnp.max(input, dim, keepdims=keepdim)" ALWAYS AS_STORED "jnp.min(input, dim, keepdims=keepdim)")),
    EXTREME(max,
        JAX(WHEN(":second") AS_STORED "jnp.argmax(input, dim, keepdims=keepdim)"
            ALWAYS AS_STORED "jnp.max(input, dim, keepdims=keepdim)"),
        TF(WHEN(":second") AS_STORED "_position(tf.argmax, input, dim, result_shape)"
           ALWAYS AS_STORED "tf.reduce_max(input, dim, keepdims=keepdim)", .without = BOOLS)),
    EXTREME(min,
        JAX(WHEN(":second") AS_STORED "jnp.argmin(input, dim, keepdims=keepdim)"
            ALWAYS AS_STORED "jnp.min(input, dim, keepdims=keepdim)"),
        TF(WHEN(":second") AS_STORED "_position(tf.argmin, input, dim, result_shape)"
           ALWAYS AS_STORED "tf.reduce_min(input, dim, keepdims=keepdim)", .without = BOOLS)),
    REDUCTION(argmax, OVER_DIM, "argmax(x)", .dtypes = NUMBERS, .weight = 3,
        JAX(AS_STORED "jnp.argmax(input, dim, keepdims=keepdim)"),
        TF(AS_STORED "_position(tf.argmax, input, dim, result_shape)")),
    REDUCTION(argmin, OVER_DIM, "argmin(x)", .dtypes = NUMBERS, .weight = 3,
        JAX(AS_STORED "jnp.argmin(input, dim, keepdims=keepdim)"),
        TF(AS_STORED "_position(tf.argmin, input, dim, result_shape)")),

    TRUTH(any, "sum",
        JAX(AS_STORED "jnp.any(input, dim, keepdims=keepdim)", .without = DTYPE_BIT(DTYPE_U8)),
        TF("tf.reduce_any(input, dim, keepdims=keepdim)", .without = NUMBERS)),
    TRUTH(all, "prod",
        JAX(AS_STORED "jnp.all(input, dim, keepdims=keepdim)", .without = DTYPE_BIT(DTYPE_U8)),
        TF("tf.reduce_all(input, dim, keepdims=keepdim)", .without = NUMBERS)),
    REDUCTION_BY(lower_count_nonzero, count_nonzero, "Tensor input, Dims? dim=None",
        .body = "sum(x)", .dtypes = ALL_DTYPES, .weight = 1,
        JAX(AS_STORED "jnp.count_nonzero(input, dim)"),
        TF(AS_STORED "tf.math.count_nonzero(input, dim)")),

    SCAN(cumsum, ROUNDED_SUM(approximate, "cumsum", "x") ALWAYS "total", .weight = 4,
        JAX("jnp.cumsum(input, dim)"), TF("tf.cumsum(input, dim)")),
    SCAN(cumprod, ROUNDED_PRODUCT(approximate, "cumprod") ALWAYS "total", .weight = 2,
        JAX("jnp.cumprod(input, dim)"), TF("tf.math.cumprod(input, dim)"),
        .gradient = UNMODELLED),
    REDUCTION_BY(lower_diff, diff, "Tensor[..., L] input, Int{1, 2, 3} n=1, Dim dim=-1",
        .body = WHEN(":bool") "later != earlier" ALWAYS "narrow(later - earlier)",
        .dtypes = ALL_DTYPES, .weight = 1, JAX(AS_STORED "jnp.diff(input, n, dim)")),
    RUNNING(cummax, FOLD_MAX,
        JAX(WHEN("!:second") AS_STORED "lax.cummax(input, dim)", .without = BOOLS)),
    RUNNING(cummin, FOLD_MIN,
        JAX(WHEN("!:second") AS_STORED "lax.cummin(input, dim)", .without = BOOLS)),
};
// clang-format on

const OpTable REDUCTION_OPS = {rows, COUNT_OF(rows)};
