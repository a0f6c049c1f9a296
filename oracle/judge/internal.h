// What the files of the judge share. Nothing outside oracle/ includes this.
#pragma once

#include "ir/evaluate.h"
#include "oracle/difference.h"
#include "oracle/envelope/propagate.h"
#include "oracle/judge.h"

struct Judge {
    const Graph *graph;
    Arena *arena;
    Rewrites profile;       // of `bounds`: what either side may do
    Rewrites eager_profile; // a part of it
    Bounds *bounds;
    bool samples;           // bounds only some elements, through their cones
    bool *has_16_bits;      // for each step: it, or one that it depends on, was rounded to 16 bits
    bool has_domains;       // some STEP_REQUIRE depends on the inputs, and none on an opaque step
    Evaluation *evaluation; // to check those; made when it is first needed
};

// For the input set that the judge is bound to.
Bounds *judge_eager_bounds(const Judge *judge);
// Whether a result has the dtype and shape that the graph predicts, so that envelopes apply to it.
bool judge_is_modelled(const Judge *judge, Ref ref, const Observed *observed);
// A compiled backward pass feeds zeros into the other outputs that are differentiated, and zero
// times Inf is NaN where eager computes nothing. Says whether that may reach this observation.
bool judge_may_add_nan(const Judge *judge, int observation);
// The yardstick for a step's values as they were observed.
Yardstick judge_yardstick(const Judge *judge, Ref step, const Observed *observed);
// The yardstick for a step's envelopes.
Yardstick judge_step_yardstick(Judge *judge, Ref ref);
