// The arguments of one call to a graph's function, laid out in one block of memory: each input
// buffer on a 64-byte boundary, as an allocator would place it, with guard bytes on both sides.
#pragma once

#include "ir/graph.h"

#include <jansson.h>

enum { JUDGED_CALL = -1 };

typedef struct {
    const Graph *graph;
    bool widened;    // floating buffers hold f64
    Input *inputs;   // by node, as this call declares them
    size_t *offsets; // by node, for an input with a buffer of its own
    size_t size;     // a multiple of 64
} Arguments;

// `call` is JUDGED_CALL or the number of an earlier one.
Arguments arguments_plan(const Graph *graph, int call, bool widened, Arena *arena);
// For the worker. The caller owns the result.
json_t *arguments_describe(const Arguments *arguments, Arena *arena);

bool arguments_own_buffer(const Arguments *arguments, int node);
// The input that owns the buffer in which this one lies.
int arguments_owner(const Arguments *arguments, int node);
// Whether a tensor is a fresh contiguous one, rather than a view of a flat buffer.
bool arguments_is_plain(const Arguments *arguments, int node);
DType arguments_dtype(const Arguments *arguments, int node);

// Writes the block for an input set.
// With no `set`, takes the graph's own values.
void arguments_fill(const Arguments *arguments, const void *set, uint8_t *block);
// An earlier call has no data of its own: each of its buffers is filled with one value.
Cell arguments_filler(const Arguments *arguments, int node);
void arguments_fill_earlier(const Arguments *arguments, uint8_t *block);
// The input next to which a guard byte has changed, or NO_NODE.
int arguments_find_overrun(const Arguments *arguments, const uint8_t *block);
