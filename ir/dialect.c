#include "ir/dialect.h"

#include <string.h>

bool dialect_can(const Dialect *dialect, Capabilities wanted) {
    return !(wanted & ~(dialect ? dialect->can : CAN_STRIDES | CAN_IN_PLACE));
}

DTypeSet dialect_dtypes(const Dialect *dialect, const Op *op) {
    if (op_needs_framework(op) && !dialect_can(dialect, CAN_OPAQUE))
        return 0;
    if (!dialect || !dialect->spelling)
        return op->dtypes;
    Spelling spelling = dialect->spelling(op);
    return spelling.text ? op->dtypes & ~(spelling.without | dialect->without) : 0;
}

// Cases that PyTorch defines by conventions of its own, whatever the op.
static const char *find_oddity(const Graph *graph, const Node *node) {
    const Op *op = node->call.op;
    for (int i = 0; i < op->param_count; i++) {
        const Arg *arg = &node->call.args[i];
        ParamKind kind = op->params[i].kind;
        if ((kind != PARAM_DIM && kind != PARAM_DIMS) || arg->kind == ARG_NONE)
            continue;
        if (node_first_operand(graph, node)->layout.shape.rank == 0)
            return "a dimension of a 0-d tensor";
        if (arg->kind == ARG_INTS && arg->count == 0)
            return "an empty list of dimensions";
    }
    if (op->family != FAMILY_COMPOSITE && op->family != FAMILY_CONTRACTION)
        return NULL;
    bool is_empty = shape_elements(&node->layout.shape) == 0;
    for (int i = 0; i < node_operand_count(node); i++)
        is_empty |= shape_elements(&graph->nodes[node_operand(node, i)].layout.shape) == 0;
    return is_empty ? "an empty tensor" : NULL;
}

bool dialect_spell(const Dialect *dialect, const Graph *graph, int index, Wording *wording,
                   Error *error) {
    const Node *node = &graph->nodes[index];
    const Op *op = node->call.op;
    Spelling spelling = dialect->spelling(op);
    if (!spelling.text)
        return error_set(error, "'%s'", op->name);
    if (spelling.without & DTYPE_BIT(node->working_dtype))
        return error_set(error, "'%s' in %s", op->name, DTYPES[node->working_dtype].name);
    for (int i = -1; i < node_operand_count(node); i++) {
        DType dtype = graph->nodes[i < 0 ? index : node_operand(node, i)].dtype;
        if (dialect->without & DTYPE_BIT(dtype))
            return error_set(error, "a tensor of %s", DTYPES[dtype].name);
    }
    const char *oddity = find_oddity(graph, node), *rest = spelling.text;
    if (oddity)
        return error_set(error, "'%s' with %s", op->name, oddity);
    Clause clause = guard_next_clause(&(Occasion){graph, &node->call, node->working_dtype}, &rest);
    if (!clause.text || (clause.length == 1 && clause.text[0] == *LEFT_OUT))
        return error_set(error, "'%s' with these arguments", op->name);

    bool as_stored = clause.text[0] == *AS_STORED;
    clause = (Clause){clause.text + as_stored, clause.length - as_stored};
    size_t length = (size_t)clause.length;
    bool is_callee = strcspn(clause.text, " ([-{") >= length && memchr(clause.text, '.', length);
    *wording = (Wording){clause, is_callee,
                         .widens = !is_callee && !as_stored && op->family != FAMILY_MOVEMENT};
    return true;
}

// A write is as good as a new tensor if nothing looks at the old one again.
static bool is_write_seen(const Graph *graph, int write) {
    int storage = graph->nodes[write].storage;
    if (node_is_input(&graph->nodes[storage]))
        return true;
    for (int i = write + 1; i < graph->node_count; i++) {
        for (int k = 0; k < node_operand_count(&graph->nodes[i]); k++) {
            int operand = node_operand(&graph->nodes[i], k);
            if (operand < write && graph->nodes[operand].storage == storage)
                return true;
        }
    }
    for (int i = 0; i < graph->output_count; i++) {
        int output = graph->observations[i].node;
        if (output < write && graph->nodes[output].storage == storage)
            return true;
    }
    return false;
}

bool dialect_accepts(const Dialect *dialect, const Graph *graph, Error *error) {
    if (graph_setting(graph, "autocast") && !dialect_can(dialect, CAN_AUTOCAST))
        return error_set(error, "a graph with autocast");
    if (graph->earlier_call_count > 0 && !dialect_can(dialect, CAN_EARLIER_CALLS))
        return error_set(error, "a graph with earlier calls");
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node->call.in_place && !dialect_can(dialect, CAN_IN_PLACE) && is_write_seen(graph, i))
            return error_set(error, "'%s_', which changes a tensor that is seen afterwards",
                             node->call.op->name);
        if (dialect->without & DTYPE_BIT(node->dtype))
            return error_set(error, "a tensor of %s", DTYPES[node->dtype].name);
        Wording wording;
        if (dialect->spelling && !node_is_input(node) &&
            !dialect_spell(dialect, graph, i, &wording, error))
            return false;
    }
    return true;
}
