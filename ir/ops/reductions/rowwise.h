// Rows of ops that work along dimensions. The dimensions that `dim` names are moved to the end and
// merged, and `body` sees the input in that form as `x`. A `dtype` argument casts the input first.
#pragma once

#include "ir/ops/pointwise/pointwise.h"

// The `variant` of such a row is a set of these.
enum {
    SUMS_IN_I64 = 1 << 0,       // integers and bool are widened to i64
    KEEPDIM_NEEDS_DIM = 1 << 1, // PyTorch has no overload with keepdim and without dim
    NO_EMPTY_DIMS = 1 << 2,     // dim=[] does not mean every dimension
    NEEDS_FLOAT = 1 << 3,       // a `dtype` argument must be floating
};

// `body` folds each row to one element.
Ref rowwise_reduce(Builder *builder);
// `body` gives a row for each row.
Ref rowwise_map(Builder *builder);

// The parts of those two, for lowerings that check or name more.
unsigned rowwise_dims(Builder *builder, int rank);
// Applies the variant and the `dtype` argument to the op's dtype, and gives the input in it.
Ref rowwise_input(Builder *builder);
// `shape` after a reduction over the dimensions in `mask`, by the `keepdim` argument.
Shape rowwise_reduced_shape(const Builder *builder, Shape shape, unsigned mask);
// Evaluates the body over the rows of `input`, and gives the result its reduced shape.
Ref rowwise_reduce_value(Builder *builder, Ref input, unsigned mask);

#define ROW_OF(kind, function, op, parameters, ...)                                                \
    { .name = #op, .signature = parameters, .family = (kind), .lower = function, __VA_ARGS__ }
#define REDUCTION_BY(...) ROW_OF(FAMILY_REDUCTION, __VA_ARGS__)
#define COMPOSITE_BY(...) ROW_OF(FAMILY_COMPOSITE, __VA_ARGS__)
#define REDUCTION(op, parameters, text, ...)                                                       \
    REDUCTION_BY(rowwise_reduce, op, parameters, .body = text, __VA_ARGS__)

#define OVER_DIMS "Tensor input, Dims? dim=None, Bool keepdim=False"
#define OVER_DIM "Tensor input, Dim? dim=None, Bool keepdim=False"
#define OVER_GIVEN_DIM "Tensor input, Dim dim, Bool keepdim=False"
#define ANY_DTYPE ", DType{f32, f64, f16, bf16, i32, i64}? dtype=None"
#define FLOAT_DTYPE ", DType{f32, f64, f16, bf16}? dtype=None"

#define ORDERS "{2, 1, inf, 3, 0.5, 0, -1, -inf}"
