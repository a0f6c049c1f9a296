#include "exec/frameworks/framework.h"

#include "exec/frameworks/settings.h"

const char *framework_backend(const Framework *framework, const Graph *graph) {
    return settings_value(graph, framework->usual_backend.key, framework->usual_backend.value);
}

static Rewrites library_profile(const Framework *framework, bool on_gpu) {
    Rewrites profile = DEFAULT_PASSES | REWRITE_BIT(REWRITE_FRAMEWORK) | framework->rewrites;
    // By the PTX ISA, an atomic addition of f32 values flushes subnormals. cuDNN picks its
    // algorithm by the sizes and the layout.
    if (on_gpu)
        return profile | REWRITE_BIT(REWRITE_APPROXIMATE) | REWRITE_BIT(REWRITE_FLUSH_ATOMICS) |
               REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS);
    // The bf16 instructions of AVX-512 and AMX, which oneDNN uses, take subnormals for zero. Not
    // asking which processor this is lets the machines of a cluster agree on a verdict.
    profile |= REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS);
    return profile & ~(REWRITE_BIT(REWRITE_TF32) | REWRITE_BIT(REWRITE_TF32_PRODUCTS));
}

Profiles framework_profiles(const Framework *framework, DeviceKind device) {
    bool on_gpu = device_runs_gpu_code(device);
    Profiles profiles = {library_profile(framework, device == DEVICE_CUDA),
                         library_profile(framework, on_gpu)};
    if (on_gpu)
        profiles.fused |= framework->gpu_kernel_rewrites;
    // The compiled side calls the same libraries as eager, which under emulation are the CPU's.
    if (device == DEVICE_PTX)
        profiles.fused &= ~REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS);
    profiles.fused |= profiles.eager;
    return profiles;
}
