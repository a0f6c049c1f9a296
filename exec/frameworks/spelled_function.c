#include "exec/frameworks/spelled_function.h"

#include "exec/frameworks/python_text.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct {
    const Graph *graph;
    const Dialect *dialect;
    const Syntax *syntax;
    bool widened;
    Arena *arena;
    FILE *file;
    // The node being printed.
    const Node *node;
    Wording wording;
    int cast_count;
    const char **casts; // the names of the converted operands so far
} Printer;

static DType real_dtype(const Printer *printer, DType dtype) {
    return printer->widened && dtype_is_float(dtype) ? DTYPE_F64 : dtype;
}

static const char *dtype_text(const Printer *printer, DType dtype) {
    const char *name = DTYPES[real_dtype(printer, dtype)].long_name;
    return arena_format(printer->arena, "%s%s", printer->syntax->dtype_prefix, name);
}

static const char *cast_text(const Printer *printer, const char *name, DType dtype) {
    const char *to = dtype_text(printer, dtype), *cast = printer->syntax->cast;
    return cast[0] == '.' ? arena_format(printer->arena, "%s%s(%s)", name, cast, to)
                          : arena_format(printer->arena, "%s(%s, %s)", cast, name, to);
}

// On a line of its own, since a spelling may name an operand several times.
static const char *converted(Printer *printer, const char *name, DType from, DType to) {
    if (real_dtype(printer, from) == real_dtype(printer, to))
        return name;
    const char *separator = name[strlen(name) - 1] == '_' ? "" : "_";
    const char *result = arena_format(printer->arena, "%s%s%s_", name, separator, DTYPES[to].name);
    for (int i = 0; i < printer->cast_count; i++)
        if (strcmp(printer->casts[i], result) == 0)
            return result;
    *ARENA_PUSH(printer->arena, printer->casts, printer->cast_count) = result;
    fprintf(printer->file, "    %s = %s\n", result, cast_text(printer, name, to));
    return result;
}

// The dtype in which the clause gets its operands.
static DType operand_dtype(const Printer *printer) {
    DType dtype = printer->node->working_dtype;
    return printer->wording.widens ? dtype_compute(dtype) : dtype;
}

static const char *tensor_text(Printer *printer, const Param *param, int index) {
    const char *name = python_name(printer->graph, index, printer->arena);
    DType dtype = printer->graph->nodes[index].dtype;
    if (param->kind == PARAM_MASK || param->kind == PARAM_INDEX)
        return name;
    // Such an op keeps the precision of its other operands, as with f32 statistics for an f16 norm.
    if (printer->node->call.op->promotion != PROMOTE_FIRST) {
        name = converted(printer, name, dtype, printer->node->working_dtype);
        dtype = printer->node->working_dtype;
    }
    return converted(printer, name, dtype, operand_dtype(printer));
}

static bool has_tensor_operand(const Call *call) {
    for (int i = 0; i < call->op->param_count; i++) {
        ParamKind kind = call->op->params[i].kind;
        if ((kind == PARAM_TENSOR || kind == PARAM_OPERAND) && call->args[i].kind == ARG_TENSOR)
            return true;
    }
    return false;
}

// As the value that it has in the op's dtype. An integer stays one among floats, for x ** 2.
static const char *number_text_of(const Printer *printer, const Param *param, const Arg *arg) {
    const Node *node = printer->node;
    DType dtype = op_param(node->call.op, "dtype") >= 0 ? node->dtype : node->working_dtype;
    Arg number = arg->kind == ARG_FLOAT ? FLOAT_ARG(arg->real) : INT_ARG(arg->integer);
    if (!dtype_is_float(dtype)) {
        number.integer = arg->kind == ARG_FLOAT
                             ? dtype_convert(DTYPE_F64, dtype, (Cell){.f = arg->real}).i
                             : dtype_wrap(dtype, arg->integer);
        number.kind = dtype == DTYPE_BOOL ? ARG_BOOL : ARG_INT;
    }
    const char *text = python_literal(&number, printer->arena);
    const Syntax *syntax = printer->syntax;
    if (syntax->negative_zero && strcmp(text, "-0.0") == 0)
        text = syntax->negative_zero;
    if (param->kind != PARAM_OPERAND ||
        (syntax->numbers_follow_tensors && has_tensor_operand(&node->call)))
        return text;
    return arena_format(printer->arena, "%s(%s, %s)", syntax->constant, text,
                        dtype_text(printer, operand_dtype(printer)));
}

// Adds `rank` to the negative items.
static const char *tuple_text(const Printer *printer, const int64_t *items, int count, int rank) {
    const char *list = "";
    for (int i = 0; i < count; i++) {
        Arg item = INT_ARG(items[i] < 0 ? items[i] + rank : items[i]);
        list = python_append(list, python_literal(&item, printer->arena), printer->arena);
    }
    return arena_format(printer->arena, "(%s%s)", list, count == 1 ? "," : "");
}

static const char *list_text(Printer *printer, const Param *param, const Arg *arg) {
    const char *list = "";
    for (int i = 0; i < arg->count; i++)
        list = python_append(list, tensor_text(printer, param, arg_node(arg, i)), printer->arena);
    return arena_format(printer->arena, "[%s]", list);
}

// Dimensions are those of the first operand, except in a list, where the result has the rank.
static int rank_for(const Printer *printer, const Param *param) {
    const Node *node = printer->node;
    if (param->kind != PARAM_DIM && param->kind != PARAM_DIMS)
        return 0;
    bool joins = node->call.args[0].kind == ARG_TENSORS;
    return (joins ? node : node_first_operand(printer->graph, node))->layout.shape.rank;
}

static const char *arg_text(Printer *printer, int index) {
    const Param *param = &printer->node->call.op->params[index];
    const Arg *arg = &printer->node->call.args[index];
    if (arg_is_number(arg) && (param->kind == PARAM_OPERAND || param->kind == PARAM_NUMBER))
        return number_text_of(printer, param, arg);
    switch (arg->kind) {
    case ARG_TENSOR:
        return tensor_text(printer, param, arg->node);
    case ARG_TENSORS:
        return list_text(printer, param, arg);
    case ARG_INTS:
        return tuple_text(printer, arg->items, arg->count, rank_for(printer, param));
    case ARG_INT:
        return python_literal(
            &INT_ARG(arg->integer + (arg->integer < 0 ? rank_for(printer, param) : 0)),
            printer->arena);
    case ARG_WORD:
        return arena_format(printer->arena, "\"%s\"", arg->word);
    default:
        return python_literal(arg, printer->arena);
    }
}

// The name itself if it is none of a spelling's own.
static const char *name_text(Printer *printer, const char *name) {
    const Node *node = printer->node;
    if (strcmp(name, "result_shape") == 0)
        return tuple_text(printer, node->layout.shape.dims, node->layout.shape.rank, 0);
    const Shape *first = &node_first_operand(printer->graph, node)->layout.shape;
    if (strcmp(name, "first_shape") == 0)
        return tuple_text(printer, first->dims, first->rank, 0);
    if (strcmp(name, "result_dtype") == 0)
        return dtype_text(printer, node->call.in_place ? node->working_dtype : node->dtype);
    if (strcmp(name, "pick") == 0)
        return python_literal(&INT_ARG(node->call.pick), printer->arena);
    int index = op_param(node->call.op, name);
    return index < 0 ? name : arg_text(printer, index);
}

static const char *expression_text(Printer *printer, const char *clause) {
    const char *text = "";
    for (const char *at = clause; *at;) {
        int length = (int)strspn(at, NAME_CHARACTERS);
        length += length == 0;
        const char *piece = arena_format(printer->arena, "%.*s", length, at);
        bool is_keyword = at[length] == '=' && at[length + 1] != '=';
        if (!is_keyword && (at == clause || at[-1] != '.'))
            piece = name_text(printer, piece);
        text = arena_format(printer->arena, "%s%s", text, piece);
        at += length;
    }
    return text;
}

static const char *call_text(Printer *printer) {
    const Clause *clause = &printer->wording.clause;
    const char *text = arena_format(printer->arena, "%.*s", clause->length, clause->text);
    if (!printer->wording.is_callee)
        return expression_text(printer, text);
    const Op *op = printer->node->call.op;
    const char *arguments = "";
    for (int i = 0; i < op->param_count; i++)
        if (param_takes_tensors(&op->params[i]))
            arguments = python_append(arguments, arg_text(printer, i), printer->arena);
    return arena_format(printer->arena, "%s(%s)", text, arguments);
}

static void print_node(Printer *printer, int index) {
    const Node *node = printer->node = &printer->graph->nodes[index];
    Error checked_before;
    dialect_spell(printer->dialect, printer->graph, index, &printer->wording, &checked_before);
    const char *name = python_name(printer->graph, index, printer->arena);
    fprintf(printer->file, "    %s = %s\n", name, call_text(printer));
    bool was_widened = operand_dtype(printer) != node->working_dtype && dtype_is_float(node->dtype);
    if (node->call.in_place || (was_widened && !printer->widened))
        fprintf(printer->file, "    %s = %s\n", name, cast_text(printer, name, node->dtype));
    if (printer->widened && python_rounds_result(printer->graph, node))
        fprintf(printer->file, "    %s = nudge(%s, \"%s\")\n", name, name,
                DTYPES[node->dtype].long_name);
}

// The graph's outputs, with each gradient's place taken by what it differentiates.
static const char *outputs_text(const Printer *printer) {
    const Graph *graph = printer->graph;
    const char *outputs = "";
    for (int i = 0; i < graph->output_count; i++) {
        int index = graph->observations[i].node;
        if (node_is_gradient(&graph->nodes[index]))
            index = graph->nodes[index].call.args[DIFFERENTIATED].node;
        outputs = python_append(outputs, python_name(graph, index, printer->arena), printer->arena);
    }
    return graph->output_count > 1 ? outputs : arena_format(printer->arena, "(%s,)", outputs);
}

static void print_gradients(const Printer *printer, const char *inputs) {
    const Graph *graph = printer->graph;
    fprintf(printer->file, "\ndef f(%s):\n    results = list(_forward(%s))\n", inputs, inputs);
    for (int i = 0; i < graph->output_count; i++) {
        const Node *node = &graph->nodes[graph->observations[i].node];
        if (!node_is_gradient(node))
            continue;
        const char *variable = python_name(graph, node->call.args[VARIABLE].node, printer->arena);
        fprintf(printer->file, "    results[%d] = %s(lambda %s: _forward(%s)[%d], %s)[1](%s)[0]\n",
                i, printer->syntax->vjp, variable, inputs, i, variable,
                python_name(graph, node->call.args[SEED].node, printer->arena));
    }
    fputs("    return tuple(results)\n", printer->file);
}

static void print_function(Printer *printer) {
    const Graph *graph = printer->graph;
    const char *inputs = "";
    for (int i = 0; i < graph->node_count; i++)
        if (node_is_input(&graph->nodes[i]) && !graph->nodes[i].input.is_scalar)
            inputs = python_append(inputs, python_name(graph, i, printer->arena), printer->arena);
    Error reason;
    if (!dialect_accepts(printer->dialect, graph, &reason)) {
        fprintf(printer->file, "def f(%s):\n    raise NotImplementedError(\"%s\")\n", inputs,
                reason.message);
        return;
    }
    bool has_gradients = python_has_after(graph);
    fprintf(printer->file, "def %s(%s):\n", has_gradients ? "_forward" : "f", inputs);
    for (int i = 0; i < graph->node_count; i++)
        if (!node_is_input(&graph->nodes[i]) && !node_is_gradient(&graph->nodes[i]))
            print_node(printer, i);
    fprintf(printer->file, "    return %s\n", outputs_text(printer));
    if (has_gradients)
        print_gradients(printer, inputs);
}

static bool calls(const char *text, const char *definition, Arena *arena) {
    const char *name = definition + strlen("def ");
    const char *call = arena_format(arena, "%.*s(", (int)strcspn(name, "("), name);
    const char *use = strstr(text, call);
    while (use && strchr(NAME_CHARACTERS ".", use[-1]))
        use = strstr(use + 1, call);
    return use != NULL;
}

// Puts before `text` the helpers that it calls, and those that they call.
static char *add_helpers(char *text, const char *library, Arena *arena) {
    g_auto(GStrv) helpers = g_strsplit(g_strchomp(arena_string(arena, library)), "\n\n\n", 0);
    for (int i = 0; helpers[i]; i++) {
        if (g_str_has_prefix(helpers[i], "def ") && calls(text, helpers[i], arena)) {
            text = arena_format(arena, "%s\n\n%s", helpers[i], text);
            *helpers[i] = '\0';
            i = -1;
        }
    }
    return text;
}

char *spelled_function(const Graph *graph, const Dialect *dialect, const Syntax *syntax,
                       bool widened, Arena *arena) {
    ArenaStream *function = arena_stream_open(arena);
    print_function(&(Printer){graph, dialect, syntax, widened, arena, function->file});
    return add_helpers(arena_stream_close(function), syntax->helpers, arena);
}
