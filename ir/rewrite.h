// The ways in which an implementation may depart from op-by-op arithmetic. A set of them is both
// what the built-in fuser applies (its passes) and what the oracle admits (a target's profile).
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    // Passes of the built-in fuser. Every envelope admits the first five.
    REWRITE_FUSION,
    REWRITE_FMA,
    REWRITE_WIDE,
    REWRITE_SPLIT_REDUCTIONS,
    REWRITE_WELFORD,
    REWRITE_NORM_FOLDING,
    REWRITE_RECIPROCAL,
    REWRITE_TF32,
    REWRITE_ALGEBRA,
    REWRITE_FAST_MATH,
    PASS_COUNT,
    // What only other implementations do.
    REWRITE_FRAMEWORK = PASS_COUNT, // another usual algorithm for the same op
    REWRITE_FLUSH,                  // subnormal operands and results may count as zero
    REWRITE_APPROXIMATE,            // a GPU's approximate division, square root and exp
    REWRITE_IDENTITIES,             // ops regrouped or cancelled, by the laws of real numbers
    REWRITE_XLA_FUNCTIONS,          // XLA's own exp, tanh and so on, with their larger errors
    REWRITE_TF32_PRODUCTS,          // TF32 in matrix products too
    REWRITE_FLUSH_BF16_PRODUCTS,    // REWRITE_FLUSH within a bf16 convolution or matrix product
    REWRITE_FLUSH_F32,              // REWRITE_FLUSH in all that is computed in f32
    REWRITE_FLUSH_ATOMICS,          // REWRITE_FLUSH within an f32 scatter that adds
    REWRITE_FAST_CONVOLUTIONS,      // by Winograd's method or by FFT
    REWRITE_OWN_ALGORITHM,          // not the graph's ops, but a kernel written to stand for them
    REWRITE_ONNX,            // what ONNX leaves open, and the errors of the functions in MLAS
    REWRITE_MOVED_SCALES,    // a factor or a bias moved into or out of a contraction
    REWRITE_OWN_DERIVATIVES, // by other formulas than PyTorch's, so an envelope cannot convict
    REWRITE_NEVER,           // in no profile: marks a value without changing it
    REWRITE_COUNT
} Rewrite;

typedef uint32_t Rewrites;
#define REWRITE_BIT(rewrite) (1U << (rewrite))
enum {
    DEFAULT_PASSES = REWRITE_BIT(REWRITE_ALGEBRA) - 1,
    ALL_FLUSHING = REWRITE_BIT(REWRITE_FLUSH) | REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS) |
                   REWRITE_BIT(REWRITE_FLUSH_F32) | REWRITE_BIT(REWRITE_FLUSH_ATOMICS),
};

// What each side of a target may do.
typedef struct {
    Rewrites eager, fused;
} Profiles;

static inline Profiles profiles_alike(Rewrites rewrites) { return (Profiles){rewrites, rewrites}; }

// As --passes spells them: "fma", "split-reductions".
extern const char *const REWRITE_NAMES[REWRITE_COUNT];
bool rewrite_find(const char *name, Rewrite *rewrite);
