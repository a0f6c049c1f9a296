// For the ops that hold a softmax.
#pragma once

#include "ir/lower/build.h"

// Of each row, not yet rounded to the op's dtype. It changes the locals.
Ref log_softmax_of_rows(Builder *builder, Ref value);
