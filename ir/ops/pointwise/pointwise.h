// Pointwise rows: the operands broadcast, and `body` gives each element in the compute dtype.
#pragma once

#include "ir/ops/body.h"

// The `variant` of a pointwise row is a set of these.
enum {
    NO_BOOL_OPERAND = 1 << 0,  // refuses a bool operand even where promotion would remove it
    CHECKED_OPERANDS = 1 << 1, // a Python operand must fit the dtype, as a Number must
    DIVIDES = 1 << 2,          // in integers, `other` may not be zero
    EXACT_NUMBERS = 1 << 3,    // Python numbers are not rounded to a 16-bit dtype
};

Ref pointwise_lower(Builder *builder);

#define POINTWISE_BY(function, op, parameters, ...)                                                \
    {                                                                                              \
        .name = #op, .signature = parameters, .family = FAMILY_POINTWISE, .lower = function,       \
        __VA_ARGS__                                                                                \
    }
#define POINTWISE(op, parameters, text, ...)                                                       \
    POINTWISE_BY(pointwise_lower, op, parameters, .body = text, __VA_ARGS__)

#define UNARY "Tensor input"
#define BINARY "Tensor input, Operand other"
#define TWO_TENSORS "Tensor input, Tensor other"

#define IN_PLACE .has_in_place = true
#define VARIES .autocast = AUTOCAST_VARIES
#define FUNCTIONAL(op) .torch = "F." #op
#define SPECIAL(op) .torch = "torch.special." #op
// Operands of several dtypes are promoted to one, which must be in `set`.
#define PROMOTES(set) .dtypes = (set), .promotion = PROMOTE_COMMON
// Takes every dtype, and computes integers and bool as f32.
#define TO_FLOAT .dtypes = ALL_DTYPES, .promotion = PROMOTE_FLOAT
#define NO_HALVES .dtypes = ALL_DTYPES & ~HALVES, .promotion = PROMOTE_FLOAT

#define SIGMOID(x) "(1 / (1 + exp(-(" x "))))"
#define LOG_SIGMOID(x) "(minimum(" x ", 0) - log1p(exp(-abs(" x "))))"
