// Builds a graph from its text one line at a time, for a caller that tries a line and goes by the
// answer. Messages give the cause without a place. Everything lives in the graph's arena.
#pragma once

#include "ir/graph.h"

typedef struct LineReader LineReader;

LineReader *line_reader_new(Graph *graph);
// Adds `NAME = CALL`, or `NAME = DECLARATION` with no values: those are the `size` bytes at `data`,
// which the graph borrows. Gives the node, or NO_NODE. A name may be given only once, even if its
// node has since been truncated away.
int line_reader_add(LineReader *reader, const char *line, const void *data, size_t size,
                    Error *error);
// Reads what follows the word `before`, and adds it nowhere.
bool line_reader_earlier_call(LineReader *reader, const char *line, EarlierCall *call,
                              Error *error);
