// A diverging case that no known fault accounts for, and that has not been reduced.
#pragma once

#include "analysis/failure.h"

// How much a fault's case promises.
typedef enum {
    MERIT_WEAK,    // a slight difference, or one that only a band judges on extreme inputs
    MERIT_EXTREME, // a plain difference on extreme inputs
    MERIT_ORDINARY,
} Merit;

typedef struct {
    const Graph *graph; // with the values that diverge
    Failure failure;

    Merit merit;
    int64_t repeats; // other cases that it stands for
    int64_t lean;    // summed over those: see Failure
    bool is_sample;  // a known fault accounts for it, but a second may hide behind that one
    // The graphs that it was compiled with, in case it fails only in their company.
    const Graph *const *company;
    int company_count;
} PendingCase;

Merit merit_of(const Graph *graph, const Failure *failure);
