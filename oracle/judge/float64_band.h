// Judges the values that have no envelope: gradients, and what depends on a framework-only op.
//
// Their reference is the band: the framework's own f64 run, and a few more with the inputs and
// intermediates perturbed. A handful of samples bounds nothing, so a side is blamed only if the
// other is inside a generous band and it is far outside, and the sides are cleared only if both are
// as near to the runs as those are to each other.
#pragma once

#include "oracle/judge/compare.h"

// Whether every run gave this observation, in the shape that eager did.
bool band_covers(const Result *band, int count, int observation, const Observed *eager);
// A compiled backward pass feeds zeros into the other outputs that are differentiated, and zero
// times Inf is NaN where eager computes nothing. Says whether that may reach this observation.
bool band_may_add_nan(const Graph *graph, int observation);
// Judges the differences of an observation that has no envelope.
void band_compare(const Judge *judge, Comparison *comparison, Differences *found);
