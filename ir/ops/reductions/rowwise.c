#include "ir/ops/reductions/rowwise.h"

unsigned rowwise_dims(Builder *builder, int rank) {
    int variant = builder->op->variant;
    const Arg *dim = build_arg(builder, "dim");
    if (variant & KEEPDIM_NEEDS_DIM)
        BUILD_CHECK(builder, dim->kind != ARG_NONE || !build_int(builder, "keepdim"),
                    "keepdim needs a dim");
    if (variant & NO_EMPTY_DIMS)
        BUILD_CHECK(builder, dim->kind != ARG_INTS || dim->count > 0, "dim may not be empty");
    return build_dims(builder, "dim", rank);
}

Ref rowwise_input(Builder *builder) {
    const Op *op = builder->op;
    if ((op->variant & SUMS_IN_I64) && !dtype_is_float(builder->dtype))
        builder->dtype = DTYPE_I64;
    body_take_dtype(builder);
    if (op->variant & NEEDS_FLOAT)
        BUILD_CHECK(builder, dtype_is_float(builder->dtype), "needs a floating dtype, not %s",
                    DTYPES[builder->dtype].name);
    BUILD_CHECK(builder, !build_has(builder, "dtype") || builder->dtype != DTYPE_BOOL,
                "dtype may not be bool");
    for (int i = 0; i < op->param_count; i++)
        if (op->params[i].kind == PARAM_NUMBER)
            body_let_exact(builder, op->params[i].name);
    return body_widen(builder, build_tensor(builder, op->params[0].name));
}

Shape rowwise_reduced_shape(const Builder *builder, Shape shape, unsigned mask) {
    bool keep = build_has(builder, "keepdim") && build_int(builder, "keepdim");
    for (int dim = shape.rank - 1; dim >= 0; dim--) {
        if (!(mask & (1U << dim)))
            continue;
        if (keep)
            shape.dims[dim] = 1;
        else
            shape_remove(&shape, dim);
    }
    return shape;
}

Ref rowwise_reduce_value(Builder *builder, Ref input, unsigned mask) {
    Shape shape = rowwise_reduced_shape(builder, build_shape(builder, input), mask);
    build_let(builder, "x", build_rows(builder, input, mask));
    Ref value = body_result(builder, body_evaluate(builder, builder->op->body));
    return build_reshape(builder, value, shape);
}

Ref rowwise_reduce(Builder *builder) {
    Ref input = rowwise_input(builder);
    unsigned mask = rowwise_dims(builder, build_shape(builder, input).rank);
    return rowwise_reduce_value(builder, input, mask);
}

Ref rowwise_map(Builder *builder) {
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    unsigned mask = rowwise_dims(builder, shape.rank);
    build_let(builder, "x", build_rows(builder, input, mask));
    Ref value = body_result(builder, body_evaluate(builder, builder->op->body));
    return build_unrows(builder, value, shape, mask);
}
