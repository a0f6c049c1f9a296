// The envelopes of a graph's steps, for one input set at a time.
//
// Steps are bounded on demand and kept. Buffers and fixed steps are reused from one input set to
// the next, so make one Bounds for each finished graph. All its memory is in the arena.
//
//     Bounds *bounds = bounds_new(graph, DEFAULT_PASSES, arena);
//     const Envelope *envelopes = bounds_of(bounds, graph->observations[0].step);
//     if (!envelope_contains(dtype, &envelopes[i], value))
//         puts(envelope_text(dtype, &envelopes[i]).text);
#pragma once

#include "ir/graph.h"
#include "oracle/envelope/envelope.h"

typedef struct Bounds Bounds;

// Starts with the graph's own input values. `profile` is what the implementation may rewrite.
Bounds *bounds_new(const Graph *graph, Rewrites profile, Arena *arena);
// Switches to an input set (NULL: the graph's own values), which must outlive its use here.
void bounds_bind(Bounds *bounds, const void *set);
// The same graph and input set under a part of the profile, which must be the same at each call.
Bounds *bounds_narrowed(Bounds *bounds, Rewrites profile);

// One envelope for each element, valid until the next bind. An opaque step may be anything.
const Envelope *bounds_of(Bounds *bounds, Ref target);
// For a STEP_VIEW, the position in its operand of each element; NULL if each stays where it is.
const int32_t *bounds_view_positions(Bounds *bounds, Ref ref);
// Gives a view these positions in place of its layout's, before it is first bounded.
void bounds_set_view_positions(Bounds *bounds, Ref ref, int32_t *positions);
// A step's operand, or NO_REF if it has none there or the profile lacks that rewrite.
Ref bounds_operand(const Bounds *bounds, Ref ref, int index);
// The buffer of an input node, in the set that is bound.
const void *bounds_input(const Bounds *bounds, int node);
