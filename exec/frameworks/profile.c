#include "exec/frameworks/profile.h"

Rewrites framework_profile(Dialect dialect, bool on_cuda) {
    Rewrites profile = DEFAULT_PASSES | REWRITE_BIT(REWRITE_FRAMEWORK);
    if (dialect != DIALECT_TORCH)
        profile |= REWRITE_BIT(REWRITE_FLUSH) | REWRITE_BIT(REWRITE_ALGEBRA) |
                   REWRITE_BIT(REWRITE_IDENTITIES) | REWRITE_BIT(REWRITE_XLA_FUNCTIONS) |
                   REWRITE_BIT(REWRITE_TF32_PRODUCTS);
    // TensorFlow's CPU kernels come from Eigen, which approximates reciprocals and square roots.
    if (on_cuda || dialect == DIALECT_TF)
        profile |= REWRITE_BIT(REWRITE_APPROXIMATE);
    // The bf16 instructions of AVX-512 and AMX, which oneDNN uses, take subnormals for zero. Not
    // asking which processor this is lets the machines of a cluster agree on a verdict.
    if (!on_cuda)
        profile |= REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS);
    if (!on_cuda)
        profile &= ~(REWRITE_BIT(REWRITE_TF32) | REWRITE_BIT(REWRITE_TF32_PRODUCTS));
    return profile;
}
