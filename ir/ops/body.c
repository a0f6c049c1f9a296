#include "ir/ops/body.h"

#include <math.h>
#include <string.h>

enum { MAX_BODY = 2048 };

static void join_clauses(Builder *builder, const char *body, char text[MAX_BODY]) {
    Occasion occasion = {builder->graph, &builder->node->call, builder->dtype};
    int used = 0;
    for (Clause clause; (clause = guard_next_clause(&occasion, &body)).text;) {
        BUILD_CHECK(builder, used + clause.length < MAX_BODY, "the body of its row is too long");
        memcpy(text + used, clause.text, (size_t)clause.length);
        used += clause.length;
        text[used] = '\0';
        if (text[used - 1] != ';')
            return;
    }
    build_refuse(builder, "does not take these arguments for %s tensors",
                 DTYPES[builder->dtype].name);
}

static void let_if_named(Builder *builder, const char *text, const char *name, double value) {
    if (strstr(text, name))
        build_let(builder, name, build_constant(builder, dtype_compute(builder->dtype), value));
}

Ref body_evaluate(Builder *builder, const char *body) {
    char text[MAX_BODY];
    join_clauses(builder, body, text);
    const DTypeInfo *own = &DTYPES[builder->dtype];
    int precision = DTYPES[dtype_compute(builder->dtype)].precision;
    let_if_named(builder, text, "epsilon", ldexp(1, 1 - precision));
    let_if_named(builder, text, "roundoff", ldexp(1, -own->precision));
    let_if_named(builder, text, "smallest", own->smallest);
    // Later expressions see this one's locals, whose names point into its text.
    return build_expression(builder, arena_string(builder->graph->arena, text));
}

Ref body_result(Builder *builder, Ref value) {
    if (!dtype_is_float(build_dtype(builder, value)))
        return value;
    return build_cast(builder, value, builder->dtype);
}

Ref body_widen(Builder *builder, Ref value) {
    value = build_cast(builder, value, builder->dtype);
    return build_cast(builder, value, dtype_compute(builder->dtype));
}

void body_take_dtype(Builder *builder) {
    if (build_has(builder, "dtype"))
        builder->dtype = build_arg(builder, "dtype")->dtype;
}

void body_check_number(Builder *builder, const char *name) {
    if (!build_has(builder, name) || !arg_is_number(build_arg(builder, name)))
        return;
    const Arg *arg = build_arg(builder, name);
    const DTypeInfo *info = &DTYPES[builder->dtype];
    double value = arg_as_double(arg);
    if (dtype_is_float(builder->dtype)) {
        BUILD_CHECK(builder, !isfinite(value) || fabs(value) <= info->largest, "%s=%g overflows %s",
                    name, value, info->name);
        return;
    }
    BUILD_CHECK(builder, arg->kind != ARG_FLOAT, "%s must be an integer for %s tensors, not %g",
                name, info->name, value);
    BUILD_CHECK(builder, arg->integer >= info->min && arg->integer <= info->max,
                "%s=%lld does not fit %s", name, (long long)arg->integer, info->name);
}

void body_let_exact(Builder *builder, const char *name) {
    if (!build_has(builder, name))
        return;
    DType compute = dtype_compute(builder->dtype);
    build_let(builder, name, build_number(builder, compute, build_arg(builder, name)));
}

Shape body_broadcast_shape(Builder *builder) {
    Shape shape = {0};
    for (int i = 0; i < builder->op->param_count; i++) {
        if (builder->args[i].kind != ARG_TENSOR)
            continue;
        const Shape *own = &builder->graph->nodes[builder->args[i].node].layout.shape;
        Shape both;
        BUILD_CHECK(builder, shape_broadcast(&shape, own, &both),
                    "%s has shape %s, which does not broadcast with %s",
                    builder->op->params[i].name, shape_text(own).text, shape_text(&shape).text);
        shape = both;
    }
    return shape;
}
