// All that the reducer knows of a failure: its caller tests the candidates.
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
    // What eager gives for a node that ir/eval/evaluate.h cannot compute, or only slowly, as dense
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
