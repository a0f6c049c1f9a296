// Decides what a difference between two results means.
//
// Make one judge for each graph: it keeps its buffers from case to case. Envelopes are computed
// only for the observations in which the two sides differ.
//
// For a large graph (graph_is_large) they are computed for the worst differences only, taken from
// all over each tensor. In a deep one even one element depends on too much. Its envelope would be
// too wide to rule anything out, so the difference stays undecided until each op has been
// checked alone: see analysis/op_by_op.h.
#pragma once

#include "ir/result.h"
#include "oracle/verdict.h"

typedef struct Judge Judge;

typedef struct {
    const void *set; // the input set that both sides ran
    const Result *eager, *fused;
    // The runs of Target.band, once a judgement has asked for them.
    const Result *band;
    int band_count;
    // For each observation, NULL or a byte for each element that is nonzero where a known fault
    // already accounts for it. The array itself may be NULL.
    const uint8_t *const *excused;
    // Leaves out strides and aliasing, once a known fault accounts for them.
    bool values_only;
    // Each op has been seen to do right with the operands that it gets. That accounts for the
    // differences of a large graph which no envelope reaches, except in gradients.
    bool ops_are_checked;
} Case;

// The most serious difference of a case. Within a verdict, stride and zero-sign come last.
typedef struct {
    Verdict verdict;
    Symptom symptom;
    int observation;       // where it is, or -1
    int64_t element;       // the worst one, in row-major order, or -1
    int64_t count;         // elements of the case with this verdict
    const char *unchecked; // if a slight difference makes it incomplete, why; else NULL
    // Values without an envelope differ. Until the case is judged again with a band, it is
    // unexplained or incomplete.
    bool needs_band;
    bool from_band;     // the verdict rests on a band, which is weaker evidence than an envelope
    bool is_unbounded;  // the element depends on too much to be given an envelope
    bool eager_outside; // of an envelope that was computed: a measure of our own model
} Judgement;

// How much the envelopes of a case decide. Counts output elements of floating dtypes.
typedef struct {
    int64_t elements;
    int64_t nan, finite; // as eager gave them
    int64_t tight; // finite, and the envelope is within 5% of the value and admits no NaN or Inf
} Tightness;

Judge *judge_new(const Graph *graph, Rewrites profile, Arena *arena);
Judge *judge_new_for_sides(const Graph *graph, Profiles profiles, Arena *arena);
// Makes it judge as it would a large graph, which is quicker.
void judge_take_samples(Judge *judge);
Judgement judge_case(Judge *judge, const Case *test);
// Judges the fused result and each of its alternatives, and leaves the worst in the case.
Judgement judge_worst_result(Judge *judge, Case *test);
// Why a case has the verdict rejected.
const char *judge_refusal(Judge *judge, const Case *test, Arena *arena);
// Computes the envelope of every modelled output, and adds to `tightness`. Gives false if eager is
// outside one. A large graph adds nothing.
bool judge_measure(Judge *judge, const Case *test, Tightness *tightness);

// A case that is ill-conditioned rather than wrong, as its envelopes alone show it. It needs no
// compile, so a campaign uses it to tell repeats from new cases. Either node may be NO_NODE.
typedef struct {
    int loose;     // the first op whose envelope admits grossly different results
    int magnifier; // one that widens an earlier op's envelope many times over; may be the same
} UnstableSignature;

// Among the ops that the given element depends on.
UnstableSignature explain_signature(Judge *judge, const Case *test, int observation,
                                    int64_t element);
