// Numbers all drills, and after them the seeds, as the *entries* of one list.
//
// What is learned of an entry holds for its whole *lead*: the drills of one op with gradients or
// without, a template, or a seed.
#pragma once

#include "fuzz/job/job.h"
#include "gen/drills.h"

typedef struct {
    Job *job;
    Drill *drills;
    int drill_count, count, lead_count;
} Catalog;

Catalog catalog_of(Job *job, Arena *arena);
int catalog_lead(const Catalog *catalog, int entry);
// NULL if this draw gave no graph that the campaign may run.
const Graph *catalog_graph(const Catalog *catalog, int entry, Arena *arena);
