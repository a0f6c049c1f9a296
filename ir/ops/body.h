// What the pointwise, reduction and composite rows share: bodies that depend on the arguments, and
// the checks that PyTorch makes of Python numbers.
//
// A body is a list of clauses (ir/guard.h) in the language of ir/lower/expression.h. Those whose
// guards hold are joined, up to the first that ends in a result rather than in `;`.
//
// Bodies may also name `epsilon`, of the type that the op is computed in, and of the op's own dtype
// the `smallest` value and `roundoff`, the largest relative error of rounding.
#pragma once

#include "ir/dialect.h"
#include "ir/lower/expression.h"

// Another usual algorithm, which the envelope of a framework admits too.
#define OR_ELSE(plain, other) "either(framework, " plain ", " other ")"
// The local `value`, for kernels that turn -0 into +0 by adding a zero.
#define EITHER_ZERO(value) OR_ELSE(value, value " + 0")
// The local `value`, which an implementation that makes `rewrite` may miss by the local `bound`.
#define WITHIN(rewrite, value, bound)                                                              \
    "either(" #rewrite ", either(" #rewrite ", " value ", " value " - " bound "), " value          \
    " + " bound ")"

Ref body_evaluate(Builder *builder, const char *body);
// Rounds a floating value to the op's dtype. Integers, indices and bool already have theirs.
Ref body_result(Builder *builder, Ref value);
// The op's dtype, widened as arithmetic widens it.
Ref body_widen(Builder *builder, Ref value);
// Makes the op work in its `dtype` argument, if the row has one and it is not None.
void body_take_dtype(Builder *builder);

// Refuses a Python number that PyTorch would not convert to the op's dtype.
void body_check_number(Builder *builder, const char *name);
// Names a Number at full precision, for kernels that never round it to a 16-bit dtype.
void body_let_exact(Builder *builder, const char *name);
// The shape to which all the tensor arguments broadcast.
Shape body_broadcast_shape(Builder *builder);
