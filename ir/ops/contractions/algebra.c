// Attention, and the linear algebra that libraries compute by methods of their own. All are
// framework-only, so their lowerings give shapes.
#include "ir/ops/fit.h"
#include "ir/ops/movement/movement.h"

#include <inttypes.h>
#include <math.h>

static Ref result_of(Builder *builder, Shape shape) {
    return build_opaque(builder, builder->dtype, shape);
}

static int64_t from_end(const Shape *shape, int place) { return shape->dims[shape->rank - place]; }

// The batch dimensions that two stacks of matrices broadcast to, followed by a matrix.
static Shape batched(Builder *builder, Shape a, Shape b, int64_t height, int64_t width) {
    a.rank -= 2;
    b.rank -= 2;
    Shape shape;
    BUILD_CHECK(builder, shape_broadcast(&a, &b, &shape), "the batches %s and %s do not broadcast",
                shape_text(&a).text, shape_text(&b).text);
    shape_insert(&shape, shape.rank, height);
    shape_insert(&shape, shape.rank, width);
    return shape;
}

static void check_attention_mask(Builder *builder, Shape scores) {
    BUILD_CHECK(builder, !build_int(builder, "is_causal"),
                "is_causal and attn_mask exclude each other");
    move_shape(builder, "attn_mask", 2, scores.rank);
    move_broadcast(builder, "attn_mask", build_tensor(builder, "attn_mask"), scores);
}

static Ref lower_attention(Builder *builder) {
    Shape query = move_shape(builder, "query", 2, MAX_RANK);
    Shape key = move_shape(builder, "key", query.rank, query.rank);
    Shape value = move_shape(builder, "value", query.rank, query.rank);
    BUILD_CHECK(builder,
                shape_elements(&query) > 0 && shape_elements(&key) > 0 &&
                    shape_elements(&value) > 0,
                "query, key and value must not be empty");
    BUILD_CHECK(builder, from_end(&query, 1) == from_end(&key, 1),
                "query and key must have one size in their last dimension");
    BUILD_CHECK(builder, from_end(&key, 2) == from_end(&value, 2),
                "key and value must have equally many rows");
    BUILD_CHECK(builder, isfinite(build_real(builder, "scale")), "scale must be finite");
    Shape scores = batched(builder, query, key, from_end(&query, 2), from_end(&key, 2));
    if (build_has(builder, "attn_mask"))
        check_attention_mask(builder, scores);
    return result_of(builder,
                     batched(builder, scores, value, from_end(&query, 2), from_end(&value, 1)));
}

static void fit_attention(Fitting *fitting) {
    enum { QUERY, KEY, VALUE, MASK, IS_CAUSAL };
    Shape key = fitting->first->shape;
    Shape scores = key;
    if (fit_chance(fitting, 0.5))
        key.dims[key.rank - 2] = fit_size(fitting);
    fitting->shapes[KEY] = fitting->shapes[VALUE] = key;
    // The fused kernels need one head size, and the others are reached without it.
    if (fit_chance(fitting, 0.2))
        fitting->shapes[VALUE].dims[key.rank - 1] = fit_size(fitting);
    scores.dims[key.rank - 1] = key.dims[key.rank - 2];
    while (scores.rank > 2 && fit_chance(fitting, 0.5))
        shape_remove(&scores, 0);
    if (fit_chance(fitting, 0.2))
        scores.dims[scores.rank - 2] = 1;
    fitting->shapes[MASK] = scores;
    if (fitting->args[MASK].kind != ARG_NONE)
        fitting->args[IS_CAUSAL] = BOOL_ARG(false);
}

static Ref lower_cdist(Builder *builder) {
    Shape a = move_shape(builder, "x1", 2, MAX_RANK);
    Shape b = move_shape(builder, "x2", 2, MAX_RANK);
    BUILD_CHECK(builder, from_end(&a, 1) == from_end(&b, 1),
                "x1 and x2 must have equally many columns");
    BUILD_CHECK(builder, build_real(builder, "p") >= 0, "p must not be negative");
    return result_of(builder, batched(builder, a, b, from_end(&a, 2), from_end(&b, 2)));
}

static Ref lower_bilinear(Builder *builder) {
    Shape shape = move_shape(builder, "input1", 1, MAX_RANK);
    Shape weight = move_shape(builder, "weight", 3, 3);
    BUILD_CHECK(builder, from_end(&shape, 1) == weight.dims[1] && shape_elements(&weight) > 0,
                "weight must not be empty, and input1 must end in a size of %" PRId64,
                weight.dims[1]);
    shape.dims[shape.rank - 1] = weight.dims[2];
    move_check_shape(builder, "input2", shape);
    if (build_has(builder, "bias"))
        move_check_shape(builder, "bias", SHAPE(weight.dims[0]));
    shape.dims[shape.rank - 1] = weight.dims[0];
    return result_of(builder, shape);
}

static Ref lower_addbmm(Builder *builder) {
    Shape left = move_shape(builder, "batch1", 3, 3);
    Shape right = move_shape(builder, "batch2", 3, 3);
    move_check_shape(builder, "batch2", SHAPE(left.dims[0], left.dims[2], right.dims[2]));
    Shape shape = SHAPE(left.dims[1], right.dims[2]);
    move_broadcast(builder, "input", build_tensor(builder, "input"), shape);
    move_fill_value(builder, "beta", builder->dtype);
    move_fill_value(builder, "alpha", builder->dtype);
    return result_of(builder, shape);
}

static Ref lower_multi_dot(Builder *builder) {
    const Arg *list = build_arg(builder, "tensors");
    BUILD_CHECK(builder, list->count >= 2, "tensors must have at least two items");
    Shape shape = builder->graph->nodes[arg_node(list, 0)].layout.shape;
    for (int i = 1; i < list->count; i++) {
        const Shape *next = &builder->graph->nodes[arg_node(list, i)].layout.shape;
        BUILD_CHECK(builder, shape.rank == 2 && next->rank == 2 && shape.dims[1] == next->dims[0],
                    "tensors must be matrices that can be multiplied, not %s and %s",
                    shape_text(&shape).text, shape_text(next).text);
        shape.dims[1] = next->dims[1];
    }
    return result_of(builder, shape);
}

static void fit_multi_dot(Fitting *fitting) {
    int64_t inner = from_end(&fitting->first->shape, 1);
    fitting->list_count = (int)fit_between(fitting, 1, 3);
    for (int i = 0; i < fitting->list_count; i++) {
        fitting->list_shapes[i] = SHAPE(inner, fit_size(fitting));
        inner = fitting->list_shapes[i].dims[1];
    }
}

static Ref lower_matrix_power(Builder *builder) {
    Shape shape = move_shape(builder, "input", 2, MAX_RANK);
    BUILD_CHECK(builder, from_end(&shape, 1) == from_end(&shape, 2), "input must be square");
    BUILD_CHECK(builder, build_int(builder, "n") >= 0,
                "n must not be negative, since input may have no inverse");
    return result_of(builder, shape);
}

static Ref lower_vecdot(Builder *builder) {
    Shape a = move_shape(builder, "x", 1, MAX_RANK);
    Shape b = move_shape(builder, "y", 1, MAX_RANK);
    Shape shape;
    BUILD_CHECK(builder, shape_broadcast(&a, &b, &shape) && (shape.rank > 1 || shape_equal(&a, &b)),
                "the shapes %s and %s do not match", shape_text(&a).text, shape_text(&b).text);
    shape_remove(&shape, build_dim(builder, "dim", shape.rank));
    return result_of(builder, shape);
}

static Ref lower_inner(Builder *builder) {
    Shape shape = move_shape(builder, "input", 1, MAX_RANK);
    Shape other = move_shape(builder, "other", 1, MAX_RANK + 2 - shape.rank);
    BUILD_CHECK(builder, from_end(&shape, 1) == from_end(&other, 1),
                "input and other must have one size in their last dimension");
    shape_remove(&shape, shape.rank - 1);
    for (int dim = 0; dim < other.rank - 1; dim++)
        shape_insert(&shape, shape.rank, other.dims[dim]);
    return result_of(builder, shape);
}

static Ref lower_trace(Builder *builder) {
    move_shape(builder, "input", 2, 2);
    return result_of(builder, (Shape){0});
}

static Ref lower_matrix_norm(Builder *builder) {
    Shape shape = move_shape(builder, "input", 2, MAX_RANK);
    double order = fabs(build_real(builder, "ord"));
    BUILD_CHECK(builder, order == 1 || isinf(order), "ord must be 1, -1, inf or -inf");
    BUILD_CHECK(builder, from_end(&shape, 1) > 0 && from_end(&shape, 2) > 0,
                "the matrices must not be empty");
    shape.dims[shape.rank - 1] = shape.dims[shape.rank - 2] = 1;
    if (!build_int(builder, "keepdim"))
        shape.rank -= 2;
    return result_of(builder, shape);
}

static Ref lower_vander(Builder *builder) {
    Shape shape = move_shape(builder, "x", 1, MAX_RANK - 1);
    int64_t columns = build_has(builder, "N") ? build_int(builder, "N") : from_end(&shape, 1);
    BUILD_CHECK(builder, columns > 1, "N must be at least 2");
    shape_insert(&shape, shape.rank, columns);
    return result_of(builder, shape);
}

static Ref lower_embedding_bag(Builder *builder) {
    Shape bags = move_shape(builder, "input", 2, 2);
    Shape table = move_shape(builder, "weight", 2, 2);
    BUILD_CHECK(builder, shape_elements(&bags) > 0 && shape_elements(&table) > 0,
                "input and weight must not be empty");
    move_indices(builder, "input", table.dims[0], false);
    return result_of(builder, SHAPE(bags.dims[0], table.dims[1]));
}

// clang-format off
#define OPAQUE .framework_only = true, .odd_layout = true
#define PRODUCT .family = FAMILY_CONTRACTION, OPAQUE, .autocast = AUTOCAST_VARIES, .weight = 1
#define COMPOSITE .family = FAMILY_COMPOSITE, OPAQUE, .autocast = AUTOCAST_VARIES, .weight = 1
#define ATTENTION(op_name, mask, op_weight, ...)                                                   \
    {op_name, "Tensor[B, ..., L, E] query, Tensor key, Tensor value, " mask ", "                       \
        "Bool is_causal=False, Number{1.0, 0.5, 0.125, 2.0, 0.0, -1.0}? scale=None",               \
        FAMILY_COMPOSITE, FLOATS, OPAQUE,                                                          \
        .lower = lower_attention, .fit = fit_attention, .autocast = AUTOCAST_LOWERS,               \
        .torch = "F.scaled_dot_product_attention", .weight = (op_weight), __VA_ARGS__}

static Op rows[] = {
    ATTENTION("scaled_dot_product_attention", "Tensor? attn_mask=None", 4,
        JAX_AND_TF("_attention(query, key, value, attn_mask, is_causal, scale)")),
    ATTENTION("masked_attention", "Mask attn_mask", 2,
        JAX_AND_TF("_attention(query, key, value, attn_mask, is_causal, scale)")),
    {"cdist", "Tensor[..., P, M] x1, Tensor[..., R, M] x2, Number{0.0, 0.5, 1.0, 2.0, 3.0, inf} p=2.0", COMPOSITE,
        .dtypes = WIDE_FLOATS, .lower = lower_cdist},
    {"bilinear", "Tensor[..., P] input1, Tensor[..., Q] input2, Tensor[N, P, Q] weight, Tensor[N]? bias=None", PRODUCT,
        .dtypes = FLOATS, .lower = lower_bilinear, .torch = "F.bilinear"},
    {"addbmm", "Tensor[~M, N] input, Tensor[B, M, K] batch1, Tensor[B, K, N] batch2, "
        "Number{0, 0, 1, -1, 0.5, 2} beta=1, Number{0, 1, 1, -1, 0.5, 2} alpha=1", PRODUCT,
        .dtypes = FLOATS, .lower = lower_addbmm},
    {"multi_dot", "Tensors[M, N] tensors", PRODUCT,
        .dtypes = FLOATS, .lower = lower_multi_dot, .fit = fit_multi_dot, .torch = "torch.linalg.multi_dot"},
    {"matrix_power", "Tensor[..., N, N] input, Int{0, 1, 2, 3, 4, 5} n", PRODUCT,
        .dtypes = FLOATS, .lower = lower_matrix_power},
    {"vecdot", "Tensor[..., N] x, Tensor[~..., N] y, Dim dim=-1", PRODUCT,
        .dtypes = FLOATS, .lower = lower_vecdot, .torch = "torch.linalg.vecdot"},
    {"inner", "Tensor[..., K] input, Tensor[N, K] other", PRODUCT, .dtypes = FLOATS, .lower = lower_inner},
    {"trace", "Tensor[M, N] input", COMPOSITE, .dtypes = WIDE_FLOATS, .lower = lower_trace},
    {"matrix_norm", "Tensor[..., M, N] input, Number{1, -1, inf, -inf} ord, Bool keepdim=False", COMPOSITE,
        .dtypes = FLOATS, .lower = lower_matrix_norm, .torch = "torch.linalg.matrix_norm"},
    {"vander", "Tensor[..., M] x, Int{2, 3, 5}? N=None", COMPOSITE,
        .dtypes = WIDE_FLOATS, .lower = lower_vander, .torch = "torch.linalg.vander"},
    {"embedding_bag", "Index[B, N] input, Tensor[V, D] weight, Word{sum, mean, max} mode=mean", COMPOSITE,
        .dtypes = FLOATS, .lower = lower_embedding_bag, .torch = "F.embedding_bag"},
};
// clang-format on

const OpTable ALGEBRA_OPS = {rows, COUNT_OF(rows)};
