// Sees a step as a compiler's simplifier does: through views, and through the casts that excess
// precision lets it drop.
#pragma once

#include "oracle/envelope/propagate.h"

enum { MAX_VIEWS = 8 };

// A step, as the views between it and the root of an expression show it.
typedef struct {
    Ref ref;
    int view_count;
    Ref views[MAX_VIEWS]; // from the root's end
} Source;

Source source_look_through(const Graph *graph, Source source);
// Its envelopes, one for each of the root's `count` elements, in the work's scratch arena.
Envelope *source_read(const StepWork *work, const Source *source, int64_t count);
// The 16-bit dtype that all of a step's tensor operands were widened from, or else its own. A
// rewrite of 16-bit ops makes new 16-bit ops, which may round or overflow in their turn.
DType written_dtype(const Graph *graph, const Step *step);
