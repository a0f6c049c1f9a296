// Runs a formula over arrays of envelopes, taking a short cut wherever the operands are plain.
#include "oracle/envelope/map.h"

#include "ir/base/arena.h"

#include <string.h>

static Shortcut find_shortcut(const MapPlan *plan) {
    static const char *const NAMES[] = {
        [SHORTCUT_ADD] = "add",
        [SHORTCUT_SUBTRACT] = "sub",
        [SHORTCUT_MULTIPLY] = "mul",

    };
    for (int i = SHORTCUT_ADD; i < COUNT_OF(NAMES); i++)
        if (strcmp(NAMES[i], plan->formula->name) == 0)
            return plan->budget.exact && !plan->exact_product ? (Shortcut)i : SHORTCUT_NONE;
    const Formula *formula = plan->formula;
    const Budget *budget = &plan->budget;
    bool monotone = formula->arity == 1 && formula->rule == RULE_CORNERS &&
                    formula->turn_count == 0 && !formula->predicate && !plan->exact_product;
    // A double is exact enough to apply the budget of an f32 to.
    bool simple = budget->exact || (plan->dtype == DTYPE_F32 && budget->absolute == 0 &&
                                    budget->ulps_per_operand == 0);
    return monotone && simple ? SHORTCUT_MONOTONE : SHORTCUT_NONE;
}

// The exceptions, such as pow(nan, 0) and hypot(inf, nan), all involve one of these values.
static bool propagates_nan(const Formula *formula) {
    static const double OTHERS[] = {0, 1, HUGE_VAL};
    for (int i = 0; i < COUNT_OF(OTHERS); i++)
        if (!isnan(formula->in_double((double)NAN, OTHERS[i])) ||
            (formula->arity == 2 && !isnan(formula->in_double(OTHERS[i], (double)NAN))))
            return false;
    return true;
}

MapPlan map_plan(const Formula *formula, DType dtype, Budget extra, bool feeds_sum) {
    MapPlan plan = {.formula = formula, .dtype = dtype};
    if (dtype_is_float(dtype)) {
        bool is_product = strcmp(formula->name, "mul") == 0 || strcmp(formula->name, "square") == 0;
        plan.budget = budget_for(formula, dtype, extra);
        plan.exact_product = is_product && feeds_sum && dtype == DTYPE_F64;
        plan.propagates_nan = propagates_nan(formula);
        plan.shortcut = find_shortcut(&plan);
        if (plan.budget.exact)
            plan.vector_loop = vector_loop_for(formula->name, plan.exact_product);
    }
    return plan;
}

Envelope map_extreme(bool maximum, const Envelope *a, const Envelope *b) {
    if (envelope_is_nan(a) || envelope_is_nan(b))
        return envelope_of_flags(MAY_NAN);
    Envelope either = {.low = lesser(a->low, b->low),
                       .high = greater(a->high, b->high),
                       .flags = a->flags | b->flags};
    double low = maximum ? greater(envelope_least(a), envelope_least(b)) : -HUGE_VAL;
    double high = maximum ? HUGE_VAL : lesser(envelope_greatest(a), envelope_greatest(b));
    Envelope result = envelope_clip(&either, low, high);
    result.flags |= either.flags & MAY_NAN;
    return result;
}

static bool is_same(const Envelope *a, const Envelope *b) {
    return a->min == b->min && a->max == b->max && a->flags == b->flags;
}

// What is left is slow, and comes in runs: masks, padding, and rows that have overflowed.
static void map_undecided(const MapPlan *plan, const Envelope *a, const Envelope *b, int64_t count,
                          Envelope *result) {
    for (int64_t i = 0, last = -1; i < count; i++) {
        if (result[i].flags != UNDECIDED)
            continue;
        bool repeats = last >= 0 && is_same(&a[i], &a[last]) && is_same(&b[i], &b[last]);
        result[i] = repeats ? result[last] : map_monotone(plan, &a[i], &b[i]);
        last = i;
    }
}

// A function of one operand that is monotone on each side of zero, with only a relative budget.
static void map_relative_budget(const MapPlan *plan, const Envelope *a, int64_t count,
                                Envelope *result) {
    const Budget *budget = &plan->budget;
    const double normal = 2 * DTYPES[plan->dtype].smallest_normal;
    const double largest = DTYPES[plan->dtype].largest / 2;
    const double error = budget->ulps * budget->epsilon;
    const bool rounds = plan->dtype == DTYPE_F32;
    for (int64_t i = 0; i < count; i++) {
        bool plain = a[i].flags == 0 && greater(a[i].low, -a[i].high) > 0;
        double first = plain ? plan->formula->in_double(a[i].low, 0) : 0;
        double last =
            plain && a[i].high != a[i].low ? plan->formula->in_double(a[i].high, 0) : first;
        double low = lesser(first, last);
        double high = greater(first, last);
        if (!isnan(first + last) && greater(low, -high) >= normal &&
            greater(-low, high) <= largest) {
            low = greater(low - error * fabs(low), budget->floor);
            high = lesser(high + error * fabs(high), budget->ceiling);
            result[i] = (Envelope){.low = rounds ? lesser(low, (double)(float)low) : low,
                                   .high = rounds ? greater(high, (double)(float)high) : high};
        } else {
            result[i].flags = UNDECIDED;
        }
    }
}

// What is certainly Inf or NaN stays so. An error that may be either rules nothing out.
static Envelope widen(const MapPlan *plan, Envelope a, const Envelope *b) {
    if (!envelope_has_finite(&a))
        return a;
    if (b->flags & MAY_NONFINITE)
        return envelope_anything(plan->dtype);
    double low = envelope_finite_low(&a), high = envelope_finite_high(&a);
    double below = greater(-envelope_finite_low(b), envelope_finite_high(b)), above = below;
    if (plan->formula->rule == RULE_ABOUT) {
        double least = envelope_has_interval(&a) ? DTYPES[plan->dtype].smallest_normal : 0;
        below *= greater(fabs(low), least);
        above *= greater(fabs(high), least);
    }
    envelope_add_range(&a, low - below, high + above);
    envelope_add_rounded(plan->dtype, &a);
    a.flags |= a.flags & MAY_ZERO ? MAY_ZERO : 0U;
    return a;
}

void map_envelopes(const MapPlan *plan, const Envelope *a, const Envelope *b, int64_t count,
                   Envelope *result) {
    b = b ? b : a;
    if (!dtype_is_float(plan->dtype)) {
        for (int64_t i = 0; i < count; i++)
            result[i] = map_integers(plan->formula, plan->dtype, &a[i], &b[i]);
        return;
    }
    if (plan->formula->rule == RULE_NEAR || plan->formula->rule == RULE_ABOUT) {
        for (int64_t i = 0; i < count; i++)
            result[i] = widen(plan, a[i], &b[i]);
        return;
    }
    if (plan->vector_loop)
        plan->vector_loop(plan->dtype, a, b, count, result);
    else if (plan->shortcut == SHORTCUT_MONOTONE)
        map_relative_budget(plan, a, count, result);
    else
        for (int64_t i = 0; i < count; i++)
            result[i].flags = UNDECIDED;
    map_undecided(plan, a, b, count, result);
}
