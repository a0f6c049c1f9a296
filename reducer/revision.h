// A revision: a copy of a graph whose inputs, calls, settings and earlier calls a pass may change
// at will, with no checks until it is built. The derived fields of its nodes stay the original's.
#pragma once

#include "ir/graph.h"

typedef struct {
    Graph graph;
    bool *dropped; // by node
    int output_count;
    int *outputs; // has room for every node besides
} Revision;

Revision *revision_new(const Graph *graph, Arena *arena);
// NULL if it is not valid. The graph has no dead nodes, and its inputs keep to their domains. It
// lives in the revision's arena and borrows the original's data.
Graph *revision_build(const Revision *revision);
// Only lowers the nodes, in `arena`, and reads no data. False if one is refused, or has become
// empty or doubtful.
bool revision_is_sound(const Revision *revision, Arena *arena);

// During a reduction a node keeps its name, so names carry a change over to another graph.
int node_named(const Graph *graph, const char *name);
static inline bool node_is_tensor_input(const Node *node) {
    return node_is_input(node) && !node->input.is_scalar;
}

const int32_t *positions_of(const Layout *layout, Arena *arena);
void *elements_at(DType dtype, const void *elements, const int32_t *positions, int64_t count,
                  Arena *arena);
// The elements of a tensor input, dense.
void *input_elements(const Graph *graph, int node, Arena *arena);
// Gives an input a buffer of its own that holds these dense elements at the places of its layout.
void *input_set_elements(Input *input, const void *elements, Arena *arena);
// The smallest layout of `shape` that is of the same kind: the same order of dimensions, and gaps,
// repeats and an offset where `layout` has them.
Layout layout_resize(const Layout *layout, const Shape *shape);
