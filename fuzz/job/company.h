// For a case that fails only when it is compiled with the other graphs of its pack.
#pragma once

#include "fuzz/job/job.h"
#include "fuzz/job/pending_case.h"

// One graph that holds the case beside as few of those as halving them leaves. NULL if it does not
// fail with all of them either.
const Graph *company_that_matters(Job *job, const PendingCase *pending, Arena *arena);
