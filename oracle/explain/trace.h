// Follows one element back through the steps, to the elements that it is computed from.
#pragma once

#include "oracle/judge/state.h"

typedef struct {
    // For each step, NULL or a byte for each element that is nonzero where it has been reached.
    uint8_t **reached;
    // For each step: reached from a later op, or the start, so it is a result of its own op.
    bool *is_result;
} Trace;

// An `element` of -1 starts from all of them. With `uncertain_only` it stops at an element whose
// envelope is one value, since no difference between correct results can come from there.
Trace trace_element(Judge *judge, Ref start, int64_t element, bool uncertain_only, Arena *arena);

// The first element of a step that has been reached and whose envelope is loose, or -1.
int64_t trace_loose_element(Judge *judge, const Trace *trace, Ref step);
// The first op with such an element in its result, or NO_NODE.
int trace_first_loose_op(Judge *judge, const Trace *trace);
