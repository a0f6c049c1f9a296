// Draws the arguments that are not tensors, by the kind and the choices of their parameter.
#include "gen/draft.h"

#include <math.h>

// Identities and annihilators come first, and often: they are what compilers fold.
static const double COMMON_REALS[] = {0,  1,    1,   -1,  0.5, 2,    -0.0, 3,
                                      -2, -0.5, 1.5, 0.1, 1.1, 1e-6, 2.5,  0.3};
static const double RARE_REALS[] = {HUGE_VAL, -HUGE_VAL, HUGE_VAL, -HUGE_VAL, (double)NAN, 1e-8,
                                    1e-20,    1e-40,     1e20,     -1e30,     3e38,        65504,
                                    1e5,      100,       -7.7,     16777217,  1.0 / 3};
static const int64_t COMMON_INTEGERS[] = {0, 0, 1, 1, -1, 2, 2, 3, -2, -3, 4, 5, 7};

static int64_t rare_integer(Random *random, DType dtype) {
    const DTypeInfo *type =
        &DTYPES[dtype_is_float(dtype) || dtype == DTYPE_BOOL ? DTYPE_I32 : dtype];
    int64_t bits = 8 * (int64_t)type->size;
    const int64_t values[] = {type->max, type->min, bits, bits - 1, 8,   16,
                              100,       255,       256,  -128,     1000};
    return values[random_below(random, COUNT_OF(values))];
}

Arg draft_draw_number(Draft *draft, DType dtype) {
    Random *random = draft->random;
    bool rare = random_chance(random, 0.14);
    if (random_chance(random, dtype == DTYPE_BOOL ? 0.5 : 0.01))
        return BOOL_ARG(random_chance(random, 0.5));
    if (random_chance(random, dtype_is_float(dtype) ? 0.35 : 0.88))
        return INT_ARG(rare ? rare_integer(random, dtype)
                            : COMMON_INTEGERS[random_below(random, COUNT_OF(COMMON_INTEGERS))]);
    return FLOAT_ARG(rare ? RARE_REALS[random_below(random, COUNT_OF(RARE_REALS))]
                          : COMMON_REALS[random_below(random, COUNT_OF(COMMON_REALS))]);
}

static int64_t draw_dim(Random *random, int rank) {
    if (rank == 0)
        return -(int64_t)random_below(random, 2);
    int dim = random_chance(random, 0.2) ? rank - 1 : random_below(random, rank);
    return random_chance(random, 0.3) ? dim - rank : dim;
}

static Arg draw_dims(Draft *draft, int rank) {
    Random *random = draft->random;
    int64_t dims[SHAPE_CAPACITY] = {0};
    int count = 0;
    if (rank > 1 && random_chance(random, 0.4))
        for (int dim = 0; dim < rank; dim++)
            if (random_chance(random, 0.6))
                dims[count++] = random_chance(random, 0.2) ? dim - rank : dim;
    if (count == 0)
        dims[count++] = draw_dim(random, rank);
    if (random_chance(random, 0.2)) {
        int64_t first = dims[0];
        dims[0] = dims[count - 1];
        dims[count - 1] = first;
    }
    return arg_list(draft->arena, ARG_INTS, dims, count);
}

static Arg draw_choice(Random *random, const Param *param) {
    return param->choices[random_below(random, param->choice_count)];
}

static int64_t draw_integer(Random *random, const Shape *first) {
    if (!first || first->rank == 0 || random_chance(random, 0.7))
        return random_chance(random, 0.8) ? random_between(random, 0, 3)
                                          : random_between(random, -3, -1);
    int64_t size = first->dims[random_below(random, first->rank)] + random_between(random, -1, 1);
    return random_chance(random, 0.25) ? -size : size;
}

static Arg draw_integers(Draft *draft, const Param *param, const Shape *first) {
    Random *random = draft->random;
    if (param->choice_count > 0) {
        Arg choice = draw_choice(random, param);
        if (choice.kind != ARG_INT || param->length < 2 || random_chance(random, 0.6))
            return choice;
    } else if (param->length == 0) {
        Shape shape = first && random_chance(random, 0.5) ? *first : draft_draw_shape(draft, -1);
        return arg_list(draft->arena, ARG_INTS, shape.dims, shape.rank);
    }
    int64_t items[SHAPE_CAPACITY];
    for (int i = 0; i < param->length; i++) {
        Arg item = param->choice_count > 0 ? draw_choice(random, param) : NONE_ARG;
        items[i] = item.kind == ARG_INT ? item.integer : random_between(random, 1, 3);
    }
    return arg_list(draft->arena, ARG_INTS, items, param->length);
}

static Arg draw_dtype(Draft *draft, const Param *param, bool of_tensor) {
    DTypeSet allowed = param->choice_count > 0 ? 0 : ALL_DTYPES;
    for (int i = 0; i < param->choice_count; i++)
        if (param->choices[i].kind == ARG_DTYPE)
            allowed |= DTYPE_BIT(param->choices[i].dtype);
    Arg arg = {.kind = ARG_DTYPE};
    // A tensor made from nothing mostly joins the graph's own dtype; a cast mostly leaves it.
    bool mixed = random_chance(draft->random, of_tensor ? 0.85 : 0.25);
    return draft_draw_dtype(draft, allowed, mixed, &arg.dtype) ? arg : NONE_ARG;
}

static double chance_of_default(const Draft *draft, const Param *param, const Shape *first) {
    if (param == draft->style.stressed)
        return 0;
    if (param->kind == PARAM_DTYPE)
        return first ? 0.8 : draft->style.dtype == DTYPE_F32 ? 0.5 : 0;
    // These draw their default as one of their few values too.
    double keeps = draft->style.keeps_default;
    bool few_values = param->kind == PARAM_BOOL || (param->kind == PARAM_WORD && !param->optional);
    return few_values ? keeps * keeps * keeps : keeps;
}

Arg draft_draw_argument(Draft *draft, const Param *param, DType dtype, const Shape *first) {
    Random *random = draft->random;
    if (param->has_default && random_chance(random, chance_of_default(draft, param, first)))
        return param->default_value;
    bool none_is_default = param->has_default && param->default_value.kind == ARG_NONE;
    if (param->optional && !none_is_default && random_chance(random, 0.2))
        return NONE_ARG;
    if (param->kind == PARAM_DTYPE)
        return draw_dtype(draft, param, first != NULL);
    if (param->kind == PARAM_INTS)
        return draw_integers(draft, param, first);
    if (param->choice_count > 0)
        return draw_choice(random, param);
    switch (param->kind) {
    case PARAM_INT:
        return INT_ARG(draw_integer(random, first));
    case PARAM_BOOL:
        return BOOL_ARG(random_chance(random, 0.5));
    case PARAM_DIM:
        return INT_ARG(draw_dim(random, first ? first->rank : 1));
    case PARAM_DIMS:
        return draw_dims(draft, first ? first->rank : 1);
    default:
        return draft_draw_number(draft, dtype);
    }
}
