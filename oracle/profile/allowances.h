// What some profiles admit on top of a step's own envelope. Each function only adds members.
#pragma once

#include "oracle/envelope/propagate.h"

// REWRITE_FLUSH. Doing this to every result also covers the step that flushes it as an operand.
void admit_flush(DType dtype, int64_t count, Envelope *envelopes);
// After that, for any floating step. To a maximum, minimum or sort that flushes when it compares,
// all subnormals are equal, and it may give any of them.
void admit_flushed_ties(const Graph *graph, const Step *step, const Envelope *const *operands,
                        Envelope *result);
// REWRITE_FLUSH_BF16_PRODUCTS: the envelopes of an f32 operand, which may be flushed first.
const Envelope *admit_flushed(const Envelope *operand, int64_t count, Arena *arena);
// Tensor cores ignore the low bits of an f32 factor, and Triton does not always round it first.
void admit_truncated(const Envelope *factor, int64_t count, Envelope *result);
// REWRITE_TF32_PRODUCTS: the envelopes of an f32 factor, which may be rounded or truncated first.
const Envelope *admit_tf32(const Envelope *factor, int64_t count, Arena *arena);
// REWRITE_FAST_CONVOLUTIONS, for a STEP_DOT of tensors of `dtype`. Such an algorithm mixes the
// windows, so each result errs by a share of the largest, and a NaN or an overflow in one reaches
// others.
void admit_fast_convolution(const Step *step, DType dtype, const Envelope *windows,
                            const Envelope *filters, int64_t depth, Envelope *result);
// REWRITE_IDENTITIES, for a floating STEP_MAP whose operands have been bounded: what it gives once
// it is merged with the steps before it, by a law of real numbers.
void admit_regrouping(Propagation *propagation, const Graph *graph, Rewrites profile, Ref ref,
                      Envelope *result);
void admit_identities(Propagation *propagation, const Graph *graph, Rewrites profile, Ref ref,
                      Envelope *result);
// REWRITE_IDENTITIES, for a floating STEP_REDUCE by FOLD_PROD. If its elements are products
// themselves, LLVM may multiply all their factors in any order.
void admit_merged_product(Propagation *propagation, const Graph *graph, Rewrites profile, Ref ref,
                          Envelope *result);
// REWRITE_IDENTITIES, for any floating step that adds. The laws of real numbers know one zero, so
// no sum keeps its sign.
void admit_unsigned_zero(int64_t count, Envelope *sums);
