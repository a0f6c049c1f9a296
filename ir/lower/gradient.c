// An op that runs outside the compiled function takes a result of it and one of its inputs, and
// gives the gradient of the one for the other. These are the graphs for which autograd has one.
#include "ir/lower/emit.h"

static void check_inside(Builder *builder) {
    const Graph *graph = builder->graph;
    for (int i = 0; i < node_operand_count(builder->node); i++)
        BUILD_CHECK(builder, !node_is_gradient(&graph->nodes[node_operand(builder->node, i)]),
                    "a gradient can only be returned");
    for (int i = 0; builder->node->call.in_place && i < graph->node_count; i++)
        BUILD_CHECK(builder, !node_is_gradient(&graph->nodes[i]),
                    "writes in place must come before gradients");
}

typedef enum { PATH_NONE, PATH_CLEAR, PATH_BLOCKED } Path;

// An op that takes only a tensor's shape or sign passes no gradient on, and one without a
// derivative raises. Rows do not tell the two apart, so a path through either is in doubt.
static void find_paths(const Graph *graph, int input, Path *paths) {
    paths[input] = PATH_CLEAR;
    for (int n = input + 1; n < graph->node_count; n++) {
        const Node *node = &graph->nodes[n];
        if (node_is_input(node) || !dtype_is_float(node->dtype))
            continue;
        for (int i = 0; i < node_operand_count(node); i++)
            if (paths[node_operand(node, i)] > paths[n])
                paths[n] = paths[node_operand(node, i)];
        if (paths[n] && (node->call.op->no_gradient || node->underivable))
            paths[n] = PATH_BLOCKED;
        // A write through a view reaches every tensor in that buffer.
        for (int other = node->storage; node->call.in_place && other < n; other++)
            if (graph->nodes[other].storage == node->storage && paths[n] > paths[other])
                paths[other] = paths[n];
    }
}

// Autograd raises as soon as such an operand depends on an input that wants a gradient.
static bool reaches_constant_operand(const Graph *graph, int input, const Path *paths) {
    for (int n = input + 1; n < graph->node_count; n++) {
        const Call *call = &graph->nodes[n].call;
        for (int i = 0; call->op && i < call->op->param_count; i++)
            if (call->args[i].kind == ARG_TENSOR && paths[call->args[i].node] != PATH_NONE &&
                param_has_word(&call->op->params[i], "constant"))
                return true;
    }
    return false;
}

// It raises too for a sum or a product of such a value that is asked for in an integer dtype.
static bool reaches_integer_reduction(const Graph *graph, int input, const Path *paths) {
    for (int n = input + 1; n < graph->node_count; n++) {
        const Node *node = &graph->nodes[n];
        const Call *call = &node->call;
        if (!call->op || call->op->family != FAMILY_REDUCTION || dtype_is_float(node->dtype))
            continue;
        for (int i = 0; i < call->op->param_count; i++)
            if (call->args[i].kind == ARG_DTYPE && paths[node_operand(node, 0)] != PATH_NONE)
                return true;
    }
    return false;
}

// Autograd refuses a write to the input, or to anything that it saved for the backward pass. An op
// that only moves data saves no floats.
static bool may_spoil_saved_tensor(const Graph *graph, int write, const Path *paths) {
    int storage = graph->nodes[write].storage;
    if (node_is_input(&graph->nodes[storage]) && (paths[write] || paths[storage]))
        return true;
    for (int n = 0; n < write; n++) {
        const Node *node = &graph->nodes[n];
        if (!paths[n] || node_is_input(node) ||
            (node->call.op->family == FAMILY_MOVEMENT &&
             dtype_is_float(graph->nodes[storage].dtype)))
            continue;
        bool saves = node->storage == storage;
        for (int i = 0; i < node_operand_count(node); i++)
            saves |= graph->nodes[node_operand(node, i)].storage == storage;
        if (saves)
            return true;
    }
    return false;
}

void gradient_check(Builder *builder) {
    check_inside(builder);
    if (!builder->op->outside)
        return;
    const Graph *graph = builder->graph;
    int output = node_operand(builder->node, 0), input = node_operand(builder->node, 1);
    for (int i = 1; i < node_operand_count(builder->node); i++)
        BUILD_CHECK(builder, node_owns_buffer(&graph->nodes[node_operand(builder->node, i)]),
                    "every argument but the first must be an input with a buffer of its own");
    BUILD_CHECK(builder, dtype_is_float(graph->nodes[input].dtype), "the input must be floating");
    Arena *scratch = arena_new();
    Path *paths = ARENA_ARRAY(scratch, Path, graph->node_count);
    find_paths(graph, input, paths);
    Path path = output != input ? paths[output] : PATH_NONE;
    bool may_raise = path == PATH_BLOCKED || reaches_constant_operand(graph, input, paths) ||
                     reaches_integer_reduction(graph, input, paths);
    bool may_refuse = false;
    for (int i = 0; i < graph->node_count; i++)
        may_refuse |= graph->nodes[i].call.in_place && may_spoil_saved_tensor(graph, i, paths);
    arena_free(scratch);
    BUILD_CHECK(builder, path != PATH_NONE, "the output does not depend on the input");
    if (may_raise || may_refuse)
        build_doubt(builder);
    builder->node->underivable = may_raise;
}
