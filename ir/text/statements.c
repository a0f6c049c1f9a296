// A whole file, line by line.
#include "ir/aten.h"
#include "ir/graph_build.h"
#include "ir/text/parser.h"

#include <inttypes.h>
#include <string.h>

// What has to wait until every node is there.
typedef struct {
    int call_count;
    EarlierCall calls[MAX_EARLIER_CALLS];
    Token call_positions[MAX_EARLIER_CALLS];
    int unnamed_count;
    int *unnamed;
} Pending;

static bool at_line_end(const Parser *parser) {
    return parser->token.kind == TOKEN_NEWLINE || parser->token.kind == TOKEN_END;
}

static void skip_blank_lines(Parser *parser) {
    while (parser->token.kind == TOKEN_NEWLINE)
        parser_take(parser);
}

static void end_line(Parser *parser) {
    parser_accept(parser, ';');
    if (!at_line_end(parser))
        parser_expected(parser, "the end of the line");
    skip_blank_lines(parser);
}

static bool is_wide_text(const Lexer *lexer) {
    const char *text = lexer->start;
    return lexer->end - text >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 ||
                                      memcmp(text, "\xfe\xff", 2) == 0 || !text[0] != !text[1]);
}

static void parse_header(Parser *parser) {
    if (is_wide_text(&parser->lexer))
        parser_fail(parser, parser->token, "this file is UTF-16 or binary; save it as UTF-8 text");
    skip_blank_lines(parser);
    if (!parser_accept_word(parser, "unfuse"))
        parser_expected(parser,
                        arena_format(parser->scratch, "`unfuse %d`, which starts every graph file",
                                     GRAPH_FORMAT_VERSION));
    Token at = parser->token;
    if (at.kind != TOKEN_NUMBER)
        parser_expected(parser, "the format's version, as in `unfuse 1`");
    int64_t version = parse_integer(parser);
    if (version > GRAPH_FORMAT_VERSION)
        parser_fail(parser, at,
                    "this file has format version %" PRId64 ", and this unfuse reads up to %d; "
                    "use a newer unfuse",
                    version, GRAPH_FORMAT_VERSION);
    if (version < 1)
        parser_fail(parser, at, "format versions start at 1");
    end_line(parser);
}

// Takes the present token, and reads what follows it as one word.
static const char *parse_setting_word(Parser *parser, const char *what) {
    parser->token = lexer_word_at(&parser->lexer, parser->token.start + parser->token.length);
    if (parser->token.kind != TOKEN_NAME && parser->token.kind != TOKEN_STRING)
        parser_expected(parser, what);
    return parser_text(parser, parser_take(parser));
}

static void parse_setting(Parser *parser) {
    Token at = parser->token;
    Graph *graph = parser->graph;
    const char *key = parse_setting_word(parser, "a key, as in `set KEY = VALUE`");
    if (parser->token.kind != '=')
        parser_expected(parser, "`=`, as in `set KEY = VALUE`");
    const char *value = parse_setting_word(parser, "a value, as in `set KEY = VALUE`");
    if (graph_setting(graph, key))
        parser_fail(parser, at, "`%s` is set twice", key);
    if (!graph_set(graph, key, value, parser->error))
        parser_fail_with_error(parser, at);
}

static void parse_target(Parser *parser) {
    static const char *const EXPECTED = "one target in quotes, as in `target \"torch:cpu\"`";
    Token at = parser->token;
    const char *name = parse_setting_word(parser, EXPECTED);
    if (parser->graph->target || !*name || strpbrk(name, ",\"") || parser->token.kind == ':')
        parser_fail(parser, at, "a graph names %s", EXPECTED);
    parser->graph->target = arena_string(parser->graph->arena, name);
}

static void parse_gap(Parser *parser) {
    Graph *graph = parser->graph;
    parser_take(parser);
    Token token = parser_expect(parser, TOKEN_STRING, "a sentence in quotes");
    size_t size = (size_t)token.length + 1;
    char *sentence = arena_alloc(graph->arena, size);
    token_copy(token, sentence, size);
    *ARENA_PUSH(graph->arena, graph->gaps.sentences, graph->gaps.count) = sentence;
}

EarlierCall parse_overrides(Parser *parser) {
    EarlierCall call = {0};
    bool *declared = ARENA_ARRAY(parser->scratch, bool, parser->graph->node_count);
    while (!at_line_end(parser)) {
        Token name = parser->token;
        int node = parse_node(parser);
        if (!node_is_input(&parser->graph->nodes[node]))
            parser_fail(parser, name, "`%s` is not an input", parser_text(parser, name));
        if (declared[node])
            parser_fail(parser, name, "`%s` is given twice", parser_text(parser, name));
        declared[node] = true;
        parser_expect(parser, '=', "`=`");
        Override override = {node, parse_input(parser, false)};
        *ARENA_PUSH(parser->graph->arena, call.overrides, call.count) = override;
        if (!at_line_end(parser))
            parser_expect(parser, ';', "`;` or the end of the line (`before` takes no values)");
    }
    return call;
}

static void parse_earlier_call(Parser *parser, Pending *pending) {
    Token at = parser_take(parser);
    if (pending->call_count == MAX_EARLIER_CALLS)
        parser_fail(parser, at, "a graph has at most %d `before` lines", MAX_EARLIER_CALLS);
    pending->call_positions[pending->call_count] = at;
    pending->calls[pending->call_count++] = parse_overrides(parser);
}

static void check_new_name(Parser *parser, Token name) {
    const char *text = parser_text(parser, name);
    if (token_starts_number(name) || token_is(name, "None"))
        parser_fail(parser, name, "`%s` is a value, so it cannot be a name", text);
    if (strchr(text, '.'))
        parser_fail(parser, name, "a name has only letters, digits and `_`");
    const Binding *earlier = parser_find(parser, name);
    if (earlier)
        parser_fail(parser, name, "`%s` is already defined on line %d; give each result a new name",
                    text, lexer_line_of(&parser->lexer, earlier->name.start));
}

// `f32(2, 3) {1}` declares a tensor, while `f32(x)` is an attempt at a cast.
static bool at_input(const Parser *parser) {
    Lexer ahead = parser->lexer;
    int next = lexer_next(&ahead).kind;
    DType dtype;
    if (token_dtype(parser->token, &dtype))
        return next != '(' || lexer_next(&ahead).kind != TOKEN_NAME;
    if (token_is(parser->token, "float") || token_is(parser->token, "int"))
        return next != '(';
    return next == '[' && !parser_find(parser, parser->token);
}

static _Noreturn void fail_for_value(Parser *parser) {
    Token at = parser->token;
    Lexer ahead = parser->lexer;
    Token next = lexer_next(&ahead), name = at.kind == '-' ? next : at;
    if (name.kind == TOKEN_NAME && parser_find(parser, name))
        parser_fail(parser, at, "%s",
                    next.kind == '['
                        ? "indexing is a call, such as `select(x, 0, 1)` or `slice(x, 0, 1, 3)`"
                        : "there are no operators: write one call a line, such as `add(a, b)`, "
                          "`mul(a, 2)`, `neg(a)` or `matmul(a, b)`");
    parser_expected(parser, "a tensor such as `f32[2] {1, 2}`, a number such as `float 0.5`, "
                            "or a call such as `add(a, b)`");
}

static void parse_definition(Parser *parser) {
    Graph *graph = parser->graph;
    Token name = parser_take(parser);
    check_new_name(parser, name);
    const char *text = parser_text(parser, name);
    parser_take(parser);
    Token at = parser->token;
    int node = NO_NODE;
    if (at.kind == TOKEN_NAME && at_input(parser)) {
        Input input = parse_input(parser, true);
        node = graph_add_input(graph, text, &input, parser->error);
    } else if (at.kind == TOKEN_NAME &&
               (parser_peek(parser) == '(' ||
                (op_find_with_aten(parser_text(parser, at)) && !parser_find(parser, at)))) {
        Call call = parse_call(parser);
        node = graph_add_call(graph, text, &call, parser->error);
    } else {
        fail_for_value(parser);
    }
    if (node == NO_NODE)
        parser_fail_with_error(parser, at);
    parser_bind(parser, name, node);
}

static void parse_unnamed_call(Parser *parser, Pending *pending) {
    Token at = parser->token;
    Call call = parse_call(parser);
    if (!call.in_place)
        parser_fail(parser, at, "this result needs a name, as in `y = %s(...)`", call.op->name);
    const char *name = arena_format(parser->graph->arena, "_unnamed_%d", pending->unnamed_count);
    int node = graph_add_call(parser->graph, name, &call, parser->error);
    if (node == NO_NODE)
        parser_fail_with_error(parser, at);
    *ARENA_PUSH(parser->scratch, pending->unnamed, pending->unnamed_count) = node;
}

// Only at the end is it known which names the file leaves free.
static void name_unnamed_calls(Parser *parser, const Pending *pending) {
    for (int i = 0, serial = 1; i < pending->unnamed_count; serial++) {
        const char *name = arena_format(parser->graph->arena, "_%d", serial);
        if (!parser_find(parser, (Token){TOKEN_NAME, name, (int)strlen(name)}))
            parser->graph->nodes[pending->unnamed[i++]].name = name;
    }
}

static _Noreturn void fail_for_statement(Parser *parser) {
    if (parser->token.kind == TOKEN_END)
        parser_expected(parser, "a last line with the outputs, such as `return y`");
    if (parser->token.kind != TOKEN_NAME)
        parser_expected(parser, "a name, `set`, `before` or `return`");
    Token first = parser_take(parser);
    Nearest nearest = nearest_begin(parser_text(parser, first));
    nearest_offer(&nearest, "return");
    nearest_offer(&nearest, "before");
    nearest_offer(&nearest, "set");
    if (nearest.best && parser->token.kind == TOKEN_NAME)
        parser_fail(parser, first, "unknown word `%s`%s", nearest.word,
                    parser_hint(parser, &nearest, ""));
    if (parser->token.kind == ',')
        parser_fail(parser, first,
                    "a line defines one name; pick each result as in `a = op(x)[0]`");
    parser_expected(parser, arena_format(parser->scratch, "`=` after `%s`", nearest.word));
}

static void parse_statement(Parser *parser, Pending *pending) {
    bool is_name = parser->token.kind == TOKEN_NAME;
    if (is_name && parser_peek(parser) == '=')
        parse_definition(parser);
    else if (token_is(parser->token, "set"))
        parse_setting(parser);
    else if (token_is(parser->token, "target"))
        parse_target(parser);
    else if (token_is(parser->token, "before"))
        parse_earlier_call(parser, pending);
    else if (token_is(parser->token, "unchecked"))
        parse_gap(parser);
    else if (is_name && parser_peek(parser) == '(')
        parse_unnamed_call(parser, pending);
    else
        fail_for_statement(parser);
    end_line(parser);
}

static void parse_return(Parser *parser) {
    Token at = parser_take(parser);
    int *outputs = NULL;
    int count = 0;
    int closing = parser_open_list(parser);
    while (closing ? parser_list_continues(parser, closing, count) : !at_line_end(parser)) {
        if (count == parser->graph->limits.nodes)
            parser_fail(parser, parser->token, "a graph has at most %d outputs", count);
        int node = parse_node(parser);
        *ARENA_PUSH(parser->scratch, outputs, count) = node;
        if (!closing && !parser_accept(parser, ','))
            break;
    }
    end_line(parser);
    if (parser->token.kind != TOKEN_END)
        parser_expected(parser, "the end of the file after `return`");
    if (!graph_finish(parser->graph, outputs, count, parser->error))
        parser_fail_with_error(parser, at);
}

void parse_file(Parser *parser) {
    Pending pending = {0};
    parser_take(parser);
    parse_header(parser);
    while (!token_is(parser->token, "return") || parser_peek(parser) == '=')
        parse_statement(parser, &pending);
    name_unnamed_calls(parser, &pending);
    parse_return(parser);
    for (int i = 0; i < pending.call_count; i++)
        if (!graph_add_earlier_call(parser->graph, pending.calls[i].overrides,
                                    pending.calls[i].count, parser->error))
            parser_fail_with_error(parser, pending.call_positions[i]);
    parse_postponed_values(parser);
}
