// A route is a construct of PyTorch's that a call goes through, written `y = add(a, b) via
// foreach`. It changes what the compiler sees, and never what the call means: so the evaluator and
// the oracle know nothing of routes, and other targets ignore them.
#pragma once

#include "ir/graph.h"

extern const char *const ROUTE_NAMES[ROUTE_COUNT];

// ROUTE_NONE if there is no such route.
Route route_find(const char *name);
// Whether the node, which has been lowered, means the same by that route. If not, says why.
bool route_fits(const Graph *graph, const Node *node, Route route, Error *error);
// The first that a call of the graph takes, or ROUTE_NONE.
Route graph_route(const Graph *graph);
bool graph_has_route(const Graph *graph, Route route);
