// Linear algebra that PyTorch composes of several products and sums.
#include "ir/ops/body.h"
#include "ir/ops/contractions/products.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

static int64_t from_end(const Shape *shape, int place) { return shape->dims[shape->rank - place]; }

// Rounded to the op's dtype, as a matmul of its own is.
static Ref multiply(Builder *builder, Ref left, Ref right) {
    Product product = product_of_matrices(builder, left, right);
    return move_round(builder, product_with_addend(builder, &product, NO_REF));
}

// PyTorch first sums a factor over each contracted dimension of size 1, which turns -0.0 into 0.
static Ref read_contracted(Builder *builder, const char *name, Shape shape) {
    Ref value = build_reshape(builder, build_operand(builder, name), shape);
    Ref zero = build_constant(builder, build_dtype(builder, value), 0);
    return build_either(builder, REWRITE_FRAMEWORK, value,
                        build_exact_map(builder, "add", value, zero));
}

static Ref contract(Builder *builder, Ref left, Ref right, Shape shape) {
    Product product = product_of_matrices(builder, left, right);
    product.shape = shape;
    // For a single result, PyTorch multiplies and then sums, as two ops.
    product.rounds_sums = shape_elements(&shape) == 1;
    return body_result(builder, product_with_addend(builder, &product, NO_REF));
}

static Ref lower_tensordot(Builder *builder) {
    Shape a = move_shape(builder, "a", 0, MAX_RANK);
    Shape b = move_shape(builder, "b", 0, MAX_RANK);
    int64_t dims = build_int(builder, "dims");
    BUILD_CHECK(builder, dims >= 0 && dims <= a.rank && dims <= b.rank,
                "dims must be from 0 to the rank of either tensor");
    Shape shape = a;
    shape.rank -= (int)dims;
    BUILD_CHECK(builder, a.rank + b.rank - 2 * dims <= MAX_RANK,
                "the result would have more than %d dimensions", MAX_RANK);
    for (int i = 0; i < dims; i++)
        BUILD_CHECK(builder, a.dims[shape.rank + i] == b.dims[i],
                    "the last %" PRId64 " sizes of a must be the first of b", dims);
    int64_t length = move_span(builder, &b, 0, (int)dims);
    Shape left = SHAPE(move_span(builder, &a, 0, shape.rank), length);
    Shape right = SHAPE(length, move_span(builder, &b, (int)dims, b.rank));
    for (int dim = (int)dims; dim < b.rank; dim++)
        shape_insert(&shape, shape.rank, b.dims[dim]);
    Ref first = read_contracted(builder, "a", left);
    return contract(builder, first, read_contracted(builder, "b", right), shape);
}

static void fit_tensordot(Fitting *fitting) {
    enum { A, B, DIMS };
    const Shape *first = &fitting->first->shape;
    int dims = (int)fit_between(fitting, first->rank > 0, move_min(first->rank, 2));
    Shape other = SHAPE(fit_size(fitting));
    for (int i = 1; i <= dims; i++)
        shape_insert(&other, 0, first->dims[first->rank - i]);
    fitting->args[DIMS] = INT_ARG(dims);
    fitting->shapes[B] = other;
}

static Ref lower_bilinear(Builder *builder) {
    Shape shape = move_shape(builder, "input1", 1, MAX_RANK);
    Shape weight = move_shape(builder, "weight", 3, 3);
    BUILD_CHECK(builder, from_end(&shape, 1) == weight.dims[1] && shape_elements(&weight) > 0,
                "weight must not be empty, and input1 must end in a size of %" PRId64,
                weight.dims[1]);
    shape.dims[shape.rank - 1] = weight.dims[2];
    move_check_shape(builder, "input2", shape);
    if (build_has(builder, "bias"))
        move_check_shape(builder, "bias", SHAPE(weight.dims[0]));
    shape.dims[shape.rank - 1] = weight.dims[0];
    build_allow_opaque(builder, builder->dtype, shape);
    int64_t count = move_span(builder, &shape, 0, shape.rank - 1);
    Ref first = read_contracted(builder, "input1", SHAPE(count, weight.dims[1]));
    Ref partial = multiply(builder, first, read_contracted(builder, "weight", weight));
    Ref second = read_contracted(builder, "input2", SHAPE(count, weight.dims[2], 1));
    Ref sums = multiply(builder, build_move_dim(builder, partial, 0, 1), second);
    build_let(builder, "sums", build_reshape(builder, sums, shape));
    return body_result(builder, body_evaluate(builder, builder->op->body));
}

static Ref lower_addbmm(Builder *builder) {
    Shape left = move_shape(builder, "batch1", 3, 3);
    Shape right = move_shape(builder, "batch2", 3, 3);
    move_check_shape(builder, "batch2", SHAPE(left.dims[0], left.dims[2], right.dims[2]));
    int64_t length = move_times(builder, left.dims[0], left.dims[2]);
    Ref rows = build_move_dim(builder, build_operand(builder, "batch1"), 0, 1);
    rows = build_reshape(builder, rows, SHAPE(left.dims[1], length));
    Ref columns =
        build_reshape(builder, build_operand(builder, "batch2"), SHAPE(length, right.dims[2]));
    Product product = product_of_matrices(builder, rows, columns);
    product.rounds_sums = true; // the result is stored after each batch
    return product_add_scaled(builder, &product);
}

enum { LONGEST_CHAIN = 8 };

typedef struct {
    Ref factors[LONGEST_CHAIN];
    int64_t sizes[LONGEST_CHAIN + 1];
    int splits[LONGEST_CHAIN][LONGEST_CHAIN]; // the last factor of the left part, for each run
} Chain;

// The order with the fewest multiplications. PyTorch settles a tie of three factors the other way.
static void order_chain(Chain *chain, int count) {
    double costs[LONGEST_CHAIN][LONGEST_CHAIN] = {0};
    for (int first = count - 1; first >= 0; first--)
        for (int last = first + 1; last < count; last++)
            for (int split = first; split < last; split++) {
                double cost = costs[first][split] + costs[split + 1][last] +
                              (double)chain->sizes[first] * (double)chain->sizes[split + 1] *
                                  (double)chain->sizes[last + 1];
                if (split == first || cost < costs[first][last] + (count == 3)) {
                    costs[first][last] = cost;
                    chain->splits[first][last] = split;
                }
            }
}

static Ref multiply_chain(Builder *builder, const Chain *chain, int first, int last) {
    if (first == last)
        return chain->factors[first];
    Ref left = multiply_chain(builder, chain, first, chain->splits[first][last]);
    return multiply(builder, left,
                    multiply_chain(builder, chain, chain->splits[first][last] + 1, last));
}

static Ref lower_multi_dot(Builder *builder) {
    const Arg *list = build_arg(builder, "tensors");
    BUILD_CHECK(builder, list->count >= 2, "tensors must have at least two items");
    Shape shape = builder->graph->nodes[arg_node(list, 0)].layout.shape;
    for (int i = 1; i < list->count; i++) {
        const Shape *next = &builder->graph->nodes[arg_node(list, i)].layout.shape;
        BUILD_CHECK(builder, shape.rank == 2 && next->rank == 2 && shape.dims[1] == next->dims[0],
                    "tensors must be matrices that can be multiplied, not %s and %s",
                    shape_text(&shape).text, shape_text(next).text);
        shape.dims[1] = next->dims[1];
    }
    build_allow_opaque(builder, builder->dtype, shape);
    if (list->count > LONGEST_CHAIN)
        build_give_up(builder);
    Chain chain = {.sizes = {shape.dims[0]}};
    for (int i = 0; i < list->count; i++) {
        chain.factors[i] = move_widen(builder, build_read(builder, arg_node(list, i)));
        chain.sizes[i + 1] = build_shape(builder, chain.factors[i]).dims[1];
    }
    order_chain(&chain, list->count);
    return body_result(builder, multiply_chain(builder, &chain, 0, list->count - 1));
}

static void fit_multi_dot(Fitting *fitting) {
    int64_t inner = from_end(&fitting->first->shape, 1);
    fitting->list_count = (int)fit_between(fitting, 1, 3);
    for (int i = 0; i < fitting->list_count; i++) {
        fitting->list_shapes[i] = SHAPE(inner, fit_size(fitting));
        inner = fitting->list_shapes[i].dims[1];
    }
}

static Ref lower_matrix_power(Builder *builder) {
    Shape shape = move_shape(builder, "input", 2, MAX_RANK);
    BUILD_CHECK(builder, from_end(&shape, 1) == from_end(&shape, 2), "input must be square");
    BUILD_CHECK(builder, build_int(builder, "n") >= 0,
                "n must not be negative, since input may have no inverse");
    build_allow_opaque(builder, builder->dtype, shape);
    int64_t size = from_end(&shape, 1), exponent = build_int(builder, "n");
    if (exponent == 0) {
        Ref diagonal = build_map(builder, "eq", build_iota(builder, SHAPE(size, 1)),
                                 build_iota(builder, SHAPE(size)));
        return build_expand(builder, build_cast(builder, diagonal, builder->dtype), shape);
    }
    Ref square = build_operand(builder, "input"), power = NO_REF;
    if (exponent == 3)
        return body_result(builder, multiply(builder, multiply(builder, square, square), square));
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            power = power == NO_REF ? square : multiply(builder, power, square);
        square = exponent > 1 ? multiply(builder, square, square) : square;
    }
    return body_result(builder, power);
}

static Ref lower_vecdot(Builder *builder) {
    Shape a = move_shape(builder, "x", 1, MAX_RANK);
    Shape b = move_shape(builder, "y", 1, MAX_RANK);
    Shape shape;
    BUILD_CHECK(builder, shape_broadcast(&a, &b, &shape) && (shape.rank > 1 || shape_equal(&a, &b)),
                "the shapes %s and %s do not match", shape_text(&a).text, shape_text(&b).text);
    int dim = build_dim(builder, "dim", shape.rank);
    shape_remove(&shape, dim);
    Ref products = build_rows(builder, build_expression(builder, "narrow(x * y)"), 1U << dim);
    return build_reshape(builder, body_result(builder, build_reduce(builder, products, FOLD_SUM)),
                         shape);
}

static Ref lower_inner(Builder *builder) {
    Shape shape = move_shape(builder, "input", 1, MAX_RANK);
    Shape other = move_shape(builder, "other", 1, MAX_RANK + 2 - shape.rank);
    BUILD_CHECK(builder, from_end(&shape, 1) == from_end(&other, 1),
                "input and other must have one size in their last dimension");
    int64_t length = from_end(&shape, 1);
    shape_remove(&shape, shape.rank - 1);
    Ref rows = read_contracted(builder, "input", SHAPE(shape_elements(&shape), length));
    Ref columns = read_contracted(builder, "other",
                                  SHAPE(move_span(builder, &other, 0, other.rank - 1), length));
    for (int dim = 0; dim < other.rank - 1; dim++)
        shape_insert(&shape, shape.rank, other.dims[dim]);
    return contract(builder, rows, build_transpose(builder, columns), shape);
}

static Ref lower_trace(Builder *builder) {
    Shape shape = move_shape(builder, "input", 2, 2);
    Layout diagonal = {SHAPE(move_min(shape.dims[0], shape.dims[1])),
                       .strides = {shape.dims[1] + 1}};
    Ref terms = build_view(builder, build_operand(builder, "input"), &diagonal);
    return build_reshape(builder, build_reduce(builder, terms, FOLD_SUM), (Shape){0});
}

static Ref lower_vander(Builder *builder) {
    Shape shape = move_shape(builder, "x", 1, MAX_RANK - 1);
    int64_t columns = build_has(builder, "N") ? build_int(builder, "N") : from_end(&shape, 1);
    BUILD_CHECK(builder, columns > 1, "N must be at least 2");
    shape_insert(&shape, shape.rank, 1);
    Ref bases = build_reshape(builder, build_operand(builder, "x"), shape);
    shape.dims[shape.rank - 1] = columns - 1;
    Ref powers = build_scan(builder, build_expand(builder, bases, shape), FOLD_PROD);
    return build_pad(builder, powers, shape.rank - 1, 1, 0, build_integer(builder, 1));
}

static Ref lower_embedding_bag(Builder *builder) {
    Shape bags = move_shape(builder, "input", 2, 2);
    Shape table = move_shape(builder, "weight", 2, 2);
    BUILD_CHECK(builder, shape_elements(&bags) > 0 && shape_elements(&table) > 0,
                "input and weight must not be empty");
    Ref indices = build_reshape(builder, move_indices(builder, "input", table.dims[0], false),
                                SHAPE(shape_elements(&bags)));
    Shape shape = SHAPE(bags.dims[0], table.dims[1]);
    build_allow_opaque(builder, builder->dtype, shape);
    Ref taken = build_take_along(builder, build_tensor(builder, "weight"), 0, indices);
    taken = build_transpose(
        builder, build_reshape(builder, taken, SHAPE(bags.dims[0], bags.dims[1], table.dims[1])));
    build_let(builder, "x", move_widen(builder, taken));
    build_let(builder, "stored_sum", move_widen(builder, build_reduce(builder, taken, FOLD_SUM)));
    return build_reshape(builder, body_result(builder, body_evaluate(builder, builder->op->body)),
                         shape);
}

// clang-format off
#define RARE .odd_layout = true, .autocast = AUTOCAST_VARIES, .weight = 1
#define PRODUCT .family = FAMILY_CONTRACTION, RARE
#define COMPOSITE .family = FAMILY_COMPOSITE, RARE

static Op rows[] = {
    {"tensordot", "Tensor a, Tensor b, Int dims=2", FAMILY_CONTRACTION, .autocast = AUTOCAST_VARIES, .dtypes = FLOATS,
        .lower = lower_tensordot, .fit = fit_tensordot, .weight = 1,
        JAX(AS_STORED "jnp.tensordot(a, b, dims)"),
        TF(AS_STORED "tf.tensordot(a, b, dims)", .without = WHOLES)},
    {"bilinear", "Tensor[..., P] input1, Tensor[..., Q] input2, Tensor[N, P, Q] weight, Tensor[N]? bias=None", PRODUCT,
        .dtypes = FLOATS, .lower = lower_bilinear, .body = WHEN("bias") "near(sums, 0) + bias" ALWAYS "near(sums, 0)",
        .gradient = UNMODELLED, .torch = "F.bilinear"},
    {"addbmm", "Tensor[~M, N] input, Tensor[B, M, K] batch1, Tensor[B, K, N] batch2, "
        "Number{0, 0, 1, -1, 0.5, 2} beta=1, Number{0, 1, 1, -1, 0.5, 2} alpha=1", PRODUCT,
        .dtypes = FLOATS, .lower = lower_addbmm},
    {"multi_dot", "Tensors[M, N] tensors", PRODUCT,
        .dtypes = FLOATS, .lower = lower_multi_dot, .fit = fit_multi_dot, .torch = "torch.linalg.multi_dot"},
    {"matrix_power", "Tensor[..., N, N] input, Int{0, 1, 2, 3, 4, 5} n", PRODUCT,
        .dtypes = FLOATS, .lower = lower_matrix_power,
        JAX(AS_STORED "jnp.linalg.matrix_power(input, n)")},
    {"vecdot", "Tensor[..., N] x, Tensor[~..., N] y, Dim dim=-1", PRODUCT,
        .dtypes = FLOATS, .lower = lower_vecdot, .torch = "torch.linalg.vecdot",
        JAX("jnp.sum(x * y, dim - x.ndim)")},
    {"inner", "Tensor[..., K] input, Tensor[N, K] other", PRODUCT, .dtypes = FLOATS, .lower = lower_inner,
        JAX("jnp.inner")},
    {"trace", "Tensor[M, N] input", COMPOSITE, .dtypes = WIDE_FLOATS, .lower = lower_trace,
        JAX("jnp.trace(input)"), TF("tf.linalg.trace(input)")},
    {"vander", "Tensor[..., M] x, Int{2, 3, 5}? N=None", COMPOSITE,
        .dtypes = WIDE_FLOATS, .lower = lower_vander, .torch = "torch.linalg.vander"},
    // Its kernels keep a NaN only if it comes first in the bag.
    {"embedding_bag", "Index[B, N] input, Tensor[V, D] weight, Word{sum, mean, max} mode=mean", COMPOSITE,
        .body = WHEN("mode=max") OR_ELSE("amax(x)", "amax(where(isnan(x), -inf, x))")
                ALWAYS "total = " OR_ELSE("sum(x)", "stored_sum") ";"
                WHEN("mode=sum") "total" ALWAYS "narrow(total) / count(x)",
        .gradient = UNMODELLED, .dtypes = FLOATS, .lower = lower_embedding_bag, .torch = "F.embedding_bag"},
};
// clang-format on

const OpTable ALGEBRA_OPS = {rows, COUNT_OF(rows)};
