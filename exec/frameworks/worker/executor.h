// One side of a worker, as an executor.
//
// Graphs with the same settings are compiled as one unit. When a unit fails it is split until the
// graph at fault is alone, so every failure that is reported was seen with no other graph's inputs
// under suspicion, and every death in a process that had run nothing else.
#pragma once

#include "exec/frameworks/worker/worker.h"

typedef struct {
    Executor executor;
    Worker *worker;
    Side side;
    bool interprets;
} WorkerExecutor;

WorkerExecutor worker_executor(Worker *worker, Side side);
// Target.interpreter, in the eager side's process.
WorkerExecutor worker_interpreter(Worker *worker);
// Target.band, on the eager side.
bool worker_run_band(Worker *worker, const Graph *graph, const void *set, Arena *arena,
                     Result *results, Error *error);
