#include "fuzz/job/job.h"

#include "db/json.h"
#include "exec/open.h"
#include "fuzz/job/libfuzzer.h"
#include "fuzz/job/reduce_queue.h"
#include "ir/text.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

// The supervisor starts a job again unless it exits with 0.
enum { EXIT_REPLACE_ME = 3 };
enum { SLOW_OP_COUNT = 5 };

void job_report(Job *job, json_t *message) {
    if (!message_send(job->report_fd, message))
        _exit(EXIT_REPLACE_ME);
}

void job_report_graph(Job *job, const char *type, const Graph *graph) {
    Arena *arena = arena_new();
    job_report(job, json_pack("{ss ss ss}", "type", type, "hash",
                              arena_format(arena, "%016" PRIx64, graph_hash(graph)), "text",
                              graph_to_text(graph, arena)));
    arena_free(arena);
}

void job_fail(Job *job, const Error *error) {
    if (!job->target || !job->target->poisoned)
        job_report(job,
                   json_pack("{ss so}", "type", "error", "message", json_text(error->message)));
    _exit(EXIT_REPLACE_ME);
}

void job_count_hit(Job *job, const char *finding, int64_t count) {
    json_object_set_new(job->hits, finding,
                        json_integer(field_integer(job->hits, finding) + count));
}

static void read_notice(Job *job, json_t *notice) {
    Trigger trigger;
    if (field_integer(notice, "from") == getpid())
        return;
    if (field_is(notice, "type", "corpus"))
        json_array_append(job->saved, json_object_get(notice, "text"));
    else if (field_is(notice, "type", "backlog") && field_integer(notice, "job") == job->index &&
             field_integer(notice, "generation") == job->generation)
        reduce_queue_resume(job, field_text(notice, "text"), field_text(notice, "hash"));
    else if (field_is(notice, "type", "trigger") &&
             trigger_from_json(field_text(notice, "finding"), json_object_get(notice, "trigger"),
                               &trigger))
        known_add(&job->known, &trigger);
}

void job_exchange(Job *job) {
    if (json_object_size(job->hits) > 0) {
        job_report(job, json_pack("{ss so}", "type", "hits", "hits", job->hits));
        job->hits = json_object();
    }
    job->stats->restarts += job->target->restarts - job->worker_restarts;
    job->worker_restarts = job->target->restarts;
    if (job->target->poisoned)
        _exit(EXIT_REPLACE_ME);
    while (inbox_fill(&job->broadcast))
        for (json_t *notice; (notice = inbox_take(&job->broadcast)); json_decref(notice))
            read_notice(job, notice);
}

int64_t job_cases_left(const Job *job) {
    const CampaignOptions *options = job->options;
    if (options->cases == 0)
        return INT64_MAX;
    int64_t share = options->cases / options->jobs + (job->index < options->cases % options->jobs);
    return share - job->stats->cases;
}

void job_finish(Job *job) {
    reduce_queue_run(job, job->options->is_gate ? BUDGET_SPARES_BACKLOG : BUDGET_SPARES_FAULTS);
    job_exchange(job);
    runner_free(job->runner);
    job->target->close(job->target);
    _exit(0);
}

static void open_target(Job *job) {
    const CampaignOptions *options = job->options;
    Error error;
    Target *target =
        (options->open_target ? options->open_target : target_open)(&options->target, &error);
    if (!target || (options->from && !target_accepts(target, options->from, &error)))
        job_fail(job, &error);
    job->target = target;
    job_report(job, json_pack("{ss ss so so so ss}", "type", "ready", "target", target->name,
                              "device", json_text(target->device), "versions",
                              json_text(target->versions), "warning", json_text(target->warning),
                              "dialect", target->dialect ? target->dialect->name : ""));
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
    // A slow compiler's time goes by the op, and most of its faults need two at most.
    if (job->target->compiles_slowly && !job->gen.op_count)
        job->gen.op_count = SLOW_OP_COUNT;
    job->runner = runner_new(job->target);
    job->known.arena = arena_new();
    job->pending = reduce_queue_new(job->target, job->known.arena);
    job->hits = json_object();
    job->saved = json_array();
    job_exchange(job);
    // What ended the last job may end this one in its first pack, so its pending cases go first.
    if (job->generation > 0)
        reduce_queue_run(job, BUDGET_SPARES_FAULTS);
    libfuzzer_run(job);
}
