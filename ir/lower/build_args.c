// The builder's view of a call: its arguments and operands.
#include "ir/lower/build.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void build_refuse(Builder *builder, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(builder->error->message, sizeof builder->error->message, format, args);
    va_end(args);
    longjmp(builder->refused, 1);
}

const Arg *build_arg(const Builder *builder, const char *name) {
    static const Arg none = {.kind = ARG_NONE};
    int index = op_param(builder->op, name);
    return index < 0 ? &none : &builder->args[index];
}

bool build_has(const Builder *builder, const char *name) {
    return build_arg(builder, name)->kind != ARG_NONE;
}

int64_t build_int(const Builder *builder, const char *name) {
    return build_has(builder, name) ? build_arg(builder, name)->integer : 0;
}

double build_real(const Builder *builder, const char *name) {
    return build_has(builder, name) ? arg_as_double(build_arg(builder, name)) : 0;
}

bool build_word_is(const Builder *builder, const char *name, const char *word) {
    const Arg *arg = build_arg(builder, name);
    return arg->kind == ARG_WORD && strcmp(arg->word, word) == 0;
}

int64_t build_item(const Builder *builder, const char *name, int index) {
    const Arg *arg = build_arg(builder, name);
    return arg->kind == ARG_INTS && index < arg->count ? arg->items[index] : 0;
}

Shape build_shape_arg(Builder *builder, const char *name) {
    const Arg *arg = build_arg(builder, name);
    Shape shape = {.rank = arg->kind == ARG_INTS ? arg->count : 0};
    BUILD_CHECK(builder, shape.rank <= MAX_RANK, "`%s` has %d dimensions, and the limit is %d",
                name, shape.rank, MAX_RANK);
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = arg->items[d];
    return shape;
}

int build_wrap_dim(Builder *builder, int64_t dim, int rank) {
    int range = rank ? rank : 1;
    BUILD_CHECK(builder, dim >= -range && dim < range,
                "dimension %" PRId64 " is out of range: it must be from %d to %d", dim, -range,
                range - 1);
    return (int)(dim < 0 ? dim + range : dim);
}

int build_dim(Builder *builder, const char *name, int rank) {
    return build_wrap_dim(builder, build_int(builder, name), rank);
}

unsigned build_dims(Builder *builder, const char *name, int rank) {
    const Arg *arg = build_arg(builder, name);
    unsigned all = (1U << rank) - 1;
    if (arg->kind == ARG_INT)
        return (1U << build_dim(builder, name, rank)) & all;
    unsigned mask = 0;
    for (int i = 0; arg->kind == ARG_INTS && i < arg->count; i++) {
        int dim = build_wrap_dim(builder, arg->items[i], rank);
        BUILD_CHECK(builder, !(mask >> dim & 1), "dimension %d appears twice in `%s`", dim, name);
        mask |= 1U << dim;
    }
    return mask ? mask & all : all;
}

const Node *build_node(const Builder *builder, const char *name) {
    const Arg *arg = build_arg(builder, name);
    return arg->kind == ARG_TENSOR ? &builder->graph->nodes[arg->node] : NULL;
}

Ref build_tensor(Builder *builder, const char *name) {
    const Arg *arg = build_arg(builder, name);
    BUILD_CHECK(builder, arg->kind == ARG_TENSOR, "`%s` must be a tensor", name);
    return build_read(builder, arg->node);
}

Ref build_operand(Builder *builder, const char *name) {
    const Arg *arg = build_arg(builder, name);
    Ref value = arg_is_number(arg)
                    ? build_number(builder, builder->dtype, arg)
                    : build_cast(builder, build_tensor(builder, name), builder->dtype);
    return build_cast(builder, value, dtype_compute(builder->dtype));
}
