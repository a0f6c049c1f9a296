// A kernel that someone wrote for the graph need not compute its ops in their order. It may divide
// where the graph multiplies by a reciprocal, regroup a product, or have a gradient in closed form.
#pragma once

#include "oracle/envelope/propagate.h"

bool step_rounds(const StepWork *work);
// Moves each operand by a few roundings. An algorithm that is as stable as the graph's own gives
// the exact result for some such operands.
void admit_nearby_operands(StepWork *work);
