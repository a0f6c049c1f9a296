#include "ir/text/printer.h"

#include "ir/aten.h"
#include "ir/ops/route.h"
#include "ir/text/parser.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 100, INDENT = 4, DECLARATION_WIDTH = 20 };

static void print_integers(const int64_t *items, int count, FILE *file) {
    for (int i = 0; i < count; i++)
        fprintf(file, "%s%" PRId64, i ? ", " : "", items[i]);
}

static void print_number(const Arg *number, FILE *file) {
    if (number->kind == ARG_FLOAT)
        fputs(element_text(DTYPE_F64, &number->real).text, file);
    else if (number->kind == ARG_BOOL)
        fputs(number->integer ? "True" : "False", file);
    else
        fprintf(file, "%" PRId64, number->integer);
}

static void print_argument(const Graph *graph, const Arg *arg, FILE *file) {
    if (arg->kind == ARG_TENSOR || arg->from_input) {
        fputs(graph->nodes[arg->node].name, file);
    } else if (arg->kind == ARG_TENSORS) {
        fputc('[', file);
        for (int i = 0; i < arg->count; i++)
            fprintf(file, "%s%s", i ? ", " : "", graph->nodes[arg->items[i]].name);
        fputc(']', file);
    } else if (arg->kind == ARG_INTS) {
        fputc('[', file);
        print_integers(arg->items, arg->count, file);
        fputc(']', file);
    } else if (arg->kind == ARG_WORD) {
        fprintf(file, "'%s'", arg->word);
    } else if (arg->kind == ARG_DTYPE) {
        fputs(DTYPES[arg->dtype].name, file);
    } else if (arg->kind == ARG_NONE) {
        fputs("None", file);
    } else {
        print_number(arg, file);
    }
}

typedef struct {
    const Graph *graph;
    Arena *arena;
} Speller;

static const char *spell_aten_item(const void *context, const AtenItem *item) {
    const Speller *speller = context;
    if (item->kind == ATEN_DEVICE)
        return "device";
    ArenaStream *text = arena_stream_open(speller->arena);
    print_argument(speller->graph, &item->value, text->file);
    return arena_stream_close(text);
}

static void print_aten_call(const Graph *graph, const Call *call, FILE *file) {
    Speller speller = {graph, arena_new()};
    fprintf(file, "%s(%s)", call->op->name,
            aten_arguments_text(call, spell_aten_item, &speller, speller.arena));
    if (call->aten->picks)
        fprintf(file, "[%d]", call->pick);
    fprintf(file, " -> %s%s", DTYPES[call->aten->dtype].name, shape_text(&call->aten->shape).text);
    arena_free(speller.arena);
}

// Operands go by position while none has been left out, and everything else by keyword.
static void print_call(const Graph *graph, const Call *call, FILE *file) {
    if (call->aten) {
        print_aten_call(graph, call, file);
        return;
    }
    const Op *op = call->op;
    fprintf(file, "%s%s(", op->name, call->in_place ? "_" : "");
    int printed = 0;
    bool by_keyword = false;
    for (int i = 0; i < op->param_count; i++) {
        const Param *param = &op->params[i];
        const Arg *arg = &call->args[i];
        if (param->has_default && !arg->from_input && arg_equal(arg, &param->default_value))
            continue;
        by_keyword = by_keyword || printed < i || !param_takes_tensors(param) ||
                     (param->has_default && arg->kind != ARG_TENSOR);
        fputs(printed++ ? ", " : "", file);
        if (by_keyword)
            fprintf(file, "%s=", param->name);
        print_argument(graph, arg, file);
    }
    fputc(')', file);
    if (op->results != 0)
        fprintf(file, "[%d]", call->pick);
    if (call->route)
        fprintf(file, " via %s", ROUTE_NAMES[call->route]);
}

static void print_declaration(const Graph *graph, const Input *input, FILE *file) {
    if (input->is_scalar) {
        ArgKind kind = input->scalar.kind;
        fputs(kind == ARG_FLOAT ? "float " : kind == ARG_BOOL ? "bool " : "int ", file);
        print_number(&input->scalar, file);
        return;
    }
    const Layout *layout = &input->layout;
    Layout plain = layout_contiguous(&layout->shape);
    fprintf(file, "%s%s", DTYPES[input->dtype].name, shape_text(&layout->shape).text);
    if (memcmp(layout->strides, plain.strides, sizeof(int64_t) * (size_t)layout->shape.rank) != 0) {
        fputs(" strides(", file);
        print_integers(layout->strides, layout->shape.rank, file);
        fputc(')', file);
    }
    if (layout->offset != 0)
        fprintf(file, " offset(%" PRId64 ")", layout->offset);
    if (input->requires_grad)
        fputs(" requires_grad", file);
    if (input->shares)
        fprintf(file, " in %s", graph->nodes[input->base].name);
}

// The dtype is declared, so 1 need not be 1.0.
static NumberText value_text(const Input *input, int64_t index) {
    const char *element = (const char *)input->data + dtype_bytes(input->dtype, index);
    NumberText number = element_text(input->dtype, element);
    char *point = strrchr(number.text, '.');
    if (point && strcmp(point, ".0") == 0 && strcmp(number.text, "-0.0") != 0)
        *point = '\0';
    return number;
}

static bool is_constant(const Input *input, int64_t count) {
    const char *data = input->data;
    return count > 1 && memcmp(data, data + dtype_bytes(input->dtype, 1),
                               dtype_bytes(input->dtype, count - 1)) == 0;
}

bool input_prints_briefly(const Input *input) {
    return is_constant(input, layout_extent(&input->layout)) || recipe_gives_data(input);
}

static void print_wrapped_values(const Input *input, int64_t count, FILE *file) {
    int column = LINE_WIDTH;
    for (int64_t i = 0; i < count; i++) {
        NumberText number = value_text(input, i);
        int width = (int)strlen(number.text) + 2;
        if (column + width > LINE_WIDTH) {
            column = INDENT - 1;
            fprintf(file, "\n%*s", column, "");
        }
        fprintf(file, " %s%s", number.text, i + 1 < count ? "," : "\n");
        column += width;
    }
}

static void print_data(const Input *input, FILE *file) {
    // An edit may have changed the data under a recipe, and the data is what must survive.
    if (recipe_gives_data(input)) {
        fprintf(file, " %s", input->recipe);
        return;
    }
    int64_t count = layout_extent(&input->layout);
    if (is_constant(input, count))
        count = 1;
    int width = 0;
    for (int64_t i = 0; i < count && width <= LINE_WIDTH; i++)
        width += (int)strlen(value_text(input, i).text) + 2;
    fputs(" {", file);
    if (width > LINE_WIDTH - DECLARATION_WIDTH)
        print_wrapped_values(input, count, file);
    else
        for (int64_t i = 0; i < count; i++)
            fprintf(file, "%s%s", i ? ", " : "", value_text(input, i).text);
    fputc('}', file);
}

static void print_node(const Graph *graph, const Node *node, const char *tensor_file, FILE *file) {
    if (!node_is_input(node)) {
        print_call(graph, &node->call, file);
        return;
    }
    print_declaration(graph, &node->input, file);
    if (tensor_file)
        fprintf(file, " file(\"%s\")", tensor_file);
    else if (node_owns_buffer(node))
        print_data(&node->input, file);
}

static void print_earlier_call(const Graph *graph, const EarlierCall *call, FILE *file) {
    fputs("before", file);
    for (int i = 0; i < call->count; i++) {
        fprintf(file, "%s %s = ", i ? ";" : "", graph->nodes[call->overrides[i].node].name);
        print_declaration(graph, &call->overrides[i].input, file);
    }
    fputc('\n', file);
}

// A comment may quote a file's name, which must not end it or drive a terminal.
static void print_comment(const char *lead, const char *text, FILE *file) {
    fputs(lead, file);
    for (; *text; text++)
        if (*text == '\n')
            fputs("\n# ", file);
        else
            fputc(iscntrl((unsigned char)*text) ? '?' : *text, file);
}

// A string has no escapes, and ends at any character that looks like its quote.
static void print_gap(const char *sentence, FILE *file) {
    fputs("unchecked \"", file);
    for (const char *at = sentence; *at; at++)
        fputc(*at == '"' ? '\'' : *at >= ' ' && *at <= '~' ? *at : '?', file);
    fputs("\"\n", file);
}

void print_graph_file(const GraphFile *source, const char *const *tensor_files, FILE *file) {
    const Graph *graph = source->graph;
    fprintf(file, "unfuse %d", GRAPH_FORMAT_VERSION);
    if (source->heading)
        print_comment("\n# ", source->heading, file);
    fputc('\n', file);
    if (graph->target)
        fprintf(file, "target \"%s\"\n", graph->target);
    for (int i = 0; i < source->gaps.count; i++)
        print_gap(source->gaps.sentences[i], file);
    for (int i = 0; i < graph->setting_count; i++)
        fprintf(file, "set %s = %s\n", graph->settings[i].key, graph->settings[i].value);
    for (int i = 0; i < graph->node_count; i++) {
        fprintf(file, "%s = ", graph->nodes[i].name);
        print_node(graph, &graph->nodes[i], tensor_files ? tensor_files[i] : NULL, file);
        if (source->remarks && source->remarks[i])
            print_comment("  # ", source->remarks[i], file);
        fputc('\n', file);
    }
    for (int i = 0; i < graph->earlier_call_count; i++)
        print_earlier_call(graph, &graph->earlier_calls[i], file);
    fputs("return", file);
    for (int i = 0; i < graph->output_count; i++)
        fprintf(file, "%s %s", i ? "," : "", graph->nodes[graph->observations[i].node].name);
    fputc('\n', file);
}

void graph_print(const Graph *graph, FILE *file) {
    print_graph_file(&(GraphFile){graph}, NULL, file);
}

char *graph_to_text(const Graph *graph, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    graph_print(graph, text->file);
    return arena_stream_close(text);
}

char *node_call_text(const Graph *graph, int node, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    if (node_is_input(&graph->nodes[node]))
        print_declaration(graph, &graph->nodes[node].input, text->file);
    else
        print_call(graph, &graph->nodes[node].call, text->file);
    return arena_stream_close(text);
}
