// The graph computed in long double, with no rounding between steps and no rewrite: what the
// program would give if its dtypes were as wide as can be. Only explanations use it, so it is
// written to be plain rather than fast, and no verdict rests on it.
#pragma once

#include "oracle/envelope/propagate.h"

// The values of step `target` and of all that it depends on, indexed by step, for the inputs that
// `propagation` is bound to. The other entries are NULL. The step may not be opaque. Integers are
// exact.
long double **long_double_evaluate(const Graph *graph, Propagation *propagation, Ref target,
                                   Arena *arena);
