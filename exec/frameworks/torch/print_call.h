// Spells names, literals and the call of one node as Python. print_function.h makes functions of
// them.
#pragma once

#include "ir/graph.h"

// Stands for a device in code that runs on two: the name of a global that holds the present one.
#define DEVICE_VARIABLE "device"

typedef struct {
    const char *device; // "cpu", "cuda" or DEVICE_VARIABLE
    // For a band: every float dtype becomes float64, and each rounded value passes through
    // nudge(tensor, dtype) or nudge_(tensor, dtype), which the worker supplies.
    bool widened;
} PythonStyle;

// The node's own name where that is safe, and otherwise one that no node can have.
const char *python_name(const Graph *graph, int node, Arena *arena);
// A literal for a number, None, or a list of integers.
const char *python_literal(const Arg *arg, Arena *arena);
// The expression for a PythonStyle's device.
const char *python_device(const char *device, Arena *arena);
// Adds an item to a list with commas, which may be "".
const char *python_append(const char *list, const char *item, Arena *arena);

typedef struct {
    const Graph *graph;
    PythonStyle style;
    Arena *arena;
} Speller;

// The node's call in PyTorch, and one of its arguments.
const char *python_call(const Speller *speller, const Node *node);
const char *python_argument(const Speller *speller, const Node *user, int index);
// `function` is "nudge" or "nudge_".
const char *python_nudged(const Speller *speller, const char *function, const char *value,
                          DType dtype);
