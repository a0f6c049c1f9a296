#include "report/terminal.h"

#include "db/json.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_WIDTH = 100, LABEL_WIDTH = 13, MAX_GRAPH_LINE = 400, MAX_MESSAGE_LINES = 30 };

#define BOLD "1"

static const struct {
    const char *word, *style;
} STYLES[] = {
    {"miscompile", "1;31"}, {"crash", "1;35"}, {"eager-fault", "1;34"}, {"unstable", "33"},
    {"unexplained", "36"},  {"new", BOLD},     {"fixed", "32"},         {"gone", "32"},
    {"shows", "31"},        {"known", "2"},    {"expected", "2"},       {"duplicate", "2"},
};

static bool wants_colour(FILE *file) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           isatty(fileno(file));
}

// C0 and C1 controls both start escape sequences. The second are U+0080 to U+009F.
static void print_escaped(const char *text, size_t length, FILE *file) {
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < length; i++)
        if (bytes[i] == '\n')
            fputs("\\n", file);
        else if (bytes[i] == '\t')
            fputs("    ", file);
        else if (bytes[i] < ' ' || bytes[i] == 0x7f)
            fprintf(file, "\\x%02x", bytes[i]);
        else if (bytes[i] == 0xc2 && i + 1 < length && (bytes[i + 1] & 0xe0) == 0x80)
            fprintf(file, "\\x%02x", bytes[++i]);
        else
            fputc(bytes[i], file);
}

void terminal_print_text(const char *text, FILE *file) { print_escaped(text, strlen(text), file); }

static void print_styled(const char *text, const char *style, FILE *file) {
    bool coloured = style && wants_colour(file);
    if (coloured)
        fprintf(file, "\033[%sm", style);
    terminal_print_text(text, file);
    if (coloured)
        fputs("\033[0m", file);
}

void terminal_print_word(const char *word, FILE *file) {
    const char *style = NULL;
    for (int i = 0; i < COUNT_OF(STYLES); i++)
        if (strcmp(STYLES[i].word, word) == 0)
            style = STYLES[i].style;
    print_styled(word, style, file);
}

static bool continues_character(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }

static void print_lines(const char *text, const char *indent, size_t max_length, size_t max_lines,
                        FILE *file) {
    for (size_t line = 0; *text; line++) {
        if (line == max_lines) {
            fprintf(file, "%s... (--json has the rest)\n", indent);
            return;
        }
        size_t length = strcspn(text, "\n");
        size_t shown = length < max_length ? length : max_length;
        while (shown > 0 && continues_character(text[shown]))
            shown--;
        fputs(length ? indent : "", file);
        print_escaped(text, shown, file);
        fputs(shown < length ? " ...\n" : "\n", file);
        text += length + (text[length] == '\n');
    }
}

void terminal_print_block(const char *text, const char *indent, FILE *file) {
    print_lines(text, indent, SIZE_MAX, SIZE_MAX, file);
}

void terminal_print_field(const char *label, const char *text, FILE *file) {
    if (!text || !*text)
        return;
    int column = fprintf(file, "  %s:", label);
    for (bool first = true; *text; first = false) {
        int length = (int)strcspn(text, " ");
        if (!first && column + 1 + length > LINE_WIDTH) {
            fputc('\n', file);
            column = 0;
        }
        column +=
            fprintf(file, "%*s", column < LABEL_WIDTH ? LABEL_WIDTH - column : 1, "") + length;
        print_escaped(text, (size_t)length, file);
        text += length + (text[length] == ' ');
    }
    fputc('\n', file);
}

static const char *cell_text(const json_t *value, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    if (json_is_string(value))
        terminal_print_text(json_string_value(value), text->file);
    else if (json_is_number(value))
        fprintf(text->file, "%.0f", json_number_value(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *item = json_string_value(json_array_get(value, i));
        fputs(i ? " " : "", text->file);
        terminal_print_text(item ? item : "", text->file);
    }
    return arena_stream_close(text);
}

static int text_width(const char *text) { return (int)g_utf8_strlen(text, -1); }

// 0 if no row has anything in the column.
static int column_width(const json_t *rows, const Column *column, Arena *arena) {
    int width = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = MAX(width, text_width(cell_text(
                               json_object_get(json_array_get(rows, i), column->key), arena)));
    return width > 0 ? MAX(width, text_width(column->heading)) : 0;
}

// With no `row`, prints the headings.
static void print_row(const json_t *row, const Column *columns, const int *widths, int count,
                      Arena *arena, FILE *file) {
    int owed = 0; // spaces, printed only if something follows them
    for (int i = 0; i < count; i++) {
        if (widths[i] == 0)
            continue;
        const char *text =
            row ? cell_text(json_object_get(row, columns[i].key), arena) : columns[i].heading;
        int padding = widths[i] - text_width(text);
        owed += columns[i].to_right ? padding : 0;
        if (*text) {
            fprintf(file, "%*s", owed, "");
            owed = 0;
            if (row)
                terminal_print_word(text, file);
            else
                print_styled(text, BOLD, file);
        }
        owed += 2 + (columns[i].to_right ? 0 : padding);
    }
    fputc('\n', file);
}

void terminal_print_table(const json_t *rows, const Column *columns, int column_count,
                          const char *indent, FILE *file) {
    if (json_array_size(rows) == 0)
        return;
    Arena *arena = arena_new();
    int *widths = ARENA_ARRAY(arena, int, column_count);
    for (int i = 0; i < column_count; i++)
        widths[i] = column_width(rows, &columns[i], arena);
    for (size_t i = 0; i <= json_array_size(rows); i++) {
        fputs(indent, file);
        print_row(i ? json_array_get(rows, i - 1) : NULL, columns, widths, column_count, arena,
                  file);
    }
    arena_free(arena);
}

static bool is_said(const char *text) { return text && *text; }

static void print_worst(const json_t *worst, FILE *file) {
    static const Column COLUMNS[] = {{"element", "element"},
                                     {"eager", "eager"},
                                     {"fused", "fused"},
                                     {"reference", "reference"},
                                     {"envelope", "envelope"}};
    json_auto_t *rows = json_deep_copy(worst);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        json_object_set_new(
            row, "element",
            json_sprintf("%s%s", field_text(row, "tensor"), field_text(row, "index")));
    }
    terminal_print_table(rows, COLUMNS, COUNT_OF(COLUMNS), "    ", file);
}

void terminal_print_repro(const Repro *repro, FILE *file) {
    // One from a user's own code has its call in place of a kernel.
    const char *code = is_said(repro->graph) ? repro->graph : repro->kernel;
    if (is_said(code)) {
        fputc('\n', file);
        print_lines(code, "    ", MAX_GRAPH_LINE, SIZE_MAX, file);
    }
    if (json_array_size(repro->worst) > 0) {
        fputc('\n', file);
        print_worst(repro->worst, file);
    }
    if (is_said(repro->message)) {
        fputc('\n', file);
        print_lines(repro->message, "    | ", MAX_GRAPH_LINE, MAX_MESSAGE_LINES, file);
    }
    fputc('\n', file);
    terminal_print_field("why", repro->summary, file);
    terminal_print_field("starts in", repro->origin, file);
    if (is_said(repro->amplifier) && !(repro->origin && !strcmp(repro->origin, repro->amplifier)))
        terminal_print_field("grows in", repro->amplifier, file);
    terminal_print_field("mechanism", repro->mechanism, file);
    terminal_print_field("nearer", repro->nearer, file);
    terminal_print_field("cause", repro->cause, file);
    if (repro->from_band)
        terminal_print_field(
            "evidence", "the framework's own float64 run, which is weaker than an envelope", file);
    if (repro->failures > 0 && repro->failures < repro->runs) {
        char rate[64];
        snprintf(rate, sizeof rate, "it showed in %d of %d runs", repro->failures, repro->runs);
        terminal_print_field("flaky", rate, file);
    }
}
