// The small language of a row's `body`, in which an op is spelled out of formulas:
//
//     e = exp(x - amax(x)); e / sum(e)
//
// Statements end in `;`, and the last expression is the result. A name is a local, or else one of
// the op's parameters, read with build_operand (a Mask stays bool). A literal takes the dtype of
// what it meets. Operands broadcast, and a bool that meets a number becomes one.
//
//     + - * /  < <= > >= == !=  & |  and prefix - !     with the precedence of Python
//     any formula of formulas.def by name; inf, nan, pi
//     quotient(a, b)                  a / b, never by way of a reciprocal
//     where(condition, then, otherwise)
//     sum prod amax amin mean m2      fold each row, leaving a last dimension of 1
//     argmax argmin                   likewise, to an index
//     cumsum cumprod                  scan each row
//     count(x)                        the length of the rows
//     number(x)                       x in the type that the op is computed in
//     narrow(x)                       x rounded to the op's dtype and widened again
//     position(x)                     0, 1, 2, ... along the rows of x
//     sum_to(x, like)                 sums over the dimensions along which `like` broadcasts
//     stored_sum_to(x, like)          the same, with terms and partial sums in the op's dtype
//     t(x)  dot(a, b)                 a transposition, and a[B, M, K] times b[B, N, K]
//     sparse_dot(a, b)                the same, by a kernel that may skip the zeros of `a`
//     near(x, error)  about(x, share) x, which a framework may miss by that much
//     either(REWRITE, plain, other)   REWRITE as --passes spells it, with _ for -
//
// After the statement `stepwise;` every result is narrowed, as when each is an op of its own.
#pragma once

#include "ir/lower/build.h"

// Names a value for later expressions of this lowering. It hides a parameter of that name.
void build_let(Builder *builder, const char *name, Ref value);
// NO_REF if nothing has that name.
Ref build_local(const Builder *builder, const char *name);
Ref build_expression(Builder *builder, const char *text);
