// Stands in for NVRTC beside the emulated driver: the "image" of a program is its source.
#include "exec/fused/cuda_api.h"

#include <stdlib.h>
#include <string.h>

#define DECLARE(field, symbol, parameters) CudaCode symbol parameters;
NVRTC_FUNCTIONS(DECLARE)

CudaCode nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 0;
    return 0;
}

CudaCode nvrtcGetNumSupportedArchs(int *count) {
    *count = 1;
    return 0;
}

CudaCode nvrtcGetSupportedArchs(int *architectures) {
    architectures[0] = 90;
    return 0;
}

CudaCode nvrtcCreateProgram(NvrtcProgram *program, const char *source, const char *name, int count,
                            const char *const *headers, const char *const *names) {
    *program = (NvrtcProgram)strdup(source);
    return 0;
}

CudaCode nvrtcDestroyProgram(NvrtcProgram *program) {
    free(*program);
    return 0;
}

// The driver compiles it as C, which has no linkage specifications.
CudaCode nvrtcCompileProgram(NvrtcProgram program, int count, const char *const *options) {
    static const char LINKAGE[] = "extern \"C\"";
    memset(strstr((char *)program, LINKAGE), ' ', sizeof LINKAGE - 1);
    return 0;
}

CudaCode nvrtcGetCUBINSize(NvrtcProgram program, size_t *size) {
    *size = strlen((char *)program) + 1;
    return 0;
}

CudaCode nvrtcGetCUBIN(NvrtcProgram program, char *image) {
    memcpy(image, program, strlen((char *)program) + 1);
    return 0;
}

CudaCode nvrtcGetPTXSize(NvrtcProgram program, size_t *size) { return 1; }
CudaCode nvrtcGetPTX(NvrtcProgram program, char *text) { return 1; }
CudaCode nvrtcGetProgramLogSize(NvrtcProgram program, size_t *size) { return 1; }
CudaCode nvrtcGetProgramLog(NvrtcProgram program, char *text) { return 1; }
