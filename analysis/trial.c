#include "analysis/trial.h"

#include "analysis/compiled_pack.h"
#include "ir/edit.h"
#include "ir/eval/evaluate.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_COMPILES = 6, LARGE_SET_SIZE = 8 << 20 };

typedef struct {
    Arena *arena; // NULL while the place is free
    Compiled compiled;
    uint64_t *hashes;
    int64_t last_use;
} Kept;

struct Runner {
    Target *target;
    Kept kept[KEPT_COMPILES];
    int64_t uses, spent;
};

Runner *runner_new(Target *target) {
    Runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        abort();
    runner->target = target;
    return runner;
}

static void forget(Kept *kept) {
    compiled_close(&kept->compiled);
    arena_free(kept->arena);
    *kept = (Kept){0};
}

static void forget_all(Runner *runner) {
    for (int i = 0; i < KEPT_COMPILES; i++)
        forget(&runner->kept[i]);
}

void runner_forget_large(Runner *runner) {
    for (Kept *kept = runner->kept; kept < runner->kept + KEPT_COMPILES; kept++) {
        size_t size = 0;
        for (int i = 0; i < kept->compiled.count; i++)
            size += kept->compiled.graphs[i]->set_size;
        if (size > LARGE_SET_SIZE)
            forget(kept);
    }
}

void runner_free(Runner *runner) {
    forget_all(runner);
    free(runner);
}

Target *runner_target(const Runner *runner) { return runner->target; }

int64_t runner_spent(const Runner *runner) { return runner->spent; }

bool runner_refresh(Runner *runner, Error *error) {
    forget_all(runner);
    return !runner->target->refresh || runner->target->refresh(runner->target, error);
}

int graph_cost(const Graph *graph) { return 3 + graph_op_count(graph); }

// Starting a compiler costs about as much as thirty ops, and a graph's own kernel as three.
int64_t compile_cost(const Graph *const *graphs, int count) {
    int64_t cost = 30;
    for (int i = 0; i < count; i++)
        cost += graph_cost(graphs[i]);
    return cost;
}

bool case_add_band(Target *target, const Graph *graph, Case *test, Arena *arena, Error *error) {
    Result *band = ARENA_ARRAY(arena, Result, BAND_RUNS);
    test->band = band;
    test->band_count = BAND_RUNS;
    return target->band(target, graph, test->set, arena, band, error);
}

const Trial *trial_with_gaps(const Trial *trial, Gaps gaps, Arena *arena) {
    Trial *copy = arena_copy(arena, trial, sizeof *trial);
    copy->gaps = gaps;
    if (gaps.count > 0 && verdict_clears(trial->judgement.verdict))
        copy->judgement.verdict = VERDICT_INCOMPLETE;
    return copy;
}

const char *case_message(const Case *test) {
    const Result *failed = test->eager->status != RUN_OK ? test->eager : test->fused;
    return failed->status != RUN_OK && failed->message ? failed->message : "";
}

const char *case_unchecked(const Case *test) {
    if (test->eager->status == RUN_UNCHECKED || test->fused->status == RUN_UNCHECKED)
        return case_message(test);
    return test->fused->unchecked ? test->fused->unchecked : "";
}

// Gives the graph's index in the compile, or -1.
static int find(Runner *runner, uint64_t hash, Kept **found) {
    for (Kept *kept = runner->kept; kept < runner->kept + KEPT_COMPILES; kept++) {
        for (int i = 0; i < kept->compiled.count; i++) {
            if (kept->hashes[i] == hash) {
                kept->last_use = ++runner->uses;
                *found = kept;
                return i;
            }
        }
    }
    return -1;
}

const char *runner_source(Runner *runner, const Graph *graph, Arena *arena) {
    Executor *fused = runner->target->fused;
    Kept *kept;
    int index = fused->source ? find(runner, graph_structure_hash(graph), &kept) : -1;
    const char *source =
        index < 0 ? NULL : fused->source(fused, kept->compiled.fused, index, arena);
    return source ? source : "";
}

static size_t observed_size(const Observed *observed) {
    return dtype_bytes(observed->dtype, shape_elements(&observed->layout.shape));
}

Observed *observed_copy(const Observed *observed, int count, Arena *arena) {
    Observed *copy = arena_copy(arena, observed, sizeof *observed * (size_t)count);
    for (int i = 0; i < count; i++)
        copy[i].data = arena_copy(arena, observed[i].data, observed_size(&observed[i]));
    return copy;
}

// An input that came back as it was is found in the set, or each side would hold all the weights.
static Result keep_result(const Trial *trial, const Result *result, Arena *arena) {
    const Graph *graph = trial->graph;
    Result kept = {result->status, result->message ? arena_string(arena, result->message) : NULL};
    if (result->status != RUN_OK)
        return kept;
    Observed *observed =
        arena_copy(arena, result->observed, sizeof *observed * (size_t)result->count);
    for (int i = 0; i < result->count; i++) {
        size_t size = observed_size(&observed[i]);
        bool is_input = i >= graph->output_count && i < graph->observation_count;
        const Node *node = is_input ? &graph->nodes[graph->observations[i].node] : NULL;
        const char *given = node ? (const char *)trial->test.set + node->set_offset : NULL;
        bool is_same =
            node && size == node_buffer_size(node) && memcmp(given, observed[i].data, size) == 0;
        observed[i].data = is_same ? given : arena_copy(arena, observed[i].data, size);
    }
    kept.count = result->count;
    kept.observed = observed;
    kept.unchecked = result->unchecked ? arena_string(arena, result->unchecked) : NULL;
    if (result->alternative) {
        Result alternative = keep_result(trial, result->alternative, arena);
        kept.alternative = arena_copy(arena, &alternative, sizeof alternative);
    }
    return kept;
}

static void keep_results(Trial *trial, const Result *eager, const Result *fused, Arena *arena) {
    trial->eager = keep_result(trial, eager, arena);
    trial->fused = keep_result(trial, fused, arena);
    trial->test.eager = &trial->eager;
    trial->test.fused = &trial->fused;
}

bool run_one_side(Executor *side, const Graph *graph, Arena *arena, Result *result, Error *error) {
    Pack *pack = side->compile(side, &graph, 1, error);
    if (!pack)
        return false;
    Arena *scratch = arena_new();
    void *set = arena_alloc_raw(scratch, graph->set_size);
    graph_pack_inputs(graph, set);
    Result whole;
    bool ok = side->run(side, pack, 0, set, 1, scratch, &whole, error);
    side->release(side, pack);
    *result = (Result){RUN_RAISED, "it did not run"};
    if (ok && whole.status == RUN_OK && whole.count == graph->observation_count)
        *result = (Result){RUN_OK, NULL, graph->output_count,
                           observed_copy(whole.observed, graph->output_count, arena)};
    arena_free(scratch);
    return ok;
}

static bool run_if_compiled(Runner *runner, Trial *trial, Arena *arena, Error *error) {
    Kept *kept;
    int index = trial->test.eager ? -1 : find(runner, graph_structure_hash(trial->graph), &kept);
    if (index < 0)
        return true;
    Result *eager, *fused;
    Arena *scratch = arena_new();
    bool ok =
        compiled_run(&kept->compiled, index, trial->test.set, 1, scratch, &eager, &fused, error);
    if (ok)
        keep_results(trial, eager, fused, arena);
    arena_free(scratch);
    return ok;
}

static Kept *take_oldest(Runner *runner) {
    runner_forget_large(runner);
    Kept *oldest = runner->kept;
    for (Kept *kept = runner->kept; kept < runner->kept + KEPT_COMPILES; kept++)
        if (kept->last_use < oldest->last_use)
            oldest = kept;
    forget(oldest);
    oldest->arena = arena_new();
    oldest->last_use = ++runner->uses;
    return oldest;
}

// The first trial of each structure that has not run yet. Gives how many there are.
static int find_new(Trial *trials, int count, Trial **fresh, uint64_t *hashes) {
    int found = 0;
    for (int i = 0; i < count; i++) {
        if (trials[i].test.eager)
            continue;
        hashes[found] = graph_structure_hash(trials[i].graph);
        int first = 0;
        while (hashes[first] != hashes[found])
            first++;
        if (first == found)
            fresh[found++] = &trials[i];
    }
    return found;
}

static bool compile_and_run(Runner *runner, Trial *trials, int count, Arena *arena, Error *error) {
    Trial **fresh = arena_alloc(arena, sizeof(Trial *) * (size_t)count);
    uint64_t *hashes = ARENA_ARRAY(arena, uint64_t, count);
    count = find_new(trials, count, fresh, hashes);
    if (count == 0)
        return true;
    Kept *kept = take_oldest(runner);
    kept->hashes = arena_copy(kept->arena, hashes, sizeof *hashes * (size_t)count);
    const Graph **graphs = arena_alloc(kept->arena, sizeof(Graph *) * (size_t)count);
    const void **sets = ARENA_ARRAY(arena, const void *, count);
    for (int i = 0; i < count; i++) {
        graphs[i] = graph_clone(fresh[i]->graph, kept->arena);
        sets[i] = fresh[i]->test.set;
    }
    runner->spent += compile_cost(graphs, count);
    Result **eager = arena_alloc(arena, sizeof(Result *) * (size_t)count);
    Result **fused = arena_alloc(arena, sizeof(Result *) * (size_t)count);
    Arena *scratch = arena_new();
    bool ok = compiled_open(&kept->compiled, runner->target, graphs, count, error) &&
              compiled_run_all(&kept->compiled, sets, 1, scratch, eager, fused, error);
    for (int i = 0; ok && i < count; i++)
        keep_results(fresh[i], eager[i], fused[i], arena);
    arena_free(scratch);
    return ok;
}

void trial_judge(const Runner *runner, Trial *trial, Arena *arena) {
    trial->judge = judge_new(trial->graph, target_profiles(runner->target, trial->graph), arena);
    trial->judgement = judge_worst_result(trial->judge, &trial->test);
    trial->fused = *trial->test.fused;
}

bool trial_judge_by_band(const Runner *runner, Trial *trial, Arena *arena, Error *error) {
    if (!trial->judgement.needs_band || !runner->target->band)
        return true;
    if (!case_add_band(runner->target, trial->graph, &trial->test, arena, error))
        return false;
    trial->judgement = judge_case(trial->judge, &trial->test);
    return true;
}

bool runner_judge(Runner *runner, Trial *trial, Arena *arena, Error *error) {
    trial_judge(runner, trial, arena);
    // To clear a large graph is worth a band's memory only once every op has been judged.
    bool is_slight = trial->judgement.verdict == VERDICT_INCOMPLETE;
    return (is_slight && graph_is_large(trial->graph)) ||
           trial_judge_by_band(runner, trial, arena, error);
}

Trial *runner_run_only(Runner *runner, const Graph *const *graphs, int count, Arena *arena,
                       Error *error) {
    Trial *trials = ARENA_ARRAY(arena, Trial, count);
    for (int i = 0; i < count; i++) {
        void *set = arena_alloc_raw(arena, graphs[i]->set_size);
        graph_pack_inputs(graphs[i], set);
        trials[i] = (Trial){.graph = graphs[i], .test.set = set};
        if (!run_if_compiled(runner, &trials[i], arena, error))
            return NULL;
    }
    if (!compile_and_run(runner, trials, count, arena, error))
        return NULL;
    for (int i = 0; i < count; i++)
        if (!run_if_compiled(runner, &trials[i], arena, error))
            return NULL;
    return trials;
}

Trial *runner_run(Runner *runner, const Graph *const *graphs, int count, Arena *arena,
                  Error *error) {
    Trial *trials = runner_run_only(runner, graphs, count, arena, error);
    for (int i = 0; trials && i < count; i++)
        if (!runner_judge(runner, &trials[i], arena, error))
            return NULL;
    return trials;
}
