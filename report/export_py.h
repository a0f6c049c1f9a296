// A case as a script that needs only its framework. It holds the function text that the worker
// runs and the exact inputs, and exits 1 while the fault is there and 0 once it is gone.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

// `symptom` is one of SYMPTOM_NAMES, and `target` a target's name, which gives the device and the
// framework: PyTorch, unless it is jax or tf.
bool export_py(const Graph *graph, const char *title, const char *symptom, const char *target,
               FILE *file, Error *error);
