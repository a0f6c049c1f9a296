// Hands the parser a whole text, from memory or from a file.
#include "ir/text/parser.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILE_MEGABYTES = 256 };
static const size_t MAX_FILE_BYTES = (size_t)MAX_FILE_MEGABYTES << 20;

static bool try_parse_file(Parser *parser) {
    if (setjmp(parser->failed))
        return false;
    parse_file(parser);
    return true;
}

static bool check_file_size(size_t size, const char *path, Error *error) {
    return size <= MAX_FILE_BYTES ||
           error_set(error, "%s: too large: the limit for a graph file is %d MB", path,
                     MAX_FILE_MEGABYTES);
}

static Graph *parse_text(const char *text, size_t length, const char *path, const char *folder,
                         const Limits *limits, Arena *arena, Error *error) {
    if (!check_file_size(length, path, error))
        return NULL;
    Parser parser = {.lexer = lexer_start(length ? text : "", length),
                     .path = path,
                     .folder = folder,
                     .error = error,
                     .graph = graph_new(arena),
                     .scratch = arena_new()};
    if (limits)
        parser.graph->limits = *limits;
    bool parsed = try_parse_file(&parser);
    arena_free(parser.scratch);
    return parsed ? parser.graph : NULL;
}

Graph *graph_parse(const char *text, size_t length, const char *path, const Limits *limits,
                   Arena *arena, Error *error) {
    return parse_text(text, length, path, NULL, limits, arena, error);
}

// A pipe or a terminal has none.
static const char *real_folder(const char *path, char buffer[PATH_MAX]) {
    struct stat status;
    bool is_file = realpath(path, buffer) && stat(buffer, &status) == 0 && S_ISREG(status.st_mode);
    return is_file ? dirname(buffer) : NULL;
}

// The file may be a pipe, whose size shows only as it is read.
static bool copy_file(FILE *file, const char *path, FILE *copy, Error *error) {
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && !check_file_size((size_t)status.st_size, path, error))
        return false;
    char block[1 << 16];
    size_t total = 0;
    while (!feof(file)) {
        size_t size = fread(block, 1, sizeof block, file);
        if (ferror(file) || fwrite(block, 1, size, copy) != size)
            return error_set(error, "%s: cannot read it: %s", path, strerror(errno));
        total += size;
        if (!check_file_size(total, path, error))
            return false;
    }
    return true;
}

Graph *graph_read_file(const char *path, Arena *arena, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        error_set(error, "%s: cannot open it: %s", path, strerror(errno));
        return NULL;
    }
    char *text = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&text, &length);
    bool copied = copy_file(file, path, copy, error);
    fclose(file);
    fclose(copy);
    char buffer[PATH_MAX];
    const char *folder = real_folder(path, buffer);
    Graph *graph = copied ? parse_text(text, length, path, folder, NULL, arena, error) : NULL;
    free(text);
    return graph;
}
