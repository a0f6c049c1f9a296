// The allowance of a compiler that regroups a chain of ops by the laws of sums, products and
// powers. JAX's FAQ documents such changes under "jit changes the exact numerics of outputs".
//
// Whatever a compiler makes of such a chain, it has the same real value. So its result is
// that value but for rounding, unless some group of the chain's operands leaves the dtype's range.
#pragma once

#include "oracle/envelope/propagate.h"

// After the floating STEP_MAP that ends the chain.
void admit_regrouping(StepWork *work);
