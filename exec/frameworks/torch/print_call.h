// Spells the call of one node in PyTorch. print_function.h makes functions of them.
#pragma once

#include "exec/frameworks/python_text.h"

typedef struct {
    const Graph *graph;
    PythonStyle style;
    Arena *arena;
    // An argument to spell otherwise, or NULL.
    const Arg *replaced;
    const char *replacement;
} Speller;

// The node's call in PyTorch, and one of its arguments.
const char *python_call(const Speller *speller, const Node *node);
const char *python_argument(const Speller *speller, const Node *user, int index);
// `function` is "nudge" or "nudge_".
const char *python_nudged(const Speller *speller, const char *function, const char *value,
                          DType dtype);
