// The graph that an import is building, and the answers to Python's questions about it:
//
//   start {settings}            begins a new draft
//   add {line, remark} + bytes  gives {node, dtype, shape}
//   undo {node}                 drops that node and all after it
//   finish {outputs, earlier}   with a `target`, gives the Python and the inputs to verify it with
//
// Any of them may give {refused: why} instead.
#pragma once

#include "exec/frameworks/worker/process.h"
#include "ir/text/lines.h"

typedef struct {
    uint64_t hash;
    size_t size;
    const void *bytes;
} PooledBuffer;

typedef struct {
    // Each distinct buffer is kept once, since the graphs of one script share their weights.
    // With no pool, a buffer lasts as long as its draft.
    Arena *pool;
    int buffer_count;
    PooledBuffer *buffers;

    Arena *scratch; // for the bytes of one answer

    Arena *arena; // of the present draft. Whoever keeps `finished` takes it, and leaves NULL
    Graph *graph;
    LineReader *reader;
    const char **remarks; // for each node of `graph`, and after `finish` of `finished`
    const Graph *finished;
} ImportDraft;

// The caller owns the header. It is NULL if the question is none of the above, or out of order.
Message import_draft_answer(ImportDraft *draft, const char *question, const Message *message);
// The rows, dtypes and limits that Python traces with.
json_t *import_describe_table(void);
