// Makes any text safe to place in another language. Results live in the arena.
#pragma once

#include "ir/base/arena.h"

// One word for a shell, quoted only if it has to be.
const char *shell_quote(const char *text, Arena *arena);
// On one line, with no control characters: for a comment that ends with its line.
const char *comment_quote(const char *text, Arena *arena);
// The same, with Markdown's punctuation escaped.
const char *markdown_quote(const char *text, Arena *arena);
// A fenced block that the text cannot close.
const char *markdown_block(const char *text, const char *language, Arena *arena);
// A triple-quoted Python string that keeps the lines as they are.
const char *python_quote(const char *text, Arena *arena);
