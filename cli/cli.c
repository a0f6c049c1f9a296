#include "cli/cli.h"

#include "ir/text.h"
#include "report/terminal.h"
#include "report/vocabulary.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int cli_fail(const Error *error) {
    // Messages quote file names and compilers, either of which may hold escape codes.
    fflush(stdout);
    fputs("unfuse: ", stderr);
    terminal_print_block(error->message, "", stderr);
    return STATUS_ERROR;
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

// A worker is a command, and only the command line may give one.
static bool take_target(Graph *graph, const char *path, TargetOptions *options, Error *error) {
    const char *named = graph->target;
    graph->target = NULL;
    if (!named || options->target || options->worker)
        return true;
    options->target = named;
    json_auto_t *built_in = vocabulary_targets(NULL);
    return json_array_has(built_in, named) ||
           error_set(error,
                     "%s is for the target '%s', which is not built in: give its command with "
                     "--worker, or another target with --target",
                     path, named);
}

const Graph *cli_read_graph(const char *path, TargetOptions *target, Arena *arena, Error *error) {
    Graph *graph = graph_read_file(strcmp(path, "-") ? path : "/dev/stdin", arena, error);
    if (!graph || !take_target(graph, path, target, error))
        return NULL;
    if (gigabytes_to_judge(graph) <= gigabytes_allowed())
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
