// What the command line's options mean for a framework.
#pragma once

#include "exec/target.h"

// Gives the target, whose dialect is set, the settings that the options stand for.
bool options_to_settings(const TargetOptions *options, Target *target, Arena *arena, Error *error);
// Whether a --option is for that framework. One with no prefix is taken for Inductor's.
bool option_belongs_to(const char *option, Dialect dialect);
// --python, else UNFUSE_PYTHON_JAX or UNFUSE_PYTHON_TF, else UNFUSE_PYTHON, else python3.
const char *options_interpreter(const TargetOptions *options, Dialect dialect);
bool options_use_inductor(const TargetOptions *options, Dialect dialect);
bool options_cross_devices(const TargetOptions *options);
