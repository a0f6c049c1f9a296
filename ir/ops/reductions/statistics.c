// Statistics and integrals of rows, and gradients.
#include "ir/lower/backward.h"
#include "ir/ops/movement/movement.h"
#include "ir/ops/reductions/rowwise.h"

static Shape reduced_shape(Builder *builder) {
    Shape shape = build_node(builder, "input")->layout.shape;
    BUILD_CHECK(builder, shape_elements(&shape) > 0, "the input may not be empty");
    return rowwise_reduced_shape(builder, shape, build_dims(builder, "dim", shape.rank));
}

static Ref lower_mode(Builder *builder) {
    return build_opaque(builder, builder->pick == 1 ? DTYPE_I64 : builder->dtype,
                        reduced_shape(builder));
}

// Names the rows as `x`, and as `present` how many elements of each are no NaN, which sorts last.
static Ref sort_rows(Builder *builder) {
    Ref input = rowwise_input(builder);
    Ref rows =
        build_rows(builder, input, build_dims(builder, "dim", build_shape(builder, input).rank));
    build_let(builder, "x", rows);
    Ref present = build_cast(builder, build_expression(builder, "!isnan(x)"), DTYPE_I64);
    build_let(builder, "present", build_reduce(builder, present, FOLD_SUM));
    return build_sort(builder, rows, false, false, builder->pick == 1);
}

static Ref take_ranked(Builder *builder, Ref sorted, const char *rank) {
    Shape shape = build_shape(builder, sorted);
    Ref places = build_cast(builder, body_evaluate(builder, rank), DTYPE_I64);
    places = move_clamp(builder, places, shape.dims[shape.rank - 1]);
    return build_gather(builder, sorted, move_positions(builder, shape, shape.rank - 1, places));
}

static Ref lower_nanmedian(Builder *builder) {
    Shape shape = reduced_shape(builder);
    Ref middle = take_ranked(builder, sort_rows(builder), "(present - 1) / 2");
    return build_reshape(builder, body_result(builder, middle), shape);
}

// The body gives the rank that is wanted, which need not be whole.
static Ref lower_quantile(Builder *builder) {
    double q = build_real(builder, "q");
    BUILD_CHECK(builder, q >= 0 && q <= 1, "q must be in [0, 1]");
    Shape shape = reduced_shape(builder);
    Ref sorted = sort_rows(builder);
    build_let(builder, "rank", body_evaluate(builder, builder->op->body));
    // clang-format off
    build_let(builder, "low", take_ranked(builder, sorted,
        WHEN("interpolation=higher") "ceil(rank)"
        WHEN("interpolation=nearest") "round(rank)"
        ALWAYS "floor(rank)"));
    build_let(builder, "high", take_ranked(builder, sorted, "ceil(rank)"));
    Ref value = body_evaluate(builder,
        WHEN("interpolation=linear") "w = rank - floor(rank);"
        WHEN("interpolation=midpoint") "w = 0.5;"
        WHEN("!interpolation=linear !interpolation=midpoint") "low"
        ALWAYS "d = high - low; near(where(w < 0.5, low + w * d, high - d * (1 - w)), 0)");
    // clang-format on
    return build_reshape(builder, value, shape);
}

// The variant says whether the partial integrals are kept.
static Ref lower_trapezoid(Builder *builder) {
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    BUILD_CHECK(builder, shape.rank > 0 && shape_elements(&shape) > 0,
                "y needs a dimension, and may not be empty");
    int dim = build_dim(builder, "dim", shape.rank), last = shape.rank - 1;
    int64_t gaps = --shape.dims[dim];
    Ref rows = build_rows(builder, input, 1U << dim);
    bool is_running = builder->op->variant;
    build_let(builder, "x", rows);
    build_let(builder, "left", build_narrow(builder, rows, last, 0, is_running ? gaps : 1));
    build_let(builder, "right",
              build_narrow(builder, rows, last, is_running ? 1 : gaps, is_running ? gaps : 1));
    Ref value = body_result(builder, body_evaluate(builder, builder->op->body));
    if (is_running)
        return build_unrows(builder, value, shape, 1U << dim);
    shape_remove(&shape, dim);
    return build_reshape(builder, value, shape);
}

// The body sees each prefix of a row as a row of `x`, filled up with -Inf.
static Ref lower_logcumsumexp(Builder *builder) {
    enum { LONGEST_ROW = 1024 };
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    unsigned mask = rowwise_dims(builder, shape.rank);
    Ref rows = build_rows(builder, input, mask);
    Shape flat = build_shape(builder, rows), spread = flat;
    int64_t length = flat.dims[flat.rank - 1];
    if (length == 0)
        return body_result(builder, input);
    build_allow_opaque(builder, builder->dtype, shape);
    if (length > LONGEST_ROW)
        build_give_up(builder);
    shape_insert(&spread, spread.rank - 1, 1);
    build_let(builder, "x", build_reshape(builder, rows, spread));
    build_let(builder, "end", build_iota(builder, SHAPE(length, 1)));
    build_let(builder, "x", build_expression(builder, "where(position(x) <= end, x, -inf)"));
    Ref value = body_result(builder, body_evaluate(builder, builder->op->body));
    return build_unrows(builder, build_reshape(builder, value, flat), shape, mask);
}

static Ref lower_local_response_norm(Builder *builder) {
    enum { CHANNEL_DIM = 1 };
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    BUILD_CHECK(builder, shape.rank >= 3 && shape_elements(&shape) > 0,
                "needs at least three dimensions, and may not be empty");
    int64_t size = build_int(builder, "size");
    BUILD_CHECK(builder, size > 0, "size must be positive");
    build_allow_opaque(builder, builder->dtype, shape);
    Ref padded = build_pad(builder, build_expression(builder, "input * input"), CHANNEL_DIM,
                           size / 2, (size - 1) / 2, build_integer(builder, 0));
    Layout windows = move_dense(builder, padded);
    windows.shape.dims[CHANNEL_DIM] = shape.dims[CHANNEL_DIM];
    layout_insert(&windows, shape.rank, size, windows.strides[CHANNEL_DIM]);
    build_let(builder, "squares", build_view(builder, padded, &windows));
    build_let(
        builder, "power",
        build_reshape(builder, build_expression(builder, "sum(squares) / count(squares)"), shape));
    return body_evaluate(builder, builder->op->body);
}

static Ref lower_grad(Builder *builder) {
    const Node *output = build_node(builder, "output");
    const Node *input = build_node(builder, "input");
    const Node *seed = build_node(builder, "grad_output");
    BUILD_CHECK(builder, dtype_is_float(input->dtype), "input must be floating, not %s",
                DTYPES[input->dtype].name);
    BUILD_CHECK(builder,
                seed->dtype == output->dtype &&
                    shape_equal(&seed->layout.shape, &output->layout.shape),
                "grad_output must be %s%s, as output is", DTYPES[output->dtype].name,
                shape_text(&output->layout.shape).text);
    build_allow_opaque(builder, input->dtype, input->layout.shape);
    Ref value = build_tensor(builder, "output");
    return backward_gradient(builder, value, build_arg(builder, "input")->node,
                             build_tensor(builder, "grad_output"));
}

// clang-format off
#define RARE .weight = 1
#define QUANTILE(op, rank)                                                                         \
    REDUCTION_BY(lower_quantile, op,                                                               \
        "Tensor input, Number{0.5, 0.0, 1.0, 0.25, 0.9} q, Dim? dim=None, Bool keepdim=False, "    \
        "Word{linear, lower, higher, midpoint, nearest} interpolation=linear",                     \
        .body = "last = number(present) - 1;" rank, .gradient = UNMODELLED,                        \
        .dtypes = WIDE_FLOATS, RARE)
#define TRAPEZOID(op, cumulative, text)                                                            \
    REDUCTION_BY(lower_trapezoid, op, "Tensor[..., n] y, Number{0.5, 2.0, 0.0} dx=1, Dim dim=-1",  \
        .body = STEPWISE text, .variant = (cumulative), .dtypes = FLOATS, VARIES, RARE)

static Op rows[] = {
    // Kernels add one element at a time, and round each logarithm.
    REDUCTION_BY(lower_logcumsumexp, logcumsumexp, "Tensor input, Dim dim",
        .body = "top = amax(x); top = where(abs(top) == inf, 0, top); n = number(end);"
                "y = log(sum(exp(x - top))) + top;"
                "near(y, n * (2 * roundoff) * abs(y) + n * 4 * roundoff * log(n + 2))",
        .gradient = UNMODELLED, .dtypes = FLOATS, RARE),
    REDUCTION_BY(lower_nanmedian, nanmedian, OVER_GIVEN_DIM, .dtypes = NUMBERS, .results = 2, RARE),
    REDUCTION_BY(lower_mode, mode, "Tensor input, Dim dim=-1, Bool keepdim=False",
        .dtypes = ALL_DTYPES, .results = 2, .framework_only = true, RARE),
    QUANTILE(quantile, "where(last + 1 < count(x), count(x) - 1, q * last)"),
    QUANTILE(nanquantile, "maximum(q * last, 0)"),
    TRAPEZOID(trapezoid, false, "(sum(x) - (left + right) * 0.5) * dx"),
    TRAPEZOID(cumulative_trapezoid, true, "cumsum(dx * 0.5 * (left + right))"),
    COMPOSITE_BY(lower_local_response_norm, local_response_norm,
        "Tensor[N, C, L, ...] input, Int{1, 2, 3, 5} size, Number{1.0, 0.01} alpha=1e-4, "
        "Number{0.5, 1.0} beta=0.75, Number{2.0, 0.0} k=1.0",
        .body = "input / pow(power * alpha + k, beta)",
        .dtypes = WIDE_FLOATS, FUNCTIONAL(local_response_norm), VARIES, RARE),

    COMPOSITE_BY(lower_grad, grad, "Tensor output, Tensor input, Tensor grad_output",
        .torch = "torch.autograd.grad({0}, {1}, {2}, retain_graph=True)[0]",
        .dtypes = FLOATS, .promotion = PROMOTE_FIRST, .outside = true, .odd_layout = true,
        .no_gradient = true, RARE),
};
// clang-format on

const OpTable STATISTICS_OPS = {rows, COUNT_OF(rows)};
