// Adds nodes to a graph: call graph_new, add them, then graph_finish. Each node is validated and
// lowered to steps as it is added, and a refused one leaves the graph as it was.
#pragma once

#include "ir/graph.h"

// These give the new node's index, or NO_NODE with the reason. With a NULL name, one is made up.
int graph_add_input(Graph *graph, const char *name, const Input *input, Error *error);
int graph_add_call(Graph *graph, const char *name, const Call *call, Error *error);
// Checks an input's shape, layout and size, so that a caller can ask before it allocates the data.
bool graph_check_input(const Graph *graph, const Input *input, Error *error);
// Drops the nodes from `node_count` on, from a graph that is not finished.
void graph_truncate(Graph *graph, int node_count);
bool graph_finish(Graph *graph, const int *outputs, int output_count, Error *error);
