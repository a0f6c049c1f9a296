// The commonest envelopes, several at a time and without branches.
//
// Each loop gives exactly what the general code would, or marks the element UNDECIDED and leaves it
// to that code. tests/unit/test_envelope_vectors.c holds them to this.
#pragma once

#include "oracle/envelope/envelope.h"

enum { UNDECIDED = 32 }; // in place of an envelope's flags

// `dtype` is that of the operands, f32 or f64.
typedef void EnvelopeLoop(DType dtype, const Envelope *a, const Envelope *b, int64_t count,
                          Envelope *result);

// For a formula that is correctly rounded. NULL if it has none. See MapPlan for `exact_product`.
EnvelopeLoop *vector_loop_for(const char *formula, bool exact_product);
// As envelope_add_rounded.
void vector_add_rounded(DType dtype, const Envelope *x, int64_t count, Envelope *result);
// As envelope_of_real, and leaves nothing undecided.
void vector_of_reals(const Cell *values, int64_t count, Envelope *result);
