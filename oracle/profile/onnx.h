// What ONNX leaves open, and what ONNX Runtime's kernels and fusions make of that.
#pragma once

#include "oracle/envelope/propagate.h"

// No ONNX operator that picks among floats says what it does with a NaN.
bool step_picks(const StepWork *work);
void admit_any_pick_of_nan(StepWork *work);
// Sigmoid is computed as a half plus a rational function, and HardSigmoid is defined as a half plus
// a product, so their errors are absolute.
void admit_absolute_sigmoids(StepWork *work);
// A factor or divisor may go into the weights of a contraction, or out of them. The product then
// overflows and underflows at other values.
void admit_moved_scales(StepWork *work);
// A term that is added later may start the contraction's sum, and so be rounded with each product.
void admit_moved_biases(StepWork *work);
