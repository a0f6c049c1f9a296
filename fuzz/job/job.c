#include "fuzz/job/job.h"

#include "db/json.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

// The supervisor starts a job again unless it exits with 0.
enum { EXIT_REPLACE_ME = 3 };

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
    if (*finding) // a fault of the baseline's has none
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
        json_array_append(job->backlog, notice);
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

bool job_allows(const Job *job, const Graph *graph) {
    const GenOptions *gen = &job->gen;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        bool serves_any =
            node->input.is_scalar || node->dtype == DTYPE_BOOL || node->domain.bounded;
        if (node_is_input(node) ? !serves_any && !(gen->dtypes & DTYPE_BIT(node->dtype))
                                : gen->ops && (node->call.aten || !gen->ops[node->call.op->index]))
            return false;
    }
    Error error;
    return target_accepts(job->target, graph, &error);
}

int64_t job_cases_left(const Job *job) {
    const CampaignOptions *options = job->options;
    if (options->cases == 0)
        return INT64_MAX;
    int64_t share = options->cases / options->jobs + (job->index < options->cases % options->jobs);
    return share - job->stats->cases;
}
