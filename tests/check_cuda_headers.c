// Holds exec/fused/cuda_api.h against the toolkit's own headers.
#include "exec/fused/cuda_api.h"

#include <stdio.h>
#include <string.h>

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>

#define CHECK_PROTOTYPE(field, symbol, parameters)                                                 \
    _Static_assert(_Generic(&symbol, CudaCode(*) parameters : 1, default : 0), #symbol);
CUDA_DRIVER_FUNCTIONS(CHECK_PROTOTYPE)
NVRTC_FUNCTIONS(CHECK_PROTOTYPE)

_Static_assert((int)CUDA_ATTRIBUTE_MAJOR == (int)CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
               "major");
_Static_assert((int)CUDA_ATTRIBUTE_MINOR == (int)CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
               "minor");
_Static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0, "success");

// A symbol that the header renames is the obsolete one.
#define EXPANDED(symbol) #symbol
#define CHECK_NAME(field, symbol, parameters) renamed += strcmp(#symbol, EXPANDED(symbol)) != 0;

int main(void) {
    int renamed = 0;
    CUDA_DRIVER_FUNCTIONS(CHECK_NAME)
    NVRTC_FUNCTIONS(CHECK_NAME)
    return renamed;
}
#else
int main(void) {
    enum { SKIPPED = 77 };
    puts("skipped: the CUDA toolkit's headers are not installed");
    return SKIPPED;
}
#endif
