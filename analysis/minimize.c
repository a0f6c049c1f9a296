#include "analysis/minimize.h"

#include "analysis/describe.h"
#include "analysis/finding_id.h"
#include "analysis/op_by_op.h"
#include "ir/edit.h"
#include "ir/text.h"
#include "reducer/reducer.h"

#include <stdio.h>
#include <string.h>

enum {
    CONFIRMING_RUNS = 5,
    LARGEST_BATCH = 32,
    BATCH_WHEN_ALONE = 4,
    ROUNDS_FOR_DEATHS = 10,
    VALUES_FOR_DEATHS = 16,
    MOST_DEATHS = 64,
    ROUNDS_FOR_MINOR_CASES = 4,
    ROUNDS_ONE_BY_ONE = 16
};

typedef struct {
    Runner *runner;
    const Watcher *watcher;
    Failure failure;
    const Graph *original;
    Setting stage; // an earlier one that shows the failure too, and compiles sooner; or no key
    bool is_repeat, broken;
    int deaths; // of the worker, each of which costs a compile
    Error *error;
} Reducing;

static Failure failure_in(const Trial *trial) {
    return failure_traced(failure_of(&trial->test, &trial->judgement), trial->graph, trial->judge,
                          &trial->test);
}

// Later ops may turn a fault's Inf into NaN, and they can go. An unstable case is what its symptom
// and outline make it. Simpler values must not wear a glaring error down to one that nobody would
// look at.
static bool fails_as(const Failure *failure, const Failure *original) {
    bool is_same = verdict_is_fault(original->verdict) || original->is_unbounded
                       ? failure_alike(failure, original)
                       : failure_same(failure, original);
    return is_same && failure->size >= original->size / 10;
}

static Outcome weigh(Reducing *reducing, const Trial *trial) {
    const Watcher *watcher = reducing->watcher;
    Failure failure = failure_in(trial);
    if (strcmp(graph_backend(trial->graph), graph_backend(reducing->original)) != 0)
        return (Outcome){0};
    bool fails = fails_as(&failure, &reducing->failure);
    if (watcher && fails && !reducing->is_repeat)
        reducing->is_repeat = watcher->is_repeat(watcher->context, trial->graph, &failure);
    if (watcher && verdict_is_fault(failure.verdict) &&
        !failure_alike(&failure, &reducing->failure)) {
        Arena *arena = arena_new();
        watcher->other_failure(watcher->context, reduce_restore_names(trial->graph, arena),
                               &failure);
        arena_free(arena);
    }
    return (Outcome){fails, failure.observation, failure.element};
}

// Such a candidate would fail the compile of all that share it.
static bool fails_its_company(const Reducing *reducing) {
    Symptom symptom = reducing->failure.symptom;
    return runner_target(reducing->runner)->compiles_slowly &&
           (symptom == SYMPTOM_EXCEPTION || symptom == SYMPTOM_OUT_OF_BOUNDS);
}

static const Graph *const *at_stage(const Reducing *reducing, const Graph *const *graphs, int count,
                                    Arena *arena) {
    Setting stage = reducing->stage;
    const Graph **staged = arena_copy(arena, graphs, sizeof(Graph *) * (size_t)count);
    for (int i = 0; stage.key && i < count; i++)
        staged[i] = graph_with_setting(graphs[i], stage.key, stage.value, arena);
    return staged;
}

// Keeps the stage if the failure shows there as well.
static bool try_stage(Reducing *reducing, Setting stage, Arena *arena) {
    if (!stage.key || reducing->stage.key)
        return true;
    reducing->stage = stage;
    const Trial *trial =
        runner_run(reducing->runner, at_stage(reducing, &reducing->original, 1, arena), 1, arena,
                   reducing->error);
    if (!trial)
        return false;
    Failure failure = failure_in(trial);
    if (!fails_as(&failure, &reducing->failure) ||
        failure.observation != reducing->failure.observation ||
        failure.element != reducing->failure.element)
        reducing->stage = (Setting){0};
    return true;
}

// The last stage before the compiler proper generates no code, so it is several times as quick.
static bool find_quicker_stage(Reducing *reducing, Arena *arena) {
    Target *target = runner_target(reducing->runner);
    if (!target->compiles_slowly || !verdict_is_fault(reducing->failure.verdict) ||
        graph_is_large(reducing->original))
        return true;
    Suspect suspects[MAX_SUSPECTS];
    const char *fallback;
    int count = target->suspects(target, reducing->original, suspects, &fallback);
    Setting last = {0};
    for (int i = 0; i < count; i++)
        last = suspects[i].is_stage ? suspects[i].setting : last;
    return try_stage(reducing, last, arena) &&
           (reducing->failure.symptom != SYMPTOM_EXCEPTION ||
            try_stage(reducing, target->without_building, arena));
}

static bool test_candidates(void *context, const Graph *const *candidates, int count,
                            Outcome *outcomes) {
    Reducing *reducing = context;
    Arena *arena = arena_new(), *scratch = arena_new();
    Target *target = runner_target(reducing->runner);
    int restarts = target->restarts;
    target->compiles_apart = fails_its_company(reducing);
    Trial *trials = runner_run_only(reducing->runner, at_stage(reducing, candidates, count, arena),
                                    count, arena, reducing->error);
    target->compiles_apart = false;
    reducing->deaths += target->restarts - restarts;
    reducing->broken |= !trials;
    for (int i = 0; i < count; i++) {
        reducing->broken = reducing->broken ||
                           !runner_judge(reducing->runner, &trials[i], scratch, reducing->error);
        if (!reducing->broken)
            trials[i].graph = candidates[i];
        outcomes[i] = reducing->broken ? (Outcome){0} : weigh(reducing, &trials[i]);
        arena_reset(scratch);
    }
    arena_free(scratch);
    arena_free(arena);
    return !reducing->broken && !reducing->is_repeat && reducing->deaths < MOST_DEATHS;
}

static const void *opaque_value(void *context, const Graph *graph, int node, Arena *arena) {
    Reducing *reducing = context;
    Result result;
    bool ran = run_one_side(runner_target(reducing->runner)->eager,
                            graph_prefix(graph, node, arena), arena, &result, reducing->error);
    bool fits = ran && result.status == RUN_OK &&
                result.observed[0].dtype == graph->nodes[node].dtype &&
                shape_equal(&result.observed[0].layout.shape, &graph->nodes[node].layout.shape);
    return fits ? result.observed[0].data : NULL;
}

static bool can_run(void *context, const Op *op) {
    const Target *target = runner_target(((Reducing *)context)->runner);
    return dialect_dtypes(target->dialect, op) != 0;
}

static Predicate predicate_for(Reducing *reducing) {
    const Target *target = runner_target(reducing->runner);
    // A slow compiler takes about as long for each candidate, so a small graph gets few at a time.
    int batch_size =
        target->compiles_slowly ? 10 + graph_op_count(reducing->original) : LARGEST_BATCH;
    // A death takes the compiled code with it, and a hang costs its whole deadline besides.
    bool hangs = target->loses_compiles && reducing->failure.symptom == SYMPTOM_TIMEOUT;
    bool dies = hangs || (target->loses_compiles && reducing->failure.symptom == SYMPTOM_SIGNAL);
    // These cannot share a compile, so all after the first that fails would be wasted.
    if (dies || reducing->original->earlier_call_count > 0 || fails_its_company(reducing))
        batch_size = hangs ? 1 : BATCH_WHEN_ALONE;
    bool is_minor = target->compiles_slowly && !verdict_is_fault(reducing->failure.verdict) &&
                    reducing->watcher;
    return (Predicate){
        .context = reducing,
        .test = test_candidates,
        .opaque_value = dialect_can(target->dialect, CAN_OPAQUE) ? opaque_value : NULL,
        .batch_size = batch_size < LARGEST_BATCH ? batch_size : LARGEST_BATCH,
        .max_rounds = is_minor || hangs ? ROUNDS_FOR_MINOR_CASES
                      : dies            ? ROUNDS_FOR_DEATHS
                                        : 0,
        .max_value_candidates = hangs  ? 1
                                : dies ? VALUES_FOR_DEATHS
                                       : 0,
        .can_run = can_run,
    };
}

// What is stored must not rest on a shortcut that an exported script does not take.
static const Trial *run_stock(Runner *runner, const Graph *graph, Arena *arena, Error *error) {
    runner_target(runner)->is_stock = true;
    const Trial *trial = runner_run(runner, &graph, 1, arena, error);
    runner_target(runner)->is_stock = false;
    return trial;
}

// Gives a trial that fails in the same way, or NULL. A flaky case gets several chances.
static const Trial *confirm(Reducing *reducing, const Graph *graph, Arena *arena, int *failures) {
    const Trial *confirmed = NULL;
    reducing->broken = !runner_refresh(reducing->runner, reducing->error);
    *failures = 0;
    for (int run = 0; run < CONFIRMING_RUNS && !reducing->broken; run++) {
        const Trial *trial = run_stock(reducing->runner, graph, arena, reducing->error);
        reducing->broken = !trial;
        if (!trial)
            return NULL;
        Failure failure = failure_in(trial);
        if (fails_as(&failure, &reducing->failure)) {
            confirmed = confirmed ? confirmed : trial;
            ++*failures;
        }
    }
    return confirmed;
}

static bool is_glue(const Node *node) {
    return node->call.op->family == FAMILY_MOVEMENT || node->call.op->family == FAMILY_POINTWISE;
}

// A long pattern is matched in dozens of variants, which differ in their views, casts and scales,
// and are all replaced by the same kernel. No swap could show that, as each leaves the pattern.
static bool mark_glue_of_pattern(const Diagnosis *diagnosis, bool *wild) {
    enum { LONG_PATTERN = 3 };
    const Graph *graph = diagnosis->trial->graph;
    int others = 0;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        others += !node_is_input(node) && !node_is_gradient(node) && !is_glue(node);
    if (others < LONG_PATTERN || strcmp(diagnosis->cause, "pattern_matcher") != 0)
        return false;
    for (int i = 0; i < graph->node_count; i++)
        wild[i] = !node_is_input(&graph->nodes[i]) && !node_is_gradient(&graph->nodes[i]) &&
                  is_glue(&graph->nodes[i]);
    return true;
}

// Only a fault of several ops has other spellings. An unstable case is grouped by its origin.
static bool *find_wildcards(Reducing *reducing, const Diagnosis *diagnosis, Arena *arena) {
    const Graph *graph = diagnosis->trial->graph;
    bool *wild = ARENA_ARRAY(arena, bool, graph->node_count);
    int reduction = finding_overrunning_reduction(diagnosis);
    if (reduction != NO_NODE) {
        for (int i = 0; i < graph->node_count; i++)
            wild[i] = i != reduction;
        return wild;
    }
    if (mark_glue_of_pattern(diagnosis, wild))
        return wild;
    reducing->watcher = NULL;
    reducing->deaths = 0;
    Predicate predicate = predicate_for(reducing);
    if (graph_op_count(graph) > 1 && reducing->failure.verdict != VERDICT_UNSTABLE &&
        !graph_is_model(graph))
        reduce_find_wildcards(graph, &predicate, wild);
    return wild;
}

static void write_down(const Target *target, const Diagnosis *diagnosis, const bool *wild,
                       Arena *arena, Minimized *result) {
    const Trial *trial = diagnosis->trial;
    Failure failure = failure_in(trial);
    result->state = MINIMIZED_DONE;
    result->graph = trial->graph;
    result->repro = describe_case(target, trial, diagnosis, arena);
    finding_id_assign(&result->repro, diagnosis, wild, arena);
    result->trigger = trigger_from_repro(trial->graph, &failure, wild);
    snprintf(result->trigger.finding, ID_CAPACITY, "%s", result->repro.finding);
}

static bool record(Reducing *reducing, const Trial *trial, int failures, Arena *arena,
                   Minimized *result) {
    Runner *runner = reducing->runner;
    const Graph *original = reducing->original;
    const char *kernel = runner_source(runner, trial->graph, arena);
    Diagnosis diagnosis;
    if (!diagnose(runner, trial, failures < CONFIRMING_RUNS, arena, &diagnosis, reducing->error))
        return false;
    if (diagnosis.trial->graph != trial->graph)
        kernel = runner_source(runner, diagnosis.trial->graph, arena);
    trial = diagnosis.trial;
    reducing->failure = failure_in(trial);
    bool *wild = find_wildcards(reducing, &diagnosis, arena);
    if (reducing->broken)
        return false;
    write_down(runner_target(runner), &diagnosis, wild, arena, result);
    Repro *repro = &result->repro;
    repro->kernel = kernel;
    Target *target = runner_target(runner);
    repro->environment = target->environment ? target->environment(target, arena) : "";
    repro->original = graph_fits_database(original) ? graph_to_text(original, arena) : repro->graph;
    repro->runs = CONFIRMING_RUNS;
    repro->failures = failures;
    if (failures < CONFIRMING_RUNS)
        repro->symptom = SYMPTOM_NAMES[SYMPTOM_NONDETERMINISTIC];
    return true;
}

bool graph_fits_database(const Graph *graph) {
    enum { MOST_STORED_BYTES = 2 << 20 };
    return graph->set_size <= MOST_STORED_BYTES && !graph_is_large(graph);
}

// After a device fault this process can run nothing more. Which op is behind it stays unknown,
// so all such cases make one finding.
static void record_as_it_is(const Target *target, const Trial *trial, Arena *arena,
                            Minimized *result) {
    Diagnosis diagnosis = {trial, .cause = "compiler"};
    diagnosis.explanation =
        explain_case(trial->judge, &trial->test, &trial->judgement, NULL, arena);
    bool *wild = ARENA_ARRAY(arena, bool, trial->graph->node_count);
    memset(wild, true, (size_t)trial->graph->node_count);
    write_down(target, &diagnosis, wild, arena, result);
    result->repro.original = result->repro.graph;
    result->repro.runs = result->repro.failures = 1;
}

// Most of a model has nothing to do with its divergence, and judging it op by op has seen which
// part has.
static const Trial *narrow(Runner *runner, const Trial *trial, Arena *arena, Error *error) {
    if (!trial->op_by_op || !graph_is_model(trial->graph))
        return trial;
    Explanation explanation =
        explain_case(trial->judge, &trial->test, &trial->judgement, trial->op_by_op->probes, arena);
    const Trial *subgraph =
        explanation.amplifier == NO_NODE
            ? trial
            : op_by_op_narrow(runner, trial, explanation.amplifier, arena, error);
    // Candidates are not judged op by op, so they are compared with what the judge alone says.
    return subgraph == trial ? runner_run(runner, &trial->graph, 1, arena, error) : subgraph;
}

// A flaky case gets several chances, and only the first costs a compile. A campaign's small graphs
// are left to the reducer, which tries each op alone anyway.
static const Trial *run_until_divergence(Runner *runner, const Graph *graph, bool in_campaign,
                                         Arena *arena, Error *error) {
    bool is_judged_op_by_op = !in_campaign || graph_is_large(graph);
    const Trial *trial = is_judged_op_by_op ? op_by_op_run(runner, graph, arena, error)
                                            : runner_run(runner, &graph, 1, arena, error);
    int chances = graph_is_large(graph) ? 1 : CONFIRMING_RUNS;
    while (trial && !verdict_is_divergence(trial->judgement.verdict) && --chances > 0)
        trial = runner_run(runner, &graph, 1, arena, error);
    return trial ? narrow(runner, trial, arena, error) : NULL;
}

bool minimize_case(Runner *runner, const Graph *graph, const Watcher *watcher, Arena *arena,
                   Minimized *result, Error *error) {
    *result = (Minimized){.state = MINIMIZED_GONE};
    int compiles = runner_target(runner)->compiles;
    const Trial *first = run_until_divergence(runner, graph, watcher != NULL, arena, error);
    if (!first)
        return false;
    result->verdict = first->judgement.verdict;
    if (result->verdict > (watcher ? watcher->least : VERDICT_UNEXPLAINED))
        return true;
    if (runner_target(runner)->poisoned) {
        record_as_it_is(runner_target(runner), first, arena, result);
        return true;
    }
    graph = first->graph;
    result->context = first->context;
    Reducing reducing = {runner, watcher, failure_in(first), graph, .error = error};
    Predicate predicate = predicate_for(&reducing);
    Outcome outcome = weigh(&reducing, first);
    Reduction reduction = {graph};
    if (!reducing.is_repeat && !find_quicker_stage(&reducing, arena))
        return false;
    if (!reducing.is_repeat)
        reduction = reduce_graph(graph, outcome, &predicate, arena);
    bool was_staged = reducing.stage.key;
    reducing.stage = (Setting){0};
    result->compiles = runner_target(runner)->compiles - compiles;
    if (reducing.broken || reducing.is_repeat) {
        result->state = MINIMIZED_REPEAT;
        return !reducing.broken;
    }
    int failures;
    const Trial *trial = confirm(&reducing, reduction.graph, arena, &failures);
    // Candidates share their compile, so the smallest may have failed only through its company; or
    // only at the earlier stage.
    if (!trial && !reducing.broken) {
        predicate.batch_size = was_staged ? predicate.batch_size : 1;
        predicate.max_rounds = verdict_is_fault(result->verdict) ? ROUNDS_ONE_BY_ONE : 1;
        reducing.watcher = NULL;
        reduction = reduce_graph(graph, outcome, &predicate, arena);
        trial = reducing.broken ? NULL : confirm(&reducing, reduction.graph, arena, &failures);
    }
    return trial ? record(&reducing, trial, failures, arena, result) : !reducing.broken;
}

bool record_case(Runner *runner, const Graph *graph, Arena *arena, Minimized *result,
                 Error *error) {
    *result = (Minimized){.state = MINIMIZED_GONE};
    const Trial *first = op_by_op_run(runner, graph, arena, error);
    if (!first)
        return false;
    result->verdict = first->judgement.verdict;
    if (!verdict_is_divergence(result->verdict))
        return true;
    if (runner_target(runner)->poisoned) {
        record_as_it_is(runner_target(runner), first, arena, result);
        return true;
    }
    // Confirming runs are not judged op by op, so they are compared with what the judge alone says.
    Trial plain = *first;
    plain.test.ops_are_checked = false;
    if (!runner_judge(runner, &plain, arena, error))
        return false;
    Reducing reducing = {runner, NULL, failure_in(&plain), graph, .error = error};
    int failures;
    if (!confirm(&reducing, first->graph, arena, &failures))
        return !reducing.broken;
    return record(&reducing, first, failures, arena, result);
}
