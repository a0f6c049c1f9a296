// Steers a campaign toward the lines in which its compiler differs from a baseline. It starts from
// the ops that are named near them, and then goes by which graphs got there.
#pragma once

#include "fuzz/job/run_pack.h"

typedef struct Aim Aim;

// NULL if there are no such lines.
Aim *aim_new(Job *job, Arena *arena);
// NULL if this draw gave none.
const Graph *aim_draw(Aim *aim, Arena *arena);
void aim_learn(Aim *aim, const Graph *graph, const Feedback *feedback);
