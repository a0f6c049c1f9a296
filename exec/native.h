// The native target: the built-in eager executor against the built-in fuser.
#pragma once

#include "exec/fused/fused.h"
#include "exec/target.h"

typedef struct {
    DeviceKind device;
    const char *passes;  // as --passes spells them, or NULL
    SourceFilter filter; // zero outside tests
} NativeOptions;

Target *native_target_open(const NativeOptions *options, Error *error);
