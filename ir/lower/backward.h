// The backward pass as steps, so that a gradient has an envelope as any other value has.
//
// The steps that lead to the output are differentiated in reverse. A step with a `derivative` uses
// PyTorch's formula for its whole op, since that decides what cancels and what overflows.
#pragma once

#include "ir/lower/build.h"

// For the node of a gradient, whose `seed` arrives at `output`. Gives up (build_allow_opaque) if
// the way back leads through something that is not modelled.
Ref backward_gradient(Builder *builder, Ref output, int input, Ref seed);
