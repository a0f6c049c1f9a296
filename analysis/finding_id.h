// Decides which repros are one finding: those that one repair would mend. That is, they have the
// same cause, and within it the same site, as narrowly as the evidence names one.
//
// A site is told from the repro alone, and not from the lowerings that the compiler used for it.
// Those change between releases, and a finding must keep its id and its marks through them.
#pragma once

#include "analysis/diagnose.h"
#include "db/repro.h"

// Adds the ids, the pattern and the graph's text to the repro of a minimized case. Repros of one
// fault get one finding id, on any machine.
void finding_id_assign(Repro *repro, const Diagnosis *diagnosis, const bool *wild, Arena *arena);

// Fused reductions share the code that stores their results, whichever ops lead to them. Gives the
// one that may have written out of bounds in this case, or NO_NODE.
int finding_overrunning_reduction(const Diagnosis *diagnosis);
// The same ids for a fault in a user's own code, which no graph holds. `site` says where it is.
void finding_id_assign_by_site(Repro *repro, const char *site, Arena *arena);
