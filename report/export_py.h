// A case as a script that needs only its framework. It holds the function text that the worker
// runs and the exact inputs, and exits 1 while the fault is there and 0 once it is gone.
#pragma once

#include "db/repro.h"
#include "ir/graph.h"

#include <stdio.h>

// Of `repro` it reads the title, the symptom, the worst element if there is one, and the target,
// which gives the device and the framework (report/exporters/exporter.h).
bool export_py(const Graph *graph, const Repro *repro, FILE *file, Error *error);
