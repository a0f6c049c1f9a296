// Smaller shapes for a graph, without a predicate.
#pragma once

#include "ir/graph.h"

// The same ops with every dimension as near to `size` as they allow, and none longer than it was.
// Inputs are sliced at random places. NULL if that is not valid. It may borrow the original's data.
Graph *reduce_to_size(const Graph *graph, int64_t size, Random *random, Arena *arena);
