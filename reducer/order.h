// The one order of "simpler". Every step of a reduction goes strictly down it, so each one ends.
#pragma once

#include "ir/graph.h"

// Negative if `a` is simpler, positive if `b` is. The first of these that differs decides: ops,
// input elements, ranks, dtypes, features (strides, settings, earlier calls, writes in place,
// routes, outputs, arguments off their defaults), computed elements, the numbers in arguments,
// tensors that are not constant, and the values in them.
int order_compare(const Graph *a, const Graph *b);

// How far a value is from ordinary and short. It is 0 for 1. Counting digits is slow.
int64_t order_value_cost(DType dtype, Cell value, bool count_digits);
// To that many significant decimal digits, without overflowing.
double round_to_digits(double value, int digits);
