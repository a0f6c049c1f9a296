// Targets whose two sides run in a worker process: torch, jax, tf, and any command given
// with --worker.
#pragma once

#include "exec/frameworks/worker/worker.h"

// Starts the worker and has it check its set-up, which takes seconds.
Target *framework_target_open(const TargetOptions *options, Error *error);
// Sets the command that runs a module of unfuse_worker in the user's interpreter.
void framework_use_python(Worker *worker, const TargetOptions *options, Dialect dialect,
                          const char *module, Arena *arena);
