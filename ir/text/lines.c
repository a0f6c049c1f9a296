#include "ir/text/lines.h"

#include "ir/graph_build.h"
#include "ir/text/parser.h"

#include <string.h>

struct LineReader {
    Parser parser;
};

LineReader *line_reader_new(Graph *graph) {
    LineReader *reader = ARENA_ARRAY(graph->arena, LineReader, 1);
    reader->parser.graph = graph;
    reader->parser.scratch = graph->arena;
    return reader;
}

// Bindings point into the text, so it has to last.
static Parser *start_line(LineReader *reader, const char *line, Error *error) {
    Parser *parser = &reader->parser;
    parser->lexer = lexer_start(arena_string(parser->scratch, line), strlen(line));
    parser->error = error;
    parser_take(parser);
    return parser;
}

static int add_declared(Parser *parser, const char *name, const void *data, size_t size) {
    Token at = parser->token;
    Input input = parse_input(parser, false);
    parser_expect(parser, TOKEN_END, "the end of the line");
    if (!graph_check_input(parser->graph, &input, parser->error))
        return NO_NODE;
    if (!input.is_scalar && !input.shares) {
        if (size != input_buffer_size(&input))
            parser_fail(parser, at, "it needs %zu bytes, not %zu", input_buffer_size(&input), size);
        input.data = data;
    }
    return graph_add_input(parser->graph, name, &input, parser->error);
}

static int add_called(Parser *parser, const char *name) {
    Call call = parse_call(parser);
    parser_expect(parser, TOKEN_END, "the end of the line");
    return graph_add_call(parser->graph, name, &call, parser->error);
}

static int add_definition(Parser *parser, const void *data, size_t size) {
    Token name = parser_expect(parser, TOKEN_NAME, "a name");
    if (parser_find(parser, name) || token_starts_number(name))
        parser_fail(parser, name, "the name `%s` is taken", parser_text(parser, name));
    parser_expect(parser, '=', "`=`");
    const char *text = parser_text(parser, name);
    int node = parser_peek(parser) == '(' ? add_called(parser, text)
                                          : add_declared(parser, text, data, size);
    if (node != NO_NODE)
        parser_bind(parser, name, node);
    return node;
}

int line_reader_add(LineReader *reader, const char *line, const void *data, size_t size,
                    Error *error) {
    Parser *parser = start_line(reader, line, error);
    if (setjmp(parser->failed))
        return NO_NODE;
    return add_definition(parser, data, size);
}

bool line_reader_earlier_call(LineReader *reader, const char *line, EarlierCall *call,
                              Error *error) {
    Parser *parser = start_line(reader, line, error);
    if (setjmp(parser->failed))
        return false;
    *call = parse_overrides(parser);
    return true;
}
