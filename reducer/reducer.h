// Shrinks a failing graph, knowing only a predicate.
//
// A compile costs thousands of runs, so candidates go to the predicate in batches, and the
// simplest one that still fails wins. Candidates that differ from the present graph only in their
// values share its graph_structure_hash, and the predicate runs those without a compile.
#pragma once

#include "ir/graph.h"

typedef struct {
    bool fails;      // in the same way as the original
    int observation; // where, or -1
    int64_t element; // or -1
} Outcome;

typedef struct {
    void *context;
    // False ends the reduction, which still gives the best graph so far.
    bool (*test)(void *context, const Graph *const *candidates, int count, Outcome *outcomes);
    // What eager gives for a node that ir/evaluate.h cannot compute, or only slowly, as dense
    // row-major elements. NULL, as the function or its result, if nothing can.
    const void *(*opaque_value)(void *context, const Graph *graph, int node, Arena *arena);
    int batch_size; // the most candidates of new structure in one call
    int max_rounds; // the most calls with such candidates; 0 for no limit
    // Of the candidates that differ only in their values, for a failure that makes even those cost
    // a compile. 0 is the default.
    int max_value_candidates;
    // False for an op that the target cannot run. May be NULL.
    bool (*can_run)(void *context, const Op *op);
} Predicate;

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

// The same ops with every dimension as near to `size` as they allow, and none longer than it was.
// Inputs are sliced at random places. NULL if that is not valid. It may borrow the original's data.
Graph *reduce_to_size(const Graph *graph, int64_t size, Random *random, Arena *arena);

// One fault has many spellings. Swaps each op of a reduced graph for the simplest ones of its
// family, in one batch, and marks those that the failure survives. `wild` has an entry for each
// node. At least one op stays unmarked.
void reduce_find_wildcards(const Graph *graph, const Predicate *predicate, bool *wild);
