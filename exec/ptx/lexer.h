// PTX text as tokens, and a cursor over them.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/error.h"

#include <stdint.h>

typedef enum {
    TOKEN_END,
    TOKEN_WORD, // a name, or an opcode with all its modifiers
    TOKEN_DIRECTIVE,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_PUNCTUATION,
} TokenKind;

typedef struct {
    const char *text;
    int length, line;
    TokenKind kind;
} Token;

// It never moves past the TOKEN_END.
typedef struct {
    const Token *at;
    Error *error;
} Cursor;

typedef struct {
    enum { LITERAL_INTEGER, LITERAL_F32, LITERAL_F64 } kind;
    uint64_t bits;
} Literal;

// The tokens point into the text, and end with a TOKEN_END.
const Token *ptx_tokenize(const char *text, Arena *arena, Error *error);

bool ptx_token_is(const Token *token, const char *text);
const Token *ptx_next(Cursor *cursor);
bool ptx_accept(Cursor *cursor, const char *text);
bool ptx_expect(Cursor *cursor, const char *text);
// Sets "malformed PTX at line N: expected WHAT, not ...", and gives false.
bool ptx_expected(const Cursor *cursor, const char *what);
// Sets "the emulator lacks WHAT `TOKEN`", and gives false.
bool ptx_lacks(Error *error, const char *what, const Token *token);
// With an optional minus sign.
bool ptx_read_literal(Cursor *cursor, Literal *literal);
bool ptx_read_count(Cursor *cursor, uint32_t most, uint32_t *count);
// For the directives that end with their line.
void ptx_skip_line(Cursor *cursor);
// From an opening brace or parenthesis to just after the one that closes it.
bool ptx_skip_group(Cursor *cursor);
