#include "ir/graph.h"

#include <string.h>

// Above a ResNet-152 at batch 64 or a GPT-2, and within what 32-bit positions can address.
const Limits DEFAULT_LIMITS = {
    .nodes = 20000,
    .elements = (int64_t)1 << 28,
    .input_elements = (int64_t)1 << 29,
    .work = (int64_t)1 << 40,
};

Graph *graph_new(Arena *arena) {
    Graph *graph = ARENA_ARRAY(arena, Graph, 1);
    graph->arena = arena;
    graph->limits = DEFAULT_LIMITS;
    return graph;
}

int node_operand_count(const Node *node) {
    if (node_is_input(node))
        return node->input.shares;
    int count = 0;
    for (int i = 0; i < node->call.op->param_count; i++)
        count += arg_node_count(&node->call.args[i]);
    return count;
}

int node_operand(const Node *node, int index) {
    if (node_is_input(node))
        return node->input.base;
    const Arg *arg = node->call.args;
    for (; index >= arg_node_count(arg); arg++)
        index -= arg_node_count(arg);
    return arg_node(arg, index);
}

size_t node_buffer_size(const Node *node) {
    return dtype_bytes(node->dtype, layout_extent(&node->layout));
}

int graph_op_count(const Graph *graph) {
    int count = 0;
    for (int i = 0; i < graph->node_count; i++)
        count += !node_is_input(&graph->nodes[i]);
    return count;
}

bool graph_has_op(const Graph *graph, const Op *op) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].call.op == op)
            return true;
    return false;
}

bool graph_is_opaque(const Graph *graph) {
    for (Ref ref = 0; ref < graph->step_count; ref++)
        if (graph->steps[ref].opaque)
            return true;
    return false;
}

void graph_pack_inputs(const Graph *graph, void *set) {
    memset(set, 0, graph->set_size);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_owns_buffer(node) && node->input.data)
            memcpy((char *)set + node->set_offset, node->input.data, node_buffer_size(node));
    }
}

Graph *graph_with_inputs(const Graph *graph, const void *set, Arena *arena) {
    Graph *copy = arena_copy(arena, graph, sizeof *graph);
    copy->arena = arena;
    copy->nodes = arena_copy(arena, graph->nodes, sizeof(Node) * (size_t)graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        Node *node = &copy->nodes[i];
        if (!node_owns_buffer(node))
            continue;
        const void *data = (const char *)set + node->set_offset;
        if (node->input.recipe && memcmp(data, node->input.data, node_buffer_size(node)) != 0)
            node->input.recipe = NULL;
        node->input.data = data;
    }
    return copy;
}
