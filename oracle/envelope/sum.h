// Floating sums and products in any order, and what is built on them.
//
// Each partial result may be rounded to the dtype or kept wider. Inf and NaN are admitted only
// where a term has them or some order overflows, and where every order is exact the envelope is
// one value.
#pragma once

#include "ir/base/arena.h"
#include "ir/step.h"
#include "oracle/envelope/envelope.h"

// The limits of the arithmetic that a step runs in.
typedef struct {
    DType dtype;
    double unit;      // the relative error of one rounding
    double underflow; // the absolute error of one rounding below the normal range
    bool flushes;     // subnormal operands and partial results may count as zero
} Arithmetic;

Arithmetic arithmetic_for(DType dtype, bool flushes);
// A bound on the relative error of that many roundings in a row.
double arithmetic_error(const Arithmetic *arithmetic, double roundings);
// The greatest power of two that a nonzero finite value is a multiple of.
double quantum_of(double value);

// A sum's terms in two groups. Adding a small term cannot err by more than the term itself, so only
// the others cost a rounding each. That bound holds for any grouping, and this one is greedy.
typedef struct {
    int64_t large;
    double small, total; // magnitudes: of the small terms, and of all
} Terms;

static inline void terms_add(Terms *terms, double size) {
    const double negligible = (double)FLT_EPSILON / 2;
    if (size < terms->total * negligible)
        terms->small += size;
    else if (terms->total - terms->small < size * negligible * (double)terms->large)
        *terms = (Terms){1, terms->total, terms->total};
    else
        terms->large++;
    terms->total += size;
}

// What is known of the terms of a sum. Start from SUM_EMPTY.
typedef struct {
    double low, high;          // the range of the exact sum of the finite parts
    double positive, negative; // the greatest magnitude that a partial sum of each sign can have
    double quantum;            // every term is one value and a multiple of this; otherwise 0
    int64_t terms;             // that may be finite and nonzero
    Terms sizes;
    unsigned flags; // of any term
    // Whether some term rules out a sum that is finite, +Inf, -Inf, or -0.
    bool not_finite, not_plus_inf, not_minus_inf, not_minus_zero;
} Sum;

#define SUM_EMPTY ((Sum){.quantum = HUGE_VAL})

void sum_add(Sum *sum, const Envelope *term);
// Accounts only for whether the term may be finite, infinite or NaN.
void sum_add_class(Sum *sum, unsigned flags, bool may_be_finite);
// The flags of the infinities and NaN that the sum may give, if partial sums are off by `error`.
unsigned sum_nonfinite(const Sum *sum, const Arithmetic *arithmetic, double error);
// The envelope of a sum whose finite results are within `error` of the exact one.
Envelope sum_within(const Sum *sum, const Arithmetic *arithmetic, double error);
Envelope sum_result(const Sum *sum, const Arithmetic *arithmetic);

// What is known of the factors of a product. Start from PRODUCT_EMPTY. The range of long double
// holds the partial products that overflow the dtype.
typedef struct {
    long double low, high;      // the range of the magnitude of the nonzero finite parts
    long double growth, shrink; // the greatest and the least partial product
    double odd_part;            // of the exact product, if every factor is one value; else +Inf
    int64_t factors;
    unsigned flags; // of any factor
    bool may_be_positive, may_be_negative;
    bool not_ordinary, not_zero, not_inf; // some factor rules out such a product
} Product;

#define PRODUCT_EMPTY                                                                              \
    ((Product){                                                                                    \
        .low = 1, .high = 1, .growth = 1, .shrink = 1, .odd_part = 1, .may_be_positive = true})

void product_add(Product *product, const Envelope *factor);
Envelope product_result(const Product *product, const Arithmetic *arithmetic);

// FOLD_MEAN and FOLD_M2 of one row, by two passes or by Welford's method with any merging.
Envelope moment_mean(const Envelope *row, int64_t count, const Arithmetic *arithmetic);
Envelope moment_m2(const Envelope *row, int64_t count, const Arithmetic *arithmetic);

// A STEP_DOT. `depth` is the length of the operands' rows, and `addend` may be NULL.
void dot_envelopes(const Step *step, const Envelope *a, const Envelope *b, const Envelope *addend,
                   int64_t depth, bool flushes, Arena *scratch, Envelope *result);
