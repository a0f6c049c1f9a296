// Draws the input sets of a search (fuzz/inputs/search.h). Each function rewrites the inputs that
// have a range in a set that holds the graph's own values, and keeps them within that range.
//
// The `peak` of a set is the largest magnitude among those inputs, integers aside.
#pragma once

#include "fuzz/inputs/ranges.h"

#include <float.h>

typedef struct {
    const Graph *graph;
    const InputRanges *ranges;
    Random *random;
} InputDrawer;

// New values in some arrangement, up to that magnitude.
void inputs_draw(const InputDrawer *drawer, double peak, void *set);
// The values of `source`, times a factor.
void inputs_scale(const InputDrawer *drawer, const void *source, double factor, void *set);
// The values of `source`, with a few of them moved.
void inputs_nudge(const InputDrawer *drawer, const void *source, void *set);
// Puts in NaN or an infinity where the range is the dtype's own, or a label that is ignored.
void inputs_add_special(const InputDrawer *drawer, void *set);
// That of a set with NaN or an infinity, so that any finite one is milder.
#define SPECIAL_PEAK DBL_MAX
double inputs_peak(const InputDrawer *drawer, const void *set);
