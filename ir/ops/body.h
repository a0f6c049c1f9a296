// What the pointwise, reduction and composite rows share: bodies that depend on the arguments, and
// the checks that PyTorch makes of Python numbers.
//
// A body is a list of clauses (ir/guard.h) in the language of ir/lower/expression.h. Those whose
// guards hold are joined, up to the first that ends in a result rather than in `;`.
//
// Bodies may also name `epsilon` and the `finest` and `widest` values of the type that the op is
// computed in, and of the op's own dtype the `smallest` and `largest` values and `roundoff`, the
// largest relative error of rounding.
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

// In a row's `gradient`: the clause for one local, and one for a formula that PyTorch computes op
// by op.
#define FOR(local) WHEN("@" #local)
// The clause for a local whose gradient `prepare` has named `passed`.
#define PASSED(local) FOR(local) "passed"
#define STEPWISE "stepwise;"
// The local `value`, or anything where `reach` bounds some order's intermediates and is too large.
#define UNLESS_OVERFLOW(value, reach)                                                              \
    "where(" reach " >= largest, " OR_ELSE(value, "near(0, inf)") ", " value ")"
// A product that kernels multiply out in an order of their own, rounding to the op's dtype. `gain`
// bounds every partial product, and so also what an underflow is multiplied by.
#define ANY_ORDER(product, gain)                                                                   \
    "rough = " product "; gain = " gain ";"                                                        \
    "rough = near(rough, 6 * roundoff * abs(rough) + minimum(gain, largest) * smallest * "         \
    "4);" UNLESS_OVERFLOW("rough", "gain")
#define AT_LEAST_1(x) "maximum(abs(" x "), 1)"

// For the row's own body, it also attaches the row's `gradient`.
Ref body_evaluate(Builder *builder, const char *body);
// Says how to differentiate `value`, in place of the steps that made it. Use the result for
// `value`.
//
// `gradient` is a body that sees the present locals, the gradient `g` that arrives, and `result`,
// as it is stored. It is evaluated for each local that a guard @NAME names, and gives that local's
// gradient before any broadcast is summed. With no such guard it is for `input` in a pointwise row,
// and otherwise for `x`. `prepare`, unless NULL, runs first and may name more locals.
Ref body_derive(Builder *builder, Ref value, const char *gradient, void (*prepare)(Builder *));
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
