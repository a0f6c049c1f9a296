// Runs a Python module that judges a user's own code, and prints the results that it sends.
#pragma once

#include "cli/cli.h"

typedef struct {
    const char *path;
    char *const *arguments;
    int argument_count;
    const char *target, *python; // either may be NULL
    bool json;
} ScriptOptions;

bool script_check_file(const char *path, Error *error);
// A usage error, unless the target is a framework's.
void script_check_target(const char *target, struct argp_state *state);
// Takes over `request`, which holds the module's own options. Gives the exit status.
int script_run_and_print(const char *module, const ScriptOptions *options, json_t *request);
