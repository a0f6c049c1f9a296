// Turns what has been compiled into graphs that hold what has not: pairs of ops, one feeding the
// other. By chance alone a given pair of common ops takes thousands of graphs to come up.
#pragma once

#include "gen/gen.h"

typedef struct Pairs Pairs;

Pairs *pairs_new(const GenOptions *options, Arena *arena);
// Ticks off those of a graph that has been compiled.
void pairs_note(Pairs *pairs, const Graph *graph);
// Chains of pairs that are still open, the commonest ops first. They count as ticked off from then
// on. NULL if it failed this time, and for good once every pair has had its turn.
Graph *pairs_draw_graph(Pairs *pairs, Random *random, Arena *arena);
