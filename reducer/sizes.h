// Finds smaller sizes with which a graph is still valid, knowing nothing of its ops.
//
// A slot is a dimension of an input, or an integer argument. Lowering a graph takes microseconds
// and compiling it seconds, so the relations between slots (equal, in proportion, a fixed distance
// apart) are found by trial: when one slot cannot go down alone, others are tried along with it.
#pragma once

#include "reducer/revision.h"

enum { DIMENSION = -1 };

typedef struct {
    const char *name; // of the node
    int node;
    int param;    // or DIMENSION
    int item;     // of the shape or of the list
    int64_t size; // without the sign
} Slot;

typedef struct {
    const Graph *graph;
    Arena *arena;
    int count;
    Slot *slots;
} Slots;

Slots slots_of(const Graph *graph, Arena *arena);
// The present size of each slot, in an array that the caller may change.
int64_t *slots_sizes(const Slots *slots);

// Gives the revision these sizes, but not the data to go with them. It may be a revision of another
// graph: slots that it lacks, or that differ in it already, are passed over.
void slots_apply(const Slots *slots, const int64_t *sizes, Revision *revision);

// Sets one of `sizes` to `size`, taking along as few others as it can, none below its floor.
bool slots_lower(const Slots *slots, int64_t *sizes, const int64_t *floors, int slot, int64_t size);
// Brings every dimension as near to its floor as it can. Arguments only follow where they must,
// unless `with_arguments`.
void slots_descend(const Slots *slots, int64_t *sizes, const int64_t *floors, bool with_arguments);
