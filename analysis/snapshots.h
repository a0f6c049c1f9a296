// The values that a graph's nodes really had on one side, and subgraphs that are fed with
// them. A write in place gives a node a new value, so each snapshot has a time: the number of the
// first node that can read it.
#pragma once

#include "analysis/gradient_flow.h"
#include "analysis/trial.h"

typedef struct Snapshots Snapshots;

// Starts with none. An input needs none until it is written to.
Snapshots *snapshots_new(const Graph *graph, Arena *arena);
// For what a node gave as it ran. NULL is passed over.
void snapshots_add_result(Snapshots *snapshots, int node, const Observed *value);
// Takes them all, by running a copy of the graph that returns every value. On the fused side that
// costs a compile, and may change what is fused. If the copy fails to run there are none. NULL if
// the target is unusable. With a `flow`, it takes the gradient of each value too.
Snapshots *snapshots_take(Executor *side, const Graph *graph, const GradientFlow *flow,
                          Arena *arena, Error *error);

// What a node gave as it ran, or NULL.
const Observed *snapshots_result(const Snapshots *snapshots, int node);
// The node and its producers up to `depth` ops back, with inputs that hold the real values and
// strides. It borrows those. NULL if one is not known, or if the subgraph is not valid by itself.
Graph *snapshots_cut(const Snapshots *snapshots, int node, int depth, Arena *arena);

// The gradient that reached a node, or NULL.
const Observed *snapshots_gradient(const Snapshots *snapshots, int node);
// The ops that read these values, fed with the gradients that really reached them. It returns the
// gradient of each value. NULL as for snapshots_cut.
Graph *snapshots_cut_backward(const Snapshots *snapshots, const int *values, int count,
                              Arena *arena);
