// What the Python of all frameworks has in common: names, literals, and how a graph is called.
#pragma once

#include "ir/graph.h"

// Stands for a device in code that runs on two: the name of a global that holds the present one.
#define DEVICE_VARIABLE "device"

typedef struct {
    const char *device; // "cpu", "cuda" or DEVICE_VARIABLE
    // For a band: every float dtype becomes float64, and each rounded value passes through
    // nudge(tensor, dtype) or nudge_(tensor, dtype), which the worker supplies.
    bool widened;
    bool ignores_routes;
} PythonStyle;

// The node's own name where that is safe, and otherwise one that no node can have.
const char *python_name(const Graph *graph, int node, Arena *arena);
// A literal for a number, None, or a list of integers.
const char *python_literal(const Arg *arg, Arena *arena);
// The expression for a PythonStyle's device.
const char *python_device(const char *device, Arena *arena);
// Adds an item to a list with commas, which may be "".
const char *python_append(const char *list, const char *item, Arena *arena);

// Whether a band nudges the node's result.
bool python_rounds_result(const Graph *graph, const Node *node);

// A row that runs outside the compiled function differentiates its first operand by its second.
enum { DIFFERENTIATED = 0, VARIABLE = 1, SEED = 2 };
bool is_outside_operand(const Graph *graph, int node, int param);
// Whether there are such rows, which go in a function after().
bool python_has_after(const Graph *graph);
bool python_requires_grad(const Graph *graph, int node);
