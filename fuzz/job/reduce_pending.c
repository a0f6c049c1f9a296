#include "fuzz/job/reduce_pending.h"

#include "analysis/describe.h"
#include "analysis/minimize.h"

#include <inttypes.h>
#include <string.h>

enum { FULL_VARIANTS = 3, MAX_SIDE_LEADS = 2 };

// One lead being reduced.
typedef struct {
    Job *job;
    int side_leads;
    Trigger repeat; // what to learn, if it turns out to be one
} Pursuit;

static void note_other_failure(void *context, const Graph *graph, const Failure *failure) {
    Pursuit *pursuit = context;
    if (pursuit->side_leads < MAX_SIDE_LEADS &&
        !known_fault_in(&pursuit->job->known, graph, failure)) {
        pursuit->side_leads++;
        leads_offer(pursuit->job, &(Lead){graph, *failure, merit_of(graph, failure)});
    }
}

// Once a case is down to the very ops of a known fault, the rest of its reduction would teach
// little. Other kinds of value may mean a second fault, so a falling share of those go on.
static bool note_repeat(void *context, const Graph *graph, const Failure *failure) {
    Pursuit *pursuit = context;
    Known *known = &pursuit->job->known;
    Trigger *same = NULL;
    int variants =
        failure->verdict == VERDICT_UNSTABLE ? 0 : known_variants(known, graph, failure, &same);
    if (variants == 0)
        return false;
    Trigger *fired = known_fault_in(known, graph, failure);
    if (!fired && (variants < FULL_VARIANTS || (variants & (variants - 1)) == 0))
        return false;
    pursuit->repeat = fired ? (Trigger){0} : trigger_from_repro(graph, failure, NULL);
    memcpy(pursuit->repeat.finding, (fired ? fired : same)->finding, ID_CAPACITY);
    return true;
}

static bool knows_finding(const Known *known, const char *finding) {
    for (int i = 0; i < known->count; i++)
        if (strcmp(known->triggers[i].finding, finding) == 0)
            return true;
    return false;
}

static void report_repro(Job *job, const Lead *lead, Minimized *result, Arena *arena) {
    Trigger *trigger = &result->trigger;
    known_add(&job->known, trigger);
    result->repro.trigger = trigger_to_json(trigger);
    result->repro.seed = arena_format(arena, "%" PRIu64, job->options->seed);
    job_report(job, json_pack("{ss so}", "type", "repro", "repro", repro_to_json(&result->repro)));
    job_count_hit(job, trigger->finding, lead->repeats);
    repro_release(&result->repro);
}

bool pursue_lead(Job *job, const Lead *lead, const Graph *with_company, Arena *arena) {
    Pursuit pursuit = {job};
    Watcher watcher = {&pursuit, note_other_failure, note_repeat,
                       with_company ? VERDICT_EAGER_FAULT : VERDICT_UNEXPLAINED};
    Minimized result;
    Error error;
    if (!minimize_case(job->lab, lead->graph, &watcher, arena, &result, &error))
        job_fail(job, &error);
    if (result.verdict > watcher.least && with_company &&
        !minimize_case(job->lab, with_company, &watcher, arena, &result, &error))
        job_fail(job, &error);
    job->figures->unconfirmed += result.state == MINIMIZED_GONE;
    if (result.state == MINIMIZED_REPEAT) {
        job_count_hit(job, pursuit.repeat.finding, 1 + lead->repeats);
        if (pursuit.repeat.op_count > 0)
            known_add(&job->known, &pursuit.repeat);
    }
    if (result.state != MINIMIZED_DONE)
        return false;
    bool is_new = !knows_finding(&job->known, result.repro.finding);
    report_repro(job, lead, &result, arena);
    return is_new;
}
