#include "exec/frameworks/profile.h"

static Rewrites library_profile(Dialect dialect, bool on_gpu) {
    Rewrites profile = DEFAULT_PASSES | REWRITE_BIT(REWRITE_FRAMEWORK);
    if (dialect != DIALECT_TORCH)
        profile |= REWRITE_BIT(REWRITE_FLUSH) | REWRITE_BIT(REWRITE_ALGEBRA) |
                   REWRITE_BIT(REWRITE_IDENTITIES) | REWRITE_BIT(REWRITE_XLA_FUNCTIONS) |
                   REWRITE_BIT(REWRITE_TF32_PRODUCTS);
    // TensorFlow's CPU kernels come from Eigen, which approximates reciprocals and square roots.
    if (on_gpu || dialect == DIALECT_TF)
        profile |= REWRITE_BIT(REWRITE_APPROXIMATE);
    // By the PTX ISA, an atomic addition of f32 values flushes subnormals. cuDNN picks its
    // algorithm by the sizes and the layout.
    if (on_gpu)
        return profile | REWRITE_BIT(REWRITE_FLUSH_ATOMICS) |
               REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS);
    // The bf16 instructions of AVX-512 and AMX, which oneDNN uses, take subnormals for zero. Not
    // asking which processor this is lets the machines of a cluster agree on a verdict.
    profile |= REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS);
    return profile & ~(REWRITE_BIT(REWRITE_TF32) | REWRITE_BIT(REWRITE_TF32_PRODUCTS));
}

Profiles framework_profiles(Dialect dialect, DeviceKind device) {
    bool on_gpu = device_runs_gpu_code(device);
    Profiles profiles = {library_profile(dialect, device == DEVICE_CUDA),
                         library_profile(dialect, on_gpu)};
    // Triton links libdevice with subnormals flushed (its option `enable_reflect_ftz`), and
    // Inductor calls libdevice even for some products and sums.
    if (on_gpu && dialect == DIALECT_TORCH)
        profiles.fused |= REWRITE_BIT(REWRITE_FLUSH_F32);
    // The compiled side calls the same libraries as eager, which under emulation are the CPU's.
    if (device == DEVICE_PTX)
        profiles.fused &= ~REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS);
    profiles.fused |= profiles.eager;
    return profiles;
}
