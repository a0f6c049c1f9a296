#include "ir/text/parser.h"

#include <stdarg.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

_Noreturn void parser_fail_with_error(Parser *parser, Token at) {
    if (parser->path)
        lexer_locate_error(&parser->lexer, at.start, parser->path, parser->error);
    longjmp(parser->failed, 1);
}

_Noreturn void parser_fail(Parser *parser, Token at, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(parser->error->message, sizeof parser->error->message, format, args);
    va_end(args);
    parser_fail_with_error(parser, at);
}

static const char *describe(Parser *parser, Token token) {
    unsigned char first = token.length > 0 ? (unsigned char)*token.start : 0;
    if (token.kind == TOKEN_END)
        return "the end of the file";
    if (token.kind == TOKEN_NEWLINE)
        return "the end of the line";
    if (token.kind == TOKEN_UNCLOSED_STRING)
        return "a quote that is never closed";
    if (token.kind == TOKEN_INVALID && first >= 0x80)
        return arena_format(parser->scratch, "a character that is not ASCII (byte 0x%02x)", first);
    if (token.kind == TOKEN_INVALID && (first < ' ' || first == 0x7f))
        return arena_format(parser->scratch, "a control character (byte 0x%02x)", first);
    token.length = token.length < 40 ? token.length : 40;
    return arena_format(parser->scratch, token.kind == TOKEN_STRING ? "'%s' in quotes" : "`%s`",
                        parser_text(parser, token));
}

_Noreturn void parser_expected(Parser *parser, const char *what) {
    const Lexer *lexer = &parser->lexer;
    Token token = parser->token;
    const char *found = describe(parser, token);
    if (lexer->depth > 0 && token.kind == TOKEN_END)
        parser_fail(parser, (Token){.start = lexer->bracket},
                    "this `%c` is never closed; is the file cut short?", *lexer->bracket);
    int opened = lexer->depth > 0 ? lexer_line_of(lexer, lexer->bracket) : 0;
    if (opened && token.kind == TOKEN_NAME && opened < lexer_line_of(lexer, token.start))
        parser_fail(parser, token, "expected %s, found %s; the `%c` on line %d is still open", what,
                    found, *lexer->bracket, opened);
    parser_fail(parser, token, "expected %s, found %s", what, found);
}

const char *parser_hint(Parser *parser, const Nearest *nearest, const char *otherwise) {
    if (!nearest->best)
        return otherwise;
    return arena_format(parser->scratch, "; did you mean `%s`?", nearest->best);
}

Token parser_take(Parser *parser) {
    Token token = parser->token;
    parser->token = lexer_next(&parser->lexer);
    return token;
}

int parser_peek(const Parser *parser) {
    Lexer ahead = parser->lexer;
    return lexer_next(&ahead).kind;
}

bool parser_accept(Parser *parser, int kind) {
    if (parser->token.kind != kind)
        return false;
    parser_take(parser);
    return true;
}

bool parser_accept_word(Parser *parser, const char *word) {
    return token_is(parser->token, word) && parser_accept(parser, TOKEN_NAME);
}

Token parser_expect(Parser *parser, int kind, const char *what) {
    if (parser->token.kind != kind)
        parser_expected(parser, what);
    return parser_take(parser);
}

int parser_open_list(Parser *parser) {
    if (parser_accept(parser, '('))
        return ')';
    if (parser_accept(parser, '['))
        return ']';
    return parser_accept(parser, '{') ? '}' : 0;
}

bool parser_list_continues(Parser *parser, int closing, int64_t count) {
    if (count > 0 && !parser_accept(parser, ',') && parser->token.kind != closing)
        parser_expected(parser, arena_format(parser->scratch, "`,` or `%c`", closing));
    return !parser_accept(parser, closing);
}

const char *parser_text(Parser *parser, Token token) {
    char text[MAX_NAME_LENGTH + 1];
    if (!token_copy(token, text, sizeof text))
        parser_fail(parser, token, "a name or word has at most %d characters", MAX_NAME_LENGTH);
    return arena_string(parser->scratch, text);
}

static Binding *slot_of(const Parser *parser, Token name) {
    size_t length = (size_t)name.length;
    for (uint64_t hash = XXH3_64bits(name.start, length);; hash++) {
        Binding *slot = &parser->bindings[hash & (uint64_t)(parser->binding_capacity - 1)];
        if (slot->name.length == 0 ||
            (slot->name.length == name.length && memcmp(slot->name.start, name.start, length) == 0))
            return slot;
    }
}

const Binding *parser_find(const Parser *parser, Token name) {
    const Binding *slot = parser->binding_count > 0 ? slot_of(parser, name) : NULL;
    return slot && slot->name.length > 0 ? slot : NULL;
}

void parser_bind(Parser *parser, Token name, int node) {
    if (2 * parser->binding_count >= parser->binding_capacity) {
        const Binding *old = parser->bindings;
        int old_capacity = parser->binding_capacity;
        parser->binding_capacity = old_capacity ? 4 * old_capacity : 64;
        parser->bindings = ARENA_ARRAY(parser->scratch, Binding, parser->binding_capacity);
        for (int i = 0; i < old_capacity; i++)
            if (old[i].name.length > 0)
                *slot_of(parser, old[i].name) = old[i];
    }
    *slot_of(parser, name) = (Binding){name, node};
    parser->binding_count++;
}

int parse_node(Parser *parser) {
    Token name = parser_expect(parser, TOKEN_NAME, "a name");
    if (parser->token.kind == '(')
        parser_fail(parser, name, "calls do not nest: give `%s(...)` a line and a name of its own",
                    parser_text(parser, name));
    const Binding *binding = parser_find(parser, name);
    if (binding)
        return binding->node;
    Nearest nearest = nearest_begin(parser_text(parser, name));
    for (int i = parser->graph->node_count - 1; i >= 0; i--)
        nearest_offer(&nearest, parser->graph->nodes[i].name);
    parser_fail(parser, name, "`%s` is not defined above this line%s", nearest.word,
                parser_hint(parser, &nearest, ""));
}

static const struct {
    const char *name;
    Literal literal;
} NAMED_NUMBERS[] = {
    {"nan", {.kind = LITERAL_NAN, .digits = "nan"}},
    {"inf", {.kind = LITERAL_INF, .digits = "inf"}},
    {"infinity", {.kind = LITERAL_INF, .digits = "inf"}},
    {"true", {.kind = LITERAL_BOOL, .digits = "1"}},
    {"false", {.kind = LITERAL_BOOL, .digits = "0"}},
};

static const Literal *named_number(Token token) {
    for (int i = 0; token.kind == TOKEN_NAME && i < COUNT_OF(NAMED_NUMBERS); i++)
        if (strlen(NAMED_NUMBERS[i].name) == (size_t)token.length &&
            strncasecmp(token.start, NAMED_NUMBERS[i].name, (size_t)token.length) == 0)
            return &NAMED_NUMBERS[i].literal;
    return NULL;
}

bool token_starts_number(Token token) {
    return token.kind == TOKEN_NUMBER || token.kind == '-' || token.kind == '+' ||
           named_number(token);
}

static Literal parse_digits(Parser *parser) {
    Token token = parser_expect(parser, TOKEN_NUMBER, "a number");
    Literal literal = {.digits = parser->digits};
    if (!token_copy(token, parser->digits, sizeof parser->digits))
        parser_fail(parser, token, "a number has at most %d characters", MAX_LITERAL_LENGTH);
    if (!literal_classify(&literal))
        parser_fail(parser, token, "`%.40s` is not a number; write one as 12, 0.5 or 1e-6",
                    literal.digits);
    return literal;
}

static uint64_t parse_payload(Parser *parser) {
    Token at = parser->token;
    Literal literal = parse_digits(parser);
    int64_t payload = 0;
    if (!literal_store(&literal, DTYPE_I64, &payload, parser->error))
        parser_fail_with_error(parser, at);
    if (payload == 0)
        parser_fail(parser, at, "the payload of a NaN is not 0; write plain `nan`");
    parser_expect(parser, ')', "`)`");
    return (uint64_t)payload;
}

Literal parse_literal(Parser *parser) {
    bool negative = parser_accept(parser, '-');
    if (!negative)
        parser_accept(parser, '+');
    const Literal *named = named_number(parser->token);
    if (named)
        parser_take(parser);
    Literal literal = named ? *named : parse_digits(parser);
    literal.negative = negative;
    if (literal.kind == LITERAL_BOOL && negative)
        literal.kind = LITERAL_INTEGER;
    if (literal.kind == LITERAL_NAN && parser_accept(parser, '('))
        literal.payload = parse_payload(parser);
    return literal;
}

void parse_element(Parser *parser, DType dtype, void *element) {
    Token at = parser->token;
    Literal literal = parse_literal(parser);
    if (!literal_store(&literal, dtype, element, parser->error))
        parser_fail_with_error(parser, at);
}

int64_t parse_integer(Parser *parser) {
    int64_t value = 0;
    if (!token_starts_number(parser->token))
        parser_expected(parser, "an integer");
    parse_element(parser, DTYPE_I64, &value);
    return value;
}

bool token_dtype(Token token, DType *dtype) {
    static const char PREFIX[] = "torch.";
    char text[32];
    if ((token.kind != TOKEN_NAME && token.kind != TOKEN_STRING) ||
        !token_copy(token, text, sizeof text))
        return false;
    // Without the prefix, `float` and `int` declare Python numbers.
    return strncmp(text, PREFIX, strlen(PREFIX)) == 0
               ? dtype_find_torch(text + strlen(PREFIX), dtype)
               : dtype_find(text, dtype);
}

DType parse_dtype(Parser *parser) {
    DType dtype = DTYPE_F32;
    if (!token_dtype(parser->token, &dtype)) {
        const char *what = "a dtype (";
        for (int i = 0; i < DTYPE_COUNT; i++)
            what = arena_format(parser->scratch, "%s%s%s", what, DTYPES[i].name,
                                i + 1 < DTYPE_COUNT ? ", " : ")");
        parser_expected(parser, what);
    }
    parser_take(parser);
    return dtype;
}
