// How far apart the two sides are in a whole tensor. It needs no envelope, so it serves at any
// depth of a model.
#pragma once

#include "oracle/judge.h"

typedef struct {
    bool differs, gross;
    double size;     // of the worst difference: see difference_relative
    int64_t element; // where that is
} TensorDifference;

// For what both sides gave at one node of the judge's graph. The signs of zeros do not count. All
// is zero for a probe that lacks a side.
TensorDifference tensor_difference_at(const Judge *judge, int node, const Probe *probe);
