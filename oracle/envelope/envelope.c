#include "oracle/envelope/envelope.h"

#include "ir/text.h"

#include <stdio.h>
#include <string.h>

Envelope envelope_anything(DType dtype) {
    if (dtype_is_float(dtype))
        return (Envelope){.low = -DBL_MAX, .high = DBL_MAX, .flags = MAY_NONFINITE | MAY_ZERO};
    return envelope_integers(DTYPES[dtype].min, DTYPES[dtype].max);
}

bool envelope_contains(DType dtype, const Envelope *envelope, Cell value) {
    if (!dtype_is_float(dtype))
        return envelope->min <= value.i && value.i <= envelope->max;
    unsigned flag = envelope_flag(value.f);
    if (flag != 0)
        return (envelope->flags & flag) != 0;
    return envelope->low <= value.f && value.f <= envelope->high;
}

bool envelope_is_single(DType dtype, const Envelope *envelope) {
    if (!dtype_is_float(dtype))
        return envelope->min == envelope->max;
    if (envelope_has_interval(envelope))
        return envelope->flags == 0 && envelope->low == envelope->high;
    return (envelope->flags & (envelope->flags - 1)) == 0;
}

// In the order in which they are printed.
static const struct {
    unsigned flag;
    double value;
} SPECIALS[] = {
    {MAY_MINUS_ZERO, -0.0},   {MAY_PLUS_ZERO, 0.0},   {MAY_MINUS_INF, -HUGE_VAL},
    {MAY_PLUS_INF, HUGE_VAL}, {MAY_NAN, (double)NAN},
};

Cell envelope_member(DType dtype, const Envelope *envelope) {
    if (!dtype_is_float(dtype))
        return (Cell){.i = envelope->min};
    for (int i = 0; i < COUNT_OF(SPECIALS); i++)
        if (envelope->flags & SPECIALS[i].flag)
            return (Cell){.f = SPECIALS[i].value};
    return (Cell){.f = envelope->low};
}

void envelope_join(DType dtype, Envelope *envelope, const Envelope *other) {
    if (dtype_is_float(dtype)) {
        envelope->low = lesser(envelope->low, other->low);
        envelope->high = greater(envelope->high, other->high);
        envelope->flags |= other->flags;
    } else {
        envelope->min = other->min < envelope->min ? other->min : envelope->min;
        envelope->max = other->max > envelope->max ? other->max : envelope->max;
    }
}

void envelope_add_range(Envelope *envelope, double low, double high) {
    envelope_add(envelope, low);
    envelope_add(envelope, high);
    if (low == high)
        return;
    // Next to zero lie values too small for a double, which round to the zero on their side.
    if (low < 0 && high >= 0) {
        envelope->flags |= MAY_MINUS_ZERO;
        envelope_add(envelope, -DBL_TRUE_MIN);
    }
    if (low <= 0 && high > 0) {
        envelope->flags |= MAY_PLUS_ZERO;
        envelope_add(envelope, DBL_TRUE_MIN);
    }
    if (low == -HUGE_VAL)
        envelope_add(envelope, -DBL_MAX);
    if (high == HUGE_VAL)
        envelope_add(envelope, DBL_MAX);
}

void envelope_add_rounded(DType dtype, Envelope *envelope) {
    if (dtype == DTYPE_F64 || !envelope_has_interval(envelope))
        return;
    double low = envelope->low;
    double high = envelope->high;
    envelope_add(envelope, dtype_round_inline(dtype, low));
    if (high != low)
        envelope_add(envelope, dtype_round_inline(dtype, high));
    if (low < 0 && high > 0)
        envelope->flags |= MAY_ZERO;
}

Envelope envelope_clip(const Envelope *envelope, double low, double high) {
    unsigned kept = (low <= 0 && high >= 0 ? MAY_ZERO : 0U) |
                    (low == -HUGE_VAL ? MAY_MINUS_INF : 0U) |
                    (high == HUGE_VAL ? MAY_PLUS_INF : 0U);
    Envelope result = {
        .low = greater(envelope->low, low == 0 ? DBL_TRUE_MIN : low),
        .high = lesser(envelope->high, high == 0 ? -DBL_TRUE_MIN : high),
        .flags = envelope->flags & kept,
    };
    return envelope_has_interval(&result) ? result : envelope_of_flags(result.flags);
}

// The least finite nonzero value of the dtype that is not below `value`, or +Inf.
static double next_stored(DType dtype, double value) {
    const DTypeInfo *info = &DTYPES[dtype];
    if (value < -info->largest)
        return -info->largest;
    Cell binade = {.f = value};
    binade.i &= (Cell){.f = HUGE_VAL}.i; // the exponent alone
    double spacing =
        greater(binade.f / (double)(INT64_C(1) << (info->precision - 1)), info->smallest);
    double result = ceil(value / spacing) * spacing;
    return result == 0 ? info->smallest : result > info->largest ? HUGE_VAL : result;
}

Envelope envelope_stored(DType dtype, const Envelope *envelope) {
    if (!dtype_is_float(dtype) || dtype == DTYPE_F64 || !envelope_has_interval(envelope))
        return *envelope;
    Envelope result = {.low = next_stored(dtype, envelope->low),
                       .high = -next_stored(dtype, -envelope->high),
                       .flags = envelope->flags};
    return envelope_has_interval(&result) ? result : envelope_of_flags(result.flags);
}

static void append_range(EnvelopeText *text, DType dtype, Cell low, Cell high) {
    size_t used = strlen(text->text);
    const char *separator = used > 0 ? " or " : "";
    if (low.i == high.i) {
        snprintf(text->text + used, sizeof text->text - used, "%s%s", separator,
                 number_text(dtype, low).text);
    } else {
        snprintf(text->text + used, sizeof text->text - used, "%s[%s, %s]", separator,
                 number_text(dtype, low).text, number_text(dtype, high).text);
    }
}

// Moves the zeros that touch the interval into it, so that "[1e-45, 2] or 0.0" reads "[0.0, 2]".
static void absorb_zeros(DType dtype, Envelope *envelope) {
    double smallest = DTYPES[dtype].smallest;
    if (envelope->low < 0 && envelope->high > 0) {
        envelope->flags &= ~(unsigned)MAY_ZERO;
    } else if (envelope->low == smallest && envelope->flags & MAY_PLUS_ZERO) {
        envelope->low = 0.0;
        envelope->flags &= ~(unsigned)MAY_PLUS_ZERO;
    } else if (envelope->high == -smallest && envelope->flags & MAY_MINUS_ZERO) {
        envelope->high = -0.0;
        envelope->flags &= ~(unsigned)MAY_MINUS_ZERO;
    }
}

EnvelopeText envelope_text(DType dtype, const Envelope *envelope) {
    EnvelopeText text = {""};
    if (!dtype_is_float(dtype)) {
        append_range(&text, dtype, (Cell){.i = envelope->min}, (Cell){.i = envelope->max});
        return text;
    }
    Envelope stored = envelope_stored(dtype, envelope);
    double largest = DTYPES[dtype].largest;
    if (stored.flags == (MAY_NONFINITE | MAY_ZERO) && stored.low == -largest &&
        stored.high == largest)
        return (EnvelopeText){"anything"};
    if (envelope_has_interval(&stored)) {
        absorb_zeros(dtype, &stored);
        append_range(&text, dtype, (Cell){.f = stored.low}, (Cell){.f = stored.high});
    }
    for (int i = 0; i < COUNT_OF(SPECIALS); i++) {
        if (stored.flags & SPECIALS[i].flag) {
            Cell value = {.f = SPECIALS[i].value};
            append_range(&text, dtype, value, value);
        }
    }
    return text;
}
