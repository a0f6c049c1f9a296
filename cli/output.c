// The files that -o names.
#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool holds_database(const char *path) {
    static const char MAGIC[] = "SQLite format 3";
    char start[sizeof MAGIC] = "";
    FILE *file = fopen(path, "rbe");
    bool matches =
        file && fread(start, sizeof start, 1, file) && !memcmp(start, MAGIC, sizeof start);
    if (file)
        fclose(file);
    return matches;
}

bool cli_check_output(const char *path, bool force, Error *error) {
    struct stat status;
    if (!path || strcmp(path, "-") == 0 || stat(path, &status) != 0)
        return true;
    if (S_ISDIR(status.st_mode))
        return error_set(error, "%s is a folder; name a file", path);
    if (S_ISREG(status.st_mode) && holds_database(path))
        return error_set(error, "%s already exists and is a database; choose another name", path);
    if (S_ISREG(status.st_mode) && !force)
        return error_set(error, "%s already exists; choose another name, or pass --force", path);
    return true;
}

// Leaves the reason in errno.
static bool write_whole(const char *path, const char *mode, const char *text) {
    FILE *file = fopen(path, mode);
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

bool cli_write_output(const char *path, const char *text, bool force, Error *error) {
    if (!cli_check_output(path, force, error))
        return false;
    if (!path || strcmp(path, "-") == 0) {
        fputs(text, stdout); // main.c notices a failure
        return true;
    }
    // Renaming over a device, a pipe or a link would replace it rather than write to it.
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_whole(path, "we", text) ||
               error_set(error, "cannot write %s: %s", path, strerror(errno));
    Arena *arena = arena_new();
    const char *draft = arena_format(arena, "%s.%d.tmp", path, (int)getpid());
    bool ok = write_whole(draft, "wxe", text) && rename(draft, path) == 0;
    if (!ok) {
        error_set(error, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    arena_free(arena);
    return ok;
}
