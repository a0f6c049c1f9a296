// A setting to try when looking for the cause of a divergence.
#pragma once

#include "ir/graph.h"

typedef struct {
    Setting setting;
    const char *cause;
    // A stage is the cause if the divergence still shows with it (a backend that stops early).
    // Any other suspect is the cause if the divergence is gone with it.
    bool is_stage;
    bool is_one_fault; // whatever it causes, in whichever op
} Suspect;

enum { MAX_SUSPECTS = 128 };
