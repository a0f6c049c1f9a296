// Several envelopes side by side, in the vector types of GCC and Clang. A comparison of vectors
// gives a mask: all ones in each lane where it holds.
#pragma once

#include "ir/base/multiversion.h"
#include "oracle/envelope/envelope.h"

enum { LANE_COUNT = 4 };

typedef double Reals __attribute__((vector_size(LANE_COUNT * sizeof(double))));
typedef uint64_t Bits __attribute__((vector_size(LANE_COUNT * sizeof(uint64_t))));
typedef Bits Mask;

typedef struct {
    Reals low, high;
    Bits flags;
} Lanes;

#define WHERE(comparison) ((Mask)(comparison))
#define SIGN_BIT (UINT64_C(1) << 63)

IN_LOOP Reals all_of(double value) { return (Reals){value, value, value, value}; }
IN_LOOP Bits pick_bits(Mask mask, Bits a, Bits b) { return (a & mask) | (b & ~mask); }
IN_LOOP Reals pick(Mask mask, Reals a, Reals b) { return (Reals)pick_bits(mask, (Bits)a, (Bits)b); }
IN_LOOP Reals lesser_of(Reals a, Reals b) { return pick(WHERE(a < b), a, b); }
IN_LOOP Reals greater_of(Reals a, Reals b) { return pick(WHERE(a > b), a, b); }
IN_LOOP Reals magnitude_of(Reals x) { return (Reals)((Bits)x & ~SIGN_BIT); }

// Past `count`, the lanes repeat the last element.
IN_LOOP int64_t lane_index(int64_t start, int lane, int64_t count) {
    return start + lane < count ? start + lane : count - 1;
}

IN_LOOP Lanes lanes_load(const Envelope *x, int64_t start, int64_t count) {
    const Envelope *a = x + start, *b = x + lane_index(start, 1, count);
    const Envelope *c = x + lane_index(start, 2, count), *d = x + lane_index(start, 3, count);
    return (Lanes){{a->low, b->low, c->low, d->low},
                   {a->high, b->high, c->high, d->high},
                   {a->flags, b->flags, c->flags, d->flags}};
}

IN_LOOP void lanes_store(Envelope *x, int64_t start, int64_t count, Lanes lanes) {
#pragma GCC unroll 4
    for (int i = 0; i < LANE_COUNT; i++)
        x[lane_index(start, i, count)] =
            (Envelope){.low = lanes.low[i], .high = lanes.high[i], (unsigned)lanes.flags[i]};
}

// The rest are as their namesakes in envelope.h.

IN_LOOP Mask has(Lanes x, unsigned flags) { return WHERE((x.flags & flags) != 0); }
IN_LOOP Mask has_interval(Lanes x) { return WHERE(x.low <= x.high); }
IN_LOOP Mask is_nan(Lanes x) { return WHERE(x.flags == MAY_NAN) & ~has_interval(x); }

IN_LOOP Reals finite_low(Lanes x) {
    return pick(has(x, MAY_ZERO) & WHERE(x.low > 0), all_of(0), x.low);
}

IN_LOOP Reals finite_high(Lanes x) {
    return pick(has(x, MAY_ZERO) & WHERE(x.high < 0), all_of(0), x.high);
}

IN_LOOP Reals least(Lanes x) {
    return pick(has(x, MAY_MINUS_INF), all_of(-HUGE_VAL), finite_low(x));
}

IN_LOOP Reals greatest(Lanes x) {
    return pick(has(x, MAY_PLUS_INF), all_of(HUGE_VAL), finite_high(x));
}
