// Makes and changes graphs, and draws input sets for them. Every result is valid, finished, free
// of doubtful nodes and dead ones, accepted by eager on its own values, and a function of the
// random state alone.
#pragma once

#include "ir/graph.h"

typedef struct {
    const bool *ops; // by Op.index: which may be used. NULL allows all
    DTypeSet dtypes; // for inputs and casts; masks and indices are brought in any case
    // Framework-only ops, gradients, autocast, scalar inputs, dynamic shapes and earlier calls.
    bool for_framework;
    int op_count;     // typical ops in a graph; 0 means 10
    int64_t elements; // typical elements in a tensor; 0 means 256
} GenOptions;

// All of these give NULL when the options leave no way to do it; that is rare otherwise.

Graph *gen_graph(const GenOptions *options, Random *random, Arena *arena);
// A graph around one op, or around one that feeds a second (which may be NULL).
Graph *gen_small_graph(const GenOptions *options, const Op *first, const Op *second, Random *random,
                       Arena *arena);
// The result may borrow input data from its parents.
Graph *gen_mutate(const GenOptions *options, const Graph *graph, Random *random, Arena *arena);
Graph *gen_crossover(const GenOptions *options, const Graph *first, const Graph *second,
                     Random *random, Arena *arena);

// Fills `count` input sets that lie one after another. The first holds the graph's own values, and
// the others differ from it and from each other. They keep to the inputs' domains.
void gen_input_sets(const Graph *graph, Random *random, int count, void *sets);

// What a graph exercises besides its ops and dtypes, for reports of what a campaign reached.
typedef uint32_t Traits;
extern const char *const TRAIT_NAMES[]; // "transposed input", "write through a view", ...
extern const int TRAIT_COUNT;
Traits graph_traits(const Graph *graph);
