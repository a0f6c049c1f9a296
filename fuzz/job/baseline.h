// `fuzz --baseline`: a second target, whose faults the campaign does not report.
#pragma once

#include "fuzz/job/job.h"
#include "fuzz/job/pending_case.h"

// Gives the folder of its framework, or NULL without --baseline.
const char *baseline_open(Job *job);
void baseline_close(Job *job);
// Whether the baseline fails in that way too, in any of that many runs. False if there is none.
bool baseline_shows(Job *job, const Graph *graph, const Failure *failure, int runs);
// The same for several cases, in one compile and with one run each.
void baseline_try_all(Job *job, const PendingCase *const *cases, int count, bool *shows);
