// How far a formula's result may lie from the exact one, in one dtype and under one profile.
#pragma once

#include "ir/formula.h"
#include "ir/rewrite.h"

typedef struct {
    bool exact;              // correctly rounded, and the rest is unused
    double ulps;             // units in the last place
    double ulps_per_operand; // more of them for each unit of |a|
    double ulps_per_binade;  // more of them for each unit of |log2(result)|, and of |b|
    double absolute;
    double absolute_per_operand;
    double floor, ceiling; // the function's own range, which no error leaves
    double epsilon, smallest;
} Budget;

Budget budget_for(const Formula *formula, DType dtype, Rewrites profile);
// The results that the budget admits where formula(a, b) is exactly `value`, which is not NaN.
void budget_widen(const Budget *budget, double a, double b, double value, double *low,
                  double *high);

static inline bool profile_flushes(Rewrites profile, DType dtype) {
    Rewrites in_f32 = dtype == DTYPE_F64 ? 0 : REWRITE_BIT(REWRITE_FLUSH_F32);
    return (profile & (REWRITE_BIT(REWRITE_FLUSH) | REWRITE_BIT(REWRITE_FAST_MATH) | in_f32)) != 0;
}
