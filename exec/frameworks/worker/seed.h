// Asks a worker for a graph that it makes of one entry of its compiler's tables. The worker drafts
// it line by line, as an import does.
#pragma once

#include "exec/frameworks/worker/worker.h"

// Target.seed.
bool worker_seed(Worker *worker, const char *name, uint32_t random, Arena *arena,
                 const Graph **graph, Error *error);
