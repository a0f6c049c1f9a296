// Takes the entries of the compiler's own tables in turn, and has the worker make a graph of each.
// An entry comes back sooner while its graphs run new code, or its pattern has yet to fire.
#pragma once

#include "fuzz/job/job.h"

typedef struct Seeds Seeds;

// NULL if the target has no tables, or the options leave no use for them.
Seeds *seeds_new(Job *job, Arena *arena);
// These two give NULL if this draw gave no graph that the campaign may run.
const Graph *seeds_next(Seeds *seeds, Arena *arena, int *entry);
const Graph *seed_graph(Job *job, int entry, Arena *arena);
bool seed_is_pattern(const Target *target, int entry);
// For a graph of that entry which ran new code.
void seeds_learn(Seeds *seeds, int entry);
