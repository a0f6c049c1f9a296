// The CUDA driver and NVRTC, opened at run time, so that the project builds without the toolkit and
// one binary runs with and without a GPU. Libraries stay open until the process ends.
//
// Each row below is X(field, exported symbol, parameters). cuda.h renames some functions, and the
// bare names belong to an obsolete 32-bit interface. A test holds every row and constant against
// the real headers.
#pragma once

#include "ir/base/error.h"

#include <stddef.h>

typedef struct CUctx_st *CudaContext;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;
typedef struct CUstream_st *CudaStream;
typedef struct _nvrtcProgram *NvrtcProgram;
typedef unsigned long long CudaPointer;
// An enum of either library, which has this type. As a status, 0 is success.
typedef unsigned CudaCode;

enum {
    CUDA_ATTRIBUTE_MAJOR = 75,
    CUDA_ATTRIBUTE_MINOR = 76,
    CUDA_MAX_GRID_Y = 65535,
};

// clang-format off
#define CUDA_DRIVER_FUNCTIONS(X) \
    X(init, cuInit, (unsigned)) \
    X(get_version, cuDriverGetVersion, (int *)) \
    X(error_name, cuGetErrorName, (CudaCode, const char **)) \
    X(count_devices, cuDeviceGetCount, (int *)) \
    X(get_device, cuDeviceGet, (int *, int)) \
    X(device_name, cuDeviceGetName, (char *, int, int)) \
    X(device_attribute, cuDeviceGetAttribute, (int *, CudaCode, int)) \
    X(retain_context, cuDevicePrimaryCtxRetain, (CudaContext *, int)) \
    X(release_context, cuDevicePrimaryCtxRelease_v2, (int)) \
    X(set_context, cuCtxSetCurrent, (CudaContext)) \
    X(synchronize, cuCtxSynchronize, (void)) \
    X(load_module, cuModuleLoadData, (CudaModule *, const void *)) \
    X(unload_module, cuModuleUnload, (CudaModule)) \
    X(get_function, cuModuleGetFunction, (CudaFunction *, CudaModule, const char *)) \
    X(allocate, cuMemAlloc_v2, (CudaPointer *, size_t)) \
    X(deallocate, cuMemFree_v2, (CudaPointer)) \
    X(copy_in, cuMemcpyHtoD_v2, (CudaPointer, const void *, size_t)) \
    X(copy_out, cuMemcpyDtoH_v2, (void *, CudaPointer, size_t)) \
    X(launch, cuLaunchKernel, (CudaFunction, unsigned, unsigned, unsigned, unsigned, unsigned, \
                               unsigned, unsigned, CudaStream, void **, void **))

#define NVRTC_FUNCTIONS(X) \
    X(get_version, nvrtcVersion, (int *, int *)) \
    X(architecture_count, nvrtcGetNumSupportedArchs, (int *)) \
    X(architectures, nvrtcGetSupportedArchs, (int *)) \
    X(create, nvrtcCreateProgram, (NvrtcProgram *, const char *, const char *, int, \
                                   const char *const *, const char *const *)) \
    X(destroy, nvrtcDestroyProgram, (NvrtcProgram *)) \
    X(compile, nvrtcCompileProgram, (NvrtcProgram, int, const char *const *)) \
    X(log_size, nvrtcGetProgramLogSize, (NvrtcProgram, size_t *)) \
    X(get_log, nvrtcGetProgramLog, (NvrtcProgram, char *)) \
    X(cubin_size, nvrtcGetCUBINSize, (NvrtcProgram, size_t *)) \
    X(get_cubin, nvrtcGetCUBIN, (NvrtcProgram, char *)) \
    X(ptx_size, nvrtcGetPTXSize, (NvrtcProgram, size_t *)) \
    X(get_ptx, nvrtcGetPTX, (NvrtcProgram, char *))
// clang-format on

#define CUDA_FIELD(field, symbol, parameters) CudaCode(*field) parameters;

typedef struct {
    CUDA_DRIVER_FUNCTIONS(CUDA_FIELD)
    int major, minor; // the newest CUDA that it supports
    int device;       // the first one that CUDA_VISIBLE_DEVICES leaves
} CudaDriver;

typedef struct {
    NVRTC_FUNCTIONS(CUDA_FIELD)
    int major, minor;
} Nvrtc;

// NULL, with the reason and the fix, unless the driver starts and has a GPU. A process that has
// called this must not fork a child that uses CUDA.
const CudaDriver *cuda_driver(Error *error);
// How many GPUs the driver can use. It asks in a child process, so this one stays free to fork.
int cuda_device_count(void);
// Whether a driver call succeeded. If not, the message is "cannot WHAT: ERROR_NAME".
bool cuda_check(const CudaDriver *driver, CudaCode code, const char *what, Error *error);

// The newest NVRTC whose code a driver of that major version loads; any, for 0. Needs no GPU.
bool nvrtc_open(Nvrtc *nvrtc, int driver_major, Error *error);
// Compiles the prelude and `source` for a compute capability (90 for 9.0). Gives an image for
// load_module, which the caller frees, or NULL with the compiler's message.
char *nvrtc_compile(const Nvrtc *nvrtc, const char *source, int capability, Error *error);
// The same, but gives PTX text that says which line of `source` each instruction is from.
char *nvrtc_compile_to_ptx(const Nvrtc *nvrtc, const char *source, int capability, Error *error);
