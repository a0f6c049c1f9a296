// The general way to bound a floating formula: cut each operand into segments on which the formula
// is monotone, and evaluate it at their corners. Special results thus come from the formula itself.
#include "oracle/envelope/map.h"

// One special value, or an interval of finite values of one sign.
typedef struct {
    double low, high;
} Segment;

// Two NaNs, infinities and zeros, and the two signs, cut in three at each turn.
enum { MAX_SEGMENTS = 8 + 2 * MAX_TURNS };

typedef struct {
    int count;
    Segment items[MAX_SEGMENTS];
} Segments;

static inline void push(Segments *segments, double low, double high) {
    segments->items[segments->count++] = (Segment){low, high};
}

// `turns` ascend. Each becomes a segment of its own, since the domain may end there.
static void push_interval(Segments *segments, double low, double high, const double *turns,
                          int count) {
    for (int i = 0; i < count; i++) {
        if (turns[i] < low || turns[i] > high)
            continue;
        if (low < turns[i])
            push(segments, low, nextafter(turns[i], low));
        push(segments, turns[i], turns[i]);
        low = nextafter(turns[i], HUGE_VAL);
    }
    if (low <= high)
        push(segments, low, high);
}

static void split(const MapPlan *plan, const Envelope *envelope, bool is_first,
                  Segments *segments) {
    static const double UNITS[] = {-1, 1};
    bool is_power = plan->formula->rule == RULE_POWER;
    const double *turns = is_power ? UNITS : plan->formula->turns;
    int turn_count = !is_first ? 0 : is_power ? 2 : plan->formula->turn_count;

    segments->count = 0;
    if (envelope->low < 0) {
        push_interval(segments, envelope->low, lesser(envelope->high, -DBL_TRUE_MIN), turns,
                      turn_count);
    }
    if (envelope->high > 0) {
        push_interval(segments, greater(envelope->low, DBL_TRUE_MIN), envelope->high, turns,
                      turn_count);
    }
    // In the order of the flags' bits.
    static const double SPECIALS[] = {(double)NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0};
    for (unsigned flags = envelope->flags; flags != 0; flags &= flags - 1) {
        double value = SPECIALS[__builtin_ctz(flags)];
        push(segments, value, value);
    }
    // The sign of a NaN is open, and copysign and signbit can see it.
    if (envelope->flags & MAY_NAN && !plan->propagates_nan)
        push(segments, -(double)NAN, -(double)NAN);
}

static inline bool is_point(Segment segment) { return !(segment.low < segment.high); }
static inline bool is_special(double value) { return value == 0 || !isfinite(value); }

static inline bool is_addition(const MapPlan *plan) {
    return plan->shortcut == SHORTCUT_ADD || plan->shortcut == SHORTCUT_SUBTRACT;
}

static Segment magnitudes(Segment segment) {
    return signbit(segment.low) ? (Segment){-segment.high, -segment.low} : segment;
}

// The doubles on both sides of a product.
static Segment enclose_product(double a, double b) {
    double product = a * b;
    if (is_special(a) || is_special(b))
        return (Segment){product, product};
    double residue;
    if (isinf(product)) {
        residue = -product;
    } else if (fabs(product) > 0x1p-900) {
        residue = fma(a, b, -product);
    } else { // scaled, so that the residue cannot underflow
        int a_exponent;
        int b_exponent;
        double a_fraction = frexp(a, &a_exponent);
        double b_fraction = frexp(b, &b_exponent);
        residue = fma(a_fraction, b_fraction, -ldexp(product, -a_exponent - b_exponent));
    }
    return (Segment){residue < 0 ? nextafter(product, -HUGE_VAL) : product,
                     residue > 0 ? nextafter(product, HUGE_VAL) : product};
}

// A result just beyond the range of doubles is brought inside it, where the budget can apply.
static double evaluate_precisely(const Formula *formula, double a, double b) {
    long double value = formula->in_long_double((long double)a, (long double)b);
    long double size = fabsl(value);
    if (size < (long double)DBL_TRUE_MIN && size > (long double)DBL_TRUE_MIN / 16)
        return value < 0 ? -DBL_TRUE_MIN : DBL_TRUE_MIN;
    if (size > (long double)DBL_MAX && size < (long double)DBL_MAX * (1 + 0x1p-48L))
        return value < 0 ? -DBL_MAX : DBL_MAX;
    return (double)value;
}

// What the formula may give for one pair of operands, before rounding. Both ends may be NaN.
__attribute__((always_inline)) static inline Segment corner(const MapPlan *plan, double a,
                                                            double b) {
    const Formula *formula = plan->formula;
    if (plan->exact_product)
        return enclose_product(a, formula->arity == 1 ? a : b);
    if (plan->dtype == DTYPE_F32 && is_addition(plan)) {
        b = plan->shortcut == SHORTCUT_ADD ? b : -b;
        double sum = a + b;
        double rounded = map_sum_as_f32(a, b);
        // Zero and Inf are added later, apart from the interval.
        rounded = is_special(rounded) ? sum : rounded;
        return (Segment){lesser(sum, rounded), greater(sum, rounded)};
    }
    bool needs_precision = !plan->budget.exact && plan->dtype == DTYPE_F64;
    double value = needs_precision ? evaluate_precisely(formula, a, b) : formula->in_double(a, b);
    Segment result = {value, value};
    if (plan->budget.exact || isnan(value))
        return result;
    // C and CUDA both fix the likes of exp(0), tanh(inf) and pow(x, 0).
    bool has_special = is_special(a) || (formula->arity == 2 && is_special(b));
    if (!has_special || !(value == 0 || fabs(value) == 1 || value == 2) ||
        plan->budget.absolute > 0)
        budget_widen(&plan->budget, a, b, value, &result.low, &result.high);
    return result;
}

static void add_corners(const MapPlan *plan, Segment a, Segment b, Envelope *result) {
    if (is_point(a) && is_point(b)) {
        Segment value = corner(plan, a.low, b.low);
        if (!(value.low < value.high))
            envelope_add(result, value.low);
        else
            envelope_add_range(result, value.low, value.high);
        return;
    }
    const double as[] = {a.low, a.high};
    const double bs[] = {b.low, b.high};
    int a_count = is_point(a) ? 1 : 2;
    int b_count = is_point(b) ? 1 : 2;
    Segment hull = {HUGE_VAL, -HUGE_VAL};
    for (int i = 0; i < a_count; i++) {
        for (int j = 0; j < b_count; j++) {
            Segment value = corner(plan, as[i], bs[j]);
            result->flags |= envelope_flag(value.low) | envelope_flag(value.high);
            if (!isnan(value.low))
                hull = (Segment){lesser(hull.low, value.low), greater(hull.high, value.high)};
        }
    }
    if (hull.low > 0 && hull.high <= DBL_MAX && hull.low <= hull.high) {
        result->low = lesser(result->low, hull.low);
        result->high = greater(result->high, hull.high);
    } else if (hull.low <= hull.high) {
        envelope_add_range(result, hull.low, hull.high);
    }
}

static void add_equality(const MapPlan *plan, Segment a, Segment b, Envelope *result) {
    add_corners(plan, a, b, result);
    if (a.low <= b.high && b.low <= a.high)
        envelope_add(result, plan->formula->in_double(1, 1));
}

// Shorter than the distance between two extremes of a sine, or two poles of a tangent.
static const double SHORT_OF_PI = 3;

static void add_wave(const MapPlan *plan, Segment a, Envelope *result) {
    Envelope wave = envelope_of_flags(0);
    add_corners(plan, a, (Segment){0, 0}, &wave);
    if (!is_point(a)) {
        double width = a.high - a.low;
        bool peaks = width >= SHORT_OF_PI;
        bool dips = peaks;
        // An end cannot be further from an extreme than this, which spares most of the calls below.
        if (!peaks && greater(-wave.low, wave.high) >= 1 - width * width) {
            bool is_sine = plan->formula->rule == RULE_SINE;
            bool rises_first = (is_sine ? cos(a.low) : -sin(a.low)) > 0;
            bool rises_last = (is_sine ? cos(a.high) : -sin(a.high)) > 0;
            peaks = rises_first && !rises_last;
            dips = !rises_first && rises_last;
        }
        Segment top;
        budget_widen(&plan->budget, greater(-a.low, a.high), 0, 1, &top.low, &top.high);
        if (peaks || dips) {
            envelope_add_range(&wave, dips ? -top.high : envelope_finite_low(&wave),
                               peaks ? top.high : envelope_finite_high(&wave));
        }
    }
    envelope_join(plan->dtype, result, &wave);
}

static void add_tangent(const MapPlan *plan, Segment a, Envelope *result) {
    if (!is_point(a) && (a.high - a.low >= SHORT_OF_PI || tan(a.low) > tan(a.high)))
        envelope_add_range(result, -0x1p63, 0x1p63); // no double lies nearer to a pole
    else
        add_corners(plan, a, (Segment){0, 0}, result);
}

static void add_power(const MapPlan *plan, Segment a, Segment b, Envelope *result) {
    if (!signbit(a.low) || isnan(a.low) || is_point(b)) {
        add_corners(plan, a, b, result);
        return;
    }
    // A negative base gives NaN, except at whole exponents, where the sign alternates.
    bool has_whole = ceil(b.low) <= b.high;
    if (!is_special(a.low)) {
        result->flags |= MAY_NAN;
        if (!has_whole)
            return;
        b = (Segment){ceil(b.low), floor(b.high)};
        if (is_point(b)) {
            add_corners(plan, a, b, result);
            return;
        }
    }
    Envelope size = envelope_of_flags(0);
    add_corners(plan, magnitudes(a), b, &size);
    envelope_join(plan->dtype, result, &size);
    if (has_whole) {
        envelope_add_range(result, -envelope_greatest(&size), -envelope_least(&size));
        result->flags |= size.flags & MAY_PLUS_ZERO ? MAY_MINUS_ZERO : 0U;
    }
}

static void add_modulo(const MapPlan *plan, Segment a, Segment b, Envelope *result) {
    Segment dividend = magnitudes(a);
    Segment divisor = magnitudes(b);
    // Monotone for as long as the quotient stays the same.
    if (is_special(a.low) || is_special(b.low) || (is_point(a) && is_point(b)) ||
        (dividend.high < 0x1p50 * divisor.low &&
         floor(dividend.low / divisor.high * (1 - 0x1p-51)) ==
             floor(dividend.high / divisor.low * (1 + 0x1p-51)))) {
        add_corners(plan, a, b, result);
        return;
    }
    double bound = lesser(dividend.high, divisor.high);
    envelope_add_range(result, a.low < 0 ? -bound : 0.0, a.low < 0 ? -0.0 : bound);
}

static void add_pair(const MapPlan *plan, Segment a, Segment b, Envelope *result) {
    switch (plan->formula->rule) {
    case RULE_CORNERS:
        add_corners(plan, a, b, result);
        break;
    case RULE_EQUALITY:
        add_equality(plan, a, b, result);
        break;
    case RULE_SINE:
    case RULE_COSINE:
        add_wave(plan, a, result);
        break;
    case RULE_TANGENT:
        add_tangent(plan, a, result);
        break;
    case RULE_POWER:
        add_power(plan, a, b, result);
        break;
    case RULE_MODULO:
        add_modulo(plan, a, b, result);
        break;
    case RULE_EXTREME:
        add_corners(plan, a, b, result);
        result->flags |= a.low == 0 && b.low == 0 ? envelope_flag(a.low) | envelope_flag(b.low) : 0;
        break;
    case RULE_UNSET:
    case RULE_NEAR:
    case RULE_ABOUT:
    case RULE_POINTS:
        if (is_point(a) && is_point(b))
            add_corners(plan, a, b, result);
        else
            *result = envelope_anything(plan->dtype);
        break;
    }
}

// An FMA may add a product that lies beyond the range of doubles. Its envelope cannot hold such a
// value, but shows it by reaching both the end of the range and the special value past it.
static void add_unrounded_product(const Envelope *term, bool negated, Envelope *sum) {
    if (!envelope_has_finite(sum))
        return;
    bool above = term->high == DBL_MAX && term->flags & MAY_PLUS_INF;
    bool below = term->low == -DBL_MAX && term->flags & MAY_MINUS_INF;
    if (above || below) {
        envelope_add_range(sum, (negated ? above : below) ? -DBL_MAX : envelope_finite_low(sum),
                           (negated ? below : above) ? DBL_MAX : envelope_finite_high(sum));
    }
    if (term->flags & MAY_ZERO && envelope_has_interval(term)) {
        sum->flags |= sum->low < 0 && sum->high >= -DBL_TRUE_MIN ? MAY_MINUS_ZERO : 0U;
        sum->flags |= sum->high > 0 && sum->low <= DBL_TRUE_MIN ? MAY_PLUS_ZERO : 0U;
    }
}

// Most operands are one segment as they stand.
static inline bool as_segment(const Envelope *envelope, Segment *segment) {
    if (envelope->flags == 0) {
        *segment = (Segment){envelope->low, envelope->high};
        return greater(envelope->low, -envelope->high) > 0;
    }
    double zero = envelope->flags == MAY_PLUS_ZERO ? 0.0 : -0.0;
    *segment = (Segment){zero, zero};
    return !envelope_has_interval(envelope) &&
           (envelope->flags == MAY_PLUS_ZERO || envelope->flags == MAY_MINUS_ZERO);
}

static void add_all_pairs(const MapPlan *plan, const Envelope *a, const Envelope *b,
                          Envelope *result) {
    Segments first;
    Segments second;
    split(plan, a, true, &first);
    if (plan->formula->arity == 2) {
        split(plan, b, false, &second);
    } else {
        second.count = 0;
        push(&second, 0, 0);
    }
    for (int i = 0; i < first.count; i++)
        for (int j = 0; j < second.count; j++)
            add_pair(plan, first.items[i], second.items[j], result);
}

// Masks, padding and relu make zeros and comparisons common. Where one corner of two segments
// decides those, this gives what all corners would.
static inline bool decide_by_one_corner(const MapPlan *plan, Segment a, Segment b,
                                        Envelope *result) {
    const Formula *formula = plan->formula;
    if (formula->predicate) {
        if (formula->arity == 2 && a.low <= b.high && b.low <= a.high &&
            !(is_point(a) && is_point(b)))
            return false;
        bool holds = formula->in_double(a.low, b.low) != 0;
        *result = envelope_integers(holds, holds);
        return true;
    }
    bool is_product = plan->shortcut == SHORTCUT_MULTIPLY || plan->exact_product;
    bool gives_zero = is_product && formula->arity == 2
                          ? a.low == 0 || b.low == 0
                          : is_addition(plan) && a.low == 0 && b.low == 0;
    if (gives_zero)
        *result = envelope_of_real(formula->in_double(a.low, b.low));
    return gives_zero;
}

Envelope map_monotone(const MapPlan *plan, const Envelope *a, const Envelope *b) {
    const Formula *formula = plan->formula;
    if (plan->propagates_nan && (envelope_is_nan(a) || envelope_is_nan(b)))
        return envelope_of_flags(MAY_NAN);
    Envelope result = envelope_of_flags(0);
    Segment first;
    Segment second = {0, 0};
    if (as_segment(a, &first) && (formula->arity == 1 || as_segment(b, &second)) &&
        (is_point(first) || (formula->turn_count == 0 && formula->rule != RULE_POWER))) {
        if (decide_by_one_corner(plan, first, second, &result))
            return result;
        add_pair(plan, first, second, &result);
    } else {
        add_all_pairs(plan, a, b, &result);
    }
    if (plan->formula->predicate)
        return envelope_integers(!(result.flags & MAY_ZERO), envelope_has_interval(&result));
    if (plan->dtype != DTYPE_F64) {
        envelope_add_rounded(plan->dtype, &result);
    } else if (is_addition(plan)) {
        add_unrounded_product(a, false, &result);
        add_unrounded_product(b, plan->shortcut == SHORTCUT_SUBTRACT, &result);
    }
    return result;
}
