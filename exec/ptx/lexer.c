#include "exec/ptx/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_QUOTE = 80 };

static bool is_in_name(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

// NULL if a comment does not end.
static const char *skip_blanks(const char *at, int *line) {
    for (;;) {
        const char *end = at + 1;
        if (at[0] == '/' && at[1] == '/')
            end = at + strcspn(at, "\n");
        else if (at[0] == '/' && at[1] == '*')
            end = (end = strstr(at + 2, "*/")) ? end + 2 : NULL;
        else if (!isspace((unsigned char)*at))
            return at;
        if (!end)
            return NULL;
        for (; at < end; at++)
            *line += *at == '\n';
    }
}

static const char *end_of_word(const char *at) {
    while (is_in_name(*at) || *at == '.' || (at[0] == ':' && at[1] == ':'))
        at += *at == ':' ? 2 : 1;
    return at;
}

static const char *end_of_number(const char *start) {
    const char *at = end_of_word(start);
    bool is_decimal = strspn(start, "0123456789.") == (size_t)(at - start - 1);
    bool has_exponent = is_decimal && tolower(at[-1]) == 'e' && (*at == '-' || *at == '+');
    return has_exponent ? end_of_word(at + 1) : at;
}

// Its length is 0 if no token starts there.
static Token read_token(const char *at, int line) {
    const char *end = at;
    TokenKind kind = TOKEN_PUNCTUATION;
    if (isdigit((unsigned char)*at)) {
        kind = TOKEN_NUMBER;
        end = end_of_number(at);
    } else if (is_in_name(*at)) {
        kind = TOKEN_WORD;
        end = end_of_word(at);
    } else if (*at == '.') {
        kind = TOKEN_DIRECTIVE;
        for (end++; is_in_name(*end);)
            end++;
    } else if (*at == '"') {
        kind = TOKEN_STRING;
        end = at + 1 + strcspn(at + 1, "\"\n");
        end = *end == '"' ? end + 1 : at;
    } else if (ispunct((unsigned char)*at)) {
        end++;
    }
    return (Token){at, (int)(end - at), line, kind};
}

const Token *ptx_tokenize(const char *text, Arena *arena, Error *error) {
    Token *tokens = NULL;
    int count = 0, line = 1;
    while ((text = skip_blanks(text, &line)) && *text) {
        Token token = read_token(text, line);
        if (token.length == 0)
            break;
        *ARENA_PUSH(arena, tokens, count) = token;
        text += token.length;
    }
    if (!text || *text) {
        error_set(error, "malformed PTX at line %d: %s", line,
                  !text          ? "a comment does not end"
                  : *text == '"' ? "a string does not end"
                                 : "a byte that is not ASCII text");
        return NULL;
    }
    *ARENA_PUSH(arena, tokens, count) = (Token){text, 0, line, TOKEN_END};
    return tokens;
}

bool ptx_token_is(const Token *token, const char *text) {
    return token->text[0] == text[0] && strncmp(token->text, text, (size_t)token->length) == 0 &&
           text[token->length] == '\0';
}

const Token *ptx_next(Cursor *cursor) {
    return cursor->at->kind == TOKEN_END ? cursor->at : cursor->at++;
}

bool ptx_accept(Cursor *cursor, const char *text) {
    return ptx_token_is(cursor->at, text) && ptx_next(cursor);
}

bool ptx_expect(Cursor *cursor, const char *text) {
    return ptx_accept(cursor, text) || ptx_expected(cursor, text);
}

static int quoted_length(const Token *token) {
    return token->length < LONGEST_QUOTE ? token->length : LONGEST_QUOTE;
}

bool ptx_expected(const Cursor *cursor, const char *what) {
    const Token *token = cursor->at;
    return error_set(cursor->error, "malformed PTX at line %d: expected %s, not %s%.*s",
                     token->line, what, token->kind == TOKEN_END ? "the end" : "",
                     quoted_length(token), token->text);
}

bool ptx_lacks(Error *error, const char *what, const Token *token) {
    return error_set(error, "the emulator lacks %s `%.*s`\nat PTX line %d", what,
                     quoted_length(token), token->text, token->line);
}

// Gives where the number ends.
static const char *parse_literal(const Token *token, Literal *literal) {
    const char *text = token->text;
    int prefix = text[0] == '0' && token->length > 2 ? tolower(text[1]) : 0;
    char *end = NULL;
    if (prefix == 'f' || prefix == 'd') {
        *literal =
            (Literal){prefix == 'f' ? LITERAL_F32 : LITERAL_F64, strtoull(text + 2, &end, 16)};
        return token->length == (prefix == 'f' ? 10 : 18) ? end : NULL;
    }
    errno = 0;
    *literal = (Literal){LITERAL_INTEGER,
                         prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0)};
    if (*end != '.' && tolower(*end) != 'e')
        return errno ? NULL : end + (*end == 'U');
    double value = strtod(text, &end);
    literal->kind = LITERAL_F64;
    memcpy(&literal->bits, &value, sizeof value);
    return end;
}

bool ptx_read_literal(Cursor *cursor, Literal *literal) {
    bool is_negative = ptx_accept(cursor, "-");
    const Token *token = cursor->at;
    if (token->kind != TOKEN_NUMBER || parse_literal(token, literal) != token->text + token->length)
        return ptx_expected(cursor, "a number");
    ptx_next(cursor);
    if (is_negative && literal->kind == LITERAL_INTEGER)
        literal->bits = -literal->bits;
    else if (is_negative)
        literal->bits ^= UINT64_C(1) << (literal->kind == LITERAL_F32 ? 31 : 63);
    return true;
}

bool ptx_read_count(Cursor *cursor, uint32_t most, uint32_t *count) {
    Literal literal = {0};
    if (!ptx_read_literal(cursor, &literal))
        return false;
    *count = (uint32_t)literal.bits;
    return (literal.kind == LITERAL_INTEGER && literal.bits <= most) ||
           error_set(cursor->error, "the emulator takes a count of at most %u\nat PTX line %d",
                     most, cursor->at[-1].line);
}

void ptx_skip_line(Cursor *cursor) {
    for (int line = cursor->at->line; cursor->at->kind != TOKEN_END && cursor->at->line == line;)
        cursor->at++;
}

bool ptx_skip_group(Cursor *cursor) {
    int depth = 0;
    do {
        if (cursor->at->kind == TOKEN_END)
            return ptx_expected(cursor, "a closing bracket");
        char c = ptx_next(cursor)->text[0];
        depth += (c == '{' || c == '(') - (c == '}' || c == ')');
    } while (depth > 0);
    return true;
}
