#include "fuzz/job/finish.h"

#include "fuzz/job/baseline.h"
#include "fuzz/job/reduce_queue.h"

#include <unistd.h>

void job_finish(Job *job) {
    reduce_queue_run(job, job->options->is_gate ? BUDGET_SPARES_BACKLOG : BUDGET_SPARES_SERIOUS);
    job_exchange(job);
    reduce_queue_free(job->pending);
    baseline_close(job);
    runner_free(job->runner);
    job->target->close(job->target);
    _exit(0);
}
