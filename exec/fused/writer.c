#include "exec/fused/writer.h"

#include <assert.h>
#include <stdarg.h>

static void write_line(Writer *writer, const char *format, va_list arguments, const char *end) {
    fprintf(writer->file, "%*s", 4 * writer->depth, "");
    vfprintf(writer->file, format, arguments);
    fputs(end, writer->file);
}

void writer_line(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(writer, format, arguments, "\n");
    va_end(arguments);
}

void writer_open(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(writer, format, arguments, " {\n");
    va_end(arguments);
    // The plan never puts one fold inside another.
    assert(writer->depth < MAX_NESTING);
    writer->scopes[writer->depth++] = ++writer->scope_count;
}

void writer_close(Writer *writer) {
    writer->depth--;
    writer_line(writer, "}");
}

const char *writer_name(Writer *writer, const char *stem) {
    return arena_format(writer->arena, "%s%d", stem, writer->name_count++);
}

int writer_scope(const Writer *writer) { return writer->scopes[writer->depth - 1]; }

bool writer_sees(const Writer *writer, int scope) {
    for (int i = 0; i < writer->depth; i++)
        if (writer->scopes[i] == scope)
            return true;
    return false;
}
