// Follows marked elements forward through a graph's steps, to every element that depends on one.
#pragma once

#include "ir/evaluate.h"

// `marks` has an entry for each step: NULL, or a byte for each element. Fills in those that follow
// from the ones given. `evaluation` is bound to the case, and gives the positions of gathers.
void dependence_spread(const Graph *graph, Evaluation *evaluation, uint8_t **marks, Arena *arena);
