// Prints a graph as Python, from the spellings in the op table. The worker runs this text and the
// exported script holds it. Only table text, numbers and checked names reach it.
//
// It defines f(inputs...), which is what gets compiled, and returns a tuple. A graph with rows that
// run outside the compiled function also gets after(results, inputs...), which takes what f
// returned. The last of the two returns the graph's outputs.
#pragma once

#include "exec/frameworks/torch/print_call.h"

char *python_functions(const Graph *graph, PythonStyle style, Arena *arena);
