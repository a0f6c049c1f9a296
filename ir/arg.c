#include "ir/op.h"

#include <string.h>

Arg arg_list(Arena *arena, ArgKind kind, const int64_t *items, int count) {
    const int64_t *copy = arena_copy(arena, items, sizeof *items * (size_t)count);
    return (Arg){.kind = kind, .count = count, .items = copy};
}

bool arg_equal(const Arg *a, const Arg *b) {
    if (a->kind != b->kind || a->from_input != b->from_input)
        return false;
    if (a->kind == ARG_TENSOR || a->from_input)
        return a->node == b->node;
    switch (a->kind) {
    case ARG_NONE:
        return true;
    case ARG_TENSORS:
    case ARG_INTS:
        return a->count == b->count &&
               (!a->count || memcmp(a->items, b->items, sizeof(int64_t) * (size_t)a->count) == 0);
    case ARG_WORD:
        return strcmp(a->word, b->word) == 0;
    case ARG_DTYPE:
        return a->dtype == b->dtype;
    default: // a float by its bits, so that NaN equals itself and -0.0 is not 0.0
        return a->integer == b->integer;
    }
}

bool arg_is_number(const Arg *arg) {
    return arg->kind == ARG_INT || arg->kind == ARG_FLOAT || arg->kind == ARG_BOOL;
}

double arg_as_double(const Arg *arg) {
    return arg->kind == ARG_FLOAT ? arg->real : (double)arg->integer;
}

int arg_node_count(const Arg *arg) {
    return arg->kind == ARG_TENSORS ? arg->count : arg->kind == ARG_TENSOR || arg->from_input;
}

int arg_node(const Arg *arg, int index) {
    return arg->kind == ARG_TENSORS ? (int)arg->items[index] : arg->node;
}
