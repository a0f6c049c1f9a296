// A graph: inputs and ops in dependency order, with the values of its inputs. It is one case.
//
// A graph that exists is valid (ir/graph_build.h). A finished one is never changed: to edit it,
// copy its nodes into a new one (ir/edit.h). Everything lives in the graph's arena, except the
// bytes of its inputs, which are borrowed and must outlive it.
#pragma once

#include "ir/base/error.h"
#include "ir/op.h"

typedef struct {
    int nodes;
    int64_t elements;       // of one tensor or step
    int64_t input_elements; // of all input buffers together
    int64_t work;           // elements of all steps, plus the multiplications of contractions
} Limits;

extern const Limits DEFAULT_LIMITS;

// An argument of the function that the graph stands for: a tensor, or a Python number.
typedef struct {
    bool is_scalar;
    Arg scalar;
    DType dtype;
    Layout layout;
    // Either it lies in the buffer of the earlier input `base`, or it has a buffer of its own
    // that holds layout_extent() elements, in memory order, at `data`.
    bool shares;
    int base;
    const void *data;
    const char *recipe; // how the text spelled the data, if by a rule: "uniform(0, 1, seed=7)"
    // Even if no gradient is taken: a compiler then builds the forward half of a training step.
    bool requires_grad;
} Input;

// In bytes, for an input with its own buffer.
static inline size_t input_buffer_size(const Input *input) {
    return dtype_bytes(input->dtype, layout_extent(&input->layout));
}

typedef struct AtenCall AtenCall;

// See ir/ops/route.h.
typedef enum {
    ROUTE_NONE,
    ROUTE_FOREACH,
    ROUTE_COND,
    ROUTE_WHILE_LOOP,
    ROUTE_CUSTOM_OP,
    ROUTE_ITEM,
    ROUTE_MASK,
    ROUTE_COUNT
} Route;

// One call of an op.
typedef struct {
    const Op *op;
    Arg args[MAX_PARAMS]; // one for each parameter
    int pick;             // which result, for an op with several
    bool in_place;        // the NAME_ form, which writes to its first argument
    const AtenCall *aten; // only for an op that the table lacks (ir/aten.h)
    Route route;
} Call;

typedef struct {
    const char *name;
    Call call; // call.op is NULL for an input
    Input input;

    // All of the following is derived.
    DType dtype;
    DType working_dtype; // of a call: what its operands are converted to
    Layout layout;       // within the buffer of `storage`
    int storage;         // the node that made the buffer: itself, unless it is a view or in place
    bool layout_known;   // otherwise PyTorch may stride it differently from `layout`
    bool doubtful;       // eager may reject it, for strides or values that are not known here
    bool underivable;    // autograd fails for these arguments, though not for all of this op
    Ref step;            // its value just after it ran; NO_REF for a scalar input
    Ref first_step;      // its lowering made the steps from here to the next node's first_step

    // For an input with its own buffer: where that lies in an input set, and the values that the
    // graph's ops accept in it (indices, divisors).
    size_t set_offset;
    Domain domain;

    // Private to ir/. Of a gradient: that of each earlier step as far as it is known, or NULL.
    const Ref *adjoints;

    // Private to ir/: the versions of buffers.
    Ref buffer;         // of a node that makes or writes a buffer: its contents then
    int last_write;     // of a node that makes one: the node that holds its present contents
    int previous_write; // of a node that writes one
    int unsure_since;   // of a node that makes one: the first that may or may not be a view of it
} Node;

// Something that the caller can see after the call.
typedef struct {
    int node;
    bool is_input; // the whole buffer of an input, of rank 1; otherwise a returned tensor
    bool written;  // for an input: some op writes to the buffer
    Ref step;      // its value when the function returns
} Observation;

// "native.fma" = "off", "torch.backend" = "aot_eager": how the case is to be compiled. A target
// reads the keys under its own prefixes. "autocast" = "bf16" belongs to the graph itself.
typedef struct {
    const char *key, *value;
} Setting;

// A call that was made to the same compiled function before the one that is judged, with some
// inputs declared otherwise. Its tensors have no data: it is there for what the compiler remembers.
typedef struct {
    int node;
    Input input;
} Override;

enum { MAX_EARLIER_CALLS = 16 };

typedef struct {
    int count;
    Override *overrides;
} EarlierCall;

// Sentences on what an import left out or replaced, and so what no run of the graph can clear.
typedef struct {
    int count;
    const char **sentences;
} Gaps;

typedef struct Graph {
    Arena *arena;
    Limits limits;
    int node_count;
    Node *nodes;
    int step_count, step_capacity;
    Step *steps;
    int setting_count;
    Setting *settings; // in the order of their keys
    int earlier_call_count;
    EarlierCall *earlier_calls;
    int64_t work, input_elements;
    const char *target; // where its file says to run it, or NULL. No part of the case or its hash
    // The `unchecked` lines of its file. They speak of the imported program, while a finding or a
    // piece is a case of its own: so they are not hashed, printed or copied by an edit.
    Gaps gaps;

    // An input set is one block that holds every input buffer at its node's set_offset.
    size_t set_size; // a multiple of 16, as each offset is

    // Set by graph_finish: the outputs in order, then each input buffer in order.
    int output_count, observation_count;
    Observation *observations;
} Graph;

Graph *graph_new(Arena *arena);

// Keys hold letters, digits and `_.-`, and values those and `+`. Setting a key again replaces it.
// "autocast" must be set before the first node.
bool graph_set(Graph *graph, const char *key, const char *value, Error *error);
// NULL if it is not set.
const char *graph_setting(const Graph *graph, const char *key);
// For a finished graph. Refused unless the graph is valid with those inputs too.
bool graph_add_earlier_call(Graph *graph, const Override *overrides, int count, Error *error);

static inline bool node_is_input(const Node *node) { return node->call.op == NULL; }
static inline bool node_is_gradient(const Node *node) {
    return node->call.op && node->call.op->outside;
}
static inline bool node_owns_buffer(const Node *node) {
    return node_is_input(node) && !node->input.is_scalar && !node->input.shares;
}
// The nodes that a node reads, repeats included. An input that shares a buffer reads its base.
int node_operand_count(const Node *node);
int node_operand(const Node *node, int index);
// The node itself if it has none.
static inline const Node *node_first_operand(const Graph *graph, const Node *node) {
    return node_operand_count(node) ? &graph->nodes[node_operand(node, 0)] : node;
}

// In bytes, for an input with its own buffer.
size_t node_buffer_size(const Node *node);

int graph_op_count(const Graph *graph);
bool graph_has_op(const Graph *graph, const Op *op);
// Whether some op is framework-only, or gives values that only a framework knows.
bool graph_is_opaque(const Graph *graph);

// Writes the graph's own values as an input set of set_size bytes.
void graph_pack_inputs(const Graph *graph, void *set);
// The same finished graph with the values of an input set. It shares steps with the original and
// borrows the set, so both must outlive it.
Graph *graph_with_inputs(const Graph *graph, const void *set, Arena *arena);
// The same finished graph with one more setting (not "autocast"). It shares as above.
Graph *graph_with_setting(const Graph *graph, const char *key, const char *value, Arena *arena);

// XXH3 of canonical bytes, the same on every machine. Names do not count. The first leaves out the
// values of input tensors: graphs that share it can share a compile.
uint64_t graph_structure_hash(const Graph *graph);
uint64_t graph_hash(const Graph *graph);
