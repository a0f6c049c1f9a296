// Semantic features of a case: what stands in for code coverage in the search.
#pragma once

#include "ir/graph.h"

enum { MAX_FEATURES = 4096 };

typedef struct {
    int count;
    uint32_t hashes[MAX_FEATURES];
    // There are too many pairs of ops to keep a graph for each, so those steer only the choice of
    // what to compile.
    int pair_count;
    uint32_t pairs[MAX_FEATURES];
} Features;

// Evaluates the graph on its own values.
void features_collect(const Graph *graph, Arena *arena, Features *features);
