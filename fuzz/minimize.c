#include "fuzz/minimize.h"

#include "fuzz/describe.h"
#include "ir/edit.h"
#include "ir/text.h"
#include "reducer/reducer.h"

#include <stdio.h>
#include <string.h>

enum { CONFIRMING_RUNS = 5 };

typedef struct {
    Lab *lab;
    const Watcher *watcher;
    Failure failure;
    bool is_repeat, broken;
    Error *error;
} Reducing;

static Failure failure_in(const Trial *trial) {
    return failure_traced(failure_of(&trial->test, &trial->judgement), trial->graph, trial->judge,
                          &trial->test);
}

static Outcome weigh(Reducing *reducing, const Trial *trial) {
    const Watcher *watcher = reducing->watcher;
    Failure failure = failure_in(trial);
    // Simpler values must not wear a glaring error down to one that nobody would look at.
    bool fails =
        failure_same(&failure, &reducing->failure) && failure.size >= reducing->failure.size / 10;
    if (watcher && fails && !reducing->is_repeat)
        reducing->is_repeat = watcher->is_repeat(watcher->context, trial->graph, &failure);
    if (watcher && verdict_is_fault(failure.verdict) &&
        !failure_alike(&failure, &reducing->failure))
        watcher->other_failure(watcher->context, trial->graph, &failure);
    return (Outcome){fails, failure.observation, failure.element};
}

static bool test_candidates(void *context, const Graph *const *candidates, int count,
                            Outcome *outcomes) {
    Reducing *reducing = context;
    Arena *arena = arena_new();
    const Trial *trials = lab_run(reducing->lab, candidates, count, arena, reducing->error);
    for (int i = 0; i < count; i++)
        outcomes[i] = trials ? weigh(reducing, &trials[i]) : (Outcome){0};
    arena_free(arena);
    reducing->broken |= !trials;
    return !reducing->broken && !reducing->is_repeat;
}

static const void *opaque_value(void *context, const Graph *graph, int node, Arena *arena) {
    Reducing *reducing = context;
    Executor *eager = lab_target(reducing->lab)->eager;
    const Graph *prefix = graph_prefix(graph, node, arena);
    Pack *pack = eager->compile(eager, &prefix, 1, reducing->error);
    if (!pack)
        return NULL;
    void *set = arena_alloc_raw(arena, prefix->set_size);
    graph_pack_inputs(prefix, set);
    Result result;
    bool ran = eager->run(eager, pack, 0, set, 1, arena, &result, reducing->error);
    eager->release(eager, pack);
    bool fits = ran && result.status == RUN_OK &&
                result.observed[0].dtype == graph->nodes[node].dtype &&
                shape_equal(&result.observed[0].layout.shape, &graph->nodes[node].layout.shape);
    return fits ? result.observed[0].data : NULL;
}

static bool can_run(void *context, const Op *op) {
    return !op->framework_only || lab_target(((Reducing *)context)->lab)->is_framework;
}

static Predicate predicate_for(Reducing *reducing) {
    bool is_framework = lab_target(reducing->lab)->is_framework;
    return (Predicate){
        .context = reducing,
        .test = test_candidates,
        .opaque_value = is_framework ? opaque_value : NULL,
        .batch_size = 32,
        .can_run = can_run,
    };
}

// Gives a trial that fails in the same way, or NULL. A flaky case gets several chances.
static const Trial *confirm(Reducing *reducing, const Graph *graph, Arena *arena, int *failures) {
    const Trial *confirmed = NULL;
    reducing->broken = !lab_refresh(reducing->lab, reducing->error);
    *failures = 0;
    for (int run = 0; run < CONFIRMING_RUNS && !reducing->broken; run++) {
        const Trial *trial = lab_run(reducing->lab, &graph, 1, arena, reducing->error);
        reducing->broken = !trial;
        if (!trial)
            return NULL;
        Failure failure = failure_in(trial);
        if (failure_same(&failure, &reducing->failure)) {
            confirmed = confirmed ? confirmed : trial;
            ++*failures;
        }
    }
    return confirmed;
}

// Only a fault of several ops has other spellings. An unstable case is grouped by its origin.
static bool *find_wildcards(Reducing *reducing, const Graph *graph, Arena *arena) {
    bool *wild = ARENA_ARRAY(arena, bool, graph->node_count);
    reducing->watcher = NULL;
    Predicate predicate = predicate_for(reducing);
    if (graph_op_count(graph) > 1 && reducing->failure.verdict != VERDICT_UNSTABLE)
        reduce_find_wildcards(graph, &predicate, wild);
    return wild;
}

static bool record(Reducing *reducing, const Trial *trial, Arena *arena, Minimized *result) {
    Lab *lab = reducing->lab;
    const char *kernel = lab_source(lab, trial->graph, arena);
    Diagnosis diagnosis;
    if (!diagnose(lab, trial, arena, &diagnosis, reducing->error))
        return false;
    trial = diagnosis.trial;
    reducing->failure = failure_in(trial);
    bool *wild = find_wildcards(reducing, trial->graph, arena);
    if (reducing->broken)
        return false;
    result->graph = trial->graph;
    result->repro = describe_case(lab_target(lab), trial, &diagnosis, arena);
    describe_identity(&result->repro, &diagnosis, wild, arena);
    result->repro.kernel = diagnosis.rejudged ? lab_source(lab, trial->graph, arena) : kernel;
    result->trigger = trigger_from_repro(trial->graph, &reducing->failure, wild);
    snprintf(result->trigger.finding, ID_CAPACITY, "%s", result->repro.finding);
    return true;
}

bool minimize_case(Lab *lab, const Graph *graph, const Watcher *watcher, Arena *arena,
                   Minimized *result, Error *error) {
    *result = (Minimized){.state = MINIMIZED_GONE};
    int compiles = lab_target(lab)->compiles;
    const Trial *first = lab_run(lab, &graph, 1, arena, error);
    if (!first)
        return false;
    result->verdict = first->judgement.verdict;
    if (!verdict_is_divergence(result->verdict))
        return true;
    Reducing reducing = {lab, watcher, failure_in(first), .error = error};
    Predicate predicate = predicate_for(&reducing);
    Outcome outcome = weigh(&reducing, first);
    Reduction reduction = {graph};
    if (!reducing.is_repeat)
        reduction = reduce_graph(graph, outcome, &predicate, arena);
    result->compiles = lab_target(lab)->compiles - compiles;
    if (reducing.broken || reducing.is_repeat) {
        result->state = MINIMIZED_REPEAT;
        return !reducing.broken;
    }
    // Candidates share their compile, so the smallest may have failed only through its company.
    int failures;
    const Trial *trial = confirm(&reducing, reduction.graph, arena, &failures);
    if (!trial && !reducing.broken)
        trial = confirm(&reducing, graph, arena, &failures);
    if (!trial)
        return !reducing.broken;
    if (!record(&reducing, trial, arena, result))
        return false;
    result->state = MINIMIZED_DONE;
    result->repro.original = graph_to_text(graph, arena);
    result->repro.runs = CONFIRMING_RUNS;
    result->repro.failures = failures;
    if (failures < CONFIRMING_RUNS)
        result->repro.symptom = SYMPTOM_NAMES[SYMPTOM_NONDETERMINISTIC];
    return true;
}
