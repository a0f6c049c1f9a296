// Judges the cases of one graph, and sorts what diverges into hits of known findings and pending
// cases.
#pragma once

#include "fuzz/job/job.h"

typedef struct {
    const Graph *graph;
    int count;
    const void *sets;
    Result *eager, *fused;
    const Graph *const *company; // see PendingCase
    int company_count;
    Source source;
} Runs;

// Gives whether any case ran on both sides.
bool classify_runs(Job *job, const Runs *runs);
