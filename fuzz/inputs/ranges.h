// Which inputs of a graph a search may change, and between which values.
#pragma once

#include "ir/graph.h"

typedef struct {
    int node;
    double low, high; // finite, both included, and values of the input's dtype
} InputRange;

typedef struct {
    int count;
    InputRange *items;
} InputRanges;

// Each text is `LOW,HIGH` or `NAME=LOW,HIGH`. One without a name is for every input that is not a
// weight, and with no text at all those get the whole range of their dtype.
bool ranges_read(const Graph *graph, const char *const *texts, int text_count, Arena *arena,
                 InputRanges *ranges, Error *error);
// "x in [-1.0, 1.0], mask in [0, 1]".
const char *ranges_text(const Graph *graph, const InputRanges *ranges, Arena *arena);
