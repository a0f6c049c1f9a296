#include "report/spreadsheet.h"

#include "db/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *next;
    int line;
} Cursor;

static char take(Cursor *cursor) {
    cursor->next += cursor->next[0] == '\r' && cursor->next[1] == '\n';
    char letter = *cursor->next++;
    cursor->line += letter == '\r' || letter == '\n';
    return letter;
}

// Writes the cell over its own text. NULL if a quote is left open.
static json_t *read_cell(Cursor *cursor) {
    char *start = cursor->next, *end = start;
    cursor->next += strspn(cursor->next, " ");
    bool is_quoted = *cursor->next == '"';
    cursor->next += is_quoted;
    while (*cursor->next && (is_quoted || !strchr("\t\r\n", *cursor->next))) {
        char letter = take(cursor);
        if (is_quoted && letter == '"' && *cursor->next != '"') {
            is_quoted = false;
            continue;
        }
        cursor->next += is_quoted && letter == '"';
        if (!strchr(" \t\r\n", letter))
            *end++ = letter;
        else if (end > start && end[-1] != ' ')
            *end++ = ' ';
    }
    end -= end > start && end[-1] == ' ';
    char *text = strndup(start, (size_t)(end - start));
    json_t *cell = is_quoted ? NULL : json_text(text);
    free(text);
    return cell;
}

static bool read_row(Cursor *cursor, json_t *rows) {
    int line = cursor->line;
    json_auto_t *cells = json_array();
    bool has_text = false;
    if (*cursor->next == '#')
        cursor->next += strcspn(cursor->next, "\r\n");
    do {
        json_t *cell = read_cell(cursor);
        if (!cell)
            return false;
        has_text |= json_string_length(cell) > 0;
        json_array_append_new(cells, cell);
    } while (*cursor->next && take(cursor) == '\t');
    if (has_text && *json_string_value(json_array_get(cells, 0)) != '#')
        json_array_append_new(rows, json_pack("{si sO}", "line", line, "cells", cells));
    return true;
}

static bool read_rows(char *text, const char *path, json_t *rows, Error *error) {
    static const char MARK[] = "\xef\xbb\xbf";
    Cursor cursor = {text + (strncmp(text, MARK, strlen(MARK)) == 0 ? strlen(MARK) : 0), 1};
    while (*cursor.next) {
        int line = cursor.line;
        if (!read_row(&cursor, rows))
            return error_set(error, "%s:%d: a quote is not closed", path, line);
    }
    return true;
}

json_t *spreadsheet_read(FILE *file, const char *path, Error *error) {
    json_auto_t *rows = json_array();
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, '\0', file);
    bool ok = !ferror(file) || error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (ok && length > 0 && text[length - 1] == '\0')
        ok = error_set(error, "%s:1: this is UTF-16, or not text; save it as UTF-8 text with tabs",
                       path);
    ok = ok && (length <= 0 || read_rows(text, path, rows, error));
    free(text);
    return ok ? json_incref(rows) : NULL;
}
