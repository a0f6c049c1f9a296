// What a framework campaign finds for its CPU time, beside the loop that most fuzzers run: one
// graph a compile, one mild input, and a tolerance. Both use our generator. Which findings are real
// and distinct takes a reading, so this only lists them.
#include "analysis/trial.h"
#include "bench/bench.h"
#include "db/json.h"
#include "fuzz/supervisor/status.h"
#include "gen/values/values.h"
#include "ir/edit.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

// The absolute part keeps results near zero from being reported.
static const double RELATIVE_TOLERANCE = 1e-2, ABSOLUTE_TOLERANCE = 1e-3;
enum { PLAIN_OP_COUNT = 5 }; // as in a campaign on a framework

// For the campaign's progress, which comes a line at a time.
static ssize_t stamp_finding(void *start, const char *line, size_t size) {
    if (size > strlen("new ") && memcmp(line, "new ", strlen("new ")) == 0)
        printf("%8.0f s  %.*s", bench_cpu_seconds() - *(double *)start, (int)size, line);
    fflush(stdout);
    return (ssize_t)size;
}

// Gives its CPU time.
static double run_campaign(CampaignOptions options, const char *database) {
    double start = bench_cpu_seconds();
    options.progress = fopencookie(&start, "w", (cookie_io_functions_t){.write = stamp_finding});
    setlinebuf(options.progress);
    options.database = database;
    options.no_reduce = options.no_small_graphs = options.whole_packs = false;
    printf("unfuse, with seed %" PRIu64 ", into %s:\n", options.seed, database);
    json_auto_t *summary = bench_campaign(options);
    fclose(options.progress);
    printf("%.0f CPU-seconds on %s: %" PRId64 " graphs, %" PRId64 " cases, %" PRId64
           " waiting. Findings: %s\n",
           field_number(summary, "cpu_seconds"), field_text(summary, "versions"),
           field_integer(summary, "graphs"), field_integer(summary, "cases"),
           field_integer(summary, "waiting"),
           verdict_counts_text(json_object_get(summary, "new")).text);
    return field_number(summary, "cpu_seconds");
}

// Normal noise, on the side of zero and one that the generator chose to avoid NaN.
static const Graph *with_mild_inputs(const Graph *graph, Random *random, Arena *arena) {
    char *set = arena_alloc(arena, graph->set_size);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int64_t count = node_owns_buffer(node) ? layout_extent(&node->input.layout) : 0;
        if (count == 0)
            continue;
        Fill fill = {random, node->dtype, &node->input.layout, ARENA_ARRAY(arena, Cell, count),
                     count,  .fan_in = 1};
        dtype_load_all(node->dtype, node->input.data, count, fill.cells);
        Range range = values_range(&fill);
        if (!values_indices(&fill, &node->domain)) {
            values_plain(&fill);
            values_keep_range(&fill, range);
        }
        values_keep_domain(&fill, &node->domain);
        dtype_store_all(node->dtype, set + node->set_offset, count, fill.cells);
    }
    return graph_with_inputs(graph, set, arena);
}

// As torch.testing.assert_close with equal_nan.
static bool is_close(const Observed *eager, const Observed *fused) {
    if (eager->dtype != fused->dtype || !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return false;
    DType dtype = eager->dtype;
    for (int64_t i = 0; i < shape_elements(&eager->layout.shape); i++) {
        double a = dtype_as_double(dtype, dtype_load(dtype, eager->data, i));
        double b = dtype_as_double(dtype, dtype_load(dtype, fused->data, i));
        bool is_near = fabs(a - b) <= ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * fabs(a);
        if (!(isfinite(a) ? is_near : a == b || (isnan(a) && isnan(b))))
            return false;
    }
    return true;
}

static bool is_reported(const Trial *trial) {
    if (trial->eager.status != RUN_OK)
        return false;
    if (trial->fused.status != RUN_OK || trial->fused.count != trial->eager.count)
        return true;
    for (int i = 0; i < trial->graph->output_count; i++)
        if (!is_close(&trial->eager.observed[i], &trial->fused.observed[i]))
            return true;
    return false;
}

static void save_report(const Trial *trial, double seconds, const char *path) {
    bench_save_graph(trial->graph, path);
    printf("%8.0f s  %s %s:", seconds, basename(path), VERDICT_NAMES[trial->judgement.verdict]);
    for (int i = 0; i < trial->graph->node_count; i++)
        if (!node_is_input(&trial->graph->nodes[i]))
            printf(" %s", trial->graph->nodes[i].call.op->name);
    puts("");
    fflush(stdout);
}

void yield_of_plain_loop(CampaignOptions options, const char *folder) {
    bench_warm_up(options);
    printf("The plain loop's reports, each with the oracle's verdict, in %s:\n", folder);
    double start = bench_cpu_seconds();
    Error error;
    Target *target = bench_open_plain(&options.target, &error);
    if (!target)
        bench_fail(&error);
    GenOptions gen = {.dtypes = ALL_DTYPES, .dialect = target->dialect, .op_count = PLAIN_OP_COUNT};
    Random random = {options.seed};
    Runner *runner = runner_new(target);
    Arena *arena = arena_new();
    int graphs = 0, reports = 0, harmless = 0;
    for (; bench_cpu_seconds() - start < options.seconds; arena_reset(arena)) {
        const Graph *graph = gen_graph(&gen, &random, arena);
        if (!graph || !target_accepts(target, graph, &error))
            continue;
        graph = target_apply_settings(target, with_mild_inputs(graph, &random, arena), arena);
        Trial *trial = runner_run_only(runner, &graph, 1, arena, &error);
        graphs++;
        if (!trial || (is_reported(trial) && !runner_judge(runner, trial, arena, &error)))
            bench_fail(&error);
        if (!is_reported(trial))
            continue;
        Verdict verdict = trial->judgement.verdict;
        harmless += verdict == VERDICT_UNSTABLE || !verdict_is_divergence(verdict);
        save_report(trial, bench_cpu_seconds() - start,
                    arena_format(arena, "%s/plain-%d.graph", folder, ++reports));
    }
    printf("%.0f CPU-seconds: %d graphs, %d reports, of which the oracle calls %d legal rounding\n",
           bench_cpu_seconds() - start, graphs, reports, harmless);
    arena_free(arena);
    runner_free(runner);
    target->close(target);
}

double yield_of_campaign(CampaignOptions options, const char *folder) {
    bench_warm_up(options);
    Arena *arena = arena_new();
    double cpu_seconds = run_campaign(options, arena_format(arena, "%s/yield.db", folder));
    arena_free(arena);
    return cpu_seconds;
}

void yield_make_folder(const char *folder) {
    // An earlier run's findings would count as known.
    if (mkdir(folder, 0777) != 0) {
        Error error;
        error_set(&error, "cannot make %s: %s; name a new folder with --output", folder,
                  strerror(errno));
        bench_fail(&error);
    }
}
