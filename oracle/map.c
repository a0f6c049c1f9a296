// Runs a formula over arrays of envelopes, taking a short cut wherever the operands are plain.
#include "oracle/map.h"

#include "ir/arena.h"

#include <string.h>

static Shortcut find_shortcut(const MapPlan *plan) {
    static const char *const NAMES[] = {
        [SHORTCUT_ADD] = "add",    [SHORTCUT_SUBTRACT] = "sub",    [SHORTCUT_MULTIPLY] = "mul",
        [SHORTCUT_DIVIDE] = "div", [SHORTCUT_MAXIMUM] = "maximum", [SHORTCUT_MINIMUM] = "minimum",
    };
    for (int i = SHORTCUT_ADD; i < COUNT_OF(NAMES); i++) {
        if (strcmp(NAMES[i], plan->formula->name) == 0) {
            return plan->budget.exact && !plan->exact_product ? (Shortcut)i : SHORTCUT_NONE;
        }
    }
    return SHORTCUT_NONE;
}

// The exceptions, such as pow(nan, 0) and hypot(inf, nan), all involve one of these values.
static bool propagates_nan(const Formula *formula) {
    static const double OTHERS[] = {0, 1, HUGE_VAL};
    for (int i = 0; i < COUNT_OF(OTHERS); i++) {
        if (!isnan(formula->in_double((double)NAN, OTHERS[i])) ||
            (formula->arity == 2 && !isnan(formula->in_double(OTHERS[i], (double)NAN)))) {
            return false;
        }
    }
    return true;
}

MapPlan map_plan(const Formula *formula, DType dtype, Rewrites profile, bool feeds_sum) {
    MapPlan plan = {.formula = formula, .dtype = dtype};
    if (dtype_is_float(dtype)) {
        bool is_product = strcmp(formula->name, "mul") == 0 || strcmp(formula->name, "square") == 0;
        plan.budget = budget_for(formula, dtype, profile);
        plan.exact_product = is_product && feeds_sum && dtype == DTYPE_F64;
        plan.propagates_nan = propagates_nan(formula);
        plan.shortcut = find_shortcut(&plan);
    }
    return plan;
}

Envelope map_extreme(bool maximum, const Envelope *a, const Envelope *b) {
    if (envelope_is_nan(a) || envelope_is_nan(b)) {
        return envelope_of_flags(MAY_NAN);
    }
    Envelope either = {.low = lesser(a->low, b->low),
                       .high = greater(a->high, b->high),
                       .flags = a->flags | b->flags};
    double low = maximum ? greater(envelope_least(a), envelope_least(b)) : -HUGE_VAL;
    double high = maximum ? HUGE_VAL : lesser(envelope_greatest(a), envelope_greatest(b));
    Envelope result = envelope_clip(&either, low, high);
    result.flags |= either.flags & MAY_NAN;
    return result;
}

static inline bool is_plain(const Envelope *envelope) {
    return envelope->flags == 0 && (envelope->low > 0 || envelope->high < 0);
}

// The range of the exact result, if the operands are simple enough.
static inline bool shortcut_range(Shortcut shortcut, const Envelope *a, const Envelope *b,
                                  double *low, double *high) {
    if (shortcut == SHORTCUT_ADD || shortcut == SHORTCUT_SUBTRACT) {
        bool add = shortcut == SHORTCUT_ADD;
        *low = envelope_finite_low(a) + (add ? envelope_finite_low(b) : -envelope_finite_high(b));
        *high = envelope_finite_high(a) + (add ? envelope_finite_high(b) : -envelope_finite_low(b));
        return ((a->flags | b->flags) & MAY_NONFINITE) == 0;
    }
    if (!is_plain(a) || !is_plain(b)) {
        return false;
    }
    // With both signs known, two of the four corners are the extremes.
    bool multiply = shortcut == SHORTCUT_MULTIPLY;
    bool in_step = ((a->low > 0) == (b->low > 0)) == multiply;
    double with_low = in_step ? b->low : b->high;
    double with_high = in_step ? b->high : b->low;
    double first = multiply ? a->low * with_low : a->low / with_low;
    double second = multiply ? a->high * with_high : a->high / with_high;
    *low = lesser(first, second);
    *high = greater(first, second);
    return true;
}

static inline void map_arithmetic(const MapPlan *plan, Shortcut shortcut, const Envelope *a,
                                  const Envelope *b, int64_t count, Envelope *result) {
    const double normal = DTYPES[plan->dtype].smallest_normal;
    const double largest = DTYPES[plan->dtype].largest;
    const bool rounds = plan->dtype == DTYPE_F32;
    for (int64_t i = 0; i < count; i++) {
        double low;
        double high;
        if (shortcut_range(shortcut, &a[i], &b[i], &low, &high) &&
            lesser(fabs(low), fabs(high)) >= normal && greater(-low, high) <= largest &&
            (low > 0) == (high > 0)) {
            result[i] = (Envelope){.low = rounds ? lesser(low, (double)(float)low) : low,
                                   .high = rounds ? greater(high, (double)(float)high) : high};
        } else {
            result[i] = map_by_pieces(plan, &a[i], &b[i]);
        }
    }
}

void map_envelopes(const MapPlan *plan, const Envelope *a, const Envelope *b, int64_t count,
                   Envelope *result) {
    b = b ? b : a;
    if (!dtype_is_float(plan->dtype)) {
        for (int64_t i = 0; i < count; i++) {
            result[i] = map_integers(plan->formula, plan->dtype, &a[i], &b[i]);
        }
        return;
    }
    // Each call names its short cut, so that the compiler makes one loop for each.
    switch (plan->shortcut) {
    case SHORTCUT_ADD:
        map_arithmetic(plan, SHORTCUT_ADD, a, b, count, result);
        break;
    case SHORTCUT_SUBTRACT:
        map_arithmetic(plan, SHORTCUT_SUBTRACT, a, b, count, result);
        break;
    case SHORTCUT_MULTIPLY:
        map_arithmetic(plan, SHORTCUT_MULTIPLY, a, b, count, result);
        break;
    case SHORTCUT_DIVIDE:
        map_arithmetic(plan, SHORTCUT_DIVIDE, a, b, count, result);
        break;
    case SHORTCUT_MAXIMUM:
    case SHORTCUT_MINIMUM:
        for (int64_t i = 0; i < count; i++) {
            result[i] = map_extreme(plan->shortcut == SHORTCUT_MAXIMUM, &a[i], &b[i]);
        }
        break;
    case SHORTCUT_NONE:
        for (int64_t i = 0; i < count; i++) {
            result[i] = map_by_pieces(plan, &a[i], &b[i]);
        }
        break;
    }
}
