// The frameworks that this build knows.
#pragma once

#include "exec/frameworks/framework.h"

// Ends with NULL.
extern const Framework *const FRAMEWORKS[];
// The one that gives ops their meaning. A --worker gets its source text and profile, and a finding
// of any target that is no framework is exported for it.
#define REFERENCE_FRAMEWORK (FRAMEWORKS[0])

// By a target's name, with or without its device. NULL if it names none.
const Framework *framework_find(const char *target);
// For a user's file: the target's, else the one whose model it is, else the reference.
const Framework *framework_for_file(const char *target, const char *path);
// For messages: "torch, jax or tf".
const char *framework_names(Arena *arena);
// The longest prefix of any framework that a --option starts with.
const OptionPrefix *framework_option_prefix(const char *option);
bool framework_takes_option(const Framework *framework, const char *option);
