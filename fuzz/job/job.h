// One process of a campaign. libfuzzer.c proposes graphs, run_pack.c runs them, reduce_queue.c
// reduces what diverges, and job.c keeps in touch with the supervisor.
#pragma once

#include "analysis/known_faults.h"
#include "analysis/trial.h"
#include "fuzz/campaign.h"
#include "fuzz/messages.h"

#include <stdatomic.h>

// In memory that the supervisor and all jobs share.
typedef struct {
    atomic_bool is_open; // the broadcast holds what the database knows
    bool is_resumed;     // `coverage` starts as an earlier campaign left it
    double closing_time; // from then on, faults that wait go before more searching
    double ending_time;  // from then on, nothing is searched
    uint8_t coverage[COVERAGE_SIZE];
    Stats stats[]; // one for each job
} Shared;

typedef struct ReduceQueue ReduceQueue;

typedef struct {
    const CampaignOptions *options;
    int index;
    int generation; // how often this job has been restarted
    Shared *shared;
    int report_fd;
    Inbox broadcast; // what the supervisor tells all jobs

    // Set up by job_run.
    Stats *stats;
    Random random;
    GenOptions gen;
    Target *target;
    Runner *runner;
    Runner *baseline; // or NULL
    Known known;
    Yields yields;
    ReduceQueue *pending;
    json_t *hits;        // by finding, since they were last reported
    json_t *saved;       // texts of graphs from the database and from other jobs, still to be read
    json_t *backlog;     // notices of cases that an earlier job had no time for, still to be queued
    int64_t fuzz_cost;   // of the search's compiles, in the unit of compile_cost
    int failing_graphs;  // in a row, with no case that could be compared
    int worker_restarts; // that `stats` has been told of
} Job;

// Ends the job, and with this message the whole campaign, unless the job has been working.
_Noreturn void job_fail(Job *job, const Error *error);

// Takes over the message.
void job_report(Job *job, json_t *message);
void job_report_graph(Job *job, const char *type, const Graph *graph);
void job_count_hit(Job *job, const char *finding, int64_t count);
// Reports the hits, and reads what is new in the broadcast.
void job_exchange(Job *job);
// Whether the options and the target allow the graph.
bool job_allows(const Job *job, const Graph *graph);
// INT64_MAX if there is no limit.
int64_t job_cases_left(const Job *job);
