// What a judge knows of its graph: the envelopes of each side, and the scale of each step's
// differences. Nothing outside oracle/ includes this.
#pragma once

#include "ir/eval/evaluate.h"
#include "oracle/case.h"
#include "oracle/difference.h"
#include "oracle/envelope/propagate.h"

typedef struct Judge {
    const Graph *graph;
    Arena *arena;
    Profiles profiles;        // the fused one includes eager's
    Propagation *propagation; // under the fused profile
    bool samples;             // computes the envelopes of only some elements, through their cones
    bool *has_16_bits;      // for each step: it, or one that it depends on, was rounded to 16 bits
    bool *is_too_deep;      // for each step: one of its elements was found to have no cone
    bool has_deep_step;     // some step was
    bool has_domains;       // some STEP_REQUIRE depends on the inputs, and none on an opaque step
    Evaluation *evaluation; // to check those; made when it is first needed
} Judge;

// One that takes no samples and checks no domains.
Judge *judge_state_new(const Graph *graph, Profiles profiles, Arena *arena);
// For the input set that the judge is bound to.
Propagation *judge_eager_propagation(const Judge *judge);
// Whether a result has the dtype and shape that the graph predicts, so that envelopes apply to it.
bool judge_is_modelled(const Judge *judge, Ref ref, const Observed *observed);
// The scale for a step's values as they were observed.
Scale judge_scale(const Judge *judge, Ref step, const Observed *observed);
// The scale for a step's envelopes.
Scale judge_step_scale(Judge *judge, Ref ref);
