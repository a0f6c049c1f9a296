// Shrinks a failing graph, knowing only a predicate.
//
// A compile costs thousands of runs, so candidates go to the predicate in batches, and the
// simplest one that still fails wins. Candidates that differ from the present graph only in their
// values share its graph_structure_hash, and the predicate runs those without a compile.
#pragma once

#include "reducer/predicate.h"

typedef struct {
    const Graph *graph; // borrows nothing from the original
    Outcome outcome;
    int rounds, candidates; // of new structure: calls, and graphs in them
} Reduction;

// `outcome` is that of the original, which must fail. The result goes in `arena`.
Reduction reduce_graph(const Graph *graph, Outcome outcome, const Predicate *predicate,
                       Arena *arena);

// Candidates have marked names. This gives one its own names back, for keeping it. It borrows from
// the candidate.
const Graph *reduce_restore_names(const Graph *candidate, Arena *arena);

// One fault has many spellings. Swaps each op of a reduced graph for the simplest ones of its
// family, in one batch, and marks those that the failure survives. `wild` has an entry for each
// node. At least one op stays unmarked.
void reduce_find_wildcards(const Graph *graph, const Predicate *predicate, bool *wild);
