// The built-in eager executor: one op at a time in C, each result rounded to its dtype. Inputs that
// PyTorch would reject give RUN_RAISED. Graphs must have no opaque step.
#pragma once

#include "exec/executor.h"

// All of its state is in its packs, so one executor serves everyone and is never closed.
Executor *eager_executor(void);
