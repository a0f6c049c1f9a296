#include "fuzz/job/reduce_pending.h"

#include "analysis/describe.h"
#include "analysis/minimize.h"
#include "fuzz/job/baseline.h"
#include "fuzz/job/company.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

enum { FULL_VARIANTS = 3, MAX_OTHER_FAILURES = 2, MOST_OPS_OF_OTHER_FAILURE = 6 };

// One case being reduced.
typedef struct {
    Job *job;
    OfferCase *offer;
    int other_failures;
    Trigger repeat; // what to learn, if it turns out to be one
} Reduction;

// A large candidate that fails otherwise mostly shows the same fault in another way, and each such
// would take long to reduce and bring more of its kind.
static void note_other_failure(void *context, const Graph *graph, const Failure *failure) {
    Reduction *reduction = context;
    if (reduction->other_failures < MAX_OTHER_FAILURES &&
        graph_op_count(graph) <= MOST_OPS_OF_OTHER_FAILURE &&
        !known_fault_in(&reduction->job->known, graph, failure)) {
        reduction->other_failures++;
        reduction->offer(reduction->job, &(PendingCase){graph, *failure, merit_of(graph, failure)});
    }
}

// Once a case is down to the very ops of a known fault, the rest of its reduction would teach
// little. Other kinds of value may mean a second fault, so a falling share of those go on.
static bool note_repeat(void *context, const Graph *graph, const Failure *failure) {
    Reduction *reduction = context;
    Known *known = &reduction->job->known;
    Trigger *same = NULL;
    int variants =
        failure->verdict == VERDICT_UNSTABLE ? 0 : known_variants(known, graph, failure, &same);
    if (variants == 0)
        return false;
    Trigger *fired = known_fault_in(known, graph, failure);
    if (!fired && (variants < FULL_VARIANTS || (variants & (variants - 1)) == 0))
        return false;
    reduction->repeat = fired ? (Trigger){0} : trigger_from_repro(graph, failure, NULL);
    memcpy(reduction->repeat.finding, (fired ? fired : same)->finding, ID_CAPACITY);
    return true;
}

static bool knows_finding(const Known *known, const char *finding) {
    for (int i = 0; i < known->count; i++)
        if (strcmp(known->triggers[i].finding, finding) == 0)
            return true;
    return false;
}

static void report_repro(Job *job, const PendingCase *pending, Minimized *result, Arena *arena) {
    Trigger *trigger = &result->trigger;
    known_add(&job->known, trigger);
    result->repro.trigger = trigger_to_json(trigger);
    result->repro.seed = arena_format(arena, "%" PRIu64, job->options->seed);
    job_report(job, json_pack("{ss so}", "type", "repro", "repro", repro_to_json(&result->repro)));
    job_count_hit(job, trigger->finding, pending->repeats);
    repro_release(&result->repro);
}

// A reduction can slip from a new fault to an old one.
static bool is_old(Job *job, const Minimized *result, Arena *arena) {
    if (!job->baseline || result->verdict == VERDICT_UNSTABLE)
        return job->baseline != NULL;
    const Repro *repro = &result->repro;
    Error error;
    const Graph *graph =
        graph_parse(repro->graph, strlen(repro->graph), "repro", NULL, arena, &error);
    const Trial *trial = graph ? runner_run(job->runner, &graph, 1, arena, &error) : NULL;
    if (!trial)
        job_fail(job, &error);
    Failure failure = failure_of(&trial->test, &trial->judgement);
    bool is_flaky = repro->failures < repro->runs || failure.symptom == SYMPTOM_SIGNAL;
    return baseline_shows(job, graph, &failure, is_flaky ? repro->runs : 1);
}

bool reduce_pending(Job *job, const PendingCase *pending, OfferCase *offer, Arena *arena) {
    Reduction reduction = {job, offer};
    Watcher watcher = {&reduction, note_other_failure, note_repeat,
                       pending->company_count ? VERDICT_EAGER_FAULT : VERDICT_UNEXPLAINED};
    Minimized result;
    Error error;
    if (!minimize_case(job->runner, pending->graph, &watcher, arena, &result, &error))
        job_fail(job, &error);
    const Graph *with_company =
        result.verdict > watcher.least ? company_that_matters(job, pending, arena) : NULL;
    if (with_company && !minimize_case(job->runner, with_company, &watcher, arena, &result, &error))
        job_fail(job, &error);
    job->stats->unconfirmed += result.state == MINIMIZED_GONE;
    if (result.state == MINIMIZED_REPEAT) {
        job_count_hit(job, reduction.repeat.finding, 1 + pending->repeats);
        if (reduction.repeat.op_count > 0)
            known_add(&job->known, &reduction.repeat);
    }
    if (result.state != MINIMIZED_DONE)
        return false;
    if (is_old(job, &result, arena)) {
        result.trigger.finding[0] = '\0';
        known_add(&job->known, &result.trigger);
        repro_release(&result.repro);
        return false;
    }
    bool is_new = !knows_finding(&job->known, result.repro.finding);
    report_repro(job, pending, &result, arena);
    return is_new;
}
