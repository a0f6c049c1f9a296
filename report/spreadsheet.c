#include "report/spreadsheet.h"

#include "db/json.h"

#include <csv.h>
#include <errno.h>
#include <glib.h>
#include <string.h>

typedef struct {
    json_t *rows, *cells;
    int line, next_line; // where this row starts, and where the next one will
    bool has_text;
} Sheet;

static void add_cell(void *cell, size_t size, void *context) {
    Sheet *sheet = context;
    g_autoptr(GString) text = g_string_new_len(cell, (gssize)size);
    sheet->next_line += (int)g_string_replace(text, "\n", " ", 0);
    g_strdelimit(text->str, "\t", ' ');
    while (g_string_replace(text, "  ", " ", 0) > 0)
        continue;
    json_array_append_new(sheet->cells, json_text(g_strstrip(text->str)));
    sheet->has_text |= *text->str;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    Sheet *sheet = context;
    if (sheet->has_text && *json_string_value(json_array_get(sheet->cells, 0)) != '#')
        json_array_append_new(sheet->rows, json_pack("{si so}", "line", sheet->line, "cells",
                                                     json_copy(sheet->cells)));
    json_array_clear(sheet->cells);
    *sheet = (Sheet){sheet->rows, sheet->cells, sheet->next_line, sheet->next_line + 1};
}

static bool read_rows(const char *saved, const char *path, json_t *rows, Error *error) {
    g_autoptr(GString) text = g_string_new(saved);
    g_string_replace(text, "\ufeff", "", 0);
    g_string_replace(text, "\r\n", "\n", 0);
    g_strdelimit(text->str, "\r", '\n');
    json_auto_t *cells = json_array();
    Sheet sheet = {rows, cells, 1, 2};
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, CSV_TAB);
    csv_parse(&parser, text->str, text->len, add_cell, end_row, &sheet);
    // Strict only at the end, since a cell that is not quoted may hold quotes.
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    bool is_closed = csv_fini(&parser, add_cell, end_row, &sheet) == 0;
    csv_free(&parser);
    return is_closed || error_set(error, "%s:%d: a quote is not closed", path, sheet.line);
}

json_t *spreadsheet_read(FILE *file, const char *path, Error *error) {
    json_auto_t *rows = json_array();
    g_autofree char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, '\0', file);
    bool ok = !ferror(file) || error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (ok && length > 0 && text[length - 1] == '\0')
        ok = error_set(error, "%s:1: this is UTF-16, or not text; save it as UTF-8 text with tabs",
                       path);
    ok = ok && (length <= 0 || read_rows(text, path, rows, error));
    return ok ? json_incref(rows) : NULL;
}
