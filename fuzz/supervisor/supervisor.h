// The state of a campaign's supervisor. loop.c runs its loop, processes.c starts and ends its
// jobs, job_reports.c takes what they report, store.c writes it, and status.c shows it. Private to
// fuzz/.
#pragma once

#include "db/db.h"
#include "fuzz/job/job.h"

#include <signal.h>

typedef struct {
    pid_t pid; // 0 unless it runs
    Inbox reports;
    int log;                    // its standard error
    json_t *pending;            // texts by hash: its share of the backlog
    char reducing[ID_CAPACITY]; // the one that it took up last
    int generation;
    int64_t graphs_at_start;
    int idle_deaths;        // in a row, each before it had run a graph
    int64_t sound_at_error; // its cases without a divergence, when it last reported an error
} Process;

// What is not in the database yet.
typedef struct {
    json_t *repros, *samples; // arrays
    json_t *hits;             // counts by finding
    json_t *corpus, *backlog; // texts by hash
    json_t *settled;          // its keys are the hashes that leave the backlog
} Unsaved;

typedef struct {
    const CampaignOptions *options;
    Shared *shared;
    Process processes[MAX_JOBS];
    int broadcast;
    sigset_t caller_mask;

    Db *db;
    int64_t campaign;
    char saved_under[160]; // the target that its corpus and backlog are saved under
    json_t *ready;         // the first job's report of its target; NULL until then
    double start, last_finding;
    json_t *findings;     // all that this campaign has met, by id
    json_t *new_findings; // an array of those that the database did not have
    Unsaved unsaved;
    double locked_since; // 0 unless the last write met another program's lock
    bool is_waiting;     // the user has been told so
    bool has_fault;
    bool is_interrupted; // by a signal
    int status_lines;    // on the terminal now
} Supervisor;

// processes.c

bool process_start(Supervisor *supervisor, int index, Error *error);
// Kills the job and all that it started, and waits for it. Gives its wait status.
int process_end(Supervisor *supervisor, int index);
// For a job that reports an error, and is about to exit. False if that ends the campaign.
bool process_forgive(Supervisor *supervisor, int index, const char *message, Error *error);
// For a job whose reports have ended: starts it again, unless it is done or keeps dying.
bool process_replace(Supervisor *supervisor, int index, Error *error);

// job_reports.c

// Takes one report of a job.
bool job_reports_take(Supervisor *supervisor, int index, json_t *report, Error *error);
// For a job that is about to be started again: hands it its pending cases, except the one that it
// died on.
void job_reports_hand_over(Supervisor *supervisor, int index);

// store.c

Unsaved unsaved_new(void);
void unsaved_free(Unsaved *unsaved);
// Records the campaign. `ready` is the first job's report of its target.
bool store_begin(Supervisor *supervisor, const json_t *ready, Error *error);
// Writes all that is unsaved, and announces the new findings. A lock is no error: it stays unsaved.
bool store_flush(Supervisor *supervisor, Error *error);
// The last write. It waits for a lock, but only briefly once `signals` is readable. If the lock
// lasts, it writes to a new database instead, and fails with a message that names that.
bool store_finish(Supervisor *supervisor, int signals, Error *error);

// status.c

// The campaign's statistics now. The caller owns them.
json_t *status_stats(const Supervisor *supervisor, bool with_reach);
// The diverging cases that are not reduced yet, and would be kept for the next campaign.
size_t status_waiting(const Supervisor *supervisor);
bool status_is_live(const Supervisor *supervisor);
void status_show(Supervisor *supervisor);
// A line that stays, above the status.
void status_note(Supervisor *supervisor, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void status_clear(Supervisor *supervisor);

// saved_coverage.c

bool coverage_restore(Supervisor *supervisor, Error *error);
bool coverage_save(const Supervisor *supervisor, Db *db, Error *error);
