// Random values, and random envelopes with a known member, for the tests of the oracle.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/random.h"
#include "oracle/envelope/envelope.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef enum {
    STYLE_NORMAL,
    STYLE_WHOLE,
    STYLE_NEAR_ONE,
    STYLE_ANY_SIZE,
    STYLE_HUGE,
    STYLE_TINY,
    STYLE_ROOT_OF_LIMIT,
    STYLE_SPECIAL,
    STYLE_COUNT
} Style;

static inline double draw_unrounded(Random *random, DType dtype, Style style) {
    const DTypeInfo *info = &DTYPES[dtype];
    const double specials[] = {0,          1,      2,    0.5,      M_PI_2,         M_PI,
                               88.7,       709.78, 1e-3, HUGE_VAL, info->smallest, info->largest,
                               (double)NAN};
    double sign = random_chance(random, 0.5) ? 1 : -1;
    switch (style) {
    case STYLE_NORMAL:
        return 3 * random_normal(random);
    case STYLE_WHOLE:
        return sign * random_below(random, 6);
    case STYLE_NEAR_ONE:
        return sign * (1 + ldexp((double)random_between(random, -4, 4), -info->precision));
    case STYLE_ANY_SIZE:
        return sign *
               ldexp(1 + random_unit(random),
                     (int)random_between(random, ilogb(info->smallest), ilogb(info->largest)));
    case STYLE_HUGE:
        return sign * info->largest * random_unit(random);
    case STYLE_TINY:
        return sign * info->smallest *
               random_below(random, random_chance(random, 0.5) ? 5 : 1 << 26);
    case STYLE_ROOT_OF_LIMIT:
        return random_normal(random) *
               sqrt(random_chance(random, 0.5) ? info->largest : info->smallest);
    default:
        return sign * specials[random_below(random, COUNT_OF(specials))];
    }
}

static inline double draw_styled(Random *random, DType dtype, Style style) {
    return dtype_round(dtype, draw_unrounded(random, dtype, style));
}

static inline double draw_value(Random *random, DType dtype) {
    return draw_styled(random, dtype, (Style)random_below(random, STYLE_COUNT));
}

// An envelope that holds `member`: alone, among its neighbours, or among far values.
static inline Envelope draw_envelope_around(Random *random, DType dtype, double member) {
    Envelope envelope = envelope_of_real(member);
    int kind = random_below(random, 4);
    if (kind == 1 && isfinite(member)) {
        double width = ldexp(fabs(member), -random_below(random, DTYPES[dtype].precision));
        envelope_add_range(&envelope, dtype_round(dtype, member - width * random_unit(random)),
                           dtype_round(dtype, member + width * random_unit(random)));
    }
    for (int i = 1; i < kind; i++)
        envelope_add(&envelope, draw_value(random, dtype));
    return envelope;
}

static inline bool holds(const Envelope *envelope, double value) {
    return envelope_contains(DTYPE_F64, envelope, (Cell){.f = value});
}

#define ENVELOPE_FORMAT "{%a, %a, flags %u}"
#define ENVELOPE_FIELDS(envelope) (envelope).low, (envelope).high, (envelope).flags
