// The cheapest part of a campaign: every op alone, then pairs sampled by family. Most real faults
// need no more, and one met in so small a graph costs little to reduce.
#pragma once

#include "fuzz/job.h"

typedef struct {
    const Op **ops; // those that the campaign may use, shuffled alike in every job
    int count;
    int next;
} Sweep;

Sweep sweep_start(const Job *job, Arena *arena);
// Whether this job has yet to try each of its ops once.
static inline bool sweep_is_first_lap(const Sweep *sweep) { return sweep->next < sweep->count; }
// NULL if this draw gave no graph.
Graph *sweep_next(Sweep *sweep, Job *job, Arena *arena);
