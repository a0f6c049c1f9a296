// How many graphs the search compiles before it finds each planted fault, with guidance and
// without.
//
// One search serves all faults, since none of them would change its course before it is found. Its
// own kernels are planned, for their feedback, but never built. Only where a fault that is still
// missing applies to a graph's source is that graph built, with that one fault, and run and judged
// on input sets as in a campaign.
#include "analysis/compiled_pack.h"
#include "bench/bench.h"
#include "db/json.h"
#include "exec/native.h"
#include "fuzz/supervisor/status.h"
#include "tests/planted.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SET_COUNT = 128, MOST_SET_BYTES = 1 << 20, MAX_FAULTS = 64, MAX_PACK = 64 };

// Shared with the job.
typedef struct {
    int64_t graphs;
    int64_t found_at[MAX_FAULTS]; // 0 while it is missing
} Score;

// A target's hooks take no context.
static struct {
    Score *score;
    Target *sound, *faulty;
    int fault; // the one that `faulty` has now
    Random random;
    const Graph *pack[MAX_PACK];
    Executor planner;
} hunt;

static const char *plant(const char *source, const Graph *graph, Arena *arena, void *context) {
    (void)graph, (void)context;
    return planted_apply(hunt.fault, source, arena);
}

static bool shows_fault(const Graph *graph, Arena *arena) {
    int count = graph->set_size * SET_COUNT > MOST_SET_BYTES ? SET_COUNT / 8 : SET_COUNT;
    char *sets = arena_alloc_raw(arena, graph->set_size * (size_t)count);
    gen_input_sets(graph, &hunt.random, count, sets);
    Compiled compiled;
    Result *eager, *fused;
    Error error;
    if (!compiled_open(&compiled, hunt.faulty, &graph, 1, &error) ||
        !compiled_run(&compiled, 0, sets, count, arena, &eager, &fused, &error))
        bench_fail(&error);
    compiled_close(&compiled);
    Judge *judge = judge_new(graph, hunt.faulty->profiles, arena);
    for (int i = 0; i < count; i++) {
        Case test = {sets + graph->set_size * (size_t)i, &eager[i], &fused[i]};
        if (judge_case(judge, &test).verdict == VERDICT_MISCOMPILE)
            return true;
    }
    return false;
}

// Gives no source, so that nothing is built.
static const char *try_faults(const char *source, const Graph *graph, Arena *arena, void *context) {
    (void)arena, (void)context;
    Score *score = hunt.score;
    score->graphs++;
    Arena *scratch = arena_new();
    int missing = 0;
    for (hunt.fault = 0; hunt.fault < PLANTED_COUNT; hunt.fault++, arena_reset(scratch)) {
        int64_t *found_at = &score->found_at[hunt.fault];
        if (!*found_at && planted_fits(hunt.fault, source) && shows_fault(graph, scratch))
            *found_at = score->graphs;
        missing += !*found_at;
    }
    arena_free(scratch);
    if (missing == 0)
        _exit(0);
    return "";
}

static Pack *plan_pack(Executor *self, const Graph *const *graphs, int count, Error *error) {
    for (int i = 0; i < count; i++)
        hunt.pack[i] = graphs[i];
    return hunt.planner.compile(self, graphs, count, error);
}

static bool run_as_eager(Executor *self, Pack *pack, int index, const void *sets, int count,
                         Arena *arena, Result *results, Error *error) {
    (void)self, (void)pack;
    Executor *eager = hunt.sound->eager;
    Pack *one = eager->compile(eager, &hunt.pack[index], 1, error);
    bool ran = eager->run(eager, one, 0, sets, count, arena, results, error);
    eager->release(eager, one);
    return ran;
}

static Target *open_hunt(const TargetOptions *options, Error *error) {
    (void)options;
    hunt.faulty = native_target_open(&(NativeOptions){DEVICE_CPU, NULL, {plant}}, error);
    hunt.sound = native_target_open(&(NativeOptions){DEVICE_CPU, NULL, {try_faults}}, error);
    if (!hunt.faulty || !hunt.sound)
        return NULL;
    hunt.planner = *hunt.sound->fused;
    hunt.sound->fused->compile = plan_pack;
    hunt.sound->fused->run = run_as_eager;
    hunt.sound->set_count = 1; // so that cases count graphs
    return hunt.sound;
}

// One way to search, over all seeds.
typedef struct {
    double *logs; // of graphs; by fault, then by seed. A miss counts as the limit
    int misses[MAX_FAULTS];
    double graphs, ops, generating_seconds;
} Arm;

static void run_arm(Arm *arm, bool is_guided, uint64_t first_seed, int seeds, int64_t most_graphs) {
    for (int seed = 0; seed < seeds; seed++) {
        CampaignOptions options = bench_options("native:cpu", 0);
        options.seed = hunt.random.state = first_seed + (uint64_t)seed;
        options.cases = most_graphs;
        options.open_target = open_hunt;
        options.no_small_graphs = false;
        options.no_guidance = !is_guided;
        *hunt.score = (Score){0};
        json_auto_t *figures = bench_campaign(options);
        for (int fault = 0; fault < PLANTED_COUNT; fault++) {
            int64_t at = hunt.score->found_at[fault];
            arm->logs[fault * seeds + seed] = log((double)(at ? at : most_graphs));
            arm->misses[fault] += !at;
        }
        double graphs = field_number(figures, "graphs");
        arm->graphs += graphs;
        arm->ops += graphs * field_number(figures, "ops_per_graph");
        arm->generating_seconds +=
            field_number(figures, "cpu_seconds") / field_number(figures, "seconds") *
            field_number(json_object_get(figures, "job_seconds"), PHASE_NAMES[PHASE_GENERATE]);
    }
}

static double mean(const double *values, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += values[i];
    return total / count;
}

static void print_last_finds(const char *label, const Arm *arm, int seeds) {
    double total = 0;
    printf("Until all are found, %-9s", label);
    for (int seed = 0; seed < seeds; seed++) {
        double last = 0;
        for (int fault = 0; fault < PLANTED_COUNT; fault++)
            last = fmax(last, arm->logs[fault * seeds + seed]);
        printf(" %5.0f", exp(last));
        total += last;
    }
    printf("; mean %.0f. A graph has %.1f ops, and takes %.1f ms to choose.\n", exp(total / seeds),
           arm->ops / arm->graphs, 1e3 * arm->generating_seconds / arm->graphs);
}

void guidance_measure(uint64_t first_seed, int seeds, int64_t most_graphs) {
    hunt.score =
        mmap(NULL, sizeof(Score), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Arena *arena = arena_new();
    Arm guided = {ARENA_ARRAY(arena, double, PLANTED_COUNT *seeds)};
    Arm blind = {ARENA_ARRAY(arena, double, PLANTED_COUNT *seeds)};
    run_arm(&guided, true, first_seed, seeds, most_graphs);
    run_arm(&blind, false, first_seed, seeds, most_graphs);
    printf("Graphs until each fault is found: geometric means over %d seeds. A miss counts as "
           "%" PRId64 ".\n",
           seeds, most_graphs);
    puts("fault                       guided  missed unguided  missed");
    for (int fault = 0; fault < PLANTED_COUNT; fault++)
        printf("%-26s %7.0f %7d %7.0f %7d\n", planted_name(fault),
               exp(mean(&guided.logs[fault * seeds], seeds)), guided.misses[fault],
               exp(mean(&blind.logs[fault * seeds], seeds)), blind.misses[fault]);
    printf("%-26s %7.0f %15.0f\n", "all", exp(mean(guided.logs, PLANTED_COUNT * seeds)),
           exp(mean(blind.logs, PLANTED_COUNT * seeds)));
    print_last_finds("guided:", &guided, seeds);
    print_last_finds("unguided:", &blind, seeds);
    arena_free(arena);
    munmap(hunt.score, sizeof(Score));
}
