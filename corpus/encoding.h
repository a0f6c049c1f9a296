// A unit: a graph as the bytes that libFuzzer keeps. It is the graph's text with every input zero,
// a NUL, and then the real values as an input set, which is several times smaller and quicker to
// read than text. Units live only in memory; the database holds plain text.
#pragma once

#include "ir/graph.h"

// Gives the size, or 0 if it does not fit. The graph must not borrow from `unit`.
size_t corpus_encode(const Graph *graph, uint8_t *unit, size_t capacity, Arena *arena);
// NULL for bytes that are no unit. The graph borrows nothing from them.
Graph *corpus_decode(const uint8_t *unit, size_t size, Arena *arena);
