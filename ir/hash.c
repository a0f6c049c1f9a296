// Hashes of graphs. Repro ids are made of them, so what goes in, and in which order, is fixed.
#include "ir/aten.h"
#include "ir/ops/route.h"

#include <string.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

static void add_integer(XXH3_state_t *state, int64_t value) {
    XXH3_64bits_update(state, &value, sizeof value);
}

static void add_text(XXH3_state_t *state, const char *text) {
    XXH3_64bits_update(state, text, strlen(text) + 1);
}

static void add_arg(XXH3_state_t *state, const Arg *arg) {
    static const char *const KIND_NAMES[] = {
        [ARG_NONE] = "none", [ARG_TENSOR] = "tensor", [ARG_TENSORS] = "tensors",
        [ARG_INT] = "int",   [ARG_FLOAT] = "float",   [ARG_BOOL] = "bool",
        [ARG_INTS] = "ints", [ARG_WORD] = "word",     [ARG_DTYPE] = "dtype",
    };
    add_text(state, KIND_NAMES[arg->kind]);
    add_integer(state, arg->kind == ARG_TENSOR || arg->from_input ? arg->node : NO_NODE);
    if (arg_is_number(arg)) {
        add_integer(state, arg->integer);
    } else if (arg->kind == ARG_WORD || arg->kind == ARG_DTYPE) {
        add_text(state, arg->kind == ARG_WORD ? arg->word : DTYPES[arg->dtype].name);
    } else if (arg->kind == ARG_INTS || arg->kind == ARG_TENSORS) {
        add_integer(state, arg->count);
        XXH3_64bits_update(state, arg->items, sizeof(int64_t) * (size_t)arg->count);
    }
}

static void add_aten_items(XXH3_state_t *state, const AtenCall *call) {
    for (int i = 0; i < call->count; i++) {
        add_integer(state, call->items[i].kind);
        add_text(state, call->items[i].keyword ? call->items[i].keyword : "");
        add_arg(state, &call->items[i].value);
    }
}

// Defaults are left out, so that a row can gain a parameter without changing old hashes.
static void add_call(XXH3_state_t *state, const Call *call) {
    add_text(state, call->op->name);
    add_integer(state, 2 * (int64_t)call->pick + call->in_place);
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        if (!param->has_default || !arg_equal(&call->args[i], &param->default_value)) {
            add_text(state, param->name);
            add_arg(state, &call->args[i]);
        }
    }
    if (call->aten)
        add_aten_items(state, call->aten);
    if (call->route)
        add_text(state, ROUTE_NAMES[call->route]);
}

static void add_input(XXH3_state_t *state, const Input *input) {
    if (input->is_scalar) {
        add_arg(state, &input->scalar);
        return;
    }
    const Layout *layout = &input->layout;
    add_text(state, DTYPES[input->dtype].name);
    add_integer(state, layout->shape.rank);
    for (int d = 0; d < layout->shape.rank; d++) {
        add_integer(state, layout->shape.dims[d]);
        add_integer(state, layout->strides[d]);
    }
    add_integer(state, layout->offset);
    add_integer(state, input->shares ? input->base : NO_NODE);
    if (input->requires_grad)
        add_text(state, "requires_grad");
}

static uint64_t hash_graph(const Graph *graph, bool with_values) {
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_input(node))
            add_input(&state, &node->input);
        else
            add_call(&state, &node->call);
        if (with_values && node_owns_buffer(node) && node->input.data)
            XXH3_64bits_update(&state, node->input.data, node_buffer_size(node));
    }
    add_text(&state, "return");
    for (int i = 0; i < graph->output_count; i++)
        add_integer(&state, graph->observations[i].node);
    for (int i = 0; i < graph->setting_count; i++) {
        add_text(&state, graph->settings[i].key);
        add_text(&state, graph->settings[i].value);
    }
    for (int i = 0; i < graph->earlier_call_count; i++) {
        const EarlierCall *call = &graph->earlier_calls[i];
        add_text(&state, "before");
        for (int j = 0; j < call->count; j++) {
            add_integer(&state, call->overrides[j].node);
            add_input(&state, &call->overrides[j].input);
        }
    }
    return XXH3_64bits_digest(&state);
}

uint64_t graph_structure_hash(const Graph *graph) { return hash_graph(graph, false); }

uint64_t graph_hash(const Graph *graph) { return hash_graph(graph, true); }
