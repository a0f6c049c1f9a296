// The allowances of an implementation that may take subnormal numbers for zero.
#pragma once

#include "oracle/envelope/propagate.h"

// Whether the rewrites allow that in every step of a dtype.
static inline bool rewrites_flush(Rewrites rewrites, DType dtype) {
    Rewrites in_f32 = dtype == DTYPE_F64 ? 0 : REWRITE_BIT(REWRITE_FLUSH_F32);
    return rewrites & (REWRITE_BIT(REWRITE_FLUSH) | REWRITE_BIT(REWRITE_FAST_MATH) | in_f32);
}

void flush_envelopes(DType dtype, int64_t count, Envelope *envelopes);
// Before a step. Where every result is flushed, that covers the operands of the next step too.
void flush_partial_results(StepWork *work);
// Before a step that flushes although those before it do not.
void flush_operands(StepWork *work);
// After either.
void flush_result(StepWork *work);
