// Runs libFuzzer, with our mutator and crossover, and our features as its counters.
#pragma once

#include "fuzz/job/job.h"

_Noreturn void libfuzzer_run(Job *job);
