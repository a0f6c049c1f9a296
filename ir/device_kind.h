// Where a target's compiled side runs, as the suffix of its name says.
#pragma once

#include <stdbool.h>

typedef enum { DEVICE_ANY, DEVICE_CUDA, DEVICE_CPU, DEVICE_PTX, DEVICE_KIND_COUNT } DeviceKind;

extern const char *const DEVICE_NAMES[DEVICE_KIND_COUNT]; // "any", "cuda", ...

// Whether the part before the colon is that.
bool target_is_named(const char *target, const char *name);
// Of a name such as "torch:ptx". DEVICE_ANY without a suffix, and DEVICE_KIND_COUNT for an unknown
// one.
DeviceKind device_of_target(const char *target);
// The emulator runs the same kernels as a GPU.
static inline bool device_runs_gpu_code(DeviceKind device) {
    return device == DEVICE_CUDA || device == DEVICE_PTX;
}

typedef struct {
    char text[128];
} TargetName;

// The target that an emulated one stands for, whose findings are its own too. Any other name is
// kept.
TargetName target_on_hardware(const char *target);
