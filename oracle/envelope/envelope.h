// An envelope: the set of values that a correct implementation may give for one element.
//
// For a floating dtype it is an interval of nonzero finite values, which may be empty, and a flag
// for each of NaN, the infinities and the zeros. The interval may span zero without holding it, and
// may hold values that the dtype cannot, because an implementation may keep an intermediate result
// in a wider type. For integers and bool it is an interval that is never empty.
//
// oracle/envelope/propagate.h computes the envelopes of a graph.
#pragma once

#include "ir/dtype.h"

#include <float.h>
#include <math.h>

enum {
    MAY_NAN = 1,
    MAY_PLUS_INF = 2,
    MAY_MINUS_INF = 4,
    MAY_PLUS_ZERO = 8,
    MAY_MINUS_ZERO = 16,
    MAY_INF = MAY_PLUS_INF | MAY_MINUS_INF,
    MAY_ZERO = MAY_PLUS_ZERO | MAY_MINUS_ZERO,
    MAY_NONFINITE = MAY_NAN | MAY_INF,
};

typedef struct {
    union {
        struct {
            double low, high; // finite and nonzero, or +Inf and -Inf if there is no interval
        };
        struct {
            int64_t min, max;
        };
    };
    unsigned flags;
} Envelope;

// For any dtype.

Envelope envelope_anything(DType dtype);
bool envelope_contains(DType dtype, const Envelope *envelope, Cell value);
// Whether it holds one value only. Every NaN counts as the same value.
bool envelope_is_single(DType dtype, const Envelope *envelope);
// One of its values.
Cell envelope_member(DType dtype, const Envelope *envelope);
void envelope_join(DType dtype, Envelope *envelope, const Envelope *other);
// What is left once the element is stored in memory, where nothing wider than the dtype fits.
Envelope envelope_stored(DType dtype, const Envelope *envelope);

typedef struct {
    char text[160];
} EnvelopeText;
// The stored envelope, for people: "[0.99999994, 1.0000001] or nan", "-0.0 or 0.0", "anything".
EnvelopeText envelope_text(DType dtype, const Envelope *envelope);

static inline Envelope envelope_integers(int64_t min, int64_t max) {
    return (Envelope){.min = min, .max = max};
}

// For floating dtypes.

// Unlike fmin and fmax these compile to one instruction. Neither operand may be NaN.
static inline double lesser(double a, double b) { return a < b ? a : b; }
static inline double greater(double a, double b) { return a > b ? a : b; }

static inline Envelope envelope_of_flags(unsigned flags) {
    return (Envelope){.low = HUGE_VAL, .high = -HUGE_VAL, .flags = flags};
}

static inline bool envelope_has_interval(const Envelope *envelope) {
    return envelope->low <= envelope->high;
}

static inline bool envelope_has_finite(const Envelope *envelope) {
    return envelope_has_interval(envelope) || (envelope->flags & MAY_ZERO) != 0;
}

static inline bool envelope_is_nan(const Envelope *envelope) {
    return envelope->flags == MAY_NAN && !envelope_has_interval(envelope);
}

// The flag that stands for a value, or 0 if it belongs in the interval.
static inline unsigned envelope_flag(double value) {
    if (fabs(value) <= DBL_MAX)
        return value != 0 ? 0 : signbit(value) ? MAY_MINUS_ZERO : MAY_PLUS_ZERO;
    return isnan(value) ? MAY_NAN : value < 0 ? MAY_MINUS_INF : MAY_PLUS_INF;
}

static inline void envelope_add(Envelope *envelope, double value) {
    unsigned flag = envelope_flag(value);
    envelope->flags |= flag;
    if (flag == 0) {
        envelope->low = lesser(envelope->low, value);
        envelope->high = greater(envelope->high, value);
    }
}

static inline Envelope envelope_of_real(double value) {
    unsigned flag = envelope_flag(value);
    return flag ? envelope_of_flags(flag) : (Envelope){.low = value, .high = value};
}

static inline Envelope envelope_of(DType dtype, Cell value) {
    return dtype_is_float(dtype) ? envelope_of_real(value.f) : envelope_integers(value.i, value.i);
}

// The least and the greatest finite member, zeros included; +Inf and -Inf if there is none.
static inline double envelope_finite_low(const Envelope *envelope) {
    return envelope->flags & MAY_ZERO ? lesser(envelope->low, 0) : envelope->low;
}

static inline double envelope_finite_high(const Envelope *envelope) {
    return envelope->flags & MAY_ZERO ? greater(envelope->high, 0) : envelope->high;
}

// The least and the greatest member other than NaN; +Inf and -Inf if there is none.
static inline double envelope_least(const Envelope *envelope) {
    return envelope->flags & MAY_MINUS_INF ? -HUGE_VAL : envelope_finite_low(envelope);
}

static inline double envelope_greatest(const Envelope *envelope) {
    return envelope->flags & MAY_PLUS_INF ? HUGE_VAL : envelope_finite_high(envelope);
}

// Adds both ends, which may be infinite, and every value between them.
void envelope_add_range(Envelope *envelope, double low, double high);
// Adds what each member rounds to in the dtype, and keeps the members themselves.
void envelope_add_rounded(DType dtype, Envelope *envelope);
// Drops the members outside [low, high], and NaN.
Envelope envelope_clip(const Envelope *envelope, double low, double high);
