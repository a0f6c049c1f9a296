// Steers a campaign toward the lines in which its compiler differs from a baseline. A survey of
// every drill finds those that can lead there, and the compiles then show which really do.
#pragma once

#include "fuzz/job/run_pack.h"

typedef struct Aim Aim;

// NULL if there are no such lines.
Aim *aim_new(Job *job, Arena *arena);
// NULL if this draw gave none.
const Graph *aim_draw(Aim *aim, Arena *arena, Provenance *provenance);
void aim_learn(Aim *aim, const Graph *graph, Provenance provenance, const Feedback *feedback);
