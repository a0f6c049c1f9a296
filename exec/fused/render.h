// Turns a plan into kernel source, which is both CUDA and C once the prelude stands before it.
//
// The text is regular: one statement a line, and each value is a line
// `const TYPE vN = EXPRESSION; // WHAT`, where WHAT is a formula's name, load, cast, fma and so on.
#pragma once

#include "exec/fused/plan.h"

extern const char EMBEDDED_PRELUDE_CUH[];

char *render_kernels(const Plan *plan, Arena *arena);
