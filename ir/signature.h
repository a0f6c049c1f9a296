// Signatures: reading a row's, and holding a call to it. Private to ir/.
#pragma once

#include "ir/graph.h"

// Fills in op->params. A malformed signature is a mistake in the table, and aborts.
void signature_read(Op *op, Arena *arena);

// Checks the kind of each argument and brings it to one form (a single integer for a list becomes
// a list), with its lists copied into the graph's arena.
bool signature_bind(const Graph *graph, Call *call, Error *error);
