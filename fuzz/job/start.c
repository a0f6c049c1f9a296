#include "fuzz/job/start.h"

#include "db/json.h"
#include "exec/open.h"
#include "fuzz/job/baseline.h"
#include "fuzz/job/libfuzzer.h"
#include "fuzz/job/reduce_queue.h"

#include <malloc.h>
#include <unistd.h>

enum { SLOW_OP_COUNT = 5 };

static void open_target(Job *job) {
    const CampaignOptions *options = job->options;
    TargetOptions own = options->target;
    own.is_for_search = true;
    own.baseline = baseline_open(job);
    Error error;
    Target *target = (options->open_target ? options->open_target : target_open)(&own, &error);
    if (!target || (options->from && !target_accepts(target, options->from, &error)))
        job_fail(job, &error);
    job->target = target;
    json_t *rewrites = json_array();
    for (int i = 0; i < target->rewrite_count; i++)
        json_array_append_new(rewrites, json_text(target->rewrite_names[i]));
    job_report(job, json_pack("{ss ss so so so ss so}", "type", "ready", "target", target->name,
                              "device", json_text(target->device), "versions",
                              json_text(target->versions), "warning", json_text(target->warning),
                              "dialect", target->dialect ? target->dialect->name : "", "rewrites",
                              rewrites));
    while (!atomic_load(&job->shared->is_open))
        usleep(1000);
}

// Each graph takes megabytes and frees them. Handing them back to the kernel, to be faulted in and
// zeroed again for the next, costs some 3% of a campaign on the built-in compiler.
static void keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

void job_run(Job *job) {
    keep_freed_memory();
    job->stats = &job->shared->stats[job->index];

    // Mixed, so that the jobs of neighbouring seeds do not share a stream.
    Random mixer = {job->options->seed};
    job->random.state =
        random_bits(&mixer) + ((uint64_t)job->generation * MAX_JOBS + (uint64_t)job->index);
    job->random.state = random_bits(&job->random);
    open_target(job);
    job->gen = job->options->gen;
    job->gen.dialect = job->target->dialect;
    job->gen.has_routes = job->target->takes_routes;
    // A slow compiler's time goes by the op, and most of its faults need two at most.
    if (job->target->compiles_slowly && !job->gen.op_count)
        job->gen.op_count = SLOW_OP_COUNT;
    job->runner = runner_new(job->target);
    job->known.arena = arena_new();
    job->pending = reduce_queue_new(job->known.arena);
    job->hits = json_object();
    job->saved = json_array();
    job->backlog = json_array();
    job_exchange(job);
    // What ended the last job may end this one in its first pack, so its pending cases go first.
    if (job->generation > 0)
        reduce_queue_run(job, BUDGET_SPARES_SERIOUS);
    libfuzzer_run(job);
}
