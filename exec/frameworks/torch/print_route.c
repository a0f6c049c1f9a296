#include "exec/frameworks/torch/print_route.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

// Calls that go through one construct together: nodes [first, end), the inputs among them aside.
typedef struct {
    const RoutePrinter *printer;
    const Graph *graph;
    Arena *arena;
    int first, end;
} Region;

static const char *name_of(const Region *region, int node) {
    return python_name(region->graph, node, region->arena);
}

static const char *value_of(const Region *region, int index) {
    const Node *node = &region->graph->nodes[index];
    const char *call = python_call(&region->printer->speller, node);
    return node->call.op->results ? arena_format(region->arena, "%s[%d]", call, node->call.pick)
                                  : call;
}

static bool is_member(const Region *region, int node) {
    return node >= region->first && node < region->end &&
           !node_is_input(&region->graph->nodes[node]);
}

static const char *members_text(const Region *region) {
    const char *names = "";
    for (int i = region->first; i < region->end; i++)
        names = is_member(region, i)
                    ? arena_format(region->arena, "%s%s, ", names, name_of(region, i))
                    : names;
    return names;
}

static const char *device_text(const Region *region) {
    return python_device(region->printer->speller.style.device, region->arena);
}

// The programs of a pack share their globals, so a name there must say all that it stands for.
static const char *global_name(const char *kind, const char *text, Arena *arena) {
    return arena_format(arena, "%s_%016" PRIx64 "_", kind,
                        (uint64_t)XXH3_64bits(text, strlen(text)));
}

const char *python_parameter(const RoutePrinter *printer, const Node *node) {
    Arena *arena = printer->speller.arena;
    const char *value = arena_format(arena, "%s.to(%s)", python_call(&printer->speller, node),
                                     python_device(printer->speller.style.device, arena));
    const char *name = global_name("weight", value, arena);
    fprintf(printer->preamble, "%s = torch.nn.Parameter(%s, requires_grad=False)\n", name, value);
    return arena_format(arena, "%s.clone()", name);
}

static bool is_same_list_op(const Call *a, const Call *b) {
    bool same = a->op == b->op && a->in_place == b->in_place;
    for (int i = 0; same && i < a->op->param_count; i++)
        same = param_takes_tensors(&a->op->params[i]) ? a->args[i].kind == b->args[i].kind
                                                      : arg_equal(&a->args[i], &b->args[i]);
    return same;
}

// A list op takes its items in no fixed order, and the body of a loop or a branch takes no two
// tensors that share storage.
static bool can_join(const Region *region, int index) {
    const Node *nodes = region->graph->nodes, *node = &nodes[index], *first = &nodes[region->first];
    bool is_list = first->call.route == ROUTE_FOREACH;
    if (node->call.route != first->call.route ||
        (is_list && !is_same_list_op(&first->call, &node->call)))
        return false;
    for (int other = region->first; other < index; other++)
        for (int i = 0; is_member(region, other) && i < node_operand_count(node); i++) {
            int own = node_operand(node, i);
            if (is_list && nodes[own].storage == nodes[other].storage)
                return false;
            for (int k = 0; k < node_operand_count(&nodes[other]); k++) {
                int theirs = node_operand(&nodes[other], k);
                bool clashes = is_list ? node->call.in_place && i == 0 : own != theirs;
                if (clashes && nodes[own].storage == nodes[theirs].storage)
                    return false;
            }
        }
    return true;
}

static void extend(Region *region) {
    const Graph *graph = region->graph;
    while (region->end < graph->node_count &&
           (node_is_input(&graph->nodes[region->end]) || can_join(region, region->end)))
        region->end++;
}

static const char *list_text(const Region *region, int param) {
    const char *items = "";
    for (int i = region->first; i < region->end; i++)
        if (is_member(region, i))
            items = python_append(
                items, python_argument(&region->printer->speller, &region->graph->nodes[i], param),
                region->arena);
    return arena_format(region->arena, "[%s]", items);
}

static void print_foreach(const Region *region) {
    const RoutePrinter *printer = region->printer;
    const Node *node = &region->graph->nodes[region->first];
    const Op *op = node->call.op;
    const char *arguments = "";
    for (int i = 0; i < op->param_count; i++) {
        const Param *param = &op->params[i];
        if (param_takes_tensors(param))
            arguments = python_append(arguments, list_text(region, i), region->arena);
        else if (arg_is_number(&node->call.args[i]) && arg_as_double(&node->call.args[i]) != 1)
            arguments = arena_format(region->arena, "%s, %s=%s", arguments, param->name,
                                     python_argument(&printer->speller, node, i));
    }
    const char *call = arena_format(region->arena, "torch._foreach_%s%s(%s)", op->name,
                                    node->call.in_place ? "_" : "", arguments);
    if (node->call.in_place)
        fprintf(printer->file, "%s%s\n", printer->indent, call);
    fprintf(printer->file, "%s%s= %s\n", printer->indent, members_text(region),
            node->call.in_place ? list_text(region, 0) : call);
}

static const char *print_body(const Region *region) {
    const RoutePrinter *printer = region->printer;
    const char *name = arena_format(region->arena, "body%d_", region->first);
    fprintf(printer->file, "%sdef %s():\n", printer->indent, name);
    for (int i = region->first; i < region->end; i++)
        if (is_member(region, i))
            fprintf(printer->file, "%s    %s = %s\n", printer->indent, name_of(region, i),
                    value_of(region, i));
    fprintf(printer->file, "%s    return %s\n", printer->indent, members_text(region));
    return name;
}

// The branch that is not taken gives zeros, so taking it would show.
static void print_cond(const Region *region) {
    const char *body = print_body(region);
    fprintf(region->printer->file,
            "%s%s= torch.cond(torch.ones((), dtype=torch.bool, device=%s), %s, "
            "lambda: tuple(torch.zeros_like(r) for r in %s()), ())\n",
            region->printer->indent, members_text(region), device_text(region), body, body);
}

// The first turn computes the results, and the second has to carry them on.
static void print_while_loop(const Region *region) {
    const char *body = print_body(region), *indent = region->printer->indent;
    fprintf(region->printer->file,
            "%s_, %s= torch.while_loop(\n"
            "%s    lambda i_, *last_: i_ < 2,\n"
            "%s    lambda i_, *last_: (i_ + 1, *[torch.where(i_ > 0, a, b) for a, b in "
            "zip(last_, %s())]),\n"
            "%s    (torch.zeros((), dtype=torch.int64, device=%s), *[torch.zeros_like(r) for r in "
            "%s()]))\n",
            indent, members_text(region), indent, indent, body, indent, device_text(region), body);
}

// It clears its target before it reads its other operands, as any kernel may. So it shows when the
// compiler has given them one buffer.
static void print_custom_op(const Region *region) {
    const Node *node = &region->graph->nodes[region->first];
    Arena *arena = region->arena;
    const char *names = "", *parameters = "", *target = name_of(region, node_operand(node, 0));
    for (int i = 0; i < node_operand_count(node); i++) {
        const char *name = name_of(region, node_operand(node, i));
        names = python_append(names, name, arena);
        parameters =
            python_append(parameters, arena_format(arena, "%s: torch.Tensor", name), arena);
    }
    const char *body = arena_format(
        arena,
        "(%s) -> None:\n        target_, %s = %s, %s.clone()\n        target_.zero_()\n"
        "        target_.copy_(%s)\n",
        parameters, target, target, target, value_of(region, region->first));
    const char *op = arena_format(arena, "%sop", global_name("write", body, arena));
    fprintf(region->printer->preamble,
            "if not hasattr(torch.ops.unfuse, \"%s\"):\n"
            "    @torch.library.custom_op(\"unfuse::%s\", mutates_args=[\"%s\"])\n    def %s%s",
            op, op, target, op, body);
    const char *indent = region->printer->indent;
    fprintf(region->printer->file, "%storch.ops.unfuse.%s(%s)\n%s%s = %s\n", indent, op, names,
            indent, name_of(region, region->first), target);
}

// The call, with `value` after the name of one operand, and `after` after it all.
static void print_with_operand(const Region *region, int param, const char *value,
                               const char *after) {
    const Node *node = &region->graph->nodes[region->first];
    Speller speller = region->printer->speller;
    speller.replaced = &node->call.args[param];
    speller.replacement =
        arena_format(region->arena, "%s%s", name_of(region, node->call.args[param].node), value);
    fprintf(region->printer->file, "%s%s = %s%s\n", region->printer->indent,
            name_of(region, region->first), python_call(&speller, node), after);
}

// A mask that keeps every row leaves the compiler with a size that only the data tells.
static void print_mask(const Region *region) {
    const Node *node = &region->graph->nodes[region->first];
    int64_t rows = node_first_operand(region->graph, node)->layout.shape.dims[0];
    print_with_operand(
        region, 0,
        arena_format(region->arena, "[torch.ones(%" PRId64 ", dtype=torch.bool, device=%s)]", rows,
                     device_text(region)),
        arena_format(region->arena, ".reshape(%s)", shape_text(&node->layout.shape).text));
}

int python_print_route(const RoutePrinter *printer, int first) {
    Region region = {printer, printer->speller.graph, printer->speller.arena, first, first + 1};
    Route route = region.graph->nodes[first].call.route;
    if (route == ROUTE_FOREACH || route == ROUTE_COND || route == ROUTE_WHILE_LOOP)
        extend(&region);
    if (route == ROUTE_FOREACH)
        print_foreach(&region);
    else if (route == ROUTE_COND)
        print_cond(&region);
    else if (route == ROUTE_WHILE_LOOP)
        print_while_loop(&region);
    else if (route == ROUTE_CUSTOM_OP)
        print_custom_op(&region);
    else if (route == ROUTE_ITEM)
        print_with_operand(&region, 1, ".item()", "");
    else
        print_mask(&region);
    return region.end;
}
