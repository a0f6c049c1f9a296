// The built-in fused executor: plans and renders each graph, compiles a pack as one module, and
// runs many input sets in each launch. Graphs must have no opaque step.
#pragma once

#include "exec/fused/device.h"
#include "exec/target.h"

// Lets tests plant faults. It gets the kernels of one graph and gives the text to compile.
typedef struct {
    const char *(*apply)(const char *source, const Graph *graph, Arena *arena, void *context);
    void *context;
} SourceFilter;

// Keeps `compiles` and `poisoned` of the target up to date. It lives in the arena, and the device
// must outlive it.
Executor *fused_executor(Device *device, SourceFilter filter, Target *target, Arena *arena);
