// For the ops that hold a vector norm.
#pragma once

#include "ir/lower/build.h"

// Of each row, not yet rounded to the op's dtype. It changes the locals `x` and `p`.
Ref norm_of_rows(Builder *builder, Ref rows, double order);
