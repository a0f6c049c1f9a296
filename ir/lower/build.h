// What an op's `lower` function uses to check its arguments and emit steps.
//
// Any of these may refuse the node, and then does not return (it unwinds to graph_add_call), so a
// lowering has no error paths. It must allocate from the graph's arena only. Arguments come from
// users' files: a lowering checks every number before it divides by it, loops over it or indexes
// with it. The kinds of the arguments, and the op's dtypes, are checked before it runs. Integers
// other than Numbers and Operands are within +-2^31, so that products of two do not overflow.
#pragma once

#include "ir/graph.h"

#include <setjmp.h>

enum { MAX_LOCALS = 48 };

// A value that expressions can name (ir/lower/expression.h).
typedef struct {
    const char *name;
    size_t length;
    Ref value;
} Local;

struct Builder {
    Graph *graph;
    const Call *call;
    const Op *op;    // the call's
    const Arg *args; // likewise
    int pick;
    DType dtype;        // what the op works in, by the row's promotion; f32 if it takes no tensor
    const char *wanted; // what the guard @NAME asks about, or NULL

    // The rest is private to ir/.
    Node *node;
    int node_index;
    Error *error;
    jmp_buf refused;
    bool is_alias, has_layout;
    int local_count;
    Local locals[MAX_LOCALS];
    Arena *scratch; // or NULL; freed when the lowering ends, in either way
    struct {
        bool is_allowed, is_taken;
        DType dtype;
        Shape shape;
        int step_count;
        int64_t work;
    } fallback;
};

_Noreturn void build_refuse(Builder *builder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define BUILD_CHECK(builder, condition, ...)                                                       \
    ((condition) ? (void)0 : build_refuse(builder, __VA_ARGS__))

// Arguments, by the name of their parameter.

const Arg *build_arg(const Builder *builder, const char *name);
// False for None, and for a parameter that this row does not have.
bool build_has(const Builder *builder, const char *name);
int64_t build_int(const Builder *builder, const char *name); // Int or Bool
double build_real(const Builder *builder, const char *name);
bool build_word_is(const Builder *builder, const char *name, const char *word);
// Item `index` of an IntsN.
int64_t build_item(const Builder *builder, const char *name, int index);
// An Ints as a shape. The sizes are not checked, since -1 has a meaning for some ops.
Shape build_shape_arg(Builder *builder, const char *name);
// Brings a dimension into [0, rank), or refuses. A 0-d tensor takes 0 and -1.
int build_wrap_dim(Builder *builder, int64_t dim, int rank);
int build_dim(Builder *builder, const char *name, int rank);
// A Dim or Dims as a bit mask; all dimensions for None or an empty list. Refuses repeats.
unsigned build_dims(Builder *builder, const char *name, int rank);
const Node *build_node(const Builder *builder, const char *name);
// The present value of a node, in its own dtype (after autocast).
Ref build_read(Builder *builder, int node);
Ref build_tensor(Builder *builder, const char *name);
// A tensor or a number, taken to the op's dtype and then to the type that it is computed in.
Ref build_operand(Builder *builder, const char *name);

// Steps. Those with several operands broadcast them.

Shape build_shape(const Builder *builder, Ref value);
DType build_dtype(const Builder *builder, Ref value);
// Of rank 0. An integer dtype takes the value as a cast would.
Ref build_constant(Builder *builder, DType dtype, double value);
Ref build_integer(Builder *builder, int64_t value);
// A Python number in a dtype, with no detour through double.
Ref build_number(Builder *builder, DType dtype, const Arg *number);
Ref build_iota(Builder *builder, Shape shape);
Ref build_cast(Builder *builder, Ref value, DType dtype);
Ref build_bitcast(Builder *builder, Ref value, DType dtype, Shape shape);
// `b` is NO_REF for a formula of one operand. Both have one dtype, which is not a 16-bit float.
// Adds the alternatives of the algebra and reciprocal rewrites where they apply.
Ref build_map(Builder *builder, const char *formula, Ref a, Ref b);
// The same without those alternatives, for a step inside an op that no compiler rewrites.
Ref build_exact_map(Builder *builder, const char *name, Ref a, Ref b);
Ref build_select(Builder *builder, Ref condition, Ref then, Ref otherwise);
// `layout` addresses the row-major elements of `value`. Refuses one that leaves them.
Ref build_view(Builder *builder, Ref value, const Layout *layout);
Ref build_reshape(Builder *builder, Ref value, Shape shape);
Ref build_at_least_1d(Builder *builder, Ref value);
Ref build_expand(Builder *builder, Ref value, Shape shape);
Ref build_permute(Builder *builder, Ref value, const int *order);
Ref build_move_dim(Builder *builder, Ref value, int from, int to);
Ref build_narrow(Builder *builder, Ref value, int dim, int64_t start, int64_t length);
Ref build_gather(Builder *builder, Ref value, Ref positions);
// value[..., indices[i], ...] along one dimension, for i64 indices of rank 1 that are in range.
Ref build_take_along(Builder *builder, Ref value, int dim, Ref indices);
// Adds `fill` (of rank 0) before and after one dimension. Negative amounts cut.
Ref build_pad(Builder *builder, Ref value, int dim, int64_t before, int64_t after, Ref fill);
// `values` is broadcast to the shape of `positions`.
Ref build_scatter(Builder *builder, Ref value, Ref positions, Ref values, Fold fold);
// Moves the dimensions in `mask` to the end and merges them into one. A 0-d value gives [1].
Ref build_rows(Builder *builder, Ref value, unsigned mask);
// Undoes build_rows for a value of the same shape as its result; `shape` is the original.
Ref build_unrows(Builder *builder, Ref rows, Shape shape, unsigned mask);
// Refuses empty rows for the folds that have no identity.
Ref build_reduce(Builder *builder, Ref rows, Fold fold);
Ref build_scan(Builder *builder, Ref rows, Fold fold);
Ref build_sort(Builder *builder, Ref rows, bool descending, bool stable, bool indices);
Ref build_dot(Builder *builder, Ref a, Ref b, Ref addend, double scale, bool padded, bool slides);
Ref build_either(Builder *builder, Rewrite rewrite, Ref plain, Ref rewritten);
// Use the result in place of `value`. If that is an input, seen through views and casts, the
// generator keeps its values in the domain; if not, and nothing proves it, the node is doubtful.
Ref build_require(Builder *builder, Ref value, Domain domain);
Ref build_opaque(Builder *builder, DType dtype, Shape shape);
// For a lowering that has checked its arguments, and whose steps may be far larger than its
// tensors. If they pass a limit from here on, or at build_give_up, the node becomes opaque and is
// not refused.
void build_allow_opaque(Builder *builder, DType dtype, Shape shape);
_Noreturn void build_give_up(Builder *builder);
// Swaps the last two dimensions.
Ref build_transpose(Builder *builder, Ref value);
// Undoes a broadcast from `shape`, by summing.
Ref build_sum_to(Builder *builder, Ref value, Shape shape);

// The result. `lower` returns its value in the result's dtype, or what one of these gives.

// The result is a view of the first argument's buffer. `layout` is derived from that node's.
Ref build_alias(Builder *builder, const Layout *layout);
// The same as another dtype, in whose elements `layout` counts.
Ref build_alias_as(Builder *builder, const Layout *layout, DType dtype);
// The result is a view of the first argument where its strides allow, and else a copy. Where the
// strides are not known, neither is which, and later writes to that buffer are refused.
Ref build_alias_or_copy(Builder *builder, Shape shape, bool needs_contiguous);
// The result is new and has this dense layout. Without this call it is taken as contiguous, which
// is known only if every operand is.
Ref build_with_layout(Builder *builder, Ref value, const Layout *layout);
// Eager may reject the node, so the generator drops it.
void build_doubt(Builder *builder);
// The same for any gradient that passes through the node.
void build_doubt_gradient(Builder *builder);
