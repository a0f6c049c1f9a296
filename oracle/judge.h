// Decides what a difference between two results means.
//
//     Judge *judge = judge_new(graph, (Profiles){eager_rewrites, fused_rewrites}, arena);
//     Judgement judgement = judge_case(judge, &(Case){set, &eager, &fused});
//
// Make one judge for each graph: it keeps its buffers from case to case. Envelopes are computed
// only for the observations in which the two sides differ.
//
// For a large graph (graph_is_large) they are computed for the worst differences only, taken from
// all over each tensor. In a deep one even one element depends on too much. Its envelope would be
// too wide to rule anything out, so the difference stays undecided until each op has been
// checked alone: see `ops_are_checked`.
#pragma once

#include "oracle/case.h"

typedef struct Judge Judge;

// How much the envelopes of a case decide. Counts output elements of floating dtypes.
typedef struct {
    int64_t elements;
    int64_t nan, finite; // as eager gave them
    int64_t tight; // finite, and the envelope is within 5% of the value and admits no NaN or Inf
} Tightness;

// The fused side may also do all that eager may, since compiled code can call eager's kernels.
Judge *judge_new(const Graph *graph, Profiles profiles, Arena *arena);
// Makes it judge as it would a large graph, which is quicker.
void judge_take_samples(Judge *judge);
Judgement judge_case(Judge *judge, const Case *test);
// judge_case for the fused result and each of its alternatives. Leaves the worst in the case.
Judgement judge_worst_result(Judge *judge, Case *test);
// Why a case has the verdict rejected.
const char *judge_refusal(Judge *judge, const Case *test, Arena *arena);
// Computes the envelope of every modelled output, and adds to `tightness`. Gives false if eager is
// outside one. A large graph adds nothing.
bool judge_measure(Judge *judge, const Case *test, Tightness *tightness);
