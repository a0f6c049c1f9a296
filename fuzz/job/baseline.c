#include "fuzz/job/baseline.h"

#include "exec/open.h"

const char *baseline_open(Job *job) {
    TargetOptions options = job->options->target;
    options.python = job->options->baseline;
    if (!options.python)
        return NULL;
    Error error;
    Target *target = target_open(&options, &error);
    if (!target) {
        error_prefix(&error, "--baseline: ");
        job_fail(job, &error);
    }
    job->baseline = runner_new(target);
    return target->folder;
}

void baseline_close(Job *job) {
    if (!job->baseline)
        return;
    Target *target = runner_target(job->baseline);
    runner_free(job->baseline);
    target->close(target);
}

// The graph may have an old fault in one result and a new one in another.
static bool differs_at(const Trial *trial, const Failure *failure) {
    const Observed *eager = &trial->eager.observed[failure->observation];
    const Observed *fused = &trial->fused.observed[failure->observation];
    return eager->dtype == fused->dtype &&
           shape_equal(&eager->layout.shape, &fused->layout.shape) &&
           failure->element < shape_elements(&eager->layout.shape) &&
           dtype_load(eager->dtype, eager->data, failure->element).i !=
               dtype_load(fused->dtype, fused->data, failure->element).i;
}

// A patch that stops the compiled side from sharing a fault of eager's has broken nothing.
static bool eager_errs_as_before(const Trial *trial, const Failure *failure) {
    if (!failure->is_fused_right || trial->eager.status != RUN_OK)
        return false;
    const Observed *eager = &trial->eager.observed[failure->observation];
    return failure->element < shape_elements(&eager->layout.shape) &&
           dtype_load(eager->dtype, eager->data, failure->element).i == failure->eager.i;
}

static bool fails_too(const Trial *trial, const Failure *failure) {
    if (eager_errs_as_before(trial, failure))
        return true;
    if (!verdict_is_divergence(trial->judgement.verdict))
        return false;
    Failure own = failure_of(&trial->test, &trial->judgement);
    // A write out of bounds kills one process, and spoils a value in the next.
    if (own.symptom == SYMPTOM_SIGNAL || failure->symptom == SYMPTOM_SIGNAL)
        return verdict_is_fault(own.verdict);
    if (!symptom_has_element(failure->symptom) || trial->fused.status != RUN_OK)
        return failure_alike(&own, failure);
    return own.verdict <= failure->verdict && differs_at(trial, failure);
}

void baseline_try_all(Job *job, const PendingCase *const *cases, int count, bool *shows) {
    Arena *arena = arena_new();
    const Graph **graphs = ARENA_ARRAY(arena, const Graph *, count);
    for (int i = 0; i < count; i++)
        graphs[i] = cases[i]->graph;
    Error error;
    const Trial *trials = runner_run(job->baseline, graphs, count, arena, &error);
    if (!trials)
        job_fail(job, &error);
    for (int i = 0; i < count; i++) {
        shows[i] = fails_too(&trials[i], &cases[i]->failure);
        job->stats->old_cases += shows[i];
    }
    arena_free(arena);
}

bool baseline_shows(Job *job, const Graph *graph, const Failure *failure, int runs) {
    bool shows = false;
    for (int run = 0; job->baseline && run < runs && !shows; run++) {
        Arena *arena = arena_new();
        Error error;
        const Trial *trial = runner_run(job->baseline, &graph, 1, arena, &error);
        if (!trial)
            job_fail(job, &error);
        shows = fails_too(trial, failure);
        arena_free(arena);
    }
    job->stats->old_cases += shows;
    return shows;
}
