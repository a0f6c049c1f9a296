#include "ir/ops/route.h"

#include <stdio.h>
#include <string.h>

const char *const ROUTE_NAMES[ROUTE_COUNT] = {
    [ROUTE_NONE] = "",
    [ROUTE_FOREACH] = "foreach",
    [ROUTE_COND] = "cond",
    [ROUTE_WHILE_LOOP] = "while_loop",
    [ROUTE_CUSTOM_OP] = "custom_op",
    [ROUTE_ITEM] = "item",
    [ROUTE_MASK] = "mask",
};

static const char WITH_FOREACH[] =
    " abs acos add addcdiv addcmul asin atan ceil copy cos cosh div erf erfc exp expm1 floor frac"
    " lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal rsqrt sigmoid sign"
    " sin sinh sqrt sub tan tanh trunc zero ";
// Others, such as div and pow, have another algorithm for a Python number.
static const char WITH_ITEM[] = " add sub mul eq ne lt le gt ge ";

Route route_find(const char *name) {
    Route route = ROUTE_COUNT - 1;
    while (route != ROUTE_NONE && strcmp(ROUTE_NAMES[route], name) != 0)
        route--;
    return route;
}

static bool is_listed(const Op *op, const char *names) {
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    return strstr(names, word);
}

static bool has_scalar_input(const Call *call) {
    for (int i = 0; i < call->op->param_count; i++)
        if (call->args[i].from_input)
            return true;
    return false;
}

// With `even_itself`, also whether one tensor is given twice.
static bool operands_share_storage(const Graph *graph, const Node *node, bool even_itself) {
    for (int i = 0; i < node_operand_count(node); i++)
        for (int k = 0; k < i; k++) {
            int a = node_operand(node, i), b = node_operand(node, k);
            if (graph->nodes[a].storage == graph->nodes[b].storage && (a != b || even_itself))
                return true;
        }
    return false;
}

static bool has_known_operands(const Graph *graph, const Node *node) {
    for (int i = 0; i < node_operand_count(node); i++) {
        const Node *operand = &graph->nodes[node_operand(node, i)];
        if (graph->nodes[operand->storage].unsure_since != NO_NODE)
            return false;
    }
    return !has_scalar_input(&node->call) && !node->call.aten && !node->call.op->outside;
}

static bool is_new_tensor(const Graph *graph, const Node *node) {
    // A node that is still being added lies outside the array.
    bool owns_storage = node->storage == graph->node_count || &graph->nodes[node->storage] == node;
    return owns_storage && node->layout_known && shape_elements(&node->layout.shape) > 0;
}

// Beside tensors, the lists take only `alpha` and `value`.
static bool fits_foreach(const Call *call) {
    int rounding = op_param(call->op, "rounding_mode");
    return is_listed(call->op, WITH_FOREACH) && call->args[0].kind == ARG_TENSOR &&
           (rounding < 0 || call->args[rounding].kind == ARG_NONE) &&
           (call->args[1].kind == ARG_TENSOR || op_param(call->op, "alpha") < 0 ||
            arg_as_double(&call->args[op_param(call->op, "alpha")]) == 1);
}

static bool fits_item(const Graph *graph, const Node *node) {
    const Arg *args = node->call.args;
    if (!is_listed(node->call.op, WITH_ITEM) || args[0].kind != ARG_TENSOR ||
        args[1].kind != ARG_TENSOR)
        return false;
    const Node *first = &graph->nodes[args[0].node], *second = &graph->nodes[args[1].node];
    return second->layout.shape.rank == 0 && second->dtype == first->dtype &&
           DTYPES[first->dtype].size >= 4;
}

static bool fits_mask(const Graph *graph, const Node *node) {
    const Node *operand = node_first_operand(graph, node);
    return node_operand_count(node) == 1 && node->call.op->family <= FAMILY_REDUCTION &&
           !node->call.op->results && node->call.args[0].kind == ARG_TENSOR &&
           operand->layout.shape.rank > 0 && operand->layout_known &&
           layout_is_contiguous(&operand->layout) && shape_elements(&operand->layout.shape) > 0;
}

// NULL if it fits.
static const char *unmet_need(const Graph *graph, const Node *node, Route route) {
    if (!has_known_operands(graph, node))
        return "a row of the table, on tensors and literal numbers";
    switch (route) {
    case ROUTE_FOREACH:
        return fits_foreach(&node->call) ? NULL : "a call that torch._foreach_* has";
    case ROUTE_CUSTOM_OP:
        return node->call.in_place && !operands_share_storage(graph, node, true)
                   ? NULL
                   : "a write in place, with operands that share no storage";
    case ROUTE_ITEM:
        return fits_item(graph, node) ? NULL
                                      : "add, sub, mul or a comparison, whose second operand is "
                                        "0-d and has the first one's dtype of 32 or 64 bits";
    case ROUTE_MASK:
        return is_new_tensor(graph, node) && fits_mask(graph, node)
                   ? NULL
                   : "a pointwise op or a reduction of one contiguous tensor";
    default:
        return is_new_tensor(graph, node) && !node->call.op->is_parameter &&
                       !operands_share_storage(graph, node, false)
                   ? NULL
                   : "a new tensor that is not empty, from operands that share no storage";
    }
}

bool route_fits(const Graph *graph, const Node *node, Route route, Error *error) {
    const char *need = route == ROUTE_NONE ? NULL : unmet_need(graph, node, route);
    return !need || error_set(error, "`via %s` needs %s", ROUTE_NAMES[route], need);
}

Route graph_route(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].call.route)
            return graph->nodes[i].call.route;
    return ROUTE_NONE;
}

bool graph_has_route(const Graph *graph, Route route) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].call.route == route)
            return true;
    return false;
}
