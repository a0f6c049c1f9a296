// A diverging case that no known fault accounts for and that has not been reduced, and the one rule
// that says how much it is worth. Nothing here has a side effect.
#pragma once

#include "analysis/failure.h"
#include "fuzz/job/sources/yield.h"

// How plainly a case shows its divergence.
typedef enum {
    MERIT_WEAK,    // a slight difference, or one that only a band judges on extreme inputs
    MERIT_EXTREME, // a plain difference on extreme inputs
    MERIT_ORDINARY,
} Merit;

typedef struct {
    const Graph *graph; // with the values that diverge
    Failure failure;

    Merit merit;
    int64_t repeats; // other cases that it stands for
    bool is_sample;  // a known fault accounts for it, but a second may hide behind that one
    int lookalikes;  // see known_lookalikes
    // The graphs that it was compiled with, in case it fails only in their company.
    const Graph *const *company;
    int company_count;
    Source source;
} PendingCase;

// How the reductions of one kind of case have turned out in this job.
typedef struct {
    int tries, new_findings;
} TrackRecord;

Merit merit_of(const Graph *graph, const Failure *failure);
// A plain fault that is like nothing known. A campaign does not end while one waits.
bool pending_is_serious(const PendingCase *pending);
// From 0 to 1: how serious it is, times the chance that it is new.
double pending_priority(const PendingCase *pending, TrackRecord record);
// Whether a case of this priority may be reduced now. `wasted` is the cost of the reductions that
// gave no new fault, and `searched` that of the search, both in the unit of compile_cost.
bool budget_allows(double priority, int64_t wasted, int64_t searched, bool compiles_slowly);
