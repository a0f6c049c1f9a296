// The costly part of the search: compile a pack of graphs, push input sets through each, judge
// every case, and pass on the divergences that are not known.
#pragma once

#include "fuzz/job/job.h"

enum { MAX_COMPILER_FEATURES = 8192 };

// What the compiler reported of one graph.
typedef struct {
    int count;
    uint32_t features[MAX_COMPILER_FEATURES];
} Feedback;

bool feedback_has(const Feedback *feedback, const char *name);

// `provenances` and `feedback` have an entry for each graph.
void run_pack(Job *job, const Graph *const *graphs, const Provenance *provenances, int count,
              Feedback *feedback);
