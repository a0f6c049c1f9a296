// Which elements of its operands each element of a step is computed from.
#pragma once

#include "ir/eval/evaluate.h"

// Consecutive elements, by their row-major index.
typedef struct {
    int64_t first, count;
} Span;

// The steps that a step reads. Those of a STEP_OPAQUE are the values of its node's operands, which
// may be more than MAX_OPERANDS, and are NO_REF where the operand is a Python number.
int step_operand_count(const Graph *graph, const Step *step);
Ref step_operand(const Graph *graph, const Step *step, int operand);

// What one element may read of an operand, whatever the values are. That is all of it where
// positions decide (the source of a gather, the writes of a scatter) and for a STEP_OPAQUE. A
// caller that knows the positions can narrow it.
Span step_reads(const Graph *graph, const Step *step, int operand, int64_t element);

// Follows marked elements forward, to every element that may depend on one. `marks` has an entry
// for each step: NULL, or a byte for each element. `evaluation` is bound to the case, and gives the
// positions of gathers and scatters.
void dependence_spread(const Graph *graph, Evaluation *evaluation, uint8_t **marks, Arena *arena);
