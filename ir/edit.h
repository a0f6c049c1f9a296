// Editing a graph by copying it. Start a copy, then for each node of the source in order either
// copy it, skip it, or add something else to `graph` and put that in `map`; then finish.
#pragma once

#include "ir/graph.h"

typedef struct {
    const Graph *source;
    Graph *graph;
    int *map; // for each node of the source, what stands for it in `graph`, or NO_NODE
} Edit;

// The new graph has the source's limits and settings, and borrows its input data.
Edit edit_start(const Graph *source, Arena *arena);
// The call of a source node with its operands mapped, ready to be changed and added. False if an
// operand has no stand-in.
bool edit_map_call(const Edit *edit, int node, Call *call);
// Copies one node, under its old name where that is free. False if it is not valid any more.
bool edit_copy(Edit *edit, int node, Error *error);
// Finishes with the given nodes of the new graph as outputs or, when `outputs` is NULL, with those
// of the source that have a stand-in. Earlier calls that are still valid are kept. NULL on failure.
Graph *edit_finish(Edit *edit, const int *outputs, int output_count, Error *error);

// A copy that returns the given nodes (NULL: the same ones), without the nodes that neither they
// nor a write to an input need. `map`, unless NULL, gets each node's new index or NO_NODE.
Graph *graph_prune(const Graph *source, const int *outputs, int output_count, Arena *arena,
                   int *map);
// A copy that ends at `node` and returns it, pruned: what the graph had computed by then.
Graph *graph_prefix(const Graph *source, int node, Arena *arena);
// A copy that borrows nothing, input data included.
Graph *graph_clone(const Graph *source, Arena *arena);
