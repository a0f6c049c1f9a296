// What the oracle is given, and what it answers.
#pragma once

#include "ir/result.h"
#include "oracle/verdict.h"

// Two results of one graph. Nothing here says what ran them.
typedef struct {
    const void *set; // the input set that both sides ran, or NULL for the graph's own values
    const Result *eager, *fused;
    // The float64 runs (oracle/judge/float64_band.h), once a judgement has asked for them.
    const Result *band;
    int band_count;
    // For each observation, NULL or a byte for each element that is nonzero where a known fault
    // already accounts for it. The array itself may be NULL.
    const uint8_t *const *excused;
    // Leaves out strides and aliasing, once a known fault accounts for them.
    bool values_only;
    // Each op has been seen to do right with the operands that it gets. That accounts for the
    // differences of a large graph which no envelope reaches.
    bool ops_are_checked;
} Case;

// The most serious difference of a case. Within a verdict, stride and zero-sign come last.
typedef struct {
    Verdict verdict;
    Symptom symptom;
    int observation; // where it is, or -1
    int64_t element; // the worst one, in row-major order, or -1
    int64_t count;   // elements of the case with this verdict
    // By what share of its size a finite value of the fused side misses its envelope; else 0.
    double excess;
    const char *unchecked; // if a slight difference makes it incomplete, why; else NULL
    // Values without an envelope differ. Until the case is judged again with a band, it is
    // unexplained or incomplete.
    bool needs_band;
    bool from_band;        // the verdict rests on a band, which is weaker evidence than an envelope
    bool band_holds_fused; // at that element, whether or not eager can be blamed
    bool is_unbounded;     // the element depends on too much to be given an envelope
    bool eager_outside;    // of an envelope that was computed: a measure of our own model
} Judgement;

// What both sides give for one node when the graph is cut off there (graph_prefix). Cutting keeps
// the fusion of everything before the node, which returning every intermediate would not.
typedef struct {
    const Observed *eager, *fused; // NULL where it was not run, or failed
} Probe;
