// Learns what a compile of a graph is likely to show, from the target's interpreter.
#pragma once

#include "fuzz/job/run_pack.h"

// The compiler's blocks that the graph is sure to run, and "near-the-change" if it may run more.
void survey_features(Job *job, const Graph *graph, Feedback *feedback);
// The same, and judges the interpreter's results on a few input sets. Gives a *suspect*: the graph
// with the first set that shows a fault which is not known. Or NULL.
const Graph *survey_for_fault(Job *job, const Graph *graph, Feedback *feedback, Arena *arena);
// What that cost, in the unit of compile_cost.
double survey_cost(const Feedback *feedback);
// Counts a suspect among those of its lead (catalog.h), and says whether to compile it. The later
// ones mostly show what the first did, which may be a mistake of the interpreter's.
bool survey_admits(int *suspects, Random *random);
