// Writes a case as one standalone CUDA file. It holds the exact inputs, the graph compiled with no
// pass (op by op) and with its own passes (fused), and a main() that runs both, prints the elements
// that differ and exits with 1 if there are any. It also builds as plain C, to run without a GPU.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

// Refuses a graph that the built-in fuser cannot run, and then writes nothing.
bool export_cu(const Graph *graph, const char *title, FILE *file, Error *error);
