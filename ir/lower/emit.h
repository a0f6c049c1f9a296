// Adding one step, and the buffers behind nodes. Private to ir/.
#pragma once

#include "ir/lower/build.h"

#define OPERANDS(...) .operands = {__VA_ARGS__}
#define NO_OPERANDS OPERANDS(NO_REF, NO_REF, NO_REF)

// See body_derive.
struct Derivative {
    const char *gradient;
    void (*prepare)(Builder *builder);
    int local_count;
    const Local *locals;
};

// Fills in the derived fields, and holds the step to the graph's limits.
Ref emit_step(Builder *builder, Step step);
// The pointer lasts until the next step is added.
static inline const Step *emit_lookup(const Builder *builder, Ref value) {
    return &builder->graph->steps[value];
}
// What a step counts toward Limits.work.
int64_t step_work(const Graph *graph, const Step *step);
// The step under any views, casts and requirements: the one whose values `value` shows.
const Step *step_source(const Graph *graph, Ref value);

// ir/lower/memory.c

// The dtype that the op being lowered sees a node in.
DType memory_read_dtype(const Builder *builder, int node);
// The present contents of a node's buffer, in memory order and in the dtype of its storage.
Ref memory_buffer(const Graph *graph, int node);
// Completes builder->node from the result of its lowering: as a view, a write or a new tensor.
void memory_place_result(Builder *builder, Ref value);
// Completes builder->node for an input tensor.
void memory_place_input(Builder *builder);

// ir/lower/lower.c. Both fill in `node`, which is about to become the graph's last.

bool lower_call(Graph *graph, Node *node, Error *error);
bool lower_input(Graph *graph, Node *node, Error *error);
// A node's value now, outside any lowering. NO_REF if that passes a limit.
Ref lower_read(Graph *graph, int node, Error *error);

// ir/lower/gradient.c

// Holds a call to the rules for ops that run outside the compiled function.
void gradient_check(Builder *builder);
