// Writes the lines of one kernel, and knows which names are still in scope.
#pragma once

#include "ir/base/arena.h"

#include <stdbool.h>
#include <stdio.h>

enum { MAX_NESTING = 16 };

typedef struct {
    FILE *file;
    Arena *arena;
    int depth;
    int scopes[MAX_NESTING]; // the open ones, from the outermost
    int scope_count, name_count;
} Writer;

#define PRINTF_LIKE(position) __attribute__((format(printf, position, position + 1)))

void writer_line(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
// Writes the line with an opening brace after it.
void writer_open(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
void writer_close(Writer *writer);
// The stem with a number that no other name of this kernel has.
const char *writer_name(Writer *writer, const char *stem);
// The innermost scope, and whether what was declared in a scope can still be named.
int writer_scope(const Writer *writer);
bool writer_sees(const Writer *writer, int scope);
