// Stands in for libcuda.so.1, so that the code that drives a GPU runs in every test run. It refuses
// what the real driver documents as wrong: a call without a context, a launch beyond the limits, a
// copy outside an allocation. It shows nothing about NVIDIA's compiler or hardware.
#include "exec/fused/cuda_api.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DECLARE(field, symbol, parameters) CudaCode symbol parameters;
CUDA_DRIVER_FUNCTIONS(DECLARE)

extern const char EMBEDDED_EMULATED_THREADS_CUH[];

enum {
    INVALID_VALUE = 1,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719
};

typedef int Launch(void *kernel, unsigned blocks, unsigned sets, unsigned size, void **arguments);

static int contexts, modules;
static CudaContext current;
static CudaCode fault;
static char *memory;
static size_t memory_size;
static Launch *launch; // of the module that was last asked for a function

static CudaCode status(void) { return contexts > 0 && current ? fault : INVALID_CONTEXT; }

CudaCode cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }

CudaCode cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

CudaCode cuGetErrorName(CudaCode code, const char **name) {
    *name = code == LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED" : NULL;
    return *name ? 0 : INVALID_VALUE;
}

CudaCode cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

CudaCode cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "emulated GPU");
    return 0;
}

CudaCode cuDeviceGetAttribute(int *value, CudaCode attribute, int device) {
    *value = attribute == CUDA_ATTRIBUTE_MAJOR ? 9 : 0;
    return 0;
}

CudaCode cuDevicePrimaryCtxRetain(CudaContext *context, int device) {
    *context = (CudaContext)&contexts;
    contexts++;
    return 0;
}

CudaCode cuDevicePrimaryCtxRelease_v2(int device) {
    if (--contexts == 0 && (modules > 0 || memory)) {
        fputs("emulated driver: a module or an allocation was never released\n", stderr);
        abort();
    }
    return 0;
}

CudaCode cuCtxSetCurrent(CudaContext context) {
    current = context;
    return 0;
}

CudaCode cuCtxSynchronize(void) { return status(); }

CudaCode cuModuleLoadData(CudaModule *module, const void *image) {
    if (status())
        return status();
    char path[] = "/tmp/unfuse-emulated-XXXXXX";
    close(mkstemp(path));
    char command[256];
    snprintf(command, sizeof command,
             "cc -x c -w -ffp-contract=off -fno-builtin -shared -fPIC -o %s - -lm", path);
    FILE *compiler = popen(command, "w");
    fprintf(compiler, "%s%s", EMBEDDED_EMULATED_THREADS_CUH, (const char *)image);
    *module = pclose(compiler) == 0 ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    modules += *module != NULL;
    return *module ? 0 : INVALID_IMAGE;
}

CudaCode cuModuleUnload(CudaModule module) {
    dlclose(module);
    modules--;
    return status();
}

CudaCode cuModuleGetFunction(CudaFunction *function, CudaModule module, const char *name) {
    if (!module)
        return INVALID_VALUE;
    launch = (Launch *)dlsym(module, "emulated_launch");
    *function = dlsym(module, name);
    return *function ? status() : NOT_FOUND;
}

CudaCode cuMemAlloc_v2(CudaPointer *pointer, size_t size) {
    if (status() || size == 0 || memory)
        return INVALID_VALUE;
    memory = malloc(memory_size = size);
    *pointer = (uintptr_t)memory;
    return 0;
}

CudaCode cuMemFree_v2(CudaPointer pointer) {
    if (pointer != (uintptr_t)memory)
        return INVALID_VALUE;
    free(memory);
    memory = NULL;
    return status();
}

static CudaCode copy(void *to, const void *from, CudaPointer pointer, size_t size) {
    if (pointer != (uintptr_t)memory || size > memory_size)
        return INVALID_VALUE;
    memcpy(to, from, size);
    return status();
}

CudaCode cuMemcpyHtoD_v2(CudaPointer to, const void *from, size_t size) {
    return copy(memory, from, to, size);
}

CudaCode cuMemcpyDtoH_v2(void *to, CudaPointer from, size_t size) {
    return copy(to, memory, from, size);
}

// As on a GPU, a fault shows only in the calls that follow.
CudaCode cuLaunchKernel(CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CudaStream stream, void **arguments, void **extra) {
    if (status())
        return status();
    if (grid_x < 1 || grid_x > INT32_MAX || grid_y < 1 || grid_y > 65535 || grid_z != 1 ||
        block_x < 1 || block_x > 1024 || block_y != 1 || block_z != 1 || extra)
        return INVALID_VALUE;
    if (launch(function, grid_x, grid_y, block_x, arguments))
        fault = LAUNCH_FAILED;
    return 0;
}
