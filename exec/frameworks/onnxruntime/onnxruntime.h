// ONNX Runtime: a session with no graph optimizations against one with all of them.
#pragma once

#include "exec/frameworks/framework.h"

#define ONNXRUNTIME_PREFIX "onnxruntime."
// Set to true, it makes an initializer of each input that no op takes as its first operand.
#define ONNXRUNTIME_WEIGHTS_KEY ONNXRUNTIME_PREFIX "weights"

extern const Framework ONNXRUNTIME_FRAMEWORK;
extern const char *const ONNX_TEMPLATES[];

Spelling onnx_spelling(const Op *op);
