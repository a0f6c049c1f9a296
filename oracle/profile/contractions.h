// The allowances of the libraries that compute matrix products and convolutions.
#pragma once

#include "oracle/envelope/propagate.h"

// Before an f32 STEP_DOT: its factors may be rounded or truncated to TF32.
void admit_tf32_factors(StepWork *work);
// After the map `tf32`, which rounds.
void admit_tf32_truncation(StepWork *work);
// After a STEP_DOT that slides.
void admit_fast_convolution(StepWork *work);
// After the map `add`, if an operand is a contraction: the other may be one more of its terms.
void admit_joined_addend(StepWork *work);
