// Prints a graph as Python, from the spellings in the op table. The worker runs this text and the
// exported script holds it. Only table text, numbers and checked names reach it.
//
// It defines f(inputs...), which is what gets compiled, and returns a tuple. A graph with rows that
// run outside the compiled function also gets after(results, inputs...), which takes what f
// returned. The last of the two returns the graph's outputs.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

// Stands for a device in code that runs on two: the name of a global that holds the present one.
#define DEVICE_VARIABLE "device"

typedef struct {
    const char *device; // "cpu", "cuda" or DEVICE_VARIABLE
    // For a band: every float dtype becomes float64, and each rounded value passes through
    // nudge(tensor, dtype) or nudge_(tensor, dtype), which the worker supplies.
    bool widened;
} PythonStyle;

void python_print_functions(const Graph *graph, PythonStyle style, Arena *arena, FILE *file);
char *python_functions(const Graph *graph, PythonStyle style, Arena *arena);

// The node's own name where that is safe, and otherwise one that no node can have.
const char *python_name(const Graph *graph, int node, Arena *arena);
// A literal for a number, None, or a list of integers.
const char *python_literal(const Arg *arg, Arena *arena);

// The expression for a PythonStyle's device.
const char *python_device(const char *device, Arena *arena);

// Whether a band nudges the node's result.
bool python_rounds_result(const Graph *graph, const Node *node);
bool python_has_after(const Graph *graph);
bool python_requires_grad(const Graph *graph, int node);
