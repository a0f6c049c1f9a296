#include "ir/formula.h"

#include "ir/base/multiversion.h"

#include <string.h>
#include <tgmath.h>

#undef I // <tgmath.h> brings the imaginary unit
#define I(value) ((int64_t)(value))
#define U(value) ((uint64_t)(value))
#define K(literal) ((Real)(literal))

#define SCALAR(function, type, expression)                                                         \
    static type function(type a, type b) {                                                         \
        typedef type Real __attribute__((unused));                                                 \
        (void)b;                                                                                   \
        return (type)(expression);                                                                 \
    }

// A formula of one operand gets no `b`, and a predicate's result is an integer.
#define MAP(function, scalar, type, arity, expression)                                             \
    MULTIVERSIONED static void function(Cell *result, const Cell *left, const Cell *right,         \
                                        int64_t count) {                                           \
        typedef type Real __attribute__((unused));                                                 \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type a = (type)left[i].f, b = (arity) > 1 ? (type)right[i].f : 0;                      \
            type value = scalar(a, b);                                                             \
            if (_Generic((expression), int : true, default : false))                               \
                result[i].i = value != 0;                                                          \
            else                                                                                   \
                result[i].f = (double)value;                                                       \
        }                                                                                          \
    }

#define REAL(name, arity, expression, ...)                                                         \
    SCALAR(name##_float, float, expression)                                                        \
    SCALAR(name##_double, double, expression)                                                      \
    SCALAR(name##_long_double, long double, expression)                                            \
    MAP(name##_map_f32, name##_float, float, arity, expression)                                    \
    MAP(name##_map_f64, name##_double, double, arity, expression)
#define WHOLE(name, arity, expression)                                                             \
    static int64_t name##_integers(int64_t a, int64_t b, int bits) {                               \
        (void)a, (void)b, (void)bits;                                                              \
        return expression;                                                                         \
    }                                                                                              \
    MULTIVERSIONED static void name##_map_integers(Cell *result, const Cell *left,                 \
                                                   const Cell *right, int bits, int64_t count) {   \
        for (int64_t i = 0; i < count; i++)                                                        \
            result[i].i = name##_integers(left[i].i, (arity) > 1 ? right[i].i : 0, bits);          \
    }
#define BOTH(name, arity, real, whole, ...) REAL(name, arity, real, 0) WHOLE(name, arity, whole)
#include "ir/formulas.def"
#undef REAL
#undef WHOLE
#undef BOTH

// The text is taken in the outermost macro: one level down, <tgmath.h> has expanded inside it.
#define REAL_FUNCTIONS(id)                                                                         \
    .map_f32 = id##_map_f32, .map_f64 = id##_map_f64, .in_double = id##_double,                    \
    .in_long_double = id##_long_double
#define WHOLE_FUNCTIONS(id) .in_integers = id##_integers, .map_integers = id##_map_integers
#define REAL(id, count, real, ...) {#id, count, .source = #real, REAL_FUNCTIONS(id), __VA_ARGS__},
#define WHOLE(id, count, whole)                                                                    \
    {#id, count, .integer_source = #whole, WHOLE_FUNCTIONS(id), .rule = RULE_POINTS},
#define BOTH(id, count, real, whole, ...)                                                          \
    {#id,                                                                                          \
     count,                                                                                        \
     .source = #real,                                                                              \
     REAL_FUNCTIONS(id),                                                                           \
     .integer_source = #whole,                                                                     \
     WHOLE_FUNCTIONS(id),                                                                          \
     __VA_ARGS__},

const Formula FORMULAS[] = {
#include "ir/formulas.def"
};
const int FORMULA_COUNT = sizeof FORMULAS / sizeof *FORMULAS;

const Formula *formula_find(const char *name, size_t length) {
    for (int i = 0; i < FORMULA_COUNT; i++) {
        const char *candidate = FORMULAS[i].name;
        if (candidate[0] == name[0] && strncmp(candidate, name, length) == 0 && !candidate[length])
            return &FORMULAS[i];
    }
    return NULL;
}
