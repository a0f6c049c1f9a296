#include "exec/frameworks/torch/print_function.h"

#include "exec/frameworks/torch/print_route.h"
#include "ir/aten.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const Graph *graph;
    Arena *arena;
    Speller speller;
    FILE *file;
    const char *indent;
    FILE *preamble;
    bool *outside; // for each node: whether it belongs in after()
    int *leader;   // for each node: the first of those that pick from the same call
} Printer;

static const char *name_of(const Printer *printer, int node) {
    return python_name(printer->graph, node, printer->arena);
}

static bool same_call(const Call *a, const Call *b) {
    if (a->op != b->op || a->route || b->route || !aten_same_arguments(a->aten, b->aten))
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

static bool same_backward_pass(const Node *a, const Node *b) {
    return node_is_gradient(a) && node_is_gradient(b) &&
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
        variables = python_append(
            variables, python_argument(&printer->speller, &nodes[i], VARIABLE), printer->arena);
    }
    if (count == 1)
        return python_call(&printer->speller, node);
    if (first == index)
        fprintf(printer->file, "%sall%d_ = torch.autograd.grad(%s, [%s], %s, retain_graph=True)\n",
                printer->indent, first, python_argument(&printer->speller, node, DIFFERENTIATED),
                variables, python_argument(&printer->speller, node, SEED));
    return arena_format(printer->arena, "all%d_[%d]", first, place);
}

static RoutePrinter route_printer(const Printer *printer) {
    return (RoutePrinter){printer->speller, printer->file, printer->indent, printer->preamble};
}

static bool takes_route(const Printer *printer, int node) {
    PythonStyle style = printer->speller.style;
    return printer->graph->nodes[node].call.route && !style.widened && !style.ignores_routes;
}

static void print_node(const Printer *printer, int index) {
    const Node *node = &printer->graph->nodes[index];
    RoutePrinter routes = route_printer(printer);
    const char *value = node_is_gradient(node)        ? gradient_text(printer, index)
                        : node->call.op->is_parameter ? python_parameter(&routes, node)
                                                      : python_call(&printer->speller, node);
    if (shares_call(printer, index)) {
        const char *all = arena_format(printer->arena, "all%d_", printer->leader[index]);
        if (printer->leader[index] == index)
            fprintf(printer->file, "%s%s = %s\n", printer->indent, all, value);
        value = all;
    }
    if (node->call.aten ? node->call.aten->picks : node->call.op->results != 0)
        value = arena_format(printer->arena, "%s[%d]", value, node->call.pick);
    // Autograd promises neither the strides of a gradient nor storage of its own.
    if (node_is_gradient(node))
        value =
            arena_format(printer->arena, "%s.clone(memory_format=torch.contiguous_format)", value);
    if (printer->speller.style.widened && python_rounds_result(printer->graph, node)) {
        if (node->call.in_place)
            value = python_nudged(&printer->speller, "nudge_", value, node->dtype);
        else if (node->storage == index)
            value = python_nudged(&printer->speller, "nudge", value, node->dtype);
    }
    fprintf(printer->file, "%s%s = %s\n", printer->indent, name_of(printer, index), value);
}

static void print_nodes(const Printer *printer, bool outside) {
    RoutePrinter routes = route_printer(printer);
    for (int i = 0; i < printer->graph->node_count; i++) {
        if (node_is_input(&printer->graph->nodes[i]) || printer->outside[i] != outside)
            continue;
        if (takes_route(printer, i))
            i = python_print_route(&routes, i) - 1;
        else
            print_node(printer, i);
    }
}

static const char *tuple_text(const Printer *printer, const char *items) {
    return strchr(items, ',') ? items : arena_format(printer->arena, "(%s,)", items);
}

static const char *outputs_text(const Printer *printer) {
    const char *list = "";
    for (int i = 0; i < printer->graph->output_count; i++)
        list = python_append(list, name_of(printer, printer->graph->observations[i].node),
                             printer->arena);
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
        list = python_append(list, name, printer->arena);
    }
    return tuple_text(printer, list);
}

static const char *parameters_text(const Printer *printer, const char *list) {
    for (int i = 0; i < printer->graph->node_count; i++)
        if (node_is_input(&printer->graph->nodes[i]))
            list = python_append(list, name_of(printer, i), printer->arena);
    return list;
}

static void analyse(Printer *printer) {
    const Graph *graph = printer->graph;
    printer->outside = ARENA_ARRAY(printer->arena, bool, graph->node_count);
    printer->leader = ARENA_ARRAY(printer->arena, int, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        printer->outside[i] = node_is_gradient(node);
        for (int k = 0; k < node_operand_count(node); k++)
            printer->outside[i] |= printer->outside[node_operand(node, k)];
        printer->leader[i] = find_leader(printer, i);
    }
}

char *python_functions(const Graph *graph, PythonStyle style, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    ArenaStream *preamble = arena_stream_open(arena);
    FILE *file = text->file;
    Printer printer = {graph, arena, {graph, style, arena}, file, "    ", preamble->file};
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
    const char *globals = arena_stream_close(preamble);
    return arena_format(arena, "%s%s%s", globals, *globals ? "\n" : "", arena_stream_close(text));
}
