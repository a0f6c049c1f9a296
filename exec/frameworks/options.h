// What the command line's options mean for a framework.
#pragma once

#include "exec/frameworks/framework.h"
#include "exec/target.h"

// Gives the target the settings that the options stand for.
bool options_to_settings(const TargetOptions *options, const Framework *framework, Target *target,
                         Arena *arena, Error *error);
// --python, else the framework's own variable, else UNFUSE_PYTHON, else python3.
const char *options_interpreter(const TargetOptions *options, const Framework *framework);
// False for a --worker too.
bool options_use_usual_backend(const TargetOptions *options, const Framework *framework);
bool options_cross_devices(const TargetOptions *options);
