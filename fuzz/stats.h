// What a campaign counts. Each job's statistics lie in memory that the supervisor shares, so they
// are always current, and outlast the job.
#pragma once

#include "exec/target.h"
#include "fuzz/job/sources/yield.h"
#include "gen/gen.h"
#include "ir/base/clock.h"
#include "oracle/judge.h"

#include <jansson.h>

enum { COVERAGE_SIZE = 1 << 18, MAX_OPS = 1024, MAX_OMISSIONS = 24 };

typedef enum {
    PHASE_GENERATE,
    PHASE_COMPILE,
    PHASE_RUN,
    PHASE_JUDGE,
    PHASE_REDUCE,
    PHASE_COUNT
} Phase;

extern const char *const PHASE_NAMES[PHASE_COUNT];

// A reason why graphs were left unchecked.
typedef struct {
    char reason[200];
    int64_t graphs;
} Omission;

typedef struct {
    int64_t graphs, cases;
    int64_t ops, tensors, elements; // of those graphs
    int64_t work;                   // of those cases: Graph.work
    int64_t verdicts[VERDICT_COUNT];
    int64_t rejected_graphs; // eager ran none of their input sets: the generator's fault
    int64_t undecided;       // cases of framework-only ops that got no band
    int64_t eager_outside;   // cases, of those whose envelope was computed
    int64_t unconfirmed;     // divergences that did not show again
    int64_t old_cases;       // divergences that the baseline has too
    int64_t restarts;        // of workers and jobs
    int64_t graphs_from[SOURCE_COUNT], faults_from[SOURCE_COUNT];
    Tightness tightness; // of a sample of the cases
    double seconds[PHASE_COUNT];
    double repeat_seconds; // the part of reducing that led to a known finding
    Phase phase;
    double phase_start;        // 0 while no phase runs
    DTypeSet reached[MAX_OPS]; // by Op.index
    Traits traits;
    bool fired[MAX_REWRITE_NAMES];     // as Target.rewrite_names
    Omission omissions[MAX_OMISSIONS]; // the last takes all reasons that find no room
} Stats;

// Books the time since the last call to the phase that ran.
void stats_enter(Stats *stats, Phase phase);
void stats_stop_clock(Stats *stats);
void stats_count_graph(Stats *stats, const Graph *graph);
// By the first line of the message.
void stats_count_omission(Stats *stats, const char *message, int64_t graphs);
void stats_add(Stats *total, const Stats *part);

// 0 if the whole is.
double share_of(double part, double whole);
// The caller owns these.
json_t *stats_json(const Stats *stats);
// Adds `reached` (ops and their dtypes), and `missed` (ops, dtypes and traits that `allowed` has).
// Of the names in `rewrites`, it adds some as `fired`, and the others to `missed`.
void stats_add_reach(const Stats *stats, const GenOptions *allowed, const json_t *rewrites,
                     json_t *object);
