#include "bench/bench.h"
#include "db/json.h"
#include "exec/open.h"
#include "fuzz/supervisor/status.h"
#include "ir/text.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// In /proc/PID/stat: the times of the process, and of the children that it has waited for.
enum { FIRST_TIME_FIELD = 14, LAST_TIME_FIELD = 17, FIELD_AFTER_NAME = 3 };

void bench_fail(const Error *error) {
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, error->message);
    exit(2);
}

CampaignOptions bench_options(const char *target, double seconds) {
    return (CampaignOptions){.target.target = target,
                             .gen.dtypes = ALL_DTYPES,
                             .seconds = seconds,
                             .jobs = 1,
                             // A new one each time, or a framework's cache would know its graphs.
                             .seed = (uint64_t)(clock_seconds() * 1e6),
                             .no_corpus = true,
                             .no_reduce = true,
                             .no_small_graphs = true,
                             .whole_packs = true};
}

// Empty if the process has ended meanwhile.
static void read_line(const char *path, char *line, int capacity) {
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, capacity, file))
        *line = '\0';
    if (file)
        fclose(file);
}

static long ticks_of_tree(long pid) {
    char path[64], line[4096];
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    read_line(path, line, sizeof line);
    long ticks = 0;
    char *rest = strrchr(line, ')');
    for (int field = FIELD_AFTER_NAME - 1; rest && field <= LAST_TIME_FIELD; field++) {
        const char *word = strsep(&rest, " ");
        ticks += field >= FIRST_TIME_FIELD ? strtol(word, NULL, 10) : 0;
    }
    glob_t threads;
    snprintf(path, sizeof path, "/proc/%ld/task/*/children", pid);
    if (glob(path, 0, NULL, &threads) != 0)
        return ticks;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        read_line(threads.gl_pathv[i], line, sizeof line);
        rest = line;
        for (long child; (child = strtol(rest, &rest, 10)) > 0;)
            ticks += ticks_of_tree(child);
    }
    globfree(&threads);
    return ticks;
}

double bench_cpu_seconds(void) {
    static pid_t root;
    if (!root) {
        root = getpid();
        // Or the time of a killed job's workers would go to init.
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    }
    return (double)ticks_of_tree(root) / (double)sysconf(_SC_CLK_TCK);
}

void bench_save_graph(const Graph *graph, const char *path) {
    Arena *arena = arena_new();
    FILE *file = fopen(path, "we");
    if (!file || fputs(graph_to_text(graph, arena), file) < 0 || fclose(file) != 0) {
        Error error;
        error_set(&error, "cannot write %s: %s", path, strerror(errno));
        bench_fail(&error);
    }
    arena_free(arena);
}

json_t *bench_campaign(CampaignOptions options) {
    char folder[] = "/tmp/unfuse-bench-XXXXXX", database[64];
    snprintf(database, sizeof database, "%s/bench.db", mkdtemp(folder));
    options.database = options.database ? options.database : database;
    double before = bench_cpu_seconds();
    Error error;
    json_t *summary = campaign_run(&options, &error);
    unlink(database);
    rmdir(folder);
    if (!summary)
        bench_fail(&error);
    if (json_is_true(json_object_get(summary, "interrupted"))) {
        error_set(&error, "stopped by a signal");
        bench_fail(&error);
    }
    while (wait(NULL) > 0) {
    }
    json_object_set_new(summary, "cpu_seconds", json_real(bench_cpu_seconds() - before));
    return summary;
}

double bench_phase_share(const json_t *figures, Phase phase) {
    const json_t *phases = json_object_get(figures, "job_seconds");
    double total = 0;
    for (int i = 0; i < PHASE_COUNT; i++)
        total += field_number(phases, PHASE_NAMES[i]);
    return share_of(field_number(phases, PHASE_NAMES[phase]), total);
}

Target *bench_open_plain(const TargetOptions *options, Error *error) {
    Target *target = target_open(options, error);
    if (target) {
        target->pack_size = target->set_count = 1;
        target->is_stock = true;
    }
    return target;
}

void bench_warm_up(CampaignOptions options) {
    CampaignOptions short_run = bench_options(NULL, 0);
    short_run.target = options.target;
    short_run.open_target = bench_open_plain;
    short_run.cases = 3;
    json_decref(bench_campaign(short_run));
}
