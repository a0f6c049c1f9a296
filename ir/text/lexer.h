// Splits graph text into tokens, on demand and without allocating. It skips comments, and line
// ends within brackets. It reads what word processors make of spaces, quotes and the minus sign
// as the plain ones. It never fails: what it cannot read is a TOKEN_INVALID.
#pragma once

#include "ir/base/error.h"

#include <stddef.h>

// Punctuation stands for itself: '(', ',', '=', '-' and so on.
enum {
    TOKEN_END = 256,
    TOKEN_NEWLINE,
    TOKEN_NAME,
    TOKEN_NUMBER, // without its sign, and not checked yet
    TOKEN_STRING, // without its quotes
    TOKEN_UNCLOSED_STRING,
    TOKEN_INVALID,
};

typedef struct {
    int kind;
    const char *start;
    int length;
} Token;

typedef struct {
    const char *start, *end, *cursor;
    int depth;           // of open brackets
    const char *bracket; // the outermost of them
} Lexer;

Lexer lexer_start(const char *text, size_t length);
Token lexer_next(Lexer *lexer);
// The text from `start` up to the next space, `=`, comment or line end, as a TOKEN_NAME, or a
// quoted string. Keys and values of settings are read so.
Token lexer_word_at(Lexer *lexer, const char *start);

bool token_is(Token token, const char *text);
// Copies a token with plain minus signs. False if it does not fit.
bool token_copy(Token token, char *buffer, size_t size);

int lexer_line_of(const Lexer *lexer, const char *position);
// Turns a message into "path:line:column: message", with the line and a caret below it.
void lexer_locate_error(const Lexer *lexer, const char *position, const char *path, Error *error);
