// Runs libFuzzer, with our mutator and crossover, and our features as its counters.
#pragma once

#include "fuzz/job.h"

// The largest unit, and so the most that the inputs of a graph given with --from may take.
enum { MAX_UNIT_SIZE = 4 << 20 };

_Noreturn void search_run(Job *job);
