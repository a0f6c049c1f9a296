// Marks a function whose loops are worth compiling once for each width of vectors. The loader then
// picks the version for this processor. All give the same values, as nothing is contracted.
#pragma once

// GCC names these levels since release 12. Otherwise the loops get the baseline's vectors.
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__clang__)
#define MULTIVERSIONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define MULTIVERSIONED
#endif

// For what such a loop calls: a call that stays would keep it scalar.
#define IN_LOOP __attribute__((always_inline)) static inline
