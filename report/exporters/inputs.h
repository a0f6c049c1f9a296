// The part of an exported script that makes a graph's inputs, as the worker makes them.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

// Defines run(function, cast), which makes fresh inputs, passes each buffer through `cast`, and
// gives a list of the outputs and then the input buffers.
void export_py_run_function(const Graph *graph, const char *device, Arena *arena, FILE *file);
// Statements that make an earlier call to `optimized`.
void export_py_earlier_call(const Graph *graph, int call, const char *device, Arena *arena,
                            FILE *file);
// An expression for the values of one input tensor. It may use ml_dtypes' `bfloat16`.
void export_py_numpy_array(const Graph *graph, int node, Arena *arena, FILE *file);
// Whether these use the names `inf` and `nan`.
bool export_py_has_nonfinite(const Graph *graph);
