#include "ir/ops/body.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BODY = 2048, MAX_GUARD = 96 };

static bool state_holds(Builder *builder, const char *state) {
    if (strcmp(state, "half") == 0)
        return dtype_is_half(builder->dtype);
    if (strcmp(state, "whole") == 0)
        return !dtype_is_float(builder->dtype);
    if (strcmp(state, "second") == 0)
        return builder->pick == 1;
    if (strcmp(state, "empty") == 0)
        return shape_elements(&builder->graph->nodes[builder->args[0].node].layout.shape) == 0;
    DType dtype;
    BUILD_CHECK(builder, dtype_find(state, &dtype), "its row has the unknown guard :%s", state);
    return builder->dtype == dtype;
}

static bool term_holds(Builder *builder, char *term) {
    if (term[0] == ':')
        return state_holds(builder, term + 1);
    char *rest = term + strcspn(term, "=:");
    char relation = *rest;
    *rest = '\0';
    if (!build_has(builder, term))
        return false;
    const Arg *arg = build_arg(builder, term);
    if (relation == '\0')
        return true;
    if (relation == ':')
        return arg_is_number(arg);
    if (arg->kind == ARG_WORD)
        return strcmp(arg->word, rest + 1) == 0;
    return arg_is_number(arg) && arg_as_double(arg) == strtod(rest + 1, NULL);
}

static bool guard_holds(Builder *builder, const char *guard, size_t length) {
    char terms[MAX_GUARD];
    BUILD_CHECK(builder, length < sizeof terms, "a guard of its row is too long");
    snprintf(terms, sizeof terms, "%.*s", (int)length, guard);
    char *state = NULL;
    for (char *term = strtok_r(terms, " ", &state); term; term = strtok_r(NULL, " ", &state)) {
        bool negated = term[0] == '!';
        if (term_holds(builder, term + negated) == negated)
            return false;
    }
    return true;
}

static void join_clauses(Builder *builder, const char *body, char text[MAX_BODY]) {
    size_t used = 0;
    while (*body) {
        bool holds = true;
        if (*body == '{') {
            size_t length = strcspn(body + 1, "}");
            holds = guard_holds(builder, body + 1, length);
            body += length + 2;
        }
        size_t length = strcspn(body, "{");
        if (holds && length > 0) {
            BUILD_CHECK(builder, used + length < MAX_BODY, "the body of its row is too long");
            memcpy(text + used, body, length);
            used += length;
            text[used] = '\0';
            if (body[length - 1] != ';')
                return;
        }
        body += length;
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
