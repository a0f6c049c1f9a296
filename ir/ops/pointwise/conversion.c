// Casts, and the writes that replace a whole tensor.
#include "ir/ops/pointwise/pointwise.h"

static Ref convert(Builder *builder, DType dtype) {
    const Node *input = build_node(builder, "input");
    if (input->dtype == dtype)
        return build_alias(builder, &input->layout);
    return build_cast(builder, build_tensor(builder, "input"), dtype);
}

static Ref lower_to(Builder *builder) {
    return convert(builder, build_arg(builder, "dtype")->dtype);
}

static Ref lower_type_as(Builder *builder) {
    return convert(builder, build_node(builder, "other")->dtype);
}

// Bypasses the compute dtype, so that a copy keeps every bit.
static Ref lower_copy(Builder *builder) {
    Ref source = build_cast(builder, build_tensor(builder, "src"), builder->dtype);
    return build_expand(builder, source, build_node(builder, "input")->layout.shape);
}

// clang-format off
#define WRITES .dtypes = ALL_DTYPES, .promotion = PROMOTE_FIRST, .only_in_place = true

static Op rows[] = {
    POINTWISE_BY(lower_to, to, UNARY ", DType dtype",
        .dtypes = ALL_DTYPES, .torch = ".to", .weight = 8,
        JAX(AS_STORED "input.astype(result_dtype)"), TF(AS_STORED "tf.cast(input, result_dtype)")),
    POINTWISE_BY(lower_type_as, type_as, "Tensor input, Tensor{constant} other",
        .dtypes = ALL_DTYPES, .promotion = PROMOTE_FIRST, .torch = ".type_as", .weight = 1,
        JAX(AS_STORED "input.astype(result_dtype)"), TF(AS_STORED "tf.cast(input, result_dtype)")),
    POINTWISE_BY(lower_copy, copy, "Tensor[...] input, Tensor[~...] src", WRITES, .weight = 4),
    POINTWISE(fill, UNARY ", Number{0, 1, -1, 7, 0.5, -0.0, inf, nan} value", "value",
        WRITES, .weight = 3),
    POINTWISE(zero, UNARY, "number(0)", WRITES, .weight = 2),
};
// clang-format on

const OpTable CONVERSION_OPS = {rows, COUNT_OF(rows)};
