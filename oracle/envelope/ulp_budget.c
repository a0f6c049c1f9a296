#include "oracle/envelope/ulp_budget.h"

#include "oracle/envelope/envelope.h"

// A function that is monotone on each side of zero has its extremes at zero and the infinities.
// Libraries keep to such a limit where it is a whole number: no tanh gives more than 1.
static void find_range(Budget *budget, const Formula *formula) {
    if (formula->arity != 1 || formula->rule != RULE_CORNERS || formula->turn_count > 0)
        return;
    double left = formula->in_double(-HUGE_VAL, 0);
    double middle = formula->in_double(0, 0);
    double right = formula->in_double(HUGE_VAL, 0);
    if (isnan(left) || isnan(middle) || isnan(right))
        return;
    double least = lesser(lesser(left, right), middle);
    double greatest = greater(greater(left, right), middle);
    budget->floor = least == rint(least) ? least : -HUGE_VAL;
    budget->ceiling = greatest == rint(greatest) ? greatest : HUGE_VAL;
}

Budget budget_for(const Formula *formula, DType dtype, Budget extra) {
    Budget budget = extra;
    budget.epsilon = ldexp(1, 1 - DTYPES[dtype].precision);
    budget.smallest = DTYPES[dtype].smallest;
    budget.ulps += formula->ulps;
    budget.absolute += formula->absolute * budget.epsilon;
    budget.floor = -HUGE_VAL;
    budget.ceiling = HUGE_VAL;
    budget.exact = budget.ulps == 0 && budget.absolute == 0;
    if (!budget.exact) {
        // The "exact" value that the budget is applied to has been rounded to a double.
        budget.ulps += dtype == DTYPE_F64 ? 0.5 : 0;
    }
    if (!budget.exact && !budget.leaves_range)
        find_range(&budget, formula);
    return budget;
}

void budget_widen(const Budget *budget, double a, double b, double value, double *low,
                  double *high) {
    *low = *high = value;
    if (isinf(value))
        return;
    double size = fabs(value);
    double ulps = budget->ulps;
    double error = budget->absolute;
    if (budget->ulps_per_operand > 0)
        ulps += budget->ulps_per_operand * lesser(fabs(a), 1000);
    if (budget->ulps_per_binade > 0 && size > 0)
        ulps += budget->ulps_per_binade * (fabs(log2(size)) + lesser(fabs(b), 0x1p30));
    if (budget->absolute_per_operand > 0)
        error += budget->absolute_per_operand * lesser(fabs(a), 0x1p30);
    // Far below the least subnormal every library gives zero, so there the unit shrinks too.
    double unit = budget->epsilon * size;
    if (unit < budget->smallest)
        unit = lesser(budget->smallest, 4 * size);
    error += ulps * unit;
    if (error == 0)
        return;
    *low = greater(value - error, budget->floor);
    *high = lesser(value + error, budget->ceiling);
    if (budget->absolute == 0) { // a relative error keeps the sign
        *low = value > 0 ? greater(*low, 0.0) : *low;
        *high = value < 0 ? lesser(*high, -0.0) : *high;
    }
}
