// Judges the values that depend on a framework-only op, which have no envelope.
//
// Their reference is the band: the framework's own f64 run, and a few more with the inputs and
// intermediates perturbed. A handful of samples bounds nothing, so this errs towards acquittal.
// Only gross differences are judged, and a side is at fault only if the other is inside a generous
// band and it is far outside.
#pragma once

#include "oracle/difference.h"

// Whether every run gave this observation, in the shape that eager did.
bool band_covers(const Result *band, int count, int observation, const Observed *eager);
// For an element in which the sides differ grossly: a verdict from miscompile to unexplained.
Verdict band_verdict(const Result *band, int count, int observation, int64_t element,
                     Yardstick *yardstick, double largest_input, Cell eager, Cell fused);
