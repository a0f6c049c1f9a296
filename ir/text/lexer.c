#include "ir/text/lexer.h"

#include "ir/base/arena.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *spelling;
    char meaning;
} LOOKALIKES[] = {
    {"\u00a0", ' '},  {"\u2002", ' '},  {"\u2003", ' '},  {"\u2007", ' '}, {"\u2009", ' '},
    {"\u200b", ' '},  {"\u202f", ' '},  {"\u3000", ' '},  {"\ufeff", ' '}, {"\u2018", '\''},
    {"\u2019", '\''}, {"\u201c", '\"'}, {"\u201d", '\"'}, {"\u2212", '-'}, {"\u2013", '-'},
};

typedef struct {
    int value; // ASCII, or TOKEN_END, or TOKEN_INVALID for any other character
    int length;
} Character;

static bool is_continuation(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }
static bool is_digit(int c) { return c >= '0' && c <= '9'; }
static bool is_letter(int c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
static bool is_space(int c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }
static bool is_line_end(int c) { return c == '\n' || c == '\r'; }
static bool is_one_of(int c, const char *set) { return c > 0 && c < 128 && strchr(set, c); }

static Character character_at(const char *at, const char *end) {
    if (at == end)
        return (Character){TOKEN_END, 0};
    if ((unsigned char)*at < 0x80)
        return (Character){*at, 1};
    for (int i = 0; i < COUNT_OF(LOOKALIKES); i++) {
        size_t length = strlen(LOOKALIKES[i].spelling);
        if ((size_t)(end - at) >= length && memcmp(at, LOOKALIKES[i].spelling, length) == 0)
            return (Character){LOOKALIKES[i].meaning, (int)length};
    }
    int length = 1;
    while (length < 4 && at + length < end && is_continuation(at[length]))
        length++;
    return (Character){TOKEN_INVALID, length};
}

static int peek(const Lexer *lexer) { return character_at(lexer->cursor, lexer->end).value; }

static int advance(Lexer *lexer) {
    Character character = character_at(lexer->cursor, lexer->end);
    lexer->cursor += character.length;
    return character.value;
}

Lexer lexer_start(const char *text, size_t length) {
    size_t mark = length >= 3 && memcmp(text, "\ufeff", 3) == 0 ? 3 : 0;
    return (Lexer){.start = text + mark, .end = text + length, .cursor = text + mark};
}

static void skip_blanks(Lexer *lexer) {
    for (;;) {
        int c = peek(lexer);
        if (c == '#')
            while (lexer->cursor < lexer->end && !is_line_end(*lexer->cursor))
                lexer->cursor++;
        else if (is_space(c) || (lexer->depth > 0 && is_line_end(c)))
            advance(lexer);
        else
            return;
    }
}

static Token token_since(const Lexer *lexer, int kind, const char *start) {
    return (Token){kind, start, (int)(lexer->cursor - start)};
}

// Takes every letter that follows, so that `1.0f` is one wrong number rather than two tokens.
static void scan_word(Lexer *lexer, bool is_number) {
    int previous = 0;
    for (;;) {
        int c = peek(lexer);
        bool exponent_sign = is_number && is_one_of(c, "+-") && is_one_of(previous, "eEpP");
        if (!is_letter(c) && !is_digit(c) && c != '.' && !exponent_sign)
            return;
        previous = advance(lexer);
    }
}

static Token scan_string(Lexer *lexer, int quote, const char *opening) {
    const char *start = lexer->cursor;
    while (peek(lexer) != quote) {
        if (peek(lexer) == TOKEN_END || is_line_end(peek(lexer)))
            return token_since(lexer, TOKEN_UNCLOSED_STRING, opening);
        advance(lexer);
    }
    Token token = token_since(lexer, TOKEN_STRING, start);
    advance(lexer);
    return token;
}

Token lexer_next(Lexer *lexer) {
    skip_blanks(lexer);
    const char *start = lexer->cursor;
    int c = advance(lexer);
    if (is_letter(c) || is_digit(c) || (c == '.' && is_digit(peek(lexer)))) {
        scan_word(lexer, !is_letter(c));
        return token_since(lexer, is_letter(c) ? TOKEN_NAME : TOKEN_NUMBER, start);
    }
    if (is_one_of(c, "'\""))
        return scan_string(lexer, c, start);
    if (is_line_end(c))
        return token_since(lexer, TOKEN_NEWLINE, start);
    if (is_one_of(c, "([{") && lexer->depth++ == 0)
        lexer->bracket = start;
    if (is_one_of(c, ")]}") && lexer->depth > 0)
        lexer->depth--;
    bool known = c == TOKEN_END || is_one_of(c, "()[]{},;=+->");
    return token_since(lexer, known ? c : TOKEN_INVALID, start);
}

Token lexer_word_at(Lexer *lexer, const char *start) {
    lexer->cursor = start;
    lexer->depth = 0;
    skip_blanks(lexer);
    if (is_one_of(peek(lexer), "'\""))
        return lexer_next(lexer);
    start = lexer->cursor;
    for (int c = peek(lexer); c > ' ' && c < 127 && c != '=' && c != '#'; c = peek(lexer))
        advance(lexer);
    return lexer->cursor == start ? lexer_next(lexer) : token_since(lexer, TOKEN_NAME, start);
}

bool token_is(Token token, const char *text) {
    return token.kind == TOKEN_NAME && strlen(text) == (size_t)token.length &&
           memcmp(token.start, text, (size_t)token.length) == 0;
}

bool token_copy(Token token, char *buffer, size_t size) {
    if ((size_t)token.length >= size)
        return false;
    const char *end = token.start + token.length;
    for (const char *at = token.start; at < end;) {
        Character character = character_at(at, end);
        *buffer++ = (char)(character.value >= ' ' && character.value < 127 ? character.value : '?');
        at += character.length;
    }
    *buffer = '\0';
    return true;
}

int lexer_line_of(const Lexer *lexer, const char *position) {
    int line = 1;
    for (const char *at = lexer->start; at < position; at++)
        line += *at == '\n' || (*at == '\r' && (at + 1 == lexer->end || at[1] != '\n'));
    return line;
}

// One printable ASCII character for each character, so that the caret lines up and nothing in the
// file can drive the terminal.
static char harmless(int c) { return (char)(is_space(c) ? ' ' : c >= ' ' && c < 127 ? c : '?'); }

void lexer_locate_error(const Lexer *lexer, const char *position, const char *path, Error *error) {
    enum { WIDTH = 100, LEAD = 70 };
    const char *line = position;
    while (line > lexer->start && !is_line_end(line[-1]))
        line--;
    int column = 0;
    for (const char *at = line; at < position; at += character_at(at, lexer->end).length)
        column++;

    int skipped = column > LEAD ? column - LEAD : 0;
    char shown[WIDTH + 1] = {0};
    const char *at = line;
    for (int i = 0; i < skipped + WIDTH && at < lexer->end && !is_line_end(*at); i++) {
        Character character = character_at(at, lexer->end);
        if (i >= skipped)
            shown[i - skipped] = harmless(character.value);
        at += character.length;
    }
    const char *before = skipped > 0 ? "..." : "";
    const char *after = at < lexer->end && !is_line_end(*at) ? "..." : "";
    Error cause = *error;
    error_set(error, "%s:%d:%d: %.1000s\n  %s%s%s\n  %*s^", path, lexer_line_of(lexer, position),
              column + 1, cause.message, before, shown, after,
              (int)strlen(before) + column - skipped, "");
}
