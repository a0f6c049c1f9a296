// Judges the values that depend on a framework-only op, which have no envelope.
//
// Their reference is the band: the framework's own f64 run, and a few more with the inputs and
// intermediates perturbed. A handful of samples bounds nothing, so a side is blamed only if the
// other is inside a generous band and it is far outside, and the sides are cleared only if both are
// as near to the runs as those are to each other.
#pragma once

#include "oracle/difference.h"

// Whether every run gave this observation, in the shape that eager did.
bool band_covers(const Result *band, int count, int observation, const Observed *eager);

typedef enum {
    BAND_HOLDS_BOTH,
    BAND_ILL_CONDITIONED, // a side is outside, but not far, or the runs differ grossly themselves
    BAND_BLAMES_FUSED,
    BAND_BLAMES_EAGER,
    BAND_CANNOT_TELL,
} BandOpinion;

static inline bool band_blames(BandOpinion opinion) {
    return opinion == BAND_BLAMES_FUSED || opinion == BAND_BLAMES_EAGER;
}

// For an element in which the sides differ.
BandOpinion band_opinion(const Result *band, int count, int observation, int64_t element,
                         Scale *scale, double largest_input, Cell eager, Cell fused);
