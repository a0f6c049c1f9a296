// Looks inside a diverging case by running the graph cut off at one node after another.
#pragma once

#include "fuzz/trial.h"
#include "oracle/explain.h"

// An entry for each node, or NULL on error. In a long graph only some nodes are probed, closing in
// on the first in which the sides differ.
Probe *probe_case(Lab *lab, const Trial *trial, Arena *arena, Error *error);

// The node and its producers up to `depth` ops back, with inputs that hold what eager really gave
// there. NULL where those values are not known.
Graph *probe_cut(const Trial *trial, const Probe *probes, int node, int depth, Arena *arena);
