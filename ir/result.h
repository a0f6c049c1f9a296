// What an executor gives for one graph on one input set.
#pragma once

#include "ir/graph.h"

typedef enum {
    RUN_OK,
    RUN_RAISED, // an exception, or a failed compile; from eager, a graph or input that it rejects
    RUN_DIED,   // a signal, a device fault, or a write outside a tensor
    RUN_TIMED_OUT,
    // What only the emulator sees, whatever the values.
    RUN_OUT_OF_BOUNDS,
    RUN_READ_UNWRITTEN,
    RUN_RACED,
    RUN_UNCHECKED, // it could not be run for a reason of ours, which says nothing about the
                   // compiler
} RunStatus;

// One of the graph's observations, as it really came out.
typedef struct {
    DType dtype;
    Layout layout; // the shape and strides that the caller sees; the offset does not count
    // The first observation that it shares storage with, input buffers going before outputs; its
    // own index if there is none.
    int storage;
    const void *data; // dense, in row-major order, whatever the strides are
} Observed;

typedef struct Result {
    RunStatus status;
    const char *message; // unless RUN_OK
    int count;           // the graph's observation_count, if RUN_OK
    const Observed *observed;
    // Other values that the same code gives under another launch configuration, or NULL.
    const struct Result *alternative;
    // What else a user's compiler could have made of the graph, and was not run; or NULL.
    const char *unchecked;
} Result;

// What the graph itself predicts for an observation, with no data.
Observed observed_expected(const Graph *graph, int observation);
