// The files that -o names.
#include "cli/cli.h"

#include <errno.h>
#include <limits.h>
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

// Closes the file, and leaves the reason in errno.
static bool write_whole(FILE *file, const char *text, bool to_disk) {
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0 && fflush(file) == 0 &&
                   (!to_disk || fsync(fileno(file)) == 0 || errno == EINVAL);
    return fclose(file) == 0 && written;
}

// Unlike realpath, it also follows a link to a file that is not there yet.
static const char *follow_links(const char *path, Arena *arena) {
    char link[PATH_MAX];
    ssize_t length;
    while ((length = readlink(path, link, sizeof link)) > 0) {
        int folder = link[0] == '/' ? 0 : (int)(basename(path) - path);
        path = arena_format(arena, "%.*s%.*s", folder, path, (int)length, link);
    }
    return path;
}

// `old` is NULL for a new file. A replacement is no more open to others than the old one was.
static bool replace_file(const char *path, const struct stat *old, const char *text, Arena *arena) {
    const char *draft = arena_format(arena, "%s.%d.tmp", path, (int)getpid());
    FILE *file = fopen(draft, "wxe");
    if (file && old)
        fchmod(fileno(file), old->st_mode & ACCESSPERMS);
    if (write_whole(file, text, true) && rename(draft, path) == 0)
        return true;
    int reason = errno;
    unlink(draft);
    errno = reason;
    return false;
}

bool cli_write_output(const char *path, const char *text, bool force, Error *error) {
    if (!cli_check_output(path, force, error))
        return false;
    if (!path || strcmp(path, "-") == 0) {
        fputs(text, stdout); // main.c notices a failure
        return true;
    }
    struct stat status;
    bool exists = stat(path, &status) == 0, ok = false;
    Arena *arena = arena_new();
    // Renaming over a device or a pipe would replace it. A loop of links fails in stat.
    if (exists && !S_ISREG(status.st_mode))
        ok = write_whole(fopen(path, "we"), text, false);
    else if (exists || errno == ENOENT)
        ok = replace_file(follow_links(path, arena), exists ? &status : NULL, text, arena);
    if (!ok)
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    arena_free(arena);
    return ok;
}
