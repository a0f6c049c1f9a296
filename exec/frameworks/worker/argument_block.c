#include "exec/frameworks/worker/argument_block.h"

#include "exec/frameworks/python_text.h"
#include "ir/text.h"

#include <math.h>
#include <string.h>

// The guard reads as a large number in every dtype, so that a read past the end shows too.
enum { ALIGNMENT = 64, GUARD_SIZE = 64, GUARD_BYTE = 0x6b };

static bool is_tensor(const Arguments *arguments, int node) {
    return node_is_input(&arguments->graph->nodes[node]) && !arguments->inputs[node].is_scalar;
}

bool arguments_own_buffer(const Arguments *arguments, int node) {
    return is_tensor(arguments, node) && !arguments->inputs[node].shares;
}

int arguments_owner(const Arguments *arguments, int node) {
    while (arguments->inputs[node].shares)
        node = arguments->inputs[node].base;
    return node;
}

DType arguments_dtype(const Arguments *arguments, int node) {
    DType dtype = arguments->inputs[node].dtype;
    return arguments->widened && dtype_is_float(dtype) ? DTYPE_F64 : dtype;
}

static int64_t buffer_elements(const Arguments *arguments, int node) {
    return layout_extent(&arguments->inputs[node].layout);
}

static size_t buffer_size(const Arguments *arguments, int node) {
    return dtype_bytes(arguments_dtype(arguments, node), buffer_elements(arguments, node));
}

Arguments arguments_plan(const Graph *graph, int call, bool widened, Arena *arena) {
    Arguments arguments = {graph, widened, ARENA_ARRAY(arena, Input, graph->node_count),
                           ARENA_ARRAY(arena, size_t, graph->node_count), GUARD_SIZE};
    for (int i = 0; i < graph->node_count; i++)
        arguments.inputs[i] = graph->nodes[i].input;
    for (int i = 0; call != JUDGED_CALL && i < graph->earlier_calls[call].count; i++) {
        const Override *override = &graph->earlier_calls[call].overrides[i];
        arguments.inputs[override->node] = override->input;
    }
    for (int i = 0; i < graph->node_count; i++) {
        if (!arguments_own_buffer(&arguments, i))
            continue;
        arguments.offsets[i] = arguments.size;
        size_t padded = (buffer_size(&arguments, i) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        arguments.size += padded + GUARD_SIZE;
    }
    return arguments;
}

bool arguments_is_plain(const Arguments *arguments, int node) {
    for (int i = 0; i < arguments->graph->node_count; i++)
        if (is_tensor(arguments, i) && arguments->inputs[i].shares &&
            arguments_owner(arguments, i) == arguments_owner(arguments, node))
            return false;
    const Layout *layout = &arguments->inputs[node].layout;
    Layout plain = layout_contiguous(&layout->shape);
    return layout->offset == 0 &&
           memcmp(layout->strides, plain.strides, sizeof(int64_t) * (size_t)plain.shape.rank) == 0;
}

static json_t *describe_list(const int64_t *items, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(items[i]));
    return list;
}

// JSON has no NaN or Inf, so a float travels as text.
static json_t *describe_scalar(const Arg *scalar) {
    if (scalar->kind == ARG_BOOL)
        return json_pack("{sb}", "bool", scalar->integer != 0);
    if (scalar->kind == ARG_INT)
        return json_pack("{sI}", "int", (json_int_t)scalar->integer);
    NumberText number = number_text(DTYPE_F64, (Cell){.f = scalar->real});
    const char *nan = signbit(scalar->real) ? "-nan" : "nan";
    return json_pack("{ss}", "float", isnan(scalar->real) ? nan : number.text);
}

static json_t *describe_tensor(const Arguments *arguments, int node, int buffer) {
    const Layout *layout = &arguments->inputs[node].layout;
    return json_pack("{si ss so so sI sb sb}", "buffer", buffer, "dtype",
                     DTYPES[arguments_dtype(arguments, node)].long_name, "shape",
                     describe_list(layout->shape.dims, layout->shape.rank), "strides",
                     describe_list(layout->strides, layout->shape.rank), "offset",
                     (json_int_t)layout->offset, "view", !arguments_is_plain(arguments, node),
                     "grad", python_requires_grad(arguments->graph, node));
}

static json_t *describe_buffer(const Arguments *arguments, int index) {
    const Node *node = &arguments->graph->nodes[index];
    json_t *buffer = json_pack("{sI sI ss}", "start", (json_int_t)arguments->offsets[index], "size",
                               (json_int_t)buffer_size(arguments, index), "dtype",
                               DTYPES[arguments_dtype(arguments, index)].long_name);
    // A band moves the inputs too, unless that could take them out of what their ops accept.
    if (arguments->widened && dtype_is_float(node->dtype) && !node->domain.bounded &&
        !node->domain.sorted)
        json_object_set_new(buffer, "precision", json_string(DTYPES[node->dtype].long_name));
    return buffer;
}

json_t *arguments_describe(const Arguments *arguments, Arena *arena) {
    const Graph *graph = arguments->graph;
    json_t *buffers = json_array();
    json_t *inputs = json_array();
    int *numbers = ARENA_ARRAY(arena, int, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        if (arguments_own_buffer(arguments, i)) {
            numbers[i] = (int)json_array_size(buffers);
            json_array_append_new(buffers, describe_buffer(arguments, i));
        }
        if (is_tensor(arguments, i))
            json_array_append_new(
                inputs, describe_tensor(arguments, i, numbers[arguments_owner(arguments, i)]));
        else if (node_is_input(&graph->nodes[i]))
            json_array_append_new(inputs, describe_scalar(&arguments->inputs[i].scalar));
    }
    return json_pack("{sI so so}", "size", (json_int_t)arguments->size, "buffers", buffers,
                     "inputs", inputs);
}

void arguments_fill(const Arguments *arguments, const void *set, uint8_t *block) {
    memset(block, GUARD_BYTE, arguments->size);
    for (int i = 0; i < arguments->graph->node_count; i++) {
        if (!arguments_own_buffer(arguments, i))
            continue;
        const Node *node = &arguments->graph->nodes[i];
        const void *values = set ? (const uint8_t *)set + node->set_offset : node->input.data;
        uint8_t *buffer = block + arguments->offsets[i];
        if (!values)
            memset(buffer, 0, buffer_size(arguments, i));
        else if (arguments_dtype(arguments, i) == node->dtype)
            memcpy(buffer, values, buffer_size(arguments, i));
        else
            dtype_load_all(node->dtype, values, buffer_elements(arguments, i), (Cell *)buffer);
    }
}

Cell arguments_filler(const Arguments *arguments, int node) {
    const Node *nodes = arguments->graph->nodes;
    const Domain *domain = &nodes[nodes[node].storage].domain;
    DType dtype = arguments->inputs[node].dtype;
    double value = 1;
    if (domain->bounded) {
        // The bounds hold for the judged call. An index of 0 suits the other sizes too.
        value = dtype_is_float(dtype) || domain->nonzero ? 1 : 0;
        value = fmin(fmax(value, domain->low), domain->high);
    }
    if (value == 0 && domain->nonzero)
        value = -1;
    return dtype_convert(DTYPE_F64, dtype, (Cell){.f = value});
}

void arguments_fill_earlier(const Arguments *arguments, uint8_t *block) {
    memset(block, GUARD_BYTE, arguments->size);
    for (int i = 0; i < arguments->graph->node_count; i++) {
        if (!arguments_own_buffer(arguments, i))
            continue;
        Cell value = arguments_filler(arguments, i);
        for (int64_t k = buffer_elements(arguments, i) - 1; k >= 0; k--)
            dtype_store(arguments_dtype(arguments, i), block + arguments->offsets[i], k, value);
    }
}

static bool is_intact(const uint8_t *block, size_t start, size_t end) {
    return block[start] == GUARD_BYTE &&
           memcmp(block + start, block + start + 1, end - start - 1) == 0;
}

int arguments_find_overrun(const Arguments *arguments, const uint8_t *block) {
    int previous = NO_NODE;
    size_t start = 0;
    for (int i = 0; i < arguments->graph->node_count; i++) {
        if (!arguments_own_buffer(arguments, i))
            continue;
        if (!is_intact(block, start, arguments->offsets[i]))
            return previous != NO_NODE && block[start] != GUARD_BYTE ? previous : i;
        previous = i;
        start = arguments->offsets[i] + buffer_size(arguments, i);
    }
    return is_intact(block, start, arguments->size) ? NO_NODE : previous;
}
