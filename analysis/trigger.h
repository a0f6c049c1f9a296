// A trigger says what sets a known fault off, so that a repeat is recognised without a compile.
//
// It is read off a minimized repro, where all that is left is needed: the ops, the last of which is
// the anchor; the anchor's arguments and kinds of value; and the graph's settings.
#pragma once

#include "analysis/failure.h"
#include "ir/eval/evaluate.h"

#include <jansson.h>

enum { MAX_TRIGGER_OPS = 6, ID_CAPACITY = 17, KEY_CAPACITY = 96 };

typedef struct {
    char finding[ID_CAPACITY];
    Failure failure; // without its place. An unstable case is known by this alone
    int op_count;
    const Op *ops[MAX_TRIGGER_OPS];
    DTypeSet dtypes;               // of the anchor's first tensor
    unsigned given;                // the anchor's parameters that are not at their default
    unsigned classes[MAX_PARAMS];  // extreme classes that each of its arguments must hold
    bool realiased;                // an earlier call had other aliasing, so any write will do
    bool in_place, strided, again; // a write, a strided operand, an earlier call
    Route route;
    char backend[KEY_CAPACITY]; // see graph_backend
    char setting[KEY_CAPACITY]; // a key that must be set, or ""

    int64_t sightings;  // graphs in which this job has met it
    int64_t admissions; // of a crash: graphs that it fits, and that were compiled all the same
} Trigger;

// `wild` marks the nodes that can be swapped, and may be NULL.
Trigger trigger_from_repro(const Graph *graph, const Failure *failure, const bool *wild);

json_t *trigger_to_json(const Trigger *trigger);
// False for one that this release cannot use, which is then simply not recognised.
bool trigger_from_json(const char *finding, json_t *json, Trigger *trigger);

// Whether the fault could show at this node, values aside.
bool trigger_fits(const Trigger *trigger, const Graph *graph, int index);
// Whether it would fit somewhere, but for its arguments, the width of a dtype or the choice among
// kin.
bool trigger_resembles(const Trigger *trigger, const Graph *graph);
// For a node that it fits: marks the elements of the node's step whose operands set it off. NULL if
// there are none.
uint8_t *trigger_fires(const Trigger *trigger, const Graph *graph, int index,
                       Evaluation *evaluation, Arena *arena);
