// Moves input sets into frames and results out of them, and checks the guard bytes.
#pragma once

#include "exec/fused/plan.h"
#include "ir/result.h"

// Everything but the inputs is filled with this, so a kernel never reads what an earlier run left.
enum { GUARD_BYTE = 0xa5 };

void frames_fill(const Plan *plan, const char *sets, int count, char *frames);
// Copies what the graph's caller sees. A frame whose guards were written gives RUN_DIED.
void frames_collect(const Plan *plan, const char *frames, int count, Arena *arena, Result *results);
