#include "fuzz/job/run_pack.h"

#include "analysis/compiled_pack.h"
#include "fuzz/job/classify.h"

#include <string.h>

enum {
    MAX_DRAWN_SETTINGS = 8,
    FEWEST_SETS = 4,
    TYPICAL_WORK = 60000, // a graph that takes more gets fewer input sets
    // Of the sets and results of one side in one run. Some targets run a whole pack at once.
    MAX_SET_BYTES = 64 << 20,
    MAX_PACK_BYTES = 192 << 20,
    MAX_FAILING_GRAPHS = 100,
};

static const Graph **apply_settings(Job *job, const Graph *const *graphs, int count, Arena *arena) {
    Target *target = job->target;
    Setting drawn[MAX_DRAWN_SETTINGS];
    int drawn_count = target->draw_settings
                          ? target->draw_settings(target, &job->random, drawn, COUNT_OF(drawn))
                          : 0;
    const Graph **settled = arena_alloc(arena, sizeof(Graph *) * (size_t)count);
    for (int i = 0; i < count; i++) {
        const Graph *graph = graphs[i];
        for (int s = 0; s < drawn_count; s++)
            graph = graph_with_setting(graph, drawn[s].key, drawn[s].value, arena);
        settled[i] = target_apply_settings(target, graph, arena);
    }
    return settled;
}

// How many input sets these graphs get, if they run together.
static int count_sets(const Job *job, const Graph *const *graphs, int count) {
    int64_t work = 1, bytes = 1;
    for (int i = 0; i < count; i++) {
        work += graphs[i]->work;
        bytes += (int64_t)graphs[i]->set_size;
        for (int o = 0; o < graphs[i]->output_count; o++) {
            const Step *step = &graphs[i]->steps[graphs[i]->observations[o].step];
            bytes += (int64_t)dtype_bytes(step->dtype, step->elements);
        }
    }
    int64_t most = job->target->set_count, sets = most * TYPICAL_WORK * count / work;
    int64_t fitting = (count > 1 ? MAX_PACK_BYTES : MAX_SET_BYTES) / bytes;
    sets = sets < fitting ? sets : fitting;
    sets = sets > FEWEST_SETS ? sets : FEWEST_SETS;
    return (int)(sets < most ? sets : most);
}

static void *draw_sets(Job *job, const Graph *graph, int count, Arena *arena) {
    stats_enter(job->stats, PHASE_GENERATE);
    void *sets = arena_alloc_raw(arena, graph->set_size * (size_t)count);
    gen_input_sets(graph, &job->random, count, sets);
    stats_enter(job->stats, PHASE_RUN);
    return sets;
}

static void classify_and_count(Job *job, const Runs *runs) {
    if (job_cases_left(job) <= 0)
        return;
    stats_enter(job->stats, PHASE_JUDGE);
    stats_count_graph(job->stats, runs->graph);
    job->stats->graphs_from[runs->source]++;
    if (classify_runs(job, runs)) {
        job->failing_graphs = 0;
    } else if (++job->failing_graphs == MAX_FAILING_GRAPHS) {
        Error error;
        error_set(&error, "%s failed on %d graphs in a row, last with: %s", job->target->name,
                  MAX_FAILING_GRAPHS,
                  case_message(&(Case){.eager = runs->eager, .fused = runs->fused}));
        job_fail(job, &error);
    }
}

static void run_each(Job *job, const Compiled *compiled, const Provenance *provenances) {
    Arena *arena = arena_new();
    for (int i = 0; i < compiled->count && job_cases_left(job) > 0 && !job->target->poisoned; i++) {
        Runs runs = {compiled->graphs[i], count_sets(job, &compiled->graphs[i], 1),
                     .source = provenances[i].source};
        runs.sets = draw_sets(job, runs.graph, runs.count, arena);
        Error error;
        if (!compiled_run(compiled, i, runs.sets, runs.count, arena, &runs.eager, &runs.fused,
                          &error))
            job_fail(job, &error);
        classify_and_count(job, &runs);
        arena_reset(arena);
    }
    arena_free(arena);
}

static bool has_gradient(const Graph *graph) {
    return graph_traits(graph) & TRAIT_BIT(TRAIT_GRADIENT);
}

// Only graphs without settings or earlier calls of their own share a compiled function for sure.
static void find_company(const Compiled *compiled, Runs *runs, Arena *arena) {
    const Graph **company = arena_alloc(arena, sizeof(Graph *) * (size_t)compiled->count);
    for (int i = 0; i < compiled->count && runs->graph->earlier_call_count == 0; i++) {
        const Graph *other = compiled->graphs[i];
        if (other != runs->graph && other->earlier_call_count == 0 &&
            other->setting_count == runs->graph->setting_count &&
            has_gradient(other) == has_gradient(runs->graph))
            company[runs->company_count++] = other;
    }
    runs->company = company;
}

static void run_together(Job *job, const Compiled *compiled, const Provenance *provenances,
                         Arena *arena) {
    int count = count_sets(job, compiled->graphs, compiled->count);
    const void **sets = ARENA_ARRAY(arena, const void *, compiled->count);
    for (int i = 0; i < compiled->count; i++)
        sets[i] = draw_sets(job, compiled->graphs[i], count, arena);
    Result **eager = arena_alloc(arena, sizeof(Result *) * (size_t)compiled->count);
    Result **fused = arena_alloc(arena, sizeof(Result *) * (size_t)compiled->count);
    Error error;
    if (!compiled_run_all(compiled, sets, count, arena, eager, fused, &error))
        job_fail(job, &error);
    for (int i = 0; i < compiled->count; i++) {
        Runs runs = {compiled->graphs[i],
                     count,
                     sets[i],
                     eager[i],
                     fused[i],
                     .source = provenances[i].source};
        find_company(compiled, &runs, arena);
        classify_and_count(job, &runs);
    }
}

bool feedback_has(const Feedback *feedback, const char *name) {
    uint32_t hash = target_feature(name);
    for (int i = 0; i < feedback->count; i++)
        if (feedback->features[i] == hash)
            return true;
    return false;
}

static void note_fired_rewrites(Job *job, const Feedback *feedback, const Provenance *provenances,
                                int count) {
    for (int r = 0; r < job->target->rewrite_count; r++) {
        for (int i = 0; i < count && !job->stats->fired[r]; i++) {
            job->stats->fired[r] = feedback_has(&feedback[i], job->target->rewrite_names[r]);
            if (job->stats->fired[r])
                yields_note_rewrite(&job->yields, provenances[i].source);
        }
    }
}

void run_pack(Job *job, const Graph *const *graphs, const Provenance *provenances, int count,
              Feedback *feedback) {
    stats_enter(job->stats, PHASE_COMPILE);
    Arena *arena = arena_new();
    Compiled compiled;
    Error error;
    if (!compiled_open(&compiled, job->target, apply_settings(job, graphs, count, arena), count,
                       &error))
        job_fail(job, &error);
    job->fuzz_cost += compile_cost(graphs, count);
    // A framework compiles on first need, and asking now books that time to the right phase.
    Executor *fused = job->target->fused;
    for (int i = 0; i < count && fused->features; i++)
        feedback[i].count =
            fused->features(fused, compiled.fused, i, feedback[i].features, MAX_COMPILER_FEATURES);
    note_fired_rewrites(job, feedback, provenances, count);
    if (compiled_runs_together(&compiled))
        run_together(job, &compiled, provenances, arena);
    else
        run_each(job, &compiled, provenances);
    compiled_close(&compiled);
    arena_free(arena);
}
