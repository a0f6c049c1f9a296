// Formulas: the scalar functions that all arithmetic is made of. Each is one row of formulas.def,
// compiled here for the evaluator and the oracle, and kept as text for kernels.
#pragma once

#include "ir/dtype.h"

// How the oracle bounds a formula over sets of operands.
typedef enum {
    RULE_UNSET,
    // Monotone in each operand between zero and the row's `turns`, so its extremes lie at corners.
    RULE_CORNERS,
    RULE_EQUALITY, // == and !=, which can change between two corners and back
    RULE_SINE,
    RULE_COSINE,
    RULE_TANGENT,
    RULE_POWER,
    RULE_MODULO,
    RULE_EXTREME, // minimum and maximum: corners, and either zero when +0 meets -0
    RULE_NEAR,    // anything within b of a
    RULE_ABOUT,   // anything within the share b of a
    RULE_POINTS,  // bounded only where every operand is one value
} EnvelopeRule;

enum { MAX_TURNS = 2 };

typedef struct {
    const char *name;
    int arity;
    bool predicate; // gives bool, whatever its operands are

    // The floating form, or NULL. The text is a C expression of `a` and `b` that uses K(literal)
    // and the type-generic names of <tgmath.h>.
    const char *source;
    void (*map_f32)(Cell *result, const Cell *a, const Cell *b, int64_t count);
    void (*map_f64)(Cell *result, const Cell *a, const Cell *b, int64_t count);
    double (*in_double)(double a, double b);
    long double (*in_long_double)(long double a, long double b);

    // The integer form, or NULL. The text uses 64-bit `a` and `b`, the dtype's width `bits`, and
    // the casts I() and U() to signed and unsigned 64 bits. The caller wraps the result.
    const char *integer_source;
    int64_t (*in_integers)(int64_t a, int64_t b, int bits);
    void (*map_integers)(Cell *result, const Cell *a, const Cell *b, int bits, int64_t count);

    EnvelopeRule rule;
    int turn_count;
    double turns[MAX_TURNS]; // values of `a` where the direction or the domain changes
    // The documented error. With neither set, the result is correctly rounded.
    double ulps;
    double absolute; // in units of the dtype's epsilon
    const char *budget_source;

    // PyTorch's derivative for each operand, in the language of ir/lower/expression.h: of `a`, `b`,
    // the result `y`, and the gradient `g` that arrives. NULL passes none on.
    const char *gradients[2];
} Formula;

extern const Formula FORMULAS[];
extern const int FORMULA_COUNT;

// NULL if there is none. The name need not end in a NUL.
const Formula *formula_find(const char *name, size_t length);
