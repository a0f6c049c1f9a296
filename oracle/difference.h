// How two values of one element differ, and whether that is gross: another class (NaN, Inf, the
// sign of a zero), another integer, or apart by more than a share both of the value and of the
// tensor's median magnitude.
#pragma once

#include "ir/result.h"
#include "oracle/envelope/envelope.h"
#include "oracle/verdict.h"

// What a difference is measured against. The median is found only if some difference needs it.
typedef struct {
    DType dtype;
    double share;
    int64_t count;
    const void *data;          // the tensor's elements, or
    const Envelope *envelopes; // their envelopes
    bool has_median;
    double median;
} Scale;

// 0.1%, or 5% if the value has been rounded to 16 bits, here or earlier.
double difference_share(bool has_16_bits);
// The median magnitude of the finite elements that are not zero; 0 if there are none. With the
// zeros it would be 0 after any ReLU or mask, and every last bit would count as gross.
double scale_median(Scale *scale);

// SYMPTOM_NONE if they are the same. Every NaN is the same as any other.
Symptom difference_symptom(DType dtype, Cell a, Cell b);
// How far apart they are: +Inf if just one is finite, and 0 if they are the same.
double difference_size(DType dtype, Cell a, Cell b);
// The same as a share of the larger value or of the median, whichever is more.
double difference_relative(Scale *scale, Cell a, Cell b);
bool difference_is_gross(Scale *scale, Cell a, Cell b);
// Whether two members of the envelope differ grossly.
bool envelope_is_loose(Scale *scale, const Envelope *envelope);
