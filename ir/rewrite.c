#include "ir/rewrite.h"

#include <string.h>

const char *const REWRITE_NAMES[REWRITE_COUNT] = {
    [REWRITE_FUSION] = "fusion",
    [REWRITE_FMA] = "fma",
    [REWRITE_WIDE] = "wide",
    [REWRITE_SPLIT_REDUCTIONS] = "split-reductions",
    [REWRITE_WELFORD] = "welford",
    [REWRITE_NORM_FOLDING] = "norm-folding",
    [REWRITE_RECIPROCAL] = "reciprocal",
    [REWRITE_TF32] = "tf32",
    [REWRITE_ALGEBRA] = "algebra",
    [REWRITE_FAST_MATH] = "fast-math",
    [REWRITE_FRAMEWORK] = "framework",
    [REWRITE_FLUSH] = "flush",
    [REWRITE_APPROXIMATE] = "approximate",
    [REWRITE_IDENTITIES] = "identities",
    [REWRITE_XLA_FUNCTIONS] = "xla-functions",
    [REWRITE_TF32_PRODUCTS] = "tf32-products",
    [REWRITE_FLUSH_BF16_PRODUCTS] = "flush-bf16-products",
    [REWRITE_FLUSH_F32] = "flush-f32",
    [REWRITE_FLUSH_ATOMICS] = "flush-atomics",
    [REWRITE_FAST_CONVOLUTIONS] = "fast-convolutions",
    [REWRITE_OWN_ALGORITHM] = "own-algorithm",
    [REWRITE_ONNX] = "onnx",
    [REWRITE_MOVED_SCALES] = "moved-scales",
    [REWRITE_OWN_DERIVATIVES] = "own-derivatives",
    [REWRITE_NEVER] = "never",
};

bool rewrite_find(const char *name, Rewrite *rewrite) {
    for (int i = 0; i < REWRITE_COUNT; i++) {
        if (strcmp(name, REWRITE_NAMES[i]) == 0) {
            *rewrite = (Rewrite)i;
            return true;
        }
    }
    return false;
}
