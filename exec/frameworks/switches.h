// A compiler's switches, each with what it needs of the machine and the graph in order to matter.
#pragma once

#include "exec/suspect.h"

#include <jansson.h>

typedef enum {
    ON_CPU = 1 << 0,
    ON_CUDA = 1 << 1,
    WITH_AVX512 = 1 << 2,
    WITH_HALVES = 1 << 3,
    WITH_FOLD = 1 << 4,
    WITH_CONTRACTION = 1 << 5,
    WITH_SEVERAL_OPS = 1 << 6,
    WITH_FAST_MIN_MAX = 1 << 7, // the framework lets a maximum lose a NaN
} Needs;

typedef struct {
    Suspect suspect;
    Needs needs;
} Switch;

// `info` is the worker's reply to hello.
Needs machine_offers(const json_t *info);
Needs graph_offers(const Graph *graph);
// Whether its needs are met, and the graph does not have it set already.
bool switch_could_matter(const Switch *candidate, Needs offers, const Graph *graph);
