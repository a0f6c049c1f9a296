// Puts a judged case into words and numbers: a Repro.
#pragma once

#include "analysis/diagnose.h"
#include "db/repro.h"

// All that one case says about itself. `diagnosis` is NULL if it does not diverge. The ids, the
// pattern and the graph's text are left for analysis/finding_id.h.
Repro describe_case(const Target *target, const Trial *trial, const Diagnosis *diagnosis,
                    Arena *arena);

// Sentences on what the verdict does not cover. The caller owns the array.
json_t *describe_unchecked(const Trial *trial);
void repro_release(Repro *repro);
