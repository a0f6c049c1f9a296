#include "ir/ops/body.h"

#include "ir/lower/emit.h"

#include <math.h>
#include <string.h>

enum { MAX_BODY = 4096 };

static void join_clauses(Builder *builder, const char *body, char text[MAX_BODY]) {
    Occasion occasion = {builder->graph, builder->call, builder->dtype, builder->wanted};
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
    let_if_named(builder, text, "finest", DTYPES[dtype_compute(builder->dtype)].smallest);
    let_if_named(builder, text, "widest", DTYPES[dtype_compute(builder->dtype)].largest);
    let_if_named(builder, text, "roundoff", ldexp(1, -own->precision));
    let_if_named(builder, text, "smallest", own->smallest);
    let_if_named(builder, text, "largest", own->largest);
    // Later expressions see this one's locals, whose names point into its text.
    Ref value = build_expression(builder, arena_string(builder->graph->arena, text));
    bool has_gradient =
        builder->op && body == builder->op->body && builder->op->gradient && *builder->op->gradient;
    return has_gradient
               ? body_derive(builder, value, builder->op->gradient, builder->op->prepare_gradient)
               : value;
}

Ref body_derive(Builder *builder, Ref value, const char *gradient, void (*prepare)(Builder *)) {
    const Step *step = emit_lookup(builder, value);
    if (!dtype_is_float(step->dtype) || step->fixed)
        return value;
    bool is_local = false;
    for (int i = 0; i < builder->local_count; i++)
        is_local |= builder->locals[i].value == value;
    // A view of a view would pass it by, and an earlier step has uses of its own.
    if (is_local || value != builder->graph->step_count - 1 || step->kind < STEP_MAP ||
        step->kind == STEP_VIEW || step->derivative || step->node != builder->node_index)
        value = build_either(builder, REWRITE_NEVER, value, value);
    Arena *arena = builder->graph->arena;
    Derivative derivative = {
        gradient, prepare, builder->local_count,
        arena_copy(arena, builder->locals, sizeof(Local) * (size_t)builder->local_count)};
    builder->graph->steps[value].derivative = arena_copy(arena, &derivative, sizeof derivative);
    return value;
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
