// Decides which repros are one finding.
#pragma once

#include "analysis/diagnose.h"
#include "db/repro.h"

// Adds the ids, the pattern and the graph's text to the repro of a minimized case. Repros of one
// fault get one finding id, on any machine.
void finding_id_assign(Repro *repro, const Diagnosis *diagnosis, const bool *wild, Arena *arena);

// Fused reductions share the code that stores their results, whichever ops lead to them. Gives the
// one that may have written out of bounds in this case, or NO_NODE.
int finding_overrunning_reduction(const Diagnosis *diagnosis);
