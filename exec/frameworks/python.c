#include "exec/frameworks/python.h"

#include "ir/aten.h"
#include "ir/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Keywords, and the names that spellings and the code around them use.
static const char RESERVED[] =
    " and as assert async await break class continue def del elif else except finally for from"
    " global if import in is lambda nonlocal not or pass raise return try while with yield"
    " abs all any bool dict float int isinstance len list max min pow range reversed round slice"
    " sorted sum tuple zip after cast function inf math nan nudge results torch "
    "device bfloat16 jax jnp lax np tf ";

// Of a row that runs outside: it differentiates its first operand by its second.
enum { DIFFERENTIATED = 0, VARIABLE = 1, SEED = 2 };

typedef struct {
    const Graph *graph;
    PythonStyle style;
    Arena *arena;
    FILE *file;
    const char *indent;
    bool *outside; // for each node: whether it belongs in after()
    int *leader;   // for each node: the first of those that pick from the same call
} Printer;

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

static bool is_outside_row(const Node *node) { return node->call.op && node->call.op->outside; }

static bool is_outside_operand(const Graph *graph, int node, int param) {
    for (int i = node + 1; i < graph->node_count; i++)
        if (is_outside_row(&graph->nodes[i]) && graph->nodes[i].call.args[param].node == node)
            return true;
    return false;
}

bool python_requires_grad(const Graph *graph, int node) {
    return graph->nodes[node].input.requires_grad || is_outside_operand(graph, node, VARIABLE);
}

bool python_has_after(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (is_outside_row(&graph->nodes[i]))
            return true;
    return false;
}

static const char *name_of(const Printer *printer, int node) {
    return python_name(printer->graph, node, printer->arena);
}

static const char *append(const Printer *printer, const char *list, const char *item) {
    return *list ? arena_format(printer->arena, "%s, %s", list, item) : item;
}

static const char *nudged(const Printer *printer, const char *function, const char *value,
                          DType dtype) {
    return arena_format(printer->arena, "%s(%s, torch.%s)", function, value,
                        DTYPES[dtype].long_name);
}

// Autocast rounds the operands, which a widened run has to stand in for.
static const char *operand_text(const Printer *printer, const Node *user, int node) {
    DType dtype = printer->graph->nodes[node].dtype;
    bool lowered = printer->style.widened && user->call.op->autocast == AUTOCAST_LOWERS &&
                   dtype_is_half(user->dtype) && dtype_is_float(dtype) && dtype != user->dtype;
    const char *name = name_of(printer, node);
    return lowered ? nudged(printer, "nudge", name, user->dtype) : name;
}

static const char *value_text(const Printer *printer, const Node *user, const Arg *arg) {
    if (arg->from_input)
        return name_of(printer, arg->node);
    switch (arg->kind) {
    case ARG_TENSOR:
        return operand_text(printer, user, arg->node);
    case ARG_TENSORS: {
        const char *items = "";
        for (int i = 0; i < arg->count; i++)
            items = append(printer, items, operand_text(printer, user, (int)arg->items[i]));
        return arena_format(printer->arena, "[%s]", items);
    }
    case ARG_WORD:
        return arena_format(printer->arena, "\"%s\"", arg->word);
    case ARG_DTYPE: {
        bool widen = printer->style.widened && dtype_is_float(arg->dtype);
        return arena_format(printer->arena, "torch.%s",
                            DTYPES[widen ? DTYPE_F64 : arg->dtype].long_name);
    }
    default:
        return python_literal(arg, printer->arena);
    }
}

static const char *arg_text(const Printer *printer, const Node *user, int index) {
    return value_text(printer, user, &user->call.args[index]);
}

static const char *spell_aten_item(const void *context, const AtenItem *item) {
    const Printer *printer = context;
    if (item->kind == ATEN_DEVICE)
        return python_device(printer->style.device, printer->arena);
    if (item->kind == ATEN_FORMAT)
        return arena_format(printer->arena, "torch.%s", item->value.word);
    return item->kind == ATEN_TENSOR ? name_of(printer, item->value.node)
                                     : value_text(printer, NULL, &item->value);
}

static const char *arguments_text(const Printer *printer, const Node *node, int first) {
    const Op *op = node->call.op;
    const char *list = "";
    bool by_keyword = false;
    for (int i = first; i < op->param_count; i++) {
        const Param *param = &op->params[i];
        const Arg *arg = &node->call.args[i];
        by_keyword |= param->has_default;
        if (param->has_default && !arg->from_input && arg_equal(arg, &param->default_value))
            continue;
        const char *text = arg_text(printer, node, i);
        if (by_keyword)
            text = arena_format(printer->arena, "%s=%s", param->name, text);
        list = append(printer, list, text);
    }
    return list;
}

static const char *template_text(const Printer *printer, const Node *node, const char *spelling) {
    const char *text = "";
    for (const char *open; (open = strchr(spelling, '{'));) {
        const char *close = strchr(open, '}');
        const char *value = isdigit((unsigned char)open[1])
                                ? arg_text(printer, node, (int)strtol(open + 1, NULL, 10))
                                : arena_format(printer->arena, "\"%s\"", printer->style.device);
        // After a dot, a word names an attribute, as in torch.{1}.
        if (value[0] == '"' && open > spelling && open[-1] == '.')
            value = arena_format(printer->arena, "%.*s", (int)strlen(value) - 2, value + 1);
        // A minus sign binds less tightly than ** and a method call do.
        bool wrap = value[0] == '-' && !strchr(",)]:", close[1]);
        text = arena_format(printer->arena, wrap ? "%s%.*s(%s)" : "%s%.*s%s", text,
                            (int)(open - spelling), spelling, value);
        spelling = close + 1;
    }
    return arena_format(printer->arena, "%s%s", text, spelling);
}

static bool takes_tensors(const Op *op) {
    for (int i = 0; i < op->param_count; i++)
        if (param_takes_tensors(&op->params[i]))
            return true;
    return false;
}

static const char *spelling_of(const Call *call, Arena *arena) {
    const Op *op = call->op;
    if (op->only_in_place && op->torch)
        return op->torch;
    if (call->in_place) {
        // A row that spells out its own call of the method keeps those arguments.
        const char *method =
            op->torch ? strstr(op->torch, arena_format(arena, "{0}.%s(", op->name)) : NULL;
        return method ? arena_format(arena, "{0}.%s_%s", op->name, strchr(method, '('))
                      : arena_format(arena, ".%s_", op->name);
    }
    return op->torch ? op->torch : arena_format(arena, "torch.%s", op->name);
}

static const char *call_text(const Printer *printer, const Node *node) {
    if (node->call.aten)
        return arena_format(
            printer->arena, "torch.ops.%s(%s)", node->call.op->name,
            aten_arguments_text(&node->call, spell_aten_item, printer, printer->arena));
    const char *spelling = spelling_of(&node->call, printer->arena);
    if (strchr(spelling, '{'))
        return template_text(printer, node, spelling);
    if (spelling[0] == '.')
        return arena_format(printer->arena, "%s%s(%s)", arg_text(printer, node, 0), spelling,
                            arguments_text(printer, node, 1));
    const char *arguments = arguments_text(printer, node, 0);
    if (!takes_tensors(node->call.op) && strcmp(printer->style.device, "cpu") != 0)
        arguments = append(printer, arguments,
                           arena_format(printer->arena, "device=%s",
                                        python_device(printer->style.device, printer->arena)));
    return arena_format(printer->arena, "%s(%s)", spelling, arguments);
}

static bool same_call(const Call *a, const Call *b) {
    if (a->op != b->op || !aten_same_arguments(a->aten, b->aten))
        return false;
    for (int i = 0; i < a->op->param_count; i++)
        if (!arg_equal(&a->args[i], &b->args[i]))
            return false;
    return true;
}

// A write in between may change the operands, and a result that is taken twice would be one tensor
// where the graph has two: either starts a new call.
static int find_leader(const Printer *printer, int node) {
    const Node *nodes = printer->graph->nodes;
    int leader = node;
    if (node_is_input(&nodes[node]) || !nodes[node].call.op->results)
        return leader;
    for (int i = node - 1; i >= 0 && !nodes[i].call.in_place; i--) {
        if (!same_call(&nodes[node].call, &nodes[i].call))
            continue;
        if (leader == node)
            leader = printer->leader[i];
        if (printer->leader[i] == leader && nodes[i].call.pick == nodes[node].call.pick)
            return node;
    }
    return leader;
}

static bool shares_call(const Printer *printer, int node) {
    for (int i = 0; i < printer->graph->node_count; i++)
        if (i != node && printer->leader[i] == printer->leader[node])
            return true;
    return false;
}

bool python_rounds_result(const Graph *graph, const Node *node) {
    if (!dtype_is_float(node->dtype))
        return false;
    if (node->call.op->family != FAMILY_MOVEMENT)
        return true;
    return node_operand_count(node) > 0 && graph->nodes[node_operand(node, 0)].dtype != node->dtype;
}

static bool same_backward_pass(const Node *a, const Node *b) {
    return is_outside_row(a) && is_outside_row(b) &&
           arg_equal(&a->call.args[DIFFERENTIATED], &b->call.args[DIFFERENTIATED]) &&
           arg_equal(&a->call.args[SEED], &b->call.args[SEED]);
}

// One backward pass gives all the gradients of a model. The first of them prints that call.
static const char *gradient_text(const Printer *printer, int index) {
    const Node *nodes = printer->graph->nodes, *node = &nodes[index];
    const char *variables = "";
    int first = index, place = 0, count = 0;
    for (int i = 0; i < printer->graph->node_count; i++) {
        if (!same_backward_pass(node, &nodes[i]))
            continue;
        first = count++ ? first : i;
        place += i < index;
        variables = append(printer, variables, arg_text(printer, &nodes[i], VARIABLE));
    }
    if (count == 1)
        return call_text(printer, node);
    if (first == index)
        fprintf(printer->file, "%sall%d_ = torch.autograd.grad(%s, [%s], %s, retain_graph=True)\n",
                printer->indent, first, arg_text(printer, node, DIFFERENTIATED), variables,
                arg_text(printer, node, SEED));
    return arena_format(printer->arena, "all%d_[%d]", first, place);
}

static void print_node(const Printer *printer, int index) {
    const Node *node = &printer->graph->nodes[index];
    const char *value =
        is_outside_row(node) ? gradient_text(printer, index) : call_text(printer, node);
    if (shares_call(printer, index)) {
        const char *all = arena_format(printer->arena, "all%d_", printer->leader[index]);
        if (printer->leader[index] == index)
            fprintf(printer->file, "%s%s = %s\n", printer->indent, all, value);
        value = all;
    }
    if (node->call.aten ? node->call.aten->picks : node->call.op->results != 0)
        value = arena_format(printer->arena, "%s[%d]", value, node->call.pick);
    // Autograd promises neither the strides of a gradient nor storage of its own.
    if (is_outside_row(node))
        value =
            arena_format(printer->arena, "%s.clone(memory_format=torch.contiguous_format)", value);
    if (printer->style.widened && python_rounds_result(printer->graph, node)) {
        if (node->call.in_place)
            value = nudged(printer, "nudge_", value, node->dtype);
        else if (node->storage == index)
            value = nudged(printer, "nudge", value, node->dtype);
    }
    fprintf(printer->file, "%s%s = %s\n", printer->indent, name_of(printer, index), value);
}

static void print_nodes(const Printer *printer, bool outside) {
    for (int i = 0; i < printer->graph->node_count; i++)
        if (!node_is_input(&printer->graph->nodes[i]) && printer->outside[i] == outside)
            print_node(printer, i);
}

static const char *tuple_text(const Printer *printer, const char *items) {
    return strchr(items, ',') ? items : arena_format(printer->arena, "(%s,)", items);
}

static const char *outputs_text(const Printer *printer) {
    const char *list = "";
    for (int i = 0; i < printer->graph->output_count; i++)
        list = append(printer, list, name_of(printer, printer->graph->observations[i].node));
    return tuple_text(printer, list);
}

static bool is_needed_after(const Printer *printer, int node) {
    const Graph *graph = printer->graph;
    for (int i = 0; i < graph->output_count; i++)
        if (graph->observations[i].node == node)
            return true;
    for (int i = node + 1; i < graph->node_count; i++)
        for (int k = 0; printer->outside[i] && k < node_operand_count(&graph->nodes[i]); k++)
            if (node_operand(&graph->nodes[i], k) == node)
                return !node_is_input(&graph->nodes[node]);
    return false;
}

// A compiled backward pass feeds zeros into every other result that needs a gradient, which turns
// into NaN where eager computes nothing. That is by design, so those results are detached.
static const char *handed_over_text(const Printer *printer, bool detach) {
    const char *list = "";
    for (int i = 0; i < printer->graph->node_count; i++) {
        if (printer->outside[i] || !is_needed_after(printer, i))
            continue;
        const Node *node = &printer->graph->nodes[i];
        const char *name = name_of(printer, i);
        if (detach && dtype_is_float(node->dtype) && !node_is_input(node) &&
            !is_outside_operand(printer->graph, i, DIFFERENTIATED))
            name = arena_format(printer->arena, "%s.detach()", name);
        list = append(printer, list, name);
    }
    return tuple_text(printer, list);
}

static const char *parameters_text(const Printer *printer, const char *list) {
    for (int i = 0; i < printer->graph->node_count; i++)
        if (node_is_input(&printer->graph->nodes[i]))
            list = append(printer, list, name_of(printer, i));
    return list;
}

static void analyse(Printer *printer) {
    const Graph *graph = printer->graph;
    printer->outside = ARENA_ARRAY(printer->arena, bool, graph->node_count);
    printer->leader = ARENA_ARRAY(printer->arena, int, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        printer->outside[i] = is_outside_row(node);
        for (int k = 0; k < node_operand_count(node); k++)
            printer->outside[i] |= printer->outside[node_operand(node, k)];
        printer->leader[i] = find_leader(printer, i);
    }
}

void python_print_functions(const Graph *graph, PythonStyle style, Arena *arena, FILE *file) {
    Printer printer = {graph, style, arena, file, .indent = "    "};
    analyse(&printer);
    fprintf(file, "def f(%s):\n", parameters_text(&printer, ""));
    const char *autocast = graph_setting(graph, "autocast");
    DType low;
    if (autocast && !style.widened && graph_op_count(graph) > 0 && dtype_find(autocast, &low)) {
        fprintf(file, "    with torch.autocast(%s, dtype=torch.%s):\n",
                python_device(style.device, arena), DTYPES[low].long_name);
        printer.indent = "        ";
    }
    print_nodes(&printer, false);
    if (python_has_after(graph)) {
        fprintf(file, "%sreturn %s\n\n", printer.indent, handed_over_text(&printer, true));
        fprintf(file, "def after(%s):\n", parameters_text(&printer, "results"));
        fprintf(file, "    %s = results\n", handed_over_text(&printer, false));
        printer.indent = "    ";
        print_nodes(&printer, true);
    }
    fprintf(file, "    return %s\n", outputs_text(&printer));
}

char *python_functions(const Graph *graph, PythonStyle style, Arena *arena) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    python_print_functions(graph, style, arena, file);
    fclose(file);
    char *copy = arena_string(arena, text);
    free(text);
    return copy;
}
