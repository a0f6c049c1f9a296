// Framework-only reductions and composites, and gradients.
#include "ir/ops/reductions/rowwise.h"

// A reduction of rows that are not empty. A second result is an index.
static Ref lower_statistic(Builder *builder) {
    Shape shape = build_node(builder, "input")->layout.shape;
    BUILD_CHECK(builder, shape_elements(&shape) > 0, "the input may not be empty");
    shape = rowwise_reduced_shape(builder, shape, build_dims(builder, "dim", shape.rank));
    return build_opaque(builder, builder->pick == 1 ? DTYPE_I64 : builder->dtype, shape);
}

static Ref lower_quantile(Builder *builder) {
    double q = build_real(builder, "q");
    BUILD_CHECK(builder, q >= 0 && q <= 1, "q must be in [0, 1]");
    return lower_statistic(builder);
}

// The variant says whether the partial integrals are kept.
static Ref lower_trapezoid(Builder *builder) {
    Shape shape = build_node(builder, "y")->layout.shape;
    BUILD_CHECK(builder, shape.rank > 0 && shape_elements(&shape) > 0,
                "y needs a dimension, and may not be empty");
    int dim = build_dim(builder, "dim", shape.rank);
    if (builder->op->variant)
        shape.dims[dim]--;
    else
        shape_remove(&shape, dim);
    return build_opaque(builder, builder->dtype, shape);
}

static Ref lower_renorm(Builder *builder) {
    BUILD_CHECK(builder, build_node(builder, "input")->layout.shape.rank >= 2,
                "needs at least two dimensions");
    BUILD_CHECK(builder, build_real(builder, "p") > 0 && build_real(builder, "maxnorm") >= 0,
                "p must be positive, and maxnorm not negative");
    return rowwise_map(builder);
}

static Ref lower_local_response_norm(Builder *builder) {
    Shape shape = build_node(builder, "input")->layout.shape;
    BUILD_CHECK(builder, shape.rank >= 3 && shape_elements(&shape) > 0,
                "needs at least three dimensions, and may not be empty");
    BUILD_CHECK(builder, build_int(builder, "size") > 0, "size must be positive");
    return build_opaque(builder, builder->dtype, shape);
}

static Ref lower_pdist(Builder *builder) {
    Shape shape = build_node(builder, "input")->layout.shape;
    BUILD_CHECK(builder, shape.rank == 2, "needs a matrix, not %s", shape_text(&shape).text);
    BUILD_CHECK(builder, build_real(builder, "p") >= 0, "p may not be negative");
    return build_opaque(builder, builder->dtype, SHAPE(shape.dims[0] * (shape.dims[0] - 1) / 2));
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
    return build_opaque(builder, input->dtype, input->layout.shape);
}

// clang-format off
#define RARE .framework_only = true, .weight = 1
#define QUANTILE(op)                                                                               \
    REDUCTION_BY(lower_quantile, op,                                                               \
        "Tensor input, Number{0.5, 0.0, 1.0, 0.25, 0.9} q, Dim? dim=None, Bool keepdim=False, "    \
        "Word{linear, lower, higher, midpoint, nearest} interpolation=linear",                     \
        .dtypes = WIDE_FLOATS, RARE)
#define TRAPEZOID(op, cumulative)                                                                  \
    REDUCTION_BY(lower_trapezoid, op, "Tensor[..., n] y, Number{0.5, 2.0, 0.0} dx=1, Dim dim=-1",  \
        .variant = (cumulative), .dtypes = FLOATS, VARIES, RARE)

static Op rows[] = {
    REDUCTION_BY(rowwise_map, logcumsumexp, "Tensor input, Dim dim", .dtypes = FLOATS, RARE),
    REDUCTION_BY(lower_statistic, nanmedian, OVER_GIVEN_DIM, .dtypes = NUMBERS, .results = 2, RARE),
    REDUCTION_BY(lower_statistic, mode, "Tensor input, Dim dim=-1, Bool keepdim=False",
        .dtypes = ALL_DTYPES, .results = 2, RARE),
    QUANTILE(quantile),
    QUANTILE(nanquantile),
    TRAPEZOID(trapezoid, false),
    TRAPEZOID(cumulative_trapezoid, true),
    COMPOSITE_BY(lower_renorm, renorm,
        "Tensor[a, b, ...] input, Number{2, 1, 3} p, Dim dim, Number{1, 0.5, 0, 10} maxnorm",
        .dtypes = FLOATS, VARIES, RARE),
    COMPOSITE_BY(lower_local_response_norm, local_response_norm,
        "Tensor[N, C, L, ...] input, Int{1, 2, 3, 5} size, Number{1.0, 0.01} alpha=1e-4, "
        "Number{0.5, 1.0} beta=0.75, Number{2.0, 0.0} k=1.0",
        .dtypes = WIDE_FLOATS, FUNCTIONAL(local_response_norm), VARIES, RARE),
    COMPOSITE_BY(lower_pdist, pdist, "Tensor[N, M] input, Number{1, 0, 3, inf} p=2",
        .dtypes = WIDE_FLOATS, FUNCTIONAL(pdist), VARIES, RARE),

    COMPOSITE_BY(lower_grad, grad, "Tensor output, Tensor input, Tensor grad_output",
        .torch = "torch.autograd.grad({0}, {1}, {2}, retain_graph=True)[0]",
        .dtypes = FLOATS, .promotion = PROMOTE_FIRST, .outside = true, .odd_layout = true,
        .no_gradient = true, RARE),
};
// clang-format on

const OpTable STATISTICS_OPS = {rows, COUNT_OF(rows)};
