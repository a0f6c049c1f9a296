// Findings as text for a terminal. Stored text is never trusted: control characters in it are
// shown as escapes such as \x1b. Colour is used only on a terminal, and not if NO_COLOR is set.
#pragma once

#include "db/repro.h"

#include <stdio.h>

// The graph, the worst elements side by side, the explanation and the cause, indented by two.
// Empty fields are left out. The caller prints the heading (verdict and title).
void terminal_print_repro(const Repro *repro, FILE *file);

// On one line: newlines are escaped too.
void terminal_print_text(const char *text, FILE *file);
// Keeps the lines, and starts each with `indent`. Ends with a newline unless the text is empty.
void terminal_print_block(const char *text, const char *indent, FILE *file);
// `  label:   text`, wrapped at spaces. Nothing if the text is empty.
void terminal_print_field(const char *label, const char *text, FILE *file);
// A verdict or status in its colour, and any other word plainly.
void terminal_print_word(const char *word, FILE *file);

typedef struct {
    const char *key;
    const char *heading;
    bool to_right;
} Column;

// `rows` is an array of objects, whose strings, numbers and arrays of strings fill the cells.
// Columns that are empty in every row are left out.
void terminal_print_table(const json_t *rows, const Column *columns, int column_count,
                          const char *indent, FILE *file);
