// Opens the target that the command line names.
#pragma once

#include "exec/target.h"

// Checks all that can be checked up front. On failure the message names the fix.
Target *target_open(const TargetOptions *options, Error *error);
// Of options that were given for several targets, those that concern one.
TargetOptions target_options_for(const TargetOptions *options, const char *target, Arena *arena);
