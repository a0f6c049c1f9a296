// The text form of a graph (docs/graph-format.md). It round-trips every bit of every value.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

enum { GRAPH_FORMAT_VERSION = 1 };

// `path` is only for messages, which give path:line:column, the cause, the line and a caret.
// NULL on error. `limits` may be NULL for the default ones. It never opens a file.
Graph *graph_parse(const char *text, size_t length, const char *path, const Limits *limits,
                   Arena *arena, Error *error);
// Only this reads tensor files, and only those inside the graph's own folder.
Graph *graph_read_file(const char *path, Arena *arena, Error *error);

// Writes a graph file. If a tensor has more than MAX_INLINE_ELEMENTS values to spell out, all but
// the smallest go in .npy files beside it.
// It replaces what is at `path`. On failure it leaves nothing behind, and replaces nothing.
enum { MAX_INLINE_ELEMENTS = 1024 };
bool graph_write_file(const Graph *graph, const char *path, Error *error);

typedef struct {
    const Graph *graph;
    const char *path;
    const char *heading;        // lines of comment for the top, or NULL
    const char *const *remarks; // NULL, or for each node one line of comment or NULL
    Gaps gaps;                  // to write as `unchecked` lines
} GraphFile;
// The same for several files: all of them or none. Equal tensors of equal names are written once.
bool graph_write_files(const GraphFile *files, int count, Error *error);

// These spell out every value, so the text is whole without any tensor file.
void graph_print(const Graph *graph, FILE *file);
char *graph_to_text(const Graph *graph, Arena *arena);
// One op as its line has it, without the name: `clamp(g, min=1e-06)`.
char *node_call_text(const Graph *graph, int node, Arena *arena);

typedef struct {
    char text[48];
} NumberText;
// The shortest spelling that reads back as the same value of that dtype: 0.1, -0.0, nan, -inf, 7.
// A float looks as it does in Python (7.0, 1e-06), and every NaN is plain `nan`.
NumberText number_text(DType dtype, Cell value);
