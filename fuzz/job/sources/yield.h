// Shares a job's time among the sources of graphs, by what each has lately given for its cost.
// Nothing here reads a clock, so that a seed decides a whole campaign.
#pragma once

#include <stdbool.h>

typedef enum {
    SOURCE_DRILLS,
    SOURCE_SEEDS,
    SOURCE_SCREENED,
    SOURCE_FRESH,
    SOURCE_MUTANTS,
    SOURCE_COUNT
} Source;

extern const char *const SOURCE_NAMES[SOURCE_COUNT];

// Where a graph came from. `entry` is the index of a drill or a seed, or -1.
typedef struct {
    Source source;
    int entry;
} Provenance;

// Starts as all zeros.
typedef struct {
    bool is_off[SOURCE_COUNT];
    double cost[SOURCE_COUNT], gain[SOURCE_COUNT]; // the older, the less they count
    double debt[SOURCE_COUNT];                     // what it has had beyond its share
} Yields;

// For a graph that is to be compiled, or a survey. The cost is in the unit of compile_cost.
void yields_spend(Yields *yields, Source source, double cost);
// For one that ran code which none had run, that first fired a rewrite, that is the first
// suspect of its lead (survey.h), and that led to a new fault.
void yields_note_coverage(Yields *yields, Source source);
void yields_note_rewrite(Yields *yields, Source source);
void yields_note_suspect(Yields *yields, Source source);
void yields_note_fault(Yields *yields, Source source);
double yields_share(const Yields *yields, Source source);
// The source that is furthest behind its share.
Source yields_next(const Yields *yields);
