// Draws the input sets of a hunt (fuzz/inputs/search.h). Each function rewrites the inputs that
// have a range in a set that holds the graph's own values, and keeps them within that range.
//
// The `peak` of a set is the largest magnitude among those inputs, integers aside.
#pragma once

#include "fuzz/inputs/ranges.h"

typedef struct {
    const Graph *graph;
    const InputRanges *ranges;
    Random *random;
} Bait;

// New values in some arrangement, up to that magnitude.
void bait_draw(const Bait *bait, double peak, void *set);
// The values of `source`, times a factor.
void bait_scale(const Bait *bait, const void *source, double factor, void *set);
// The values of `source`, with a few of them moved.
void bait_nudge(const Bait *bait, const void *source, void *set);
double bait_peak(const Bait *bait, const void *set);
