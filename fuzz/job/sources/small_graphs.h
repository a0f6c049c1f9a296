// The cheapest part of a campaign: every op alone, then the drills (gen/drills.h) in turn, and now
// and then a pair of ops. Most real faults need no more, and one met in so small a graph costs
// little to reduce.
#pragma once

#include "gen/drills.h"

typedef struct {
    GenOptions options;
    const Op **ops; // those that the campaign may use, shuffled alike in every job
    int count;
    int next, stride; // this job's share of the first lap

    Drill *drills;
    double *due; // for each drill, the round in which it comes next
    int drill_count;
    double round; // in each, a drill of weight 1 comes once
} SmallGraphs;

// Jobs with the same seed share the first lap. It is left out where it has been run, or where
// seeds try each op.
typedef struct {
    uint64_t seed;
    int job, jobs;
    bool skips_first_lap;
} JobPlace;

SmallGraphs small_graphs_start(const GenOptions *options, JobPlace place, Random *random,
                               Arena *arena);
// The chance that the next graph to be compiled should be one of these.
double small_graphs_share(const SmallGraphs *small, bool has_shallow_faults);
// NULL if this draw gave no graph.
Graph *small_graphs_next(SmallGraphs *small, Random *random, Arena *arena);
