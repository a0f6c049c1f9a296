// Symbolic indexing: a position in a buffer as a sum of multiples of a kernel's integer variables.
// The variables' ranges are known, so most of the divisions that views ask for cancel.
#pragma once

#include "exec/fused/writer.h"
#include "ir/shape.h"

enum { MAX_TERMS = 2 * SHAPE_CAPACITY };

typedef struct Variable Variable;

// Its value at run time is never negative, although a factor may be.
typedef struct {
    int count;
    struct {
        const Variable *variable;
        int64_t factor;
    } terms[MAX_TERMS];
    int64_t offset;
} Index;

typedef struct {
    Writer *writer;
    Variable *defined; // the latest first
} Indexer;

// A variable that the caller declares, and keeps in [0, count).
Index index_variable(Indexer *indexer, const char *name, int64_t count);
// index * factor + addend.
Index index_combine(Indexer *indexer, Index index, int64_t factor, Index addend);
// Where element number `index` of a layout with at least one element lies. It may declare
// variables in the present scope.
Index index_through(Indexer *indexer, Index index, const Layout *layout);
// As C. Equal text means equal value.
const char *index_text(Indexer *indexer, const Index *index);
