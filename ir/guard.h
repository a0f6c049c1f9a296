// Text that depends on a call's arguments. A row's body and its spellings are lists of clauses, and
// a clause counts only where its guard holds:
//
//     WHEN("alpha=1") "input + other"  ALWAYS "input + alpha * other"
//
// A guard is a list of terms that must all hold, each of which `!` negates:
//
//     NAME=VALUE        the argument is this number or word (True is 1), or a list of only that
//     NAME              it is neither None nor absent from the row
//     NAME:number       it is a Python number rather than a tensor
//     :bool :u8 ...     the op works in this dtype; also :half, and :whole for integers and bool
//     :second           the second result of the tuple is wanted
//     @NAME             the text is evaluated several times, and this time for NAME
//     :empty            the first tensor has no elements
#pragma once

#include "ir/graph.h"

#define WHEN(guard) "{" guard "}"
#define ALWAYS "{}"

// What guards ask about.
typedef struct {
    const Graph *graph;
    const Call *call;
    DType dtype;        // that the op works in
    const char *wanted; // or NULL
} Occasion;

typedef struct {
    const char *text; // NULL if there is none
    int length;
} Clause;

// The next clause that counts. Moves `*rest` past it.
Clause guard_next_clause(const Occasion *occasion, const char **rest);
