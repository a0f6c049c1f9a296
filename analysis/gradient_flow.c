#include "analysis/gradient_flow.h"

bool graph_has_gradients(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (node_is_gradient(&graph->nodes[i]))
            return true;
    return false;
}

int value_read_by(const Graph *graph, int operand, int reader) {
    for (int i = reader - 1; i > operand; i--)
        if (graph->nodes[i].call.in_place &&
            graph->nodes[i].storage == graph->nodes[operand].storage)
            return i;
    return operand;
}

// Gives the values that a node can pass a gradient to, and how many.
static int differentiable_operands(const Graph *graph, int reader, int *values) {
    const Call *call = &graph->nodes[reader].call;
    int count = 0;
    for (int i = 0; call->op && !call->op->no_gradient && i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        for (int k = 0; !param_has_word(param, "constant") && k < arg_node_count(&call->args[i]);
             k++) {
            const Node *operand = &graph->nodes[arg_node(&call->args[i], k)];
            if (dtype_is_float(operand->dtype) && !operand->input.is_scalar)
                values[count++] = value_read_by(graph, arg_node(&call->args[i], k), reader);
        }
    }
    return count;
}

bool gradient_flow_passes(const GradientFlow *flow, int reader, int value) {
    const Node *node = &flow->graph->nodes[reader];
    bool shares = false;
    for (int i = 0; flow->carries[reader] && i < node_operand_count(node); i++)
        shares |=
            flow->graph->nodes[node_operand(node, i)].storage == flow->graph->nodes[value].storage;
    int values[MAX_LIST_ITEMS + MAX_PARAMS];
    for (int i = shares ? differentiable_operands(flow->graph, reader, values) : 0; i-- > 0;)
        if (values[i] == value)
            return flow->carries[value];
    return false;
}

static bool has_written_view(const GradientFlow *flow) {
    const Graph *graph = flow->graph;
    for (int writer = 0; writer < graph->node_count; writer++) {
        int storage = graph->nodes[writer].storage;
        for (int i = storage;
             graph->nodes[writer].call.in_place && flow->carries[writer] && i < graph->node_count;
             i++)
            if (graph->nodes[i].storage == storage &&
                (node_is_input(&graph->nodes[i]) ||
                 (i != storage && !graph->nodes[i].call.in_place)))
                return true;
    }
    return false;
}

const GradientFlow *gradient_flow_find(const Graph *graph, Arena *arena) {
    GradientFlow flow = {graph, NO_NODE, NO_NODE, ARENA_ARRAY(arena, bool, graph->node_count)};
    bool *depends = ARENA_ARRAY(arena, bool, graph->node_count);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (!node_is_gradient(node))
            continue;
        int output = value_read_by(graph, node_operand(node, 0), graph->node_count);
        if (flow.output != NO_NODE && (flow.output != output || flow.seed != node_operand(node, 2)))
            return NULL;
        flow.output = output;
        flow.seed = node_operand(node, 2);
        depends[node_operand(node, 1)] = true;
    }
    if (flow.output == NO_NODE)
        return NULL;
    int values[MAX_LIST_ITEMS + MAX_PARAMS];
    for (int node = 0; node <= flow.output; node++)
        for (int i = differentiable_operands(graph, node, values); i-- > 0;)
            depends[node] |= depends[values[i]];
    flow.carries[flow.output] = depends[flow.output];
    for (int node = flow.output; node >= 0; node--)
        for (int i = flow.carries[node] ? differentiable_operands(graph, node, values) : 0;
             i-- > 0;)
            flow.carries[values[i]] = depends[values[i]];
    return has_written_view(&flow) ? NULL : arena_copy(arena, &flow, sizeof flow);
}
