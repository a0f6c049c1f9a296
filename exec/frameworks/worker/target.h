// Targets whose two sides run in a worker process: the frameworks, and any command given with
// --worker.
#pragma once

#include "exec/frameworks/worker/worker.h"

// Starts the worker and has it check its set-up, which takes seconds.
Target *worker_target_open(const TargetOptions *options, Error *error);
// Sets the command that runs a module of unfuse_worker in the interpreter for its `framework`.
void worker_use_python(Worker *worker, const TargetOptions *options, const char *module,
                       Arena *arena);
