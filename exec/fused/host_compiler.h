// Runs the C compiler that $CC names (`cc` if it is not set). Nothing is left on disk, and no
// process outlives the call.
#pragma once

#include "ir/base/error.h"

// Builds the prelude and `source` into a shared library. Gives the descriptor of a file in memory
// that holds it, which the caller closes, or -1 with the compiler's message.
int host_compile(const char *source, Error *error);
// A SIGKILL comes from outside, as when memory is short, and says nothing of the source.
bool host_compiler_was_killed(const Error *failure);

typedef struct {
    char text[128];
} CompilerVersion;
// The first line of `$CC --version`.
CompilerVersion host_compiler_version(void);
