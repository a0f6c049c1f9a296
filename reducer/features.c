// Takes away what makes a case special: strides, dtypes, arguments, settings and earlier calls.
#include "reducer/passes.h"

#include "ir/ops/route.h"
#include "reducer/order.h"
#include "reducer/revision.h"

#include <string.h>

typedef enum { MAKE_CONTIGUOUS, CLOSE_GAPS, DROP_OFFSET } Relayout;

// The revision's node, if it is still there and of the kind that the change was made for.
static Node *target_of(Revision *revision, const Change *change, bool is_input) {
    int node = node_named(&revision->graph, change->name);
    if (node == NO_NODE || node_is_input(&revision->graph.nodes[node]) != is_input)
        return NULL;
    return &revision->graph.nodes[node];
}

static Graph *apply_relayout(Subject *subject, const Change *change, Arena *arena) {
    Revision *revision = revision_new(subject->graph, arena);
    Node *node = target_of(revision, change, true);
    if (!node)
        return NULL;
    Input *input = &node->input;
    void *elements = input_elements(subject->graph, (int)(node - revision->graph.nodes), arena);
    if (change->index == MAKE_CONTIGUOUS)
        input->layout = layout_contiguous(&input->layout.shape);
    else if (change->index == CLOSE_GAPS)
        input->layout = layout_resize(&input->layout, &input->layout.shape);
    else
        input->layout.offset = 0;
    if (!input->shares || change->index == MAKE_CONTIGUOUS)
        input_set_elements(input, elements, arena);
    return revision_build(revision);
}

// With no name, of every input.
static Graph *apply_no_gradient(Subject *subject, const Change *change, Arena *arena) {
    Revision *revision = revision_new(subject->graph, arena);
    for (int i = 0; i < revision->graph.node_count; i++) {
        Node *node = &revision->graph.nodes[i];
        if (!change->name || strcmp(node->name, change->name) == 0)
            node->input.requires_grad = false;
    }
    return revision_build(revision);
}

static DType plain_dtype(DType dtype) { return dtype_is_float(dtype) ? DTYPE_F32 : DTYPE_I64; }

static void convert_input(Input *input, DType to, Arena *arena) {
    DType from = input->dtype;
    input->dtype = to;
    if (input->shares || !input->data)
        return;
    int64_t count = layout_extent(&input->layout);
    void *data = arena_alloc_raw(arena, dtype_bytes(to, count));
    for (int64_t i = 0; i < count; i++)
        dtype_store(to, data, i, dtype_convert(from, to, dtype_load(from, input->data, i)));
    input->data = data;
    input->recipe = NULL;
}

// Replaces the dtype `index` throughout the graph or, given a name, in that node.
static Graph *apply_dtype(Subject *subject, const Change *change, Arena *arena) {
    Revision *revision = revision_new(subject->graph, arena);
    Graph *graph = &revision->graph;
    DType from = (DType)change->index, to = plain_dtype(from);
    int only = change->name ? node_named(graph, change->name) : NO_NODE;
    for (int i = 0; i < graph->node_count; i++) {
        Node *node = &graph->nodes[i];
        if (change->name && i != only)
            continue;
        if (node_is_tensor_input(node) && node->dtype == from)
            convert_input(&node->input, to, arena);
        for (int k = 0; !node_is_input(node) && k < node->call.op->param_count; k++)
            if (node->call.args[k].kind == ARG_DTYPE && node->call.args[k].dtype == from)
                node->call.args[k].dtype = to;
    }
    for (int call = 0; call < graph->earlier_call_count; call++) {
        for (int k = 0; k < graph->earlier_calls[call].count; k++) {
            Override *override = &graph->earlier_calls[call].overrides[k];
            if (!override->input.is_scalar && override->input.dtype == from &&
                (!change->name || override->node == only))
                override->input.dtype = to;
        }
    }
    return revision_build(revision);
}

void pass_simplify_inputs(Gate *gate, Subject *subject) {
    const Graph *graph = subject->graph;
    DTypeSet used = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (!node_is_input(node) || !node->input.is_scalar)
            used |= DTYPE_BIT(node->dtype);
        if (!node_is_tensor_input(node) || (layout_is_plain(&node->layout) && !node->input.shares))
            continue;
        for (int relayout = MAKE_CONTIGUOUS; relayout <= DROP_OFFSET; relayout++)
            gate_offer(gate, (Change){apply_relayout, node->name, relayout});
    }
    for (int dtype = DTYPE_U8; dtype < DTYPE_COUNT; dtype++)
        if (used & DTYPE_BIT(dtype) && dtype != (int)plain_dtype((DType)dtype))
            gate_offer(gate, (Change){apply_dtype, NULL, dtype});
    // One input alone, where that does not bring a mix of dtypes into a graph that had none.
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_tensor_input(node) && node->dtype != DTYPE_BOOL &&
            node->dtype != plain_dtype(node->dtype) && used & DTYPE_BIT(plain_dtype(node->dtype)))
            gate_offer(gate, (Change){apply_dtype, node->name, node->dtype});
    }
}

typedef enum { TO_DEFAULT, TO_LITERAL, TO_ONE, TO_ONE_DIGIT, DROP_ITEM } ArgumentEdit;

// From DROP_ITEM on, `edit` counts the items of a list of tensors.
static bool edit_argument(Arg *arg, const Param *param, int64_t edit, Arena *arena) {
    bool is_number =
        (param->kind == PARAM_NUMBER || param->kind == PARAM_OPERAND) && !arg->from_input;
    if (edit == TO_DEFAULT && param->has_default && !arg_equal(arg, &param->default_value)) {
        *arg = param->default_value;
    } else if (edit == TO_LITERAL && arg->from_input) {
        arg->from_input = false;
    } else if (edit == TO_ONE && is_number && (arg->kind == ARG_INT || arg->kind == ARG_FLOAT)) {
        *arg = arg->kind == ARG_INT ? INT_ARG(1) : FLOAT_ARG(1);
    } else if (edit == TO_ONE_DIGIT && is_number && arg->kind == ARG_FLOAT) {
        arg->real = round_to_digits(arg->real, 1);
    } else if (edit >= DROP_ITEM && arg->kind == ARG_TENSORS && edit - DROP_ITEM < arg->count) {
        int64_t *items = ARENA_ARRAY(arena, int64_t, arg->count);
        int count = 0;
        for (int i = 0; i < arg->count; i++)
            if (i != edit - DROP_ITEM)
                items[count++] = arg->items[i];
        *arg = arg_list(arena, ARG_TENSORS, items, count);
    } else {
        return false;
    }
    return true;
}

static Graph *apply_argument(Subject *subject, const Change *change, Arena *arena) {
    Revision *revision = revision_new(subject->graph, arena);
    Node *node = target_of(revision, change, false);
    if (!node || !edit_argument(&node->call.args[change->index],
                                &node->call.op->params[change->index], change->value, arena))
        return NULL;
    return revision_build(revision);
}

static Graph *apply_out_of_place(Subject *subject, const Change *change, Arena *arena) {
    Revision *revision = revision_new(subject->graph, arena);
    Node *node = target_of(revision, change, false);
    if (!node)
        return NULL;
    node->call.in_place = false;
    int index = (int)(node - revision->graph.nodes);
    bool returned = false;
    for (int i = 0; i < revision->output_count; i++)
        returned = returned || revision->outputs[i] == index;
    if (!returned)
        revision->outputs[revision->output_count++] = index;
    return revision_build(revision);
}

// With no name, of every call.
static Graph *apply_no_route(Subject *subject, const Change *change, Arena *arena) {
    Revision *revision = revision_new(subject->graph, arena);
    for (int i = 0; i < revision->graph.node_count; i++) {
        Node *node = &revision->graph.nodes[i];
        if (!change->name || strcmp(node->name, change->name) == 0)
            node->call.route = ROUTE_NONE;
    }
    return revision_build(revision);
}

void pass_simplify_calls(Gate *gate, Subject *subject) {
    const Graph *graph = subject->graph;
    for (int i = 0; i < graph->node_count && gate_room(gate) > 0; i++) {
        const Node *node = &graph->nodes[i];
        if (node->call.route)
            gate_offer(gate, (Change){apply_no_route, node->name});
        if (node->call.in_place)
            gate_offer(gate, (Change){apply_out_of_place, node->name});
        for (int k = 0; !node_is_input(node) && k < node->call.op->param_count; k++)
            for (int edit = 0; edit < DROP_ITEM + arg_node_count(&node->call.args[k]); edit++)
                gate_offer(gate, (Change){apply_argument, node->name, k, edit});
    }
}

// With no name, all of them.
static Graph *apply_drop_setting(Subject *subject, const Change *change, Arena *arena) {
    const Graph *graph = subject->graph;
    Revision *revision = revision_new(graph, arena);
    revision->graph.setting_count = 0;
    for (int i = 0; change->name && i < graph->setting_count; i++)
        if (strcmp(graph->settings[i].key, change->name) != 0)
            revision->graph.settings[revision->graph.setting_count++] = graph->settings[i];
    return revision_build(revision);
}

// `value` is how many calls there were, since `index` means nothing once one has gone.
static Graph *apply_drop_earlier_call(Subject *subject, const Change *change, Arena *arena) {
    const Graph *graph = subject->graph;
    if (graph->earlier_call_count != change->value)
        return NULL;
    Revision *revision = revision_new(graph, arena);
    revision->graph.earlier_call_count = 0;
    for (int i = 0; change->index >= 0 && i < graph->earlier_call_count; i++)
        if (i != change->index)
            revision->graph.earlier_calls[revision->graph.earlier_call_count++] =
                graph->earlier_calls[i];
    return revision_build(revision);
}

void pass_drop_routes_and_settings(Gate *gate, Subject *subject) {
    if (graph_route(subject->graph))
        gate_offer(gate, (Change){apply_no_route});
    if (subject->graph->setting_count > 0)
        gate_offer(gate, (Change){apply_drop_setting});
}

void pass_drop_settings(Gate *gate, Subject *subject) {
    const Graph *graph = subject->graph;
    int trained = 0;
    for (int i = 0; i < graph->node_count; i++)
        trained += graph->nodes[i].input.requires_grad;
    if (trained > 1)
        gate_offer(gate, (Change){apply_no_gradient});
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].input.requires_grad)
            gate_offer(gate, (Change){apply_no_gradient, graph->nodes[i].name});
    for (int i = 0; i < graph->setting_count; i++)
        gate_offer(gate, (Change){apply_drop_setting, graph->settings[i].key});
    for (int i = graph->earlier_call_count > 1 ? -1 : 0; i < graph->earlier_call_count; i++)
        gate_offer(gate, (Change){apply_drop_earlier_call, NULL, i, graph->earlier_call_count});
}
