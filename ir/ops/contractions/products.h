// The sum of products that matrix products and convolutions both come down to.
#pragma once

#include "ir/ops/movement/movement.h"

typedef struct {
    Ref left, right;  // [B, M, K] and [B, N, K], in the dtype that arithmetic runs in
    bool slides;      // see Step
    bool padded;      // zeros in `left` may be padding
    bool rounds_sums; // some kernel keeps its partial sums in a 16-bit dtype
    Shape shape;      // of the result, which holds [B, M, N] in row-major order
} Product;

// `addend` has the product's shape, or is NO_REF. The result is not yet rounded to the op's dtype.
Ref product_with_addend(Builder *builder, const Product *product, Ref addend);
// By the rules of torch.matmul, for operands of rank 1 or more.
Product product_of_matrices(Builder *builder, Ref left, Ref right);
// beta * input + alpha * product, where a beta of 0 promises that input is not read.
Ref product_add_scaled(Builder *builder, const Product *product);
// [..., rows, length] broadcast to `batch`, as [B, rows, length].
Ref product_batch_rows(Builder *builder, Ref value, Shape batch);
