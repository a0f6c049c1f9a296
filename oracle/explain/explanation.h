// An explanation, as words and nodes. oracle/explain.h makes one.
#pragma once

// One element, spelled for people.
typedef struct {
    const char *tensor; // the node's name
    const char *index;  // "[0, 3]"
    const char *eager, *fused;
    const char *reference; // computed in long double, or the band's f64 run; "" if there is none
    const char *envelope;  // "[0.99999994, 1.0000001] or nan"; "" if there is none
} ElementReport;

enum { MAX_REPORTED_ELEMENTS = 4 };

typedef struct {
    // Both count only the elements that the worst one is computed from, and both may be NO_NODE.
    // Without probes, an unstable case gets for both the first op whose envelope is loose.
    int origin; // the first node in which the sides differ, or a fault shows; or NO_NODE
    // The first in which they differ grossly, which may be the origin. After a cancellation, it is
    // the op that then magnifies the difference most, if there is one.
    int amplifier;
    const char *nearer; // "eager", "fused" or "neither": to the reference, at the worst element
    // How an unstable difference grows (else ""), in a few fixed words: "overflow", "underflow",
    // "cancellation", "division by a value near zero", "rounding residue", "threshold", "tie",
    // "open result", ...
    const char *mechanism;
    const char *headline; // "nan, eager gives 9": the fused side first
    const char *summary;  // one to three plain sentences
    int element_count;
    ElementReport elements[MAX_REPORTED_ELEMENTS]; // the worst first
} Explanation;
