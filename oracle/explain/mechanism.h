// Names the way in which an op turns a rounding difference into a gross one. It reads the envelopes
// of the op's steps, at the elements that the diverging one is computed from.
#pragma once

#include "oracle/explain/trace.h"

// Where several apply, the earlier one says more.
typedef enum {
    MECHANISM_OVERFLOW,
    MECHANISM_OPEN_RESULT,
    MECHANISM_UNDERFLOW,
    MECHANISM_DIVISION,
    MECHANISM_DOMAIN_EDGE,
    MECHANISM_THRESHOLD,
    MECHANISM_TIE,
    MECHANISM_INFINITE_OPERAND,
    MECHANISM_RESIDUE,
    MECHANISM_CANCELLATION,
    MECHANISM_ZERO_SIGN,
    MECHANISM_STEEP,
    MECHANISM_ALGORITHM,
    MECHANISM_ROUNDING, // none of the above
    MECHANISM_COUNT
} Mechanism;

typedef struct {
    const char *name;   // "cancellation"
    const char *clause; // what follows "where": "nearly equal values cancel"
} MechanismWords;

extern const MechanismWords MECHANISM_WORDS[MECHANISM_COUNT];

// `trace` holds uncertain elements only. `reference` is what long_double_evaluate gave, or NULL.
Mechanism mechanism_of(Judge *judge, const Trace *trace, int node, long double *const *reference);
