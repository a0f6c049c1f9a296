// Verdicts and symptoms (docs/verdicts.md). Their names are stored and printed, never their
// numbers.
#pragma once

#include <stdbool.h>

// In the order in which they are listed.
typedef enum {
    VERDICT_MISCOMPILE,
    VERDICT_CRASH,
    VERDICT_EAGER_FAULT,
    VERDICT_UNSTABLE,
    VERDICT_UNEXPLAINED,
    VERDICT_NOISE,
    VERDICT_AGREE,
    VERDICT_INCOMPLETE, // something was left unchecked, so the case is not cleared
    VERDICT_REJECTED,   // eager refused the case, so nothing was compared
    VERDICT_COUNT
} Verdict;

typedef enum {
    SYMPTOM_NONE,
    SYMPTOM_NAN,
    SYMPTOM_INF,
    SYMPTOM_VALUE,
    SYMPTOM_ZERO_SIGN,
    SYMPTOM_SHAPE,
    SYMPTOM_DTYPE,
    SYMPTOM_STRIDE,
    SYMPTOM_ALIAS,
    SYMPTOM_EXCEPTION,
    SYMPTOM_SIGNAL,
    SYMPTOM_TIMEOUT,
    SYMPTOM_NONDETERMINISTIC,
    SYMPTOM_OUT_OF_BOUNDS,
    SYMPTOM_UNWRITTEN,
    SYMPTOM_RACE,
    SYMPTOM_COUNT
} Symptom;

extern const char *const VERDICT_NAMES[VERDICT_COUNT]; // "eager-fault"
extern const char *const SYMPTOM_NAMES[SYMPTOM_COUNT]; // "zero-sign"; "none" for SYMPTOM_NONE

static inline bool verdict_is_divergence(Verdict verdict) { return verdict < VERDICT_NOISE; }
// Which verdict a case gets if its parts have both. A part that is cleared hides none that is not.
bool verdict_outweighs(Verdict a, Verdict b);
// Whether it says that the compiler did nothing wrong.
static inline bool verdict_clears(Verdict verdict) {
    return verdict == VERDICT_AGREE || verdict == VERDICT_NOISE || verdict == VERDICT_UNSTABLE;
}
