// What the benchmarks share. Each part prints its figures beside its baseline, in CPU time, and any
// error ends the program with status 2.
#pragma once

#include "fuzz/campaign.h"
#include "fuzz/stats.h"

// The parts of `measure`. In each, `options` names the target, the seed and the time for one run.

// Cases and graphs a second, and where the time goes. Gives the cases for each CPU-second.
double speed_measure(const char *label, CampaignOptions options);
// The same for a framework, beside the plain loop. Gives the plain loop's cases.
double speed_beside_plain_loop(CampaignOptions options);
// The same campaign on two targets.
void speed_compare(CampaignOptions options, const char *other_target);
// With 1, 2, 4, ... jobs, up to options.jobs.
void speed_scaling(CampaignOptions options);
// At ten times the ops, and at ten times the elements.
void speed_growth(CampaignOptions options);
// A campaign from an empty corpus, which gives its CPU time, and the plain loop. Both leave their
// findings in `folder`, which has to be new.
void yield_make_folder(const char *folder);
double yield_of_campaign(CampaignOptions options, const char *folder);
void yield_of_plain_loop(CampaignOptions options, const char *folder);
// The graphs that it takes to find each planted fault, with guidance and without.
void guidance_measure(uint64_t first_seed, int seeds, int64_t most_graphs);
// The input sets that it takes to show a planted fault, and the compiles to reduce a graph with
// one.
void planted_measure_sets(uint64_t seed, int graphs_for_a_fault);
void planted_measure_reductions(uint64_t seed, int graphs_for_a_fault);
// The host's share of native:cuda.
void projection_measure(CampaignOptions options);

// bench.c

_Noreturn void bench_fail(const Error *error);
// The generator's own mix from an empty corpus, with one job and no reducing, ending with a pack.
CampaignOptions bench_options(const char *target, double seconds);
// So far, of the first process that called this and all that it started, running or not.
double bench_cpu_seconds(void);
void bench_save_graph(const Graph *graph, const char *path);
// Runs a campaign, on a temporary database unless it names one. The caller owns its summary, which
// also has `cpu_seconds`.
json_t *bench_campaign(CampaignOptions options);
// Of the jobs' time, by such a summary.
double bench_phase_share(const json_t *figures, Phase phase);
// One graph a compile, one input, and none of our shortcuts.
Target *bench_open_plain(const TargetOptions *options, Error *error);
// A framework's first compile on a machine builds headers for all later ones.
void bench_warm_up(CampaignOptions options);
