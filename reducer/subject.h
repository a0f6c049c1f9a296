// The graph that candidates are made from, with what is worth knowing about it: the real value of
// each node, and which input elements the failure comes from. Both are worked out on demand.
#pragma once

#include "ir/eval/evaluate.h"
#include "reducer/predicate.h"

typedef struct {
    const Graph *graph;
    Outcome outcome;
    const Predicate *predicate;
    Arena *arena;

    Evaluation *evaluation;
    const Input **stand_ins; // by node
    int64_t *focus;          // by step
} Subject;

Subject *subject_new(const Graph *graph, Outcome outcome, const Predicate *predicate, Arena *arena);
const Cell *subject_evaluate(Subject *subject, Ref step);

// An input with the strides of `node`, and the value that it has when the op `reader` runs. False
// if nothing can compute that.
bool subject_stand_in(Subject *subject, int node, int reader, Input *input);

// For a tensor input that is not empty: the row-major index of the element that most likely sets
// the failure off.
int64_t subject_focus(Subject *subject, int node);
