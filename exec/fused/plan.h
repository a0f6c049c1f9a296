// The fuser's plan for one graph: which steps go to memory, and where. Each stored step is the root
// of one kernel, and every other step is computed inside the kernels that use it.
//
// One input set has one *frame*: a block with every buffer in it, and guard bytes around each.
// Planning takes time in proportion to the steps, and so does the code that it asks for.
#pragma once

#include "ir/graph.h"

enum { GUARD_SIZE = 64, MAX_BLOCK_THREADS = 256 };

typedef struct {
    // The step that stands for this one, once alternatives are chosen and steps that change nothing
    // are skipped. The other fields count only where that is the step itself.
    Ref source;
    bool live;
    bool stored;
    bool once;     // the same for every set, so only the first frame holds it
    size_t offset; // of its buffer, if stored
    size_t order;  // for a sort: a second buffer, of i32 indices
    int lanes;     // threads that share each sum of a split reduction or dot; otherwise 0
    int threads;   // for a root: the most lanes of any step in its kernel
} Placement;

typedef struct {
    size_t offset, size;
} Buffer;

// A launch has `blocks` by sets blocks. Kernels are right for any number of blocks and threads.
typedef struct {
    Ref root;
    const char *name;
    int blocks, threads;
    bool once;
} Kernel;

typedef struct {
    const Graph *graph;
    Rewrites passes;
    Placement *steps;
    int kernel_count;
    Kernel *kernels; // in the order to launch them
    int buffer_count;
    Buffer *buffers; // in the order of their offsets
    size_t frame_size;
} Plan;

// The graph has no opaque step. Kernels are named PREFIX_0, PREFIX_1, and so on.
Plan *plan_graph(const Graph *graph, Rewrites passes, const char *prefix, Arena *arena);

static inline bool plan_has(const Plan *plan, Rewrite pass) {
    return (plan->passes & REWRITE_BIT(pass)) != 0;
}
// Where a step's value lies, for an input or an observation.
Buffer plan_buffer(const Plan *plan, Ref step);
// How many terms each element of a reduction, scan, sort or dot has.
int64_t plan_fold_length(const Plan *plan, Ref step);
// As Executor.features.
int plan_features(const Plan *plan, uint32_t *features, int capacity);
