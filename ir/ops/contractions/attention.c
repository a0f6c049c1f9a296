// Scaled dot-product attention. Its envelope covers a softmax between two products, and the online
// softmax of flash attention, which divides last and skips the blocks that are masked.
#include "ir/ops/body.h"
#include "ir/ops/contractions/products.h"
#include "ir/ops/fit.h"

#include <math.h>

static int64_t from_end(const Shape *shape, int place) { return shape->dims[shape->rank - place]; }

// With grouped heads, each head of the keys or values serves several neighbouring ones of `query`.
static Ref read_heads(Builder *builder, const char *name, const Shape *query) {
    Shape shape = move_shape(builder, name, query->rank, query->rank);
    BUILD_CHECK(builder, shape_elements(&shape) > 0, "query, key and value must not be empty");
    Ref value = build_operand(builder, name);
    if (!build_int(builder, "enable_gqa"))
        return value;
    int dim = shape.rank - 3;
    BUILD_CHECK(builder, dim >= 0 && query->dims[dim] % shape.dims[dim] == 0,
                "with enable_gqa, the number of heads of %s must divide that of query", name);
    Shape groups = shape;
    shape_insert(&groups, dim + 1, 1);
    value = build_reshape(builder, value, groups);
    groups.dims[dim + 1] = query->dims[dim] / shape.dims[dim];
    shape.dims[dim] = query->dims[dim];
    return build_reshape(builder, build_expand(builder, value, groups), shape);
}

// Names the floating `bias` that is added to the scores, and where they are `seen` if that is
// known.
static void let_mask(Builder *builder, Shape scores, Shape batch) {
    Shape matrix = SHAPE(from_end(&scores, 2), from_end(&scores, 1));
    Ref mask;
    if (build_has(builder, "attn_mask")) {
        BUILD_CHECK(builder, !build_int(builder, "is_causal"),
                    "is_causal and attn_mask exclude each other");
        move_shape(builder, "attn_mask", 2, scores.rank);
        mask = move_widen(builder, build_tensor(builder, "attn_mask"));
        mask =
            product_batch_rows(builder, move_broadcast(builder, "attn_mask", mask, scores), batch);
    } else if (build_int(builder, "is_causal")) {
        mask = build_map(builder, "le", build_iota(builder, SHAPE(matrix.dims[1])),
                         build_iota(builder, SHAPE(matrix.dims[0], 1)));
    } else {
        return;
    }
    bool is_boolean = build_dtype(builder, mask) == DTYPE_BOOL;
    build_let(builder, is_boolean ? "seen" : "bias", mask);
    build_let(builder, is_boolean ? "bias" : "seen",
              build_expression(builder, is_boolean ? "where(seen, 0, -inf)" : "bias != -inf"));
}

// A library may apply the scale to either factor or to the sums, in the op's dtype or a wider one.
static Ref scaled_product(Builder *builder, Ref a, Ref b, bool skips_zeros) {
    Shape query = build_node(builder, "query")->layout.shape;
    double scale = build_has(builder, "scale") ? build_real(builder, "scale")
                                               : 1 / sqrt((double)from_end(&query, 1));
    Ref product = build_dot(builder, a, b, NO_REF, scale, skips_zeros, false);
    if (!dtype_is_half(builder->dtype))
        return product;
    Ref factor = build_constant(builder, DTYPE_F32, scale);
    Ref late = move_round(builder, build_dot(builder, a, b, NO_REF, 1, skips_zeros, false));
    late = build_exact_map(builder, "mul", late, factor);
    Ref early = move_round(builder, build_exact_map(builder, "mul", a, factor));
    early = build_dot(builder, early, b, NO_REF, 1, skips_zeros, false);
    return move_round(builder, build_either(builder, REWRITE_FRAMEWORK, product,
                                            build_either(builder, REWRITE_FRAMEWORK, late, early)));
}

// clang-format off
// A mask is added, or it replaces the score and so hides a NaN.
#define MASKED "s = " OR_ELSE("narrow(s + bias)", "where(seen, s + bias, -inf)") ";"
// The online softmax rescales by a running maximum, and the backward pass by the logarithm of the
// total. Each moves an exponent by a rounding of the scores. A row that sees no key gives zeros,
// and the CPU's kernel may take a row with a NaN for one.
#define WEIGHTS                                                                                    \
    WHEN("attn_mask") MASKED WHEN("is_causal=1") MASKED                                            \
    ALWAYS "top = amax(s); blind = isnan(top); top = where(top == -inf, 0, top); z = s - top;"                         \
        "z = near(z, 4 * epsilon * (abs(z) + abs(top) + 8)); e = exp(minimum(z, 0));"                     \
                                                  \
        "e = where(blind | (e < 2 * smallest / epsilon), " OR_ELSE("e", "0") ", e);"               \
        "total = about(maximum(sum(e), 1), (count(e) / 8 + 4) * epsilon);"                         \
    WHEN(":half") "e = near(e, e * roundoff + minimum(e, smallest));"                              \
    ALWAYS "p = narrow(minimum(e / total, 1));"
#define VALUES                                                                                     \
    ALWAYS "late = sparse_dot(e, t(v)) / total;"                                                   \
        "y = " OR_ELSE("sparse_dot(p, t(v))", "late") ";"                                          \
        "near(y, 0)"
// The backward pass of flash attention takes the weighted mean from the stored result.
#define SCORES_GRADIENT                                                                            \
    "dp = narrow(dot(g, v)); mean = " OR_ELSE("sum(dp * p)", "sum(g * result)") ";"                \
    "ds = " OR_ELSE("p * (dp - mean)", "p * dp - p * mean") ";"                                    \
    "narrow(where(p == 0, " OR_ELSE("ds", "0") ", ds))"
// clang-format on

static void prepare_gradient(Builder *builder) {
    char wanted = builder->wanted[0];
    // Computed again, a score may pass the maximum that the forward pass saved. One that is masked
    // may be skipped, even in a row of NaN.
    build_let(builder, "p",
              build_expression(
                  builder, "p = p * exp(maximum(z, 0)); where((z == -inf) | (s == -inf), " OR_ELSE(
                               "p", "0") ", p)"));
    if (wanted == 'v') {
        build_let(builder, "passed", build_expression(builder, "narrow(sparse_dot(t(p), t(g)))"));
        return;
    }
    Ref passed = build_expression(builder, SCORES_GRADIENT);
    if (wanted != 'b')
        passed = scaled_product(
            builder, wanted == 'q' ? passed : build_transpose(builder, passed),
            build_transpose(builder, build_local(builder, wanted == 'q' ? "k" : "q")), true);
    build_let(builder, "passed", passed);
}

static Ref lower_attention(Builder *builder) {
    Shape query = move_shape(builder, "query", 2, MAX_RANK);
    BUILD_CHECK(builder, shape_elements(&query) > 0, "query, key and value must not be empty");
    Ref k = read_heads(builder, "key", &query), v = read_heads(builder, "value", &query);
    Shape key = build_shape(builder, k), value = build_shape(builder, v);
    BUILD_CHECK(builder, from_end(&query, 1) == from_end(&key, 1),
                "query and key must have one size in their last dimension");
    BUILD_CHECK(builder, from_end(&key, 2) == from_end(&value, 2),
                "key and value must have equally many rows");
    BUILD_CHECK(builder, isfinite(build_real(builder, "scale")), "scale must be finite");
    Shape scores = move_batched(builder, query, key, from_end(&query, 2), from_end(&key, 2));
    Shape shape = move_batched(builder, scores, value, from_end(&query, 2), from_end(&value, 1)),
          batch = shape;
    batch.rank -= 2;
    build_allow_opaque(builder, builder->dtype, shape);
    let_mask(builder, scores, batch);
    build_let(builder, "q", product_batch_rows(builder, build_operand(builder, "query"), batch));
    build_let(builder, "k", product_batch_rows(builder, k, batch));
    build_let(builder, "v", product_batch_rows(builder, v, batch));
    build_let(builder, "s",
              scaled_product(builder, build_local(builder, "q"), build_local(builder, "k"), false));
    return build_reshape(builder, body_result(builder, body_evaluate(builder, builder->op->body)),
                         shape);
}

static void fit_attention(Fitting *fitting) {
    enum { QUERY, KEY, VALUE, MASK, IS_CAUSAL, SCALE, ENABLE_GQA };
    Shape key = fitting->first->shape;
    Shape scores = key;
    if (fit_chance(fitting, 0.5))
        key.dims[key.rank - 2] = fit_size(fitting);
    if (key.rank < 3 || key.dims[key.rank - 3] == 0 || fit_chance(fitting, 0.5))
        fitting->args[ENABLE_GQA] = BOOL_ARG(false);
    else if (fitting->args[ENABLE_GQA].integer)
        key.dims[key.rank - 3] = fit_divisor(fitting, key.dims[key.rank - 3]);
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

// clang-format off
#define ATTENTION(op_name, mask, op_weight)                                                        \
    {op_name, "Tensor[B, ..., L, E] query, Tensor key, Tensor value, " mask ", "                   \
        "Bool is_causal=False, Number{1.0, 0.5, 0.125, 2.0, 0.0, -1.0}? scale=None, "              \
        "Bool enable_gqa=False", FAMILY_COMPOSITE, FLOATS, .odd_layout = true,                     \
        .lower = lower_attention, .body = WEIGHTS VALUES, .fit = fit_attention,                    \
        .gradient = PASSED(q) PASSED(k) PASSED(v) PASSED(bias), .prepare_gradient = prepare_gradient, \
        .autocast = AUTOCAST_LOWERS, .torch = "F.scaled_dot_product_attention", .weight = (op_weight), \
        JAX_AND_TF(WHEN("enable_gqa=0") "_attention(query, key, value, attn_mask, is_causal, scale)")}

static Op rows[] = {
    ATTENTION("scaled_dot_product_attention", "Tensor? attn_mask=None", 4),
    ATTENTION("masked_attention", "Mask attn_mask", 2),
};
// clang-format on

const OpTable ATTENTION_OPS = {rows, COUNT_OF(rows)};
