#include "ir/guard.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GUARD = 96 };

static bool state_holds(const Occasion *occasion, const char *state) {
    const Call *call = occasion->call;
    if (strcmp(state, "half") == 0)
        return dtype_is_half(occasion->dtype);
    if (strcmp(state, "whole") == 0)
        return !dtype_is_float(occasion->dtype);
    if (strcmp(state, "second") == 0)
        return call->pick == 1;
    if (strcmp(state, "empty") == 0)
        return shape_elements(&occasion->graph->nodes[call->args[0].node].layout.shape) == 0;
    DType dtype = DTYPE_COUNT;
    dtype_find(state, &dtype);
    assert(dtype != DTYPE_COUNT && "a row has an unknown guard");
    return occasion->dtype == dtype;
}

static bool has_value(const Arg *arg, const char *value) {
    if (arg->kind == ARG_WORD)
        return strcmp(arg->word, value) == 0;
    if (arg->kind != ARG_INTS)
        return arg_is_number(arg) && arg_as_double(arg) == strtod(value, NULL);
    for (int i = 0; i < arg->count; i++)
        if (arg->items[i] != strtoll(value, NULL, 10))
            return false;
    return true;
}

static bool term_holds(const Occasion *occasion, char *term) {
    if (term[0] == ':')
        return state_holds(occasion, term + 1);
    if (term[0] == '@')
        return occasion->wanted && strcmp(occasion->wanted, term + 1) == 0;
    char *rest = term + strcspn(term, "=:");
    char relation = *rest;
    *rest = '\0';
    int index = op_param(occasion->call->op, term);
    if (index < 0 || occasion->call->args[index].kind == ARG_NONE)
        return false;
    const Arg *arg = &occasion->call->args[index];
    if (relation == '\0')
        return true;
    return relation == ':' ? arg_is_number(arg) : has_value(arg, rest + 1);
}

static bool guard_holds(const Occasion *occasion, const char *guard, int length) {
    char terms[MAX_GUARD];
    assert(length < MAX_GUARD && "a guard of a row is too long");
    snprintf(terms, sizeof terms, "%.*s", length, guard);
    char *state = NULL;
    for (char *term = strtok_r(terms, " ", &state); term; term = strtok_r(NULL, " ", &state)) {
        bool negated = term[0] == '!';
        if (term_holds(occasion, term + negated) == negated)
            return false;
    }
    return true;
}

Clause guard_next_clause(const Occasion *occasion, const char **rest) {
    while (**rest) {
        bool holds = true;
        if (**rest == '{') {
            int length = (int)strcspn(*rest + 1, "}");
            holds = guard_holds(occasion, *rest + 1, length);
            *rest += length + 2;
        }
        Clause clause = {*rest, (int)strcspn(*rest, "{")};
        *rest += clause.length;
        if (holds && clause.length > 0)
            return clause;
    }
    return (Clause){0};
}
