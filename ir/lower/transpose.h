// What one step passes back to one of its operands.
#pragma once

#include "ir/lower/build.h"

// `g` is the gradient of step `ref`, in its dtype and shape, and the builder's dtype is that of the
// step's op. Gives NO_REF if nothing is passed back, and gives up on a step that is not modelled.
Ref transpose_step(Builder *builder, Ref ref, int operand, Ref g);
