// Runs the same compiled code again on sharp inputs (gen/values/sharp.h), where the envelopes of
// its own inputs were too wide to clear a long sum.
#pragma once

#include "analysis/trial.h"

// The first such run that is a miscompile, or else `trial`. NULL if the target is unusable.
Trial *sharp_runs_judge(Runner *runner, Trial *trial, Arena *arena, Error *error);
