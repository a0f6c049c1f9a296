#include "ir/ops/pointwise/pointwise.h"

static bool is_bool(const Builder *builder, const Arg *arg) {
    return arg->kind == ARG_BOOL ||
           (arg->kind == ARG_TENSOR && builder->graph->nodes[arg->node].dtype == DTYPE_BOOL);
}

static void prepare_argument(Builder *builder, const Param *param, const Arg *arg) {
    int variant = builder->op->variant;
    if (param->kind == PARAM_NUMBER) {
        BUILD_CHECK(builder, arg->kind != ARG_BOOL || builder->dtype == DTYPE_BOOL,
                    "%s must be a number, not a bool", param->name);
        body_check_number(builder, param->name);
    }
    if ((variant & EXACT_NUMBERS) && arg_is_number(arg))
        body_let_exact(builder, param->name);
    if (param->kind == PARAM_OPERAND && (variant & CHECKED_OPERANDS))
        body_check_number(builder, param->name);
    if (param_takes_tensors(param) && (variant & NO_BOOL_OPERAND))
        BUILD_CHECK(builder, !is_bool(builder, arg), "%s may not be bool: cast it first",
                    param->name);
}

static void require_divisor(Builder *builder) {
    const Arg *other = build_arg(builder, "other");
    if (arg_is_number(other)) {
        BUILD_CHECK(builder, dtype_wrap(builder->dtype, other->integer) != 0,
                    "divides integers by zero");
        return;
    }
    Ref divisor = build_operand(builder, "other");
    build_let(builder, "other", build_require(builder, divisor, (Domain){.nonzero = true}));
}

Ref pointwise_lower(Builder *builder) {
    const Op *op = builder->op;
    Shape shape = body_broadcast_shape(builder);
    for (int i = 0; i < op->param_count; i++)
        prepare_argument(builder, &op->params[i], &builder->args[i]);
    if ((op->variant & DIVIDES) && !dtype_is_float(builder->dtype))
        require_divisor(builder);
    if (op->framework_only)
        return build_opaque(builder, builder->dtype, shape);
    Ref value = body_result(builder, body_evaluate(builder, op->body));
    return build_expand(builder, value, shape);
}
