#include "cli/cli.h"

#include "ir/text.h"
#include "report/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int cli_fail(const Error *error) {
    // Messages quote file names and compilers, either of which may hold escape codes.
    fflush(stdout);
    fputs("unfuse: ", stderr);
    terminal_print_block(error->message, "", stderr);
    return STATUS_ERROR;
}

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

error_t cli_set_field(int key, char *text, struct argp_state *state) {
    if (key < FIRST_FIELD_KEY || key > LAST_FIELD_KEY)
        return ARGP_ERR_UNKNOWN;
    void *field = (char *)state->input + (key - FIRST_FIELD_KEY);
    if (text)
        *(const char **)field = text;
    else
        *(bool *)field = true;
    return 0;
}

void cli_require_choice(const char *option, const char *word, const char *const *names, int count,
                        struct argp_state *state) {
    char choices[512] = "";
    for (int i = 0; i < count; i++) {
        if (strcmp(names[i], word) == 0)
            return;
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", i ? ", " : "", names[i]);
    }
    argp_error(state, "%s takes one of %s; not '%s'", option, choices, word);
}

uint64_t cli_parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
                         struct argp_state *state) {
    char *end;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || count < least || count > most)
        argp_error(state, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                   option, least, most, text);
    return count;
}

double cli_parse_duration(const char *option, const char *text, struct argp_state *state) {
    static const char UNITS[] = "smhdw";
    static const double SECONDS[] = {1, 60, 3600, 86400, 604800};
    double total = 0;
    const char *at = text;
    while (*at >= '0' && *at <= '9') {
        char *end;
        double count = strtod(at, &end);
        const char *unit = *end ? strchr(UNITS, *end) : NULL;
        if (!unit)
            break;
        total += count * SECONDS[unit - UNITS];
        at = end + 1;
    }
    if (*at || !(total > 0 && total < 1e10))
        argp_error(state, "%s takes a time with its unit, such as 90s, 30m, 8h or 7d; not '%s'",
                   option, text);
    return total;
}

// Both sides, and the messages between them, hold copies of the inputs and of every op's result.
static double gigabytes_to_judge(const Graph *graph) {
    enum { COPIES = 8 };
    double bytes = 0;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        bytes += (double)dtype_bytes(node->dtype, shape_elements(&node->layout.shape));
    return bytes * COPIES / 1e9;
}

static double gigabytes_allowed(void) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && (double)limit.rlim_cur < bytes)
        bytes = (double)limit.rlim_cur;
    return bytes / 1e9;
}

const Graph *cli_read_graph(const char *path, Arena *arena, Error *error) {
    const Graph *graph = graph_read_file(strcmp(path, "-") ? path : "/dev/stdin", arena, error);
    if (!graph || gigabytes_to_judge(graph) <= gigabytes_allowed())
        return graph;
    error_set(error,
              "%s: judging this graph takes about %.1f GB of memory, and there are %.1f GB; make "
              "its tensors smaller, or use a larger machine",
              path, gigabytes_to_judge(graph), gigabytes_allowed());
    return NULL;
}

Target *cli_open_target(const TargetOptions *options, Error *error) {
    Target *target = target_open(options, error);
    if (target && target->warning)
        fprintf(stderr, "unfuse: warning: %s\n", target->warning);
    return target;
}

void print_json(const json_t *json) {
    // Escaping all but ASCII keeps C1 control characters off the terminal.
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    putchar('\n');
}

const char *plural(int64_t count) { return count == 1 ? "" : "s"; }
