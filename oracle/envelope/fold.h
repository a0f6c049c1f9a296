// The envelopes of the steps that combine or reorder the elements of a row, or write into one.
//
// Indices are exact wherever the operands decide them. Where a tie or an uncertain operand leaves a
// choice, the envelope spans every candidate.
#pragma once

#include "ir/base/arena.h"
#include "ir/step.h"
#include "oracle/envelope/envelope.h"

// A STEP_REDUCE or STEP_SCAN of `x`, whose step is `operand`.
void fold_envelopes(const Step *step, const Step *operand, const Envelope *x, bool flushes,
                    Envelope *result);
void scatter_envelopes(const Step *step, const Envelope *x, const Envelope *positions,
                       const Envelope *values, int64_t value_count, bool flushes, Arena *scratch,
                       Envelope *result);
void gather_envelopes(const Step *step, const Envelope *x, int64_t x_count,
                      const Envelope *positions, Envelope *result);

// These work on one row of `count` elements of `dtype`.

Envelope sort_arg_extreme(DType dtype, bool maximum, const Envelope *row, int64_t count);
void sort_scan_arg_extreme(DType dtype, bool maximum, const Envelope *row, int64_t count,
                           Envelope *result);
void sort_envelopes(const Step *step, DType dtype, const Envelope *row, int64_t count,
                    Arena *scratch, Envelope *result);
