// What the files of the judge share. Nothing outside oracle/ includes this.
#pragma once

#include "ir/evaluate.h"
#include "oracle/difference.h"
#include "oracle/envelope/propagate.h"
#include "oracle/judge.h"

struct Judge {
    const Graph *graph;
    Arena *arena;
    Rewrites profile;       // of `propagation`: what either side may do
    Rewrites eager_profile; // a part of it
    Propagation *propagation;
    bool samples;           // bounds only some elements, through their cones
    bool *has_16_bits;      // for each step: it, or one that it depends on, was rounded to 16 bits
    bool has_domains;       // some STEP_REQUIRE depends on the inputs, and none on an opaque step
    Evaluation *evaluation; // to check those; made when it is first needed
};

// For the input set that the judge is bound to.
Propagation *judge_eager_propagation(const Judge *judge);
// Whether a result has the dtype and shape that the graph predicts, so that envelopes apply to it.
bool judge_is_modelled(const Judge *judge, Ref ref, const Observed *observed);
// A compiled backward pass feeds zeros into the other outputs that are differentiated, and zero
// times Inf is NaN where eager computes nothing. Says whether that may reach this observation.
bool judge_may_add_nan(const Judge *judge, int observation);
// The scale for a step's values as they were observed.
Scale judge_scale(const Judge *judge, Ref step, const Observed *observed);
// The scale for a step's envelopes.
Scale judge_step_scale(Judge *judge, Ref ref);
