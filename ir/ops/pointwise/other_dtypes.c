// Ops that pass through a dtype which no tensor of a graph has: complex numbers, and 8-bit floats.
#include "ir/ops/pointwise/pointwise.h"

// The two parts of each element are the last dimension of the result.
static Ref lower_complex(Builder *builder) {
    Ref part = pointwise_lower(builder);
    Shape shape = builder->graph->steps[part].shape;
    BUILD_CHECK(builder, shape.rank < MAX_RANK, "the operands have too many dimensions");
    shape.dims[shape.rank++] = 2;
    return build_opaque(builder, builder->dtype, shape);
}

// clang-format off
#define OPAQUE_FLOATS .framework_only = true, .promotion = PROMOTE_SAME, .weight = 1

static Op rows[] = {
    POINTWISE_BY(lower_complex, complex_math,
        "Tensor real, Tensor imag, Tensor other_real, Tensor other_imag, Word{add, sub, mul, div} op",
        OPAQUE_FLOATS, .dtypes = WIDE_FLOATS, .odd_layout = true,
        .torch = "torch.view_as_real(torch.{4}(torch.complex({0}, {1}), torch.complex({2}, {3})))"),
    POINTWISE_BY(pointwise_lower, round_to_float8,
        UNARY ", Word{float8_e4m3fn, float8_e5m2} format", OPAQUE_FLOATS, .dtypes = FLOATS,
        .torch = "{0}.to(torch.{1}).to({0}.dtype)"),
};
// clang-format on

const OpTable OTHER_DTYPE_OPS = {rows, COUNT_OF(rows)};
