#include "oracle/envelope/vector_loops.h"

#include "ir/base/arena.h"
#include "oracle/envelope/lanes.h"

#include <string.h>

IN_LOOP Mask spans_zero(Lanes x) { return WHERE(x.low < 0) & WHERE(x.high > 0); }
IN_LOOP Mask may_be_positive(Lanes x) { return WHERE(x.high > 0) | has(x, MAY_PLUS_ZERO); }
IN_LOOP Mask may_be_negative(Lanes x) { return WHERE(x.low < 0) | has(x, MAY_MINUS_ZERO); }

// The interval of `x` where the mask holds, and none elsewhere.
IN_LOOP Lanes with_interval_if(Mask mask, Lanes x, Bits flags) {
    return (Lanes){pick(mask, x.low, all_of(HUGE_VAL)), pick(mask, x.high, all_of(-HUGE_VAL)),
                   flags};
}

_Static_assert(MAY_MINUS_INF == 2 * MAY_PLUS_INF && MAY_MINUS_ZERO == 2 * MAY_PLUS_ZERO,
               "a shift changes the sign of a flag");

IN_LOOP Lanes negate(Lanes x) {
    const uint64_t plus = MAY_PLUS_INF | MAY_PLUS_ZERO;
    return (Lanes){-x.high, -x.low,
                   (x.flags & MAY_NAN) | (x.flags & plus) << 1 | (x.flags >> 1 & plus)};
}

IN_LOOP Lanes negate_if(Mask mask, Lanes x) {
    return (Lanes){pick(mask, -x.high, x.low), pick(mask, -x.low, x.high)};
}

// The range in which rounding to a dtype only drops bits of a double's fraction.
typedef struct {
    double least, largest;
    uint64_t dropped, last_kept; // masks of those bits and of the next; both 0 for f64
    uint64_t rounds;             // all ones, or 0 for f64
} Format;

static inline Format format_of(DType dtype) {
    const DTypeInfo *info = &DTYPES[dtype];
    uint64_t unit = UINT64_C(1) << (DBL_MANT_DIG - info->precision);
    uint64_t rounds = dtype == DTYPE_F64 ? 0 : UINT64_MAX;
    // Nearer to the ends of f64, the residue of a product may underflow, or its neighbour overflow.
    return (Format){greater(info->smallest_normal, 0x1p-899), lesser(info->largest, 0x1p1023),
                    unit - 1, unit & rounds, rounds};
}

IN_LOOP Mask is_within(Format format, Lanes x) {
    Reals a = magnitude_of(x.low), b = magnitude_of(x.high);
    return WHERE(a >= format.least) & WHERE(b >= format.least) & WHERE(a <= format.largest) &
           WHERE(b <= format.largest);
}

// To nearest even. Whatever lies outside the format's range gives nonsense.
IN_LOOP Reals round_to(Format format, Reals x) {
    Mask is_odd = WHERE(((Bits)x & format.last_kept) != 0);
    return (Reals)(((Bits)x + format.dropped / 2 - is_odd) & ~format.dropped);
}

IN_LOOP Lanes add_rounded(Format format, Lanes x) {
    return (Lanes){lesser_of(x.low, round_to(format, x.low)),
                   greater_of(x.high, round_to(format, x.high)),
                   x.flags | (spans_zero(x) & MAY_ZERO)};
}

// `x` is the result before rounding, wherever the operands are finite and `is_plain` holds. Which
// zeros an f64 interval across zero reaches depends on what underflows.
IN_LOOP Lanes conclude(Format format, Lanes a, Lanes b, Lanes x, Mask is_plain) {
    Mask is_inside = is_within(format, x) & (format.rounds | ~spans_zero(x));
    Mask is_decided = is_plain & WHERE(((a.flags | b.flags) & MAY_NONFINITE) == 0) &
                      (is_inside | ~has_interval(x));
    Lanes rounded = add_rounded(format, x);
    Mask gives_nan = is_nan(a) | is_nan(b);
    return with_interval_if(
        is_decided & has_interval(x), rounded,
        pick_bits(is_decided, rounded.flags, (gives_nan & MAY_NAN) | (~gives_nan & UNDECIDED)));
}

// As map_sum_as_f32: of the two doubles around an inexact sum, the odd one is never on a tie.
IN_LOOP Reals round_sum(Format format, Reals a, Reals b) {
    Reals sum = a + b, b_part = sum - a, lost = (a - (sum - b_part)) + (b - b_part);
    Bits odd = ((Bits)sum - (((Bits)lost ^ (Bits)sum) >> 63)) | 1;
    return round_to(format, pick(WHERE(lost != 0) & format.rounds, (Reals)odd, sum));
}

IN_LOOP Lanes add(Format format, Lanes a, Lanes b) {
    Lanes x = {finite_low(a) + finite_low(b), finite_high(a) + finite_high(b)};
    Mask is_zero = WHERE(x.low == 0) & WHERE(x.high == 0),
         is_plain = is_zero | is_within(format, x);
    x.low = lesser_of(x.low, round_sum(format, finite_low(a), finite_low(b)));
    x.high = greater_of(x.high, round_sum(format, finite_high(a), finite_high(b)));
    Bits zeros = ((a.flags | b.flags | has_interval(a)) & MAY_PLUS_ZERO) |
                 (a.flags & b.flags & MAY_MINUS_ZERO);
    return conclude(format, a, b, with_interval_if(~is_zero, x, zeros & is_zero), is_plain);
}

// Those of a product or quotient with a zero of `a`.
IN_LOOP Bits zeros_from(Lanes a, Lanes b) {
    return ((may_be_positive(b) & a.flags) | (may_be_negative(b) & negate(a).flags)) & MAY_ZERO;
}

IN_LOOP Lanes as_product(Lanes a, Lanes b, Lanes ends) {
    return with_interval_if(has_interval(a) & has_interval(b), ends,
                            zeros_from(a, b) | zeros_from(b, a));
}

IN_LOOP Lanes hull(Reals w, Reals x, Reals y, Reals z) {
    return (Lanes){lesser_of(lesser_of(w, x), lesser_of(y, z)),
                   greater_of(greater_of(w, x), greater_of(y, z))};
}

IN_LOOP Lanes multiply(Format format, Lanes a, Lanes b) {
    Lanes ends = hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
    return conclude(format, a, b, as_product(a, b, ends), ~(Mask){0});
}

IN_LOOP Lanes divide(Format format, Lanes a, Lanes b) {
    Lanes ends = hull(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
    return conclude(format, a, b, as_product(a, b, ends), WHERE(b.flags == 0) & ~spans_zero(b));
}

// What rounding the product to a double has lost.
IN_LOOP Reals residue(Reals a, Reals b) {
    Reals lost = a * b;
#pragma GCC unroll 4
    for (int i = 0; i < LANE_COUNT; i++)
        lost[i] = fma(a[i], b[i], -lost[i]);
    return lost;
}

// With the doubles on both sides of each end. Adding a mask takes one from the bits.
IN_LOOP Lanes multiply_exactly(Format format, Lanes a, Lanes b) {
    Mask a_is_negative = WHERE(a.low < 0), b_is_negative = WHERE(b.low < 0);
    Lanes p = negate_if(a_is_negative, a), q = negate_if(b_is_negative, b);
    Lanes size = {(Reals)((Bits)(p.low * q.low) + WHERE(residue(p.low, q.low) < 0)),
                  (Reals)((Bits)(p.high * q.high) - WHERE(residue(p.high, q.high) > 0))};
    Mask is_plain = ~(has_interval(a) & has_interval(b)) |
                    (~spans_zero(a) & ~spans_zero(b) & is_within(format, size));
    return conclude(format, a, b, as_product(a, b, negate_if(a_is_negative ^ b_is_negative, size)),
                    is_plain);
}

// A bool's envelope, whose ends are integers.
IN_LOOP Lanes of_truth(Mask may_fail, Mask may_hold) {
    return (Lanes){(Reals)(~may_fail & 1), (Reals)(may_hold & 1)};
}

IN_LOOP Mask may_be_unordered(Lanes a, Lanes b) { return has(a, MAY_NAN) | has(b, MAY_NAN); }

IN_LOOP Lanes is_less(Lanes a, Lanes b) {
    return of_truth(may_be_unordered(a, b) | WHERE(greatest(a) >= least(b)),
                    WHERE(least(a) < greatest(b)));
}

IN_LOOP Lanes is_at_most(Lanes a, Lanes b) {
    return of_truth(may_be_unordered(a, b) | WHERE(greatest(a) > least(b)),
                    ~is_nan(a) & ~is_nan(b) & WHERE(least(a) <= greatest(b)));
}

IN_LOOP Mask may_be_equal(Lanes a, Lanes b) {
    return WHERE(greater_of(a.low, b.low) <= lesser_of(a.high, b.high)) |
           (has(a, MAY_ZERO) & has(b, MAY_ZERO)) | WHERE((a.flags & b.flags & MAY_INF) != 0);
}

IN_LOOP Mask may_differ(Lanes a, Lanes b) {
    return may_be_unordered(a, b) | WHERE(least(a) != greatest(b)) | WHERE(greatest(a) != least(b));
}

// As map_extreme: whatever either may be, unless it is certainly below the other.
IN_LOOP Lanes maximum(Lanes a, Lanes b) {
    Reals floor = greater_of(least(a), least(b));
    Lanes x = {
        greater_of(lesser_of(a.low, b.low), pick(WHERE(floor == 0), all_of(DBL_TRUE_MIN), floor)),
        greater_of(a.high, b.high)};
    Bits kept = MAY_NAN | MAY_PLUS_INF | (WHERE(floor <= 0) & MAY_ZERO) |
                (WHERE(floor == -HUGE_VAL) & MAY_MINUS_INF);
    Mask gives_nan = is_nan(a) | is_nan(b);
    return with_interval_if(has_interval(x) & ~gives_nan, x,
                            (a.flags | b.flags) & kept & (~gives_nan | MAY_NAN));
}

IN_LOOP Lanes narrow(Format format, Lanes x) {
    Lanes rounded = add_rounded(format, x);
    Mask is_decided = ~has_interval(x) | is_within(format, x);
    return with_interval_if(has_interval(x), rounded,
                            (is_decided & rounded.flags) | (~is_decided & UNDECIDED));
}

#define LOOP(name, expression)                                                                     \
    MULTIVERSIONED static void name(DType dtype, const Envelope *first, const Envelope *second,    \
                                    int64_t count, Envelope *result) {                             \
        const Format format = format_of(dtype);                                                    \
        for (int64_t i = 0; i < count; i += LANE_COUNT) {                                          \
            Lanes a = lanes_load(first, i, count), b = lanes_load(second, i, count);               \
            (void)format, (void)b;                                                                 \
            lanes_store(result, i, count, expression);                                             \
        }                                                                                          \
    }

LOOP(add_loop, add(format, a, b))
LOOP(sub_loop, add(format, a, negate(b)))
LOOP(mul_loop, multiply(format, a, b))
LOOP(exact_mul_loop, multiply_exactly(format, a, b))
LOOP(div_loop, divide(format, a, b))
LOOP(maximum_loop, maximum(a, b))
LOOP(minimum_loop, negate(maximum(negate(a), negate(b))))
LOOP(lt_loop, is_less(a, b))
LOOP(le_loop, is_at_most(a, b))
LOOP(eq_loop, of_truth(may_differ(a, b), may_be_equal(a, b)))
LOOP(ne_loop, of_truth(may_be_equal(a, b), may_differ(a, b)))
LOOP(isnan_loop, of_truth(~is_nan(a), has(a, MAY_NAN)))
LOOP(narrow_loop, narrow(format, a))

EnvelopeLoop *vector_loop_for(const char *formula, bool exact_product) {
    static const struct {
        const char *formula;
        EnvelopeLoop *loop;
    } LOOPS[] = {
        {"add", add_loop},         {"sub", sub_loop},         {"mul", mul_loop},
        {"div", div_loop},         {"lt", lt_loop},           {"le", le_loop},
        {"eq", eq_loop},           {"ne", ne_loop},           {"isnan", isnan_loop},
        {"maximum", maximum_loop}, {"minimum", minimum_loop},
    };
    for (int i = 0; i < COUNT_OF(LOOPS); i++)
        if (strcmp(LOOPS[i].formula, formula) == 0)
            return exact_product ? exact_mul_loop : LOOPS[i].loop;
    return NULL;
}

void vector_add_rounded(DType dtype, const Envelope *x, int64_t count, Envelope *result) {
    narrow_loop(dtype, x, x, count, result);
}

MULTIVERSIONED static void reals_loop(const Cell *values, int64_t count, Envelope *result) {
    for (int64_t i = 0; i < count; i += LANE_COUNT) {
        Reals x = {values[i].f, values[lane_index(i, 1, count)].f,
                   values[lane_index(i, 2, count)].f, values[lane_index(i, 3, count)].f};
        Bits plus =
            (WHERE(x == 0) & MAY_PLUS_ZERO) | (WHERE(magnitude_of(x) == HUGE_VAL) & MAY_PLUS_INF);
        Bits flags = plus << ((Bits)x >> 63) | (~WHERE(magnitude_of(x) >= 0) & MAY_NAN);
        lanes_store(result, i, count, with_interval_if(WHERE(flags == 0), (Lanes){x, x}, flags));
    }
}

void vector_of_reals(const Cell *values, int64_t count, Envelope *result) {
    reals_loop(values, count, result);
}
