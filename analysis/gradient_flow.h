// Which values of a graph the gradient of its backward pass flows through.
#pragma once

#include "ir/graph.h"

typedef struct {
    const Graph *graph;
    int output, seed; // the nodes that every gradient names
    bool *carries;    // by node
} GradientFlow;

bool graph_has_gradients(const Graph *graph);
// NULL if there is no backward pass or more than one, or if it meets a write through a view.
const GradientFlow *gradient_flow_find(const Graph *graph, Arena *arena);
// The node whose value `reader` sees under the name of `operand`: the last that wrote to it in
// place.
int value_read_by(const Graph *graph, int operand, int reader);
// Whether `reader` passes a gradient back to `value`.
bool gradient_flow_passes(const GradientFlow *flow, int reader, int value);
