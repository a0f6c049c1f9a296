// How far a formula's result may lie from the exact one, in one dtype.
#pragma once

#include "ir/formula.h"

typedef struct {
    bool exact;              // correctly rounded, and the rest is unused
    double ulps;             // units in the last place
    double ulps_per_operand; // more of them for each unit of |a|
    double ulps_per_binade;  // more of them for each unit of |log2(result)|, and of |b|
    double absolute;
    double absolute_per_operand;
    bool leaves_range;     // an error may take a result out of the function's own range
    double floor, ceiling; // otherwise that range
    double epsilon, smallest;
} Budget;

// The formula's own errors, plus those of `extra`.
Budget budget_for(const Formula *formula, DType dtype, Budget extra);
// The results that the budget admits where formula(a, b) is exactly `value`, which is not NaN.
void budget_widen(const Budget *budget, double a, double b, double value, double *low,
                  double *high);
