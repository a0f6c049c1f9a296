#include "oracle/envelope/ulp_budget.h"

#include "ir/arena.h"
#include "oracle/envelope/envelope.h"

#include <string.h>

// What a GPU's approximate f32 instructions add to a formula's own budget. The figures are those
// of the CUDA programming guide's tables of standard and intrinsic functions.
static const struct {
    const char *formula;
    bool fast_math_only;
    Budget extra;
} APPROXIMATIONS[] = {
    {"div", false, {.ulps = 2.5}},
    {"sqrt", false, {.ulps = 1.5}},
    {"exp", false, {.ulps_per_operand = 1.173}},
    {"log", true, {.ulps = 2, .absolute = 0x1p-21}},
    {"log2", true, {.absolute = 0x1p-22}},
    {"log10", true, {.ulps = 1, .absolute = 0x1p-24}},
    // The guide bounds these within [-pi, pi] only. Beyond, scaling the operand loses its low bits.
    {"sin", true, {.absolute = 0x1p-21, .absolute_per_operand = 0x1p-22}},
    {"cos", true, {.absolute = 0x1p-21, .absolute_per_operand = 0x1p-22}},
    {"tanh", true, {.ulps = 0x1p12}},
    // exp2(b * log2(a)), with the error of the logarithm above.
    {"pow", true, {.ulps_per_binade = 2}},
};

// XLA has functions of its own. These are the figures of JAX's page "Numerical accuracy", for the
// CPU or an NVIDIA GPU, where they exceed a formula's own budget.
static const struct {
    const char *formula;
    double f32, f64;
} XLA_FUNCTIONS[] = {
    {"atan", 5.5, 3.5},  {"cosh", 25, 496}, {"erf", 7, 0},   {"erfc", 66.5, 350}, {"exp2", 69, 719},
    {"expm1", 6.5, 4.5}, {"log10", 3, 0},   {"log1p", 3, 2}, {"sinh", 25, 496},   {"tanh", 5.5, 7},
};

// Gives whether XLA has such a function.
static bool use_xla_function(Budget *budget, const Formula *formula, DType dtype) {
    for (int i = 0; i < COUNT_OF(XLA_FUNCTIONS); i++) {
        if (strcmp(XLA_FUNCTIONS[i].formula, formula->name) == 0) {
            budget->ulps = greater(budget->ulps, dtype == DTYPE_F64 ? XLA_FUNCTIONS[i].f64
                                                                    : XLA_FUNCTIONS[i].f32);
            return true;
        }
    }
    return false;
}

static void add_approximation(Budget *budget, const Formula *formula, Rewrites profile) {
    bool fast_math = (profile & REWRITE_BIT(REWRITE_FAST_MATH)) != 0;
    if (!fast_math && !(profile & REWRITE_BIT(REWRITE_APPROXIMATE))) {
        return;
    }
    for (int i = 0; i < COUNT_OF(APPROXIMATIONS); i++) {
        const Budget *extra = &APPROXIMATIONS[i].extra;
        if (strcmp(APPROXIMATIONS[i].formula, formula->name) == 0 &&
            (fast_math || !APPROXIMATIONS[i].fast_math_only)) {
            budget->ulps += extra->ulps;
            budget->ulps_per_operand = extra->ulps_per_operand;
            budget->ulps_per_binade = extra->ulps_per_binade;
            budget->absolute += extra->absolute;
            budget->absolute_per_operand = extra->absolute_per_operand;
        }
    }
}

// A function that is monotone on each side of zero has its extremes at zero and the infinities.
// Libraries keep to such a limit where it is a whole number: no tanh gives more than 1.
static void find_range(Budget *budget, const Formula *formula) {
    if (formula->arity != 1 || formula->rule != RULE_CORNERS || formula->turn_count > 0) {
        return;
    }
    double left = formula->in_double(-HUGE_VAL, 0);
    double middle = formula->in_double(0, 0);
    double right = formula->in_double(HUGE_VAL, 0);
    if (isnan(left) || isnan(middle) || isnan(right)) {
        return;
    }
    double least = lesser(lesser(left, right), middle);
    double greatest = greater(greater(left, right), middle);
    budget->floor = least == rint(least) ? least : -HUGE_VAL;
    budget->ceiling = greatest == rint(greatest) ? greatest : HUGE_VAL;
}

Budget budget_for(const Formula *formula, DType dtype, Rewrites profile) {
    double epsilon = ldexp(1, 1 - DTYPES[dtype].precision);
    Budget budget = {
        .ulps = formula->ulps,
        .absolute = formula->absolute * epsilon,
        .floor = -HUGE_VAL,
        .ceiling = HUGE_VAL,
        .epsilon = epsilon,
        .smallest = DTYPES[dtype].smallest,
    };
    bool is_xla =
        profile & REWRITE_BIT(REWRITE_XLA_FUNCTIONS) && use_xla_function(&budget, formula, dtype);
    if (dtype == DTYPE_F32) {
        add_approximation(&budget, formula, profile);
    }
    budget.exact = budget.ulps == 0 && budget.absolute == 0;
    if (!budget.exact) {
        // The "exact" value that the budget is applied to has been rounded to a double.
        budget.ulps += dtype == DTYPE_F64 ? 0.5 : 0;
    }
    // XLA promises its errors and no range: its erf can be 1.0000001.
    if (!budget.exact && !is_xla) {
        find_range(&budget, formula);
    }
    return budget;
}

void budget_widen(const Budget *budget, double a, double b, double value, double *low,
                  double *high) {
    *low = *high = value;
    if (isinf(value)) {
        return;
    }
    double size = fabs(value);
    double ulps = budget->ulps;
    double error = budget->absolute;
    if (budget->ulps_per_operand > 0) {
        ulps += budget->ulps_per_operand * lesser(fabs(a), 1000);
    }
    if (budget->ulps_per_binade > 0 && size > 0) {
        ulps += budget->ulps_per_binade * (fabs(log2(size)) + lesser(fabs(b), 0x1p30));
    }
    if (budget->absolute_per_operand > 0) {
        error += budget->absolute_per_operand * lesser(fabs(a), 0x1p30);
    }
    // Far below the least subnormal every library gives zero, so there the unit shrinks too.
    double unit = budget->epsilon * size;
    if (unit < budget->smallest) {
        unit = lesser(budget->smallest, 4 * size);
    }
    error += ulps * unit;
    if (error == 0) {
        return;
    }
    *low = greater(value - error, budget->floor);
    *high = lesser(value + error, budget->ceiling);
    if (budget->absolute == 0) { // a relative error keeps the sign
        *low = value > 0 ? greater(*low, 0.0) : *low;
        *high = value < 0 ? lesser(*high, -0.0) : *high;
    }
}
