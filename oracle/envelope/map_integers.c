// The envelope of an integer formula. Operands are uncertain only downstream of floats, so nearly
// every element takes the first branch of map_integers.
#include "oracle/envelope/map.h"

// Up to this many values of each operand, every pair is tried.
enum { FEW_VALUES = 8 };

static int64_t apply(const Formula *formula, DType dtype, int64_t a, int64_t b) {
    int64_t value = formula->in_integers(a, b, DTYPES[dtype].size * 8);
    return dtype_wrap(formula->predicate ? DTYPE_BOOL : dtype, value);
}

static void include(Envelope *envelope, int64_t value) {
    envelope->min = value < envelope->min ? value : envelope->min;
    envelope->max = value > envelope->max ? value : envelope->max;
}

static uint64_t span(const Envelope *envelope) {
    return (uint64_t)envelope->max - (uint64_t)envelope->min;
}

static Envelope enumerate(const Formula *formula, DType dtype, const Envelope *a,
                          const Envelope *b) {
    Envelope result = envelope_integers(INT64_MAX, INT64_MIN);
    for (int i = 0; i <= (int)span(a); i++)
        for (int j = 0; j <= (int)span(b); j++)
            include(&result, apply(formula, dtype, a->min + i, b->min + j));
    return result;
}

// The ends of an operand's negative, zero and positive parts.
enum { MAX_CORNERS = 5 };
static int corners(const Envelope *envelope, int64_t *values) {
    int count = 0;
    values[count++] = envelope->min;
    values[count++] = envelope->max;
    for (int64_t value = -1; value <= 1; value++)
        if (envelope->min < value && value < envelope->max)
            values[count++] = value;
    return count;
}

// Not wrapped into the dtype.
static Envelope at_corners(const Formula *formula, const Envelope *a, const Envelope *b) {
    int64_t as[MAX_CORNERS];
    int64_t bs[MAX_CORNERS];
    int a_count = corners(a, as);
    int b_count = corners(b, bs);
    Envelope result = envelope_integers(INT64_MAX, INT64_MIN);
    for (int i = 0; i < a_count; i++)
        for (int j = 0; j < b_count; j++)
            include(&result, formula->in_integers(as[i], bs[j], 64));
    return result;
}

static bool fits(const Envelope *envelope, DType dtype) {
    return envelope->min >= DTYPES[dtype].min && envelope->max <= DTYPES[dtype].max;
}

Envelope map_integers(const Formula *formula, DType dtype, const Envelope *a, const Envelope *b) {
    if (a->min == a->max && b->min == b->max) {
        int64_t value = apply(formula, dtype, a->min, b->min);
        return envelope_integers(value, value);
    }
    if (span(a) < FEW_VALUES && span(b) < FEW_VALUES)
        return enumerate(formula, dtype, a, b);
    DType result_dtype = formula->predicate ? DTYPE_BOOL : dtype;
    bool cannot_overflow = formula->predicate || (fits(a, DTYPE_I32) && fits(b, DTYPE_I32));
    if (formula->rule == RULE_EXTREME || (formula->rule == RULE_CORNERS && cannot_overflow) ||
        (formula->rule == RULE_EQUALITY && (a->max < b->min || b->max < a->min))) {
        Envelope result = at_corners(formula, a, b);
        if (fits(&result, result_dtype))
            return result;
    }
    return envelope_anything(result_dtype);
}
