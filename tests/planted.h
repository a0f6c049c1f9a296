// Faults to plant in the built-in compiler's kernel source, for tests and benchmarks. They are
// numbered from 0.
#pragma once

#include "ir/arena.h"

#include <stdbool.h>

extern const int PLANTED_COUNT;

const char *planted_name(int fault);
// Whether the source has a place for it.
bool planted_fits(int fault, const char *source);
// The source with the fault in every such place.
const char *planted_apply(int fault, const char *source, Arena *arena);
