// Where kernels are compiled and run: this machine's processor, a GPU, or the emulator.
#pragma once

#include "exec/fused/plan.h"
#include "ir/device_kind.h"
#include "ir/result.h"

typedef struct Module Module;

typedef struct Device Device;
struct Device {
    const char *name, *versions;
    DeviceKind kind;
    size_t chunk_size; // about how many bytes of frames to run at once
    int max_sets;      // the most that one run may have
    bool lost;         // after a fault, this process can run nothing more on it
    RunStatus fault;   // that ended the last run, if the process has outlived it

    // The source does not include the prelude. NULL with the compiler's message.
    Module *(*compile)(Device *self, const char *source, Error *error);
    // Runs a plan's kernels on `count` frames in host memory, and leaves the results there.
    // If it fails because a kernel faulted, it sets `lost` or `fault`.
    bool (*run)(Device *self, Module *module, const Plan *plan, char *frames, int count,
                Error *error);
    void (*unload)(Device *self, Module *module);
    void (*close)(Device *self);
};

// Each proves that it can compile before it returns. On failure the message names the fix.
Device *host_device_open(Error *error);
Device *cuda_device_open(Error *error);
Device *emulated_device_open(Error *error);

// Compiles and drops a trivial kernel, to tell a broken compiler from a source that it refuses.
static inline bool device_can_compile(Device *device, Error *error) {
    Module *module = device->compile(
        device, "KERNEL(probe) { BUFFER(f32, 0)[0] = expf(BUFFER(f32, 0)[1]); }\n", error);
    if (module)
        device->unload(device, module);
    return module != NULL;
}
