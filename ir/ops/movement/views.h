// What the ops that always give a view share.
#pragma once

#include "ir/ops/movement/movement.h"

// The layout of "input", which must have at least `lowest_rank` dimensions.
Layout view_input(Builder *builder, int lowest_rank);
// `length` places of one dimension, from `start` on.
Layout view_cut(Layout layout, int dim, int64_t start, int64_t length);
// build_alias, for a layout that is the value of an expression.
Ref view_result(Builder *builder, Layout layout);
