// What the lowerings of the movement, contraction and window rows share. Like those of
// ir/lower/build.h, these functions may refuse the node, and then do not return.
#pragma once

#include "ir/dialect.h"
#include "ir/lower/build.h"

// A row that moves the elements of its first tensor, whatever their dtype.
#define MOVEMENT(op_name, parameters, ...)                                                         \
    {                                                                                              \
        .name = (op_name), .signature = (parameters), .family = FAMILY_MOVEMENT,                   \
        .dtypes = ALL_DTYPES, .promotion = PROMOTE_FIRST, __VA_ARGS__                              \
    }

// A list argument, in which one integer stands for a list of one and None for an empty list.
int move_list_count(const Arg *list);
int64_t move_list_item(const Arg *list, int index);

// The size of a dimension; a 0-d tensor counts as having one of size 1.
static inline int64_t move_size(const Shape *shape, int dim) {
    return shape->rank == 0 ? 1 : shape->dims[dim];
}
static inline int64_t move_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t move_max(int64_t a, int64_t b) { return a > b ? a : b; }
// The product of two sizes. Refuses one that no tensor could have.
int64_t move_times(Builder *builder, int64_t a, int64_t b);
// The number of elements in dimensions [from, to).
int64_t move_span(Builder *builder, const Shape *shape, int from, int to);

// The shape of a tensor argument, whose rank must be in [lowest, highest].
Shape move_shape(Builder *builder, const char *name, int lowest, int highest);
// An Ints as a shape, with no negative size.
Shape move_sizes(Builder *builder, const char *name);
void move_check_shape(Builder *builder, const char *name, Shape expected);
// The batch dimensions that two stacks of matrices broadcast to, followed by a matrix.
Shape move_batched(Builder *builder, Shape a, Shape b, int64_t height, int64_t width);
// Refuses a value that does not broadcast to `shape`.
Ref move_broadcast(Builder *builder, const char *name, Ref value, Shape shape);
// A Number of rank 0 in `dtype`. Refuses one that the dtype cannot hold, as PyTorch does.
Ref move_fill_value(Builder *builder, const char *name, DType dtype);
// To the dtype that arithmetic runs in.
Ref move_widen(Builder *builder, Ref value);
// Rounded to the op's dtype, and widened again.
Ref move_round(Builder *builder, Ref value);

// Arithmetic on i64 positions: formula(value, number).
Ref move_math(Builder *builder, const char *formula, Ref value, int64_t number);
Ref move_clamp(Builder *builder, Ref positions, int64_t size);
// Whether each position is in [0, size).
Ref move_inside(Builder *builder, Ref positions, int64_t size);
// An Index argument into `size` places. If `wraps`, negative ones count from the end.
Ref move_indices(Builder *builder, const char *name, int64_t size, bool wraps);
// The flat position in a dense `shape` of each element of `indices`, which replace the coordinate
// along `dim`.
Ref move_positions(Builder *builder, Shape shape, int dim, Ref indices);
// A layout over the row-major elements of a value.
Layout move_dense(const Builder *builder, Ref value);
Ref move_flip(Builder *builder, Ref value, unsigned dims);

// Whether every operand is known to be contiguous, and could not pass for channels-last.
bool move_operands_are_plain(const Builder *builder);
// The result of a row with `odd_layout`, for an op that answers channels-last operands in kind.
// Its layout is known if they are plain.
Ref move_image_result(Builder *builder, Ref value);

// Views that a scatter can write through too. Each reads the arguments of the op of its name.
Layout move_select(Builder *builder, Layout layout);
Layout move_slice(Builder *builder, Layout layout);
Layout move_diagonal(Builder *builder, Layout layout);
