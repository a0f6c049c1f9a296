#include "exec/frameworks/python_text.h"

#include "ir/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

// Keywords, and the names that spellings and the code around them use.
static const char RESERVED[] =
    " and as assert async await break class continue def del elif else except finally for from"
    " global if import in is lambda nonlocal not or pass raise return try while with yield"
    " abs all any bool dict float int isinstance len list max min pow range reversed round slice"
    " sorted sum tuple zip after cast function inf math nan nudge results torch "
    "device bfloat16 jax jnp lax np op tf ";

const char *python_name(const Graph *graph, int node, Arena *arena) {
    const char *name = graph->nodes[node].name;
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    bool safe = islower((unsigned char)name[0]) && !name[length] && name[length - 1] != '_' &&
                !strstr(RESERVED, arena_format(arena, " %s ", name));
    return safe ? name : arena_format(arena, "v%d_", node);
}

static const char *float_literal(double value, Arena *arena) {
    if (isnan(value))
        return signbit(value) ? "float(\"-nan\")" : "float(\"nan\")";
    if (isinf(value))
        return value < 0 ? "float(\"-inf\")" : "float(\"inf\")";
    NumberText number = number_text(DTYPE_F64, (Cell){.f = value});
    return arena_format(arena, "%s%s", number.text, strpbrk(number.text, ".e") ? "" : ".0");
}

const char *python_literal(const Arg *arg, Arena *arena) {
    switch (arg->kind) {
    case ARG_INT:
        return arena_format(arena, "%" PRId64, arg->integer);
    case ARG_FLOAT:
        return float_literal(arg->real, arena);
    case ARG_BOOL:
        return arg->integer ? "True" : "False";
    case ARG_INTS: {
        const char *items = "";
        for (int i = 0; i < arg->count; i++)
            items = arena_format(arena, "%s%s%" PRId64, items, i ? ", " : "", arg->items[i]);
        return arena_format(arena, "[%s]", items);
    }
    default:
        return "None";
    }
}

const char *python_device(const char *device, Arena *arena) {
    return strcmp(device, DEVICE_VARIABLE) == 0 ? device : arena_format(arena, "\"%s\"", device);
}

const char *python_append(const char *list, const char *item, Arena *arena) {
    return *list ? arena_format(arena, "%s, %s", list, item) : item;
}

bool python_rounds_result(const Graph *graph, const Node *node) {
    if (!dtype_is_float(node->dtype))
        return false;
    if (node->call.op->family != FAMILY_MOVEMENT)
        return true;
    return node_operand_count(node) > 0 && graph->nodes[node_operand(node, 0)].dtype != node->dtype;
}

bool is_outside_operand(const Graph *graph, int node, int param) {
    for (int i = node + 1; i < graph->node_count; i++)
        if (node_is_gradient(&graph->nodes[i]) && graph->nodes[i].call.args[param].node == node)
            return true;
    return false;
}

bool python_requires_grad(const Graph *graph, int node) {
    return graph->nodes[node].input.requires_grad || is_outside_operand(graph, node, VARIABLE);
}

bool python_has_after(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (node_is_gradient(&graph->nodes[i]))
            return true;
    return false;
}
