// Values that a graph file takes from a .npy file in its own folder.
#include "ir/text/npy.h"
#include "ir/text/parser.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool climbs(const char *name, Arena *arena) {
    return name[0] == '/' || strstr(arena_format(arena, "/%s/", name), "/../");
}

static bool lies_in(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

// The messages go on from the file's name.
static FILE *open_inside(const char *folder, const char *name, Arena *arena, Error *error) {
    static const char OUTSIDE[] = "leaves the graph's folder; copy the file there, and name it "
                                  "without `..`, a leading `/` or a link to elsewhere";
    char path[PATH_MAX];
    struct stat status;
    FILE *file = NULL;
    if (climbs(name, arena))
        error_set(error, OUTSIDE);
    else if (!realpath(arena_format(arena, "%s/%s", folder, name), path))
        error_set(error, "cannot be found (%s); keep a graph's .npy files beside it, in %s",
                  strerror(errno), folder);
    else if (!lies_in(path, folder))
        error_set(error, "is a link that %s", OUTSIDE);
    else if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        error_set(error, "is not a regular file");
    else if (!(file = fopen(path, "rbe")))
        error_set(error, "cannot be opened: %s", strerror(errno));
    return file;
}

void parse_tensor_file(Parser *parser, const Input *input, void *data) {
    parser_take(parser);
    parser_expect(parser, '(', "`(`, as in file(\"w.npy\")");
    Token at = parser_expect(parser, TOKEN_STRING, "a name in quotes, as in file(\"w.npy\")");
    parser_expect(parser, ')', "`)`");
    if (!parser->folder)
        parser_fail(parser, at,
                    "only a graph that is read from a file has tensor files; name the graph by "
                    "its path, with its .npy files beside it");
    const char *name = arena_format(parser->scratch, "%.*s", at.length, at.start);
    FILE *file = open_inside(parser->folder, name, parser->scratch, parser->error);
    bool read = file && npy_read(file, input, data, parser->error);
    if (file)
        fclose(file);
    if (!read) {
        error_prefix(parser->error, "the tensor file `%.200s` ", name);
        parser_fail_with_error(parser, at);
    }
}
