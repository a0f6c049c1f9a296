// The envelopes of a graph's steps, for one input set at a time.
//
// Steps are computed on demand and kept. Buffers and fixed steps are reused from one input set to
// the next, so make one Propagation for each finished graph. All its memory is in the arena.
//
//     Propagation *propagation = propagation_new(graph, profile_of(DEFAULT_PASSES), arena);
//     const Envelope *envelopes = propagate(propagation, graph->observations[0].step);
//     if (!envelope_contains(dtype, &envelopes[i], value))
//         puts(envelope_text(dtype, &envelopes[i]).text);
//
// This folder knows no compiler. What one may do besides comes in as a Profile, from
// oracle/profile/allowances.h.
#pragma once

#include "ir/graph.h"
#include "oracle/envelope/map.h"

typedef struct Propagation Propagation;

// One step, while its envelopes are computed.
typedef struct {
    Propagation *propagation; // has the envelopes of all that the step depends on
    const Graph *graph;
    Rewrites rewrites;
    Ref ref;
    const Step *step;
    const Envelope *operands[MAX_OPERANDS]; // NULL where there are fewer
    int64_t counts[MAX_OPERANDS];
    bool flushes; // its sums and products may take subnormals for zero
    Envelope *result;
    Arena *scratch; // lasts until the step is done
    bool
        feeds_sum; // it adds, or an addition comes after it, so an FMA may take a product unrounded
} StepWork;

// Something that an implementation may do at some steps. It only ever adds members.
typedef struct {
    Rewrites rewrites; // any one of them allows it
    bool (*applies)(const StepWork *work);
    void (*before)(StepWork *work); // widens the operands, or sets `flushes`; may be NULL
    void (*after)(StepWork *work);  // widens the result; may be NULL
} Allowance;

typedef struct {
    Rewrites rewrites; // these choose among the allowances, and the forms of a STEP_EITHER
    const Allowance *allowances;
    int allowance_count;
    Budget (*extra_budget)(const Formula *formula, DType dtype, Rewrites rewrites);
} Profile;

// Starts with the graph's own input values.
Propagation *propagation_new(const Graph *graph, Profile profile, Arena *arena);
// Switches to an input set (NULL: the graph's own values), which must outlive its use here.
void propagation_bind(Propagation *propagation, const void *set);
// The same graph and input set under a part of the rewrites, which must be the same at each call.
Propagation *propagation_narrowed(Propagation *propagation, Rewrites rewrites);

// One envelope for each element, valid until the next bind. An opaque step may be anything.
const Envelope *propagate(Propagation *propagation, Ref target);
// For a STEP_VIEW, the position in its operand of each element; NULL if each stays where it is.
const int32_t *propagation_view_positions(Propagation *propagation, Ref ref);
// Gives a view these positions in place of its layout's, before it is first computed.
void propagation_set_view_positions(Propagation *propagation, Ref ref, int32_t *positions);
// A step's operand, or NO_REF if it has none there or the profile lacks that rewrite.
Ref propagation_operand(const Propagation *propagation, Ref ref, int index);
// The buffer of an input node, in the set that is bound.
const void *propagation_input(const Propagation *propagation, int node);

// For allowances. Fills in `result`, by the step's own arithmetic and each allowance that applies.
void step_work_run(StepWork *work);
// Whether it adds or subtracts: as a map, a fold or a contraction.
bool step_adds(const Step *step);
