// What the exported scripts of all frameworks have in common.
#pragma once

#include "exec/frameworks/framework.h"
#include "oracle/verdict.h"

#include <stdio.h>

enum { SCRIPT_REPEATS = 100 };

typedef struct {
    const Graph *graph;
    Symptom symptom;
    const Framework *framework;
    const char *device, *eager_device; // "cpu" or "cuda"
    Arena *arena;
    FILE *file;
    json_t *settings;
    const char *versions; // of the target that showed it, or NULL
    const json_t *worst;  // the element that went most wrong, or NULL
} Script;

bool script_crosses_devices(const Script *script);
bool script_has_halves(const Script *script);
// The imports from the standard library, and the environment. A script whose fault ends or hangs
// its process starts itself again here. `setup`, which may be "", comes last and may use `os` and
// `tempfile`.
void script_print_start(const Script *script, const char *setup);
// Before the compiled side runs. An exception that is not the fault ends the script with 125, for
// which `git bisect run` skips a commit.
void script_print_compiling(const Script *script);
// One of `settings`, as Python.
const char *script_value(const Script *script, json_t *value);
// The relative difference that correct rounding explains in this case, up to a gross one. It stays
// below the difference that was seen.
double script_tolerance(const Script *script);
