// Faults to plant in the built-in compiler's kernel source, for tests and benchmarks. They are
// numbered from 0.
#pragma once

#include "ir/base/arena.h"

#include <stdbool.h>

// Those from PLANTED_COUNT up to PLANTED_TOTAL need native:ptx.
extern const int PLANTED_COUNT, PLANTED_TOTAL;

const char *planted_name(int fault);
// Whether the source has a place for it.
bool planted_fits(int fault, const char *source);
// The source with the fault in every such place.
const char *planted_apply(int fault, const char *source, Arena *arena);
