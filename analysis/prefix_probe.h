// Looks inside a diverging case by running the graph cut off at one node after another. Unlike
// returning every value, that keeps the fusion of everything before the node.
//
// Probes come as an entry for each node. NULL or false means that the target is unusable.
#pragma once

#include "analysis/snapshots.h"
#include "oracle/explain.h"

// The most ops that probe_case is meant for.
enum { MOST_PROBED_OPS = 24 };

// Probes every op that the diverging value depends on, in one compile.
Probe *probe_case(Runner *runner, const Trial *trial, Arena *arena, Error *error);
// For a longer or a large graph: closes in on the first op in which the sides differ grossly, and
// then on the first in which they differ at all, one compile at a time. `gross` gets the former, or
// NO_NODE. Its operands are probed too.
Probe *probe_by_halves(Runner *runner, const Trial *trial, int *gross, Arena *arena, Error *error);

// One side of the probes.
Snapshots *probe_snapshots(const Graph *graph, const Probe *probes, bool fused, Arena *arena);
