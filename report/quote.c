#include "report/quote.h"

#include "report/terminal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *printable(const char *raw, bool keep_lines, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    if (keep_lines)
        terminal_print_block(raw, "", text->file);
    else
        terminal_print_text(raw, text->file);
    return arena_stream_close(text);
}

// Puts `escape` in front of each of `specials`.
static const char *escape_all(const char *text, const char *specials, const char *escape,
                              Arena *arena) {
    char *result = arena_alloc(arena, strlen(text) * (strlen(escape) + 1) + 1), *end = result;
    for (; *text; text++) {
        if (strchr(specials, *text))
            end = stpcpy(end, escape);
        *end++ = *text;
    }
    return result;
}

const char *comment_quote(const char *text, Arena *arena) { return printable(text, false, arena); }

const char *shell_quote(const char *text, Arena *arena) {
    bool plain = *text != '\0';
    for (const char *next = text; *next; next++)
        plain = plain && (isalnum((unsigned char)*next) || strchr("_-./:,+=@", *next));
    if (plain)
        return text;
    // Control characters have no spelling between single quotes that is safe to print.
    if (strcmp(comment_quote(text, arena), text) != 0)
        return arena_format(arena, "$'%s'",
                            comment_quote(escape_all(text, "'\\", "\\", arena), arena));
    return arena_format(arena, "'%s'", escape_all(text, "'", "'\\'", arena));
}

const char *markdown_quote(const char *text, Arena *arena) {
    return escape_all(comment_quote(text, arena), "\\`*_[]<>&|~#$!", "\\", arena);
}

const char *markdown_block(const char *text, const char *language, Arena *arena) {
    size_t length = 3;
    for (const char *run = text; (run = strchr(run, '`')); run += strspn(run, "`"))
        if (strspn(run, "`") >= length)
            length = strspn(run, "`") + 1;
    char *fence = memset(arena_alloc(arena, length + 1), '`', length);
    return arena_format(arena, "%s%s\n%s%s\n", fence, language, printable(text, true, arena),
                        fence);
}

const char *python_quote(const char *text, Arena *arena) {
    text = escape_all(text, "\\'", "\\", arena);
    return arena_format(arena, "'''\\\n%s'''", printable(text, true, arena));
}
