// The envelopes of a graph's steps, for one input set at a time.
//
// Steps are bounded on demand and kept. Buffers and fixed steps are reused from one input set to
// the next, so make one Propagation for each finished graph. All its memory is in the arena.
//
//     Propagation *bounds = propagation_new(graph, DEFAULT_PASSES, arena);
//     const Envelope *envelopes = propagate(bounds, graph->observations[0].step);
//     if (!envelope_contains(dtype, &envelopes[i], value))
//         puts(envelope_text(dtype, &envelopes[i]).text);
#pragma once

#include "ir/graph.h"
#include "oracle/envelope/envelope.h"

typedef struct Propagation Propagation;

// Starts with the graph's own input values. `profile` is what the implementation may rewrite.
Propagation *propagation_new(const Graph *graph, Rewrites profile, Arena *arena);
// Switches to an input set (NULL: the graph's own values), which must outlive its use here.
void propagation_bind(Propagation *propagation, const void *set);
// The same graph and input set under a part of the profile, which must be the same at each call.
Propagation *propagation_narrowed(Propagation *propagation, Rewrites profile);

// One envelope for each element, valid until the next bind. An opaque step may be anything.
const Envelope *propagate(Propagation *propagation, Ref target);
// For a STEP_VIEW, the position in its operand of each element; NULL if each stays where it is.
const int32_t *propagation_view_positions(Propagation *propagation, Ref ref);
// Gives a view these positions in place of its layout's, before it is first bounded.
void propagation_set_view_positions(Propagation *propagation, Ref ref, int32_t *positions);
// A step's operand, or NO_REF if it has none there or the profile lacks that rewrite.
Ref propagation_operand(const Propagation *propagation, Ref ref, int index);
// The buffer of an input node, in the set that is bound.
const void *propagation_input(const Propagation *propagation, int node);
