// Input sets on which the envelope of a long sum is narrow.
//
// The worst-case error of thousands of terms hides a lost tail or a narrow accumulator. On terms
// that sum exactly in any order, or of which only a few count, the same bound is tight. It is sound
// on any input, so a correct kernel stays inside.
#pragma once

#include "ir/graph.h"

// Whether some element is a sum of so many terms that sharp inputs tell more than its own do.
bool graph_has_long_sums(const Graph *graph);

// How many sets there are for this graph, the most telling first.
int sharp_set_count(const Graph *graph);
// Fills a set, and says in a few words what it holds. Masks, indices and the infinities of the
// graph's own values stay, and so does the range of each input.
const char *sharp_set_fill(const Graph *graph, int index, uint64_t seed, void *set, Arena *arena);
