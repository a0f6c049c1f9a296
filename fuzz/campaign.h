// A campaign. The calling process becomes its supervisor, which owns the database, the status
// display and the signals. The search runs in jobs, which are processes of their own, because
// libFuzzer exits rather than returns, and a CUDA fault needs a new process.
//
// A job reports all that matters as soon as it knows it, so stopping one is simply killing it.
#pragma once

#include "exec/target.h"
#include "fuzz/stats.h"

#include <stdio.h>

enum { MAX_JOBS = 256 };

typedef struct {
    TargetOptions target;
    GenOptions gen;       // its dialect is taken from the target
    const char *baseline; // an interpreter whose faults are not reported, or NULL
    const char *database;
    double seconds; // from when the target is ready; 0 for no limit
    int64_t cases;  // over all jobs; 0 for no limit
    int jobs;
    uint64_t seed;
    const Graph *from; // search only around this graph, or NULL
    bool no_corpus;    // start without the starting graphs and those in the database
    bool is_gate;      // when the search ends, the cases that wait are reduced, until one is new
    FILE *progress;    // or NULL

    // For benchmarks and tests.
    Target *(*open_target)(const TargetOptions *options, Error *error); // NULL: target_open
    bool no_reduce;                                                     // only count divergences
    void (*on_fault)(const Graph *graph); // in a job, for each case that is offered for reducing
    bool no_small_graphs; // only the generator's own mix, with no single ops and pairs
    bool no_guidance;     // every graph is fresh from the generator, and every one is compiled
    bool whole_packs;     // when the time is up, finish the pack, so that no compile goes uncounted
    bool stop_at_fault;   // end with the first miscompile, crash or eager-fault that is stored
} CampaignOptions;

// Gives the statistics that `fuzz --json` prints, which the caller owns, or NULL on error. SIGINT,
// SIGTERM, SIGHUP and SIGUSR1 end it early, and that is no error.
json_t *campaign_run(const CampaignOptions *options, Error *error);
