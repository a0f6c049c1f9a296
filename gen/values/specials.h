// Single values at which arithmetic changes its behaviour, for each dtype.
#pragma once

#include "ir/base/random.h"
#include "ir/dtype.h"

// Prime, so that stepping through the list at different rates meets every pair
// (gen/values/values.c).
enum { CORE_SPECIAL_COUNT = 23 };

// The values that every op should meet in every combination: zeros, limits, Inf, NaN, shift widths.
void specials_core(DType dtype, Cell specials[CORE_SPECIAL_COUNT]);
// A finite value of either sign where some function overflows, underflows, saturates or wraps.
Cell specials_edge(DType dtype, Random *random);
// A magnitude for a whole tensor of a floating dtype, mostly one at which sums, squares or
// products leave its range.
double specials_scale(DType dtype, Random *random);
// The finite value `steps` representable values further from zero.
double specials_neighbour(DType dtype, double value, int steps);
