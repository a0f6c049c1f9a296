// A cone: the part of a graph's steps that a few elements are computed from, as a graph of its own.
//
// A model has far too many elements to give each an envelope. The cone of a few holds only those
// that they read, so its envelopes are the whole graph's at a fraction of the cost. Its graph is
// fit for envelopes, traces and references, and for nothing else. Ops keep their node
// numbers, and `step` is NO_REF for a node that the cone does not reach.
#pragma once

#include "oracle/judge/state.h"

// Elements of all the steps of a cone: the most that is ever built, and what more elements than one
// may fill.
enum { LARGEST_CONE = 1 << 22, USUAL_CONE = 1 << 18 };

// Where a cone stops: at each probed node before `node`. What that gives is taken to be anything
// from eager's value to the fused side's.
typedef struct {
    const Probe *probes;
    int node;
} Frontier;

typedef struct ConePart ConePart;

typedef struct {
    Judge *judge; // of the cone's graph
    Ref step;     // holds the elements that were asked for
    int64_t size; // elements of all its steps

    // Private.
    Ref start;
    ConePart **parts;
} Cone;

// For the input set that `judge` is bound to. `frontier` may be NULL. Gives NULL if the cone would
// pass LARGEST_CONE in a graph of several ops, or needs a framework-only op.
Cone *cone_new(Judge *judge, Ref start, const int64_t *elements, int count,
               const Frontier *frontier, Arena *arena);
// Of as many of the elements as USUAL_CONE has room for, and at least one. Lowers `count` to that.
Cone *cone_of_first(Judge *judge, Ref start, const int64_t *elements, int *count,
                    const Frontier *frontier, Arena *arena);
// The cone of one element and of a few others, so that its steps have typical medians.
Cone *cone_around(Judge *judge, Ref start, int64_t element, const Frontier *frontier, Arena *arena);

// Where an element that was asked for lies in `step`, and its envelope.
int64_t cone_place(const Cone *cone, int64_t element);
const Envelope *cone_envelope(const Cone *cone, int64_t element);
// The probes of the original `graph`, cut down to the elements that the cone holds. They stay whole
// for a node without a step.
const Probe *cone_probes(const Cone *cone, const Graph *graph, const Probe *probes, Arena *arena);
