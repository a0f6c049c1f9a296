// The matrix products, and the other sums of products of two tensors.
#include "ir/ops/contractions/products.h"
#include "ir/ops/body.h"
#include "ir/ops/fit.h"

#include <inttypes.h>

#include <string.h>

static Ref sum_products(Builder *builder, const Product *product, Ref addend, double scale) {
    Shape shape = build_shape(builder, product->left);
    // No library multiplies an empty sum by its scale, which could be infinite.
    scale = shape.dims[2] == 0 ? 1 : scale;
    shape.dims[2] = build_shape(builder, product->right).dims[1];
    if (addend != NO_REF)
        addend = build_reshape(builder, addend, shape);
    Ref sums = build_dot(builder, product->left, product->right, addend, scale, product->padded,
                         product->slides);
    if (product->rounds_sums && dtype_is_half(builder->dtype)) {
        Ref left = build_cast(builder, product->left, builder->dtype);
        Ref right = build_cast(builder, product->right, builder->dtype);
        addend = addend == NO_REF ? NO_REF : build_cast(builder, addend, builder->dtype);
        Ref rounded =
            build_dot(builder, left, right, addend, scale, product->padded, product->slides);
        sums = build_either(builder, REWRITE_FRAMEWORK, sums, move_widen(builder, rounded));
    }
    return build_reshape(builder, sums, product->shape);
}

Ref product_with_addend(Builder *builder, const Product *product, Ref addend) {
    Ref whole = sum_products(builder, product, addend, 1);
    if (addend == NO_REF || !dtype_is_half(builder->dtype))
        return whole;
    Ref rounded = move_round(builder, sum_products(builder, product, NO_REF, 1));
    return build_either(builder, REWRITE_FRAMEWORK, whole,
                        build_map(builder, "add", rounded, addend));
}

static Ref read_wide(Builder *builder, const char *name) {
    return move_widen(builder, build_tensor(builder, name));
}

Ref product_batch_rows(Builder *builder, Ref value, Shape batch) {
    Shape shape = build_shape(builder, value);
    Shape flat = SHAPE(move_span(builder, &batch, 0, batch.rank), shape.dims[shape.rank - 2],
                       shape.dims[shape.rank - 1]);
    shape_insert(&batch, batch.rank, flat.dims[1]);
    shape_insert(&batch, batch.rank, flat.dims[2]);
    return build_reshape(builder, build_expand(builder, value, batch), flat);
}

Product product_of_matrices(Builder *builder, Ref left, Ref right) {
    Shape a = build_shape(builder, left);
    Shape b = build_shape(builder, right);
    int b_inner = (int)move_max(b.rank - 2, 0);
    Shape a_batch = a;
    Shape b_batch = b;
    a_batch.rank = (int)move_max(a.rank - 2, 0);
    b_batch.rank = b_inner;
    Shape batch;
    BUILD_CHECK(builder,
                a.dims[a.rank - 1] == b.dims[b_inner] &&
                    shape_broadcast(&a_batch, &b_batch, &batch),
                "shapes %s and %s cannot be multiplied", shape_text(&a).text, shape_text(&b).text);
    Product product = {.shape = batch};
    if (a.rank > 1)
        shape_insert(&product.shape, product.shape.rank, a.dims[a.rank - 2]);
    else
        left = build_reshape(builder, left, SHAPE(1, a.dims[0]));
    if (b.rank > 1) {
        shape_insert(&product.shape, product.shape.rank, b.dims[b.rank - 1]);
        right = build_move_dim(builder, right, b_inner, b.rank - 1);
    } else {
        right = build_reshape(builder, right, SHAPE(1, b.dims[0]));
    }
    // One matrix on the right serves every row on the left, and need not be copied for each batch.
    if (b.rank <= 2) {
        int64_t height = move_span(builder, &a, 0, a.rank - 1);
        left = build_reshape(builder, left, SHAPE(height, a.dims[a.rank - 1]));
        batch.rank = 0;
    }
    product.left = product_batch_rows(builder, left, batch);
    product.right = product_batch_rows(builder, right, batch);
    return product;
}

// A row's variant gives the ranks of its two factors; 0 allows any.
#define RANKS(left, right) ((left)*SHAPE_CAPACITY + (right))

static bool calls(const Node *node, const char *name) {
    return node->call.op && strcmp(node->call.op->name, name) == 0;
}

static bool is_softmax(const Graph *graph, const Node *node) {
    while (calls(node, "to") || calls(node, "type_as"))
        node = node_first_operand(graph, node);
    return calls(node, "softmax");
}

// A compiler may turn a softmax and its product into flash attention. That rounds each weight to 16
// bits before it is divided by the sum, and so to a neighbour of what the softmax would store.
static Ref read_left_factor(Builder *builder, const char *name) {
    Ref factor = read_wide(builder, name);
    if (!dtype_is_half(builder->dtype) || !is_softmax(builder->graph, build_node(builder, name)))
        return factor;
    build_let(builder, "w", factor);
    return body_evaluate(
        builder, "slip = w * roundoff + minimum(w, smallest);" WITHIN(framework, "w", "slip"));
}

// The product of the parameters `first` and `first + 1`.
static Product read_product(Builder *builder, int first) {
    const char *left = builder->op->params[first].name;
    const char *right = builder->op->params[first + 1].name;
    int left_rank = builder->op->variant / SHAPE_CAPACITY;
    int right_rank = builder->op->variant % SHAPE_CAPACITY;
    Shape a =
        move_shape(builder, left, left_rank ? left_rank : 1, left_rank ? left_rank : MAX_RANK);
    Shape b =
        move_shape(builder, right, right_rank ? right_rank : 1, right_rank ? right_rank : MAX_RANK);
    BUILD_CHECK(builder, left_rank != 3 || a.dims[0] == b.dims[0],
                "the batches must be of one size, not %" PRId64 " and %" PRId64, a.dims[0],
                b.dims[0]);
    Ref left_factor = read_left_factor(builder, left);
    return product_of_matrices(builder, left_factor, read_wide(builder, right));
}

static Ref lower_product(Builder *builder) {
    Product product = read_product(builder, 0);
    return build_cast(builder, product_with_addend(builder, &product, NO_REF), builder->dtype);
}

// PyTorch makes one product of a matrix and a batch on its right, by transposing both. The matrix's
// gradient is then one sum over the whole batch, which may overflow where no part of it does.
static Ref lower_matmul(Builder *builder) {
    Shape a = move_shape(builder, "input", 1, MAX_RANK),
          b = move_shape(builder, "other", 1, MAX_RANK);
    if (a.rank > 2 || b.rank <= 2 || a.dims[a.rank - 1] != b.dims[b.rank - 2])
        return lower_product(builder);
    Ref left = build_move_dim(builder, read_left_factor(builder, "input"), 0, a.rank - 1);
    Ref right = build_move_dim(builder, read_wide(builder, "other"), b.rank - 2, b.rank - 1);
    Product product = product_of_matrices(builder, right, left);
    Ref result =
        build_cast(builder, product_with_addend(builder, &product, NO_REF), builder->dtype);
    return a.rank == 1 ? result : build_move_dim(builder, result, b.rank - 2, b.rank - 1);
}

static void fit_matmul(Fitting *fitting) {
    const Shape *first = &fitting->first->shape;
    int64_t length = move_size(first, first->rank - 1);
    Shape other = SHAPE(length);
    if (fit_chance(fitting, 0.85))
        shape_insert(&other, 1, fit_size(fitting));
    for (int dim = first->rank - 3; other.rank > 1 && dim >= 0 && fit_chance(fitting, 0.7); dim--)
        shape_insert(&other, 0, fit_chance(fitting, 0.2) ? 1 : first->dims[dim]);
    if (other.rank > 1 && other.rank >= first->rank && fit_chance(fitting, 0.15))
        shape_insert(&other, 0, fit_between(fitting, 1, 3));
    fitting->shapes[1] = other;
}

static Ref lower_linear(Builder *builder) {
    move_shape(builder, "input", 1, MAX_RANK);
    Shape weight = move_shape(builder, "weight", 1, 2);
    Ref columns = build_move_dim(builder, read_wide(builder, "weight"), 0, weight.rank - 1);
    Product product = product_of_matrices(builder, read_wide(builder, "input"), columns);
    Ref bias = NO_REF;
    if (build_has(builder, "bias")) {
        BUILD_CHECK(builder, weight.rank == 2, "with a bias, weight must have 2 dimensions");
        move_shape(builder, "bias", 0, 1);
        bias = move_broadcast(builder, "bias", read_wide(builder, "bias"), product.shape);
    }
    return build_cast(builder, product_with_addend(builder, &product, bias), builder->dtype);
}

static Ref read_factor(Builder *builder, const char *name) {
    return move_fill_value(builder, name, dtype_compute(builder->dtype));
}

// The terms scaled and rounded one by one, with alpha and beta in the op's dtype. Libraries do so
// where they have no kernel for the whole, and so does a compiler that splits the op.
static Ref scale_separately(Builder *builder, const Product *product, Ref input) {
    Ref sums = move_round(builder, sum_products(builder, product, NO_REF, 1));
    Ref alpha = move_round(builder, read_factor(builder, "alpha"));
    Ref result = move_round(builder, build_map(builder, "mul", sums, alpha));
    if (build_real(builder, "beta") == 0)
        return result;
    Ref beta = move_round(builder, read_factor(builder, "beta"));
    return build_map(builder, "add", result,
                     move_round(builder, build_map(builder, "mul", input, beta)));
}

// Autograd multiplies by a factor of zero, though the forward pass need not read what it scales.
static Ref derive_unread(Builder *builder, Ref result, Ref whole, Ref input) {
    build_let(builder, "sums", whole);
    build_let(builder, "unread", input);
    Ref both = build_either(builder, REWRITE_NEVER, whole, input);
    return body_derive(builder, build_either(builder, REWRITE_NEVER, result, both),
                       FOR(sums) "g" WHEN("@unread beta=0") OR_ELSE("g * 0", "0") FOR(unread) "0",
                       NULL);
}

Ref product_add_scaled(Builder *builder, const Product *product) {
    DType wide = dtype_compute(builder->dtype);
    Ref input = move_broadcast(builder, "input", read_wide(builder, "input"), product->shape);
    double beta = dtype_round(wide, build_real(builder, "beta"));
    double alpha = dtype_round(wide, build_real(builder, "alpha"));
    Ref addend = beta == 0 ? NO_REF : input;
    if (beta != 0 && beta != 1)
        addend = build_map(builder, "mul", input, read_factor(builder, "beta"));
    Ref result = sum_products(builder, product, addend, alpha), whole = result;
    if (alpha == 0) {
        // BLAS does not read the factors then, but PyTorch's own kernels do.
        Ref alone = beta != 0
                        ? addend
                        : build_expand(builder, build_constant(builder, wide, 0), product->shape);
        result = build_either(builder, REWRITE_FRAMEWORK, alone, result);
    }
    if (beta == 0) {
        Ref leaking = build_exact_map(builder, "mul", input, read_factor(builder, "beta"));
        result = build_either(builder, REWRITE_ALGEBRA, result,
                              sum_products(builder, product, leaking, alpha));
    }
    result =
        build_either(builder, REWRITE_FRAMEWORK, result, scale_separately(builder, product, input));
    if (alpha == 0 || beta == 0)
        result = derive_unread(builder, result, whole, input);
    return build_cast(builder, result, builder->dtype);
}

static Ref lower_add_product(Builder *builder) {
    Product product = read_product(builder, 1);
    return product_add_scaled(builder, &product);
}

static Ref lower_addr(Builder *builder) {
    int64_t height = move_shape(builder, "vec1", 1, 1).dims[0];
    int64_t width = move_shape(builder, "vec2", 1, 1).dims[0];
    Product product = {
        .left = build_reshape(builder, read_wide(builder, "vec1"), SHAPE(1, height, 1)),
        .right = build_reshape(builder, read_wide(builder, "vec2"), SHAPE(1, width, 1)),
        .shape = SHAPE(height, width),
        .rounds_sums = true,
    };
    return product_add_scaled(builder, &product);
}

static Ref multiply(Builder *builder, Ref a, Ref b) {
    return build_map(builder, builder->dtype == DTYPE_BOOL ? "bit_and" : "mul", a, b);
}

static Ref lower_outer(Builder *builder) {
    int64_t height = move_shape(builder, "input", 1, 1).dims[0];
    move_shape(builder, "vec2", 1, 1);
    Ref column = build_reshape(builder, build_operand(builder, "input"), SHAPE(height, 1));
    return build_cast(builder, multiply(builder, column, build_operand(builder, "vec2")),
                      builder->dtype);
}

static Ref lower_kron(Builder *builder) {
    Shape a = move_shape(builder, "input", 1, SHAPE_CAPACITY / 2);
    Shape b = move_shape(builder, "other", 1, SHAPE_CAPACITY / 2);
    // PyTorch takes a view of a product that has its operands' strides.
    if (!move_operands_are_plain(builder))
        build_doubt(builder);
    Shape left = {0};
    Shape right = {0};
    Shape result = {0};
    for (int i = 1; i <= a.rank || i <= b.rank; i++) {
        int64_t outer = i <= a.rank ? a.dims[a.rank - i] : 1;
        int64_t inner = i <= b.rank ? b.dims[b.rank - i] : 1;
        shape_insert(&left, 0, 1);
        shape_insert(&left, 0, outer);
        shape_insert(&right, 0, inner);
        shape_insert(&right, 0, 1);
        shape_insert(&result, 0, move_times(builder, outer, inner));
    }
    Ref all = multiply(builder, build_reshape(builder, build_operand(builder, "input"), left),
                       build_reshape(builder, build_operand(builder, "other"), right));
    return build_cast(builder, build_reshape(builder, all, result), builder->dtype);
}

static void fit_kron(Fitting *fitting) {
    int rank = (int)fit_between(fitting, 1, 2);
    fitting->shapes[1] = fit_factors(fitting, fit_between(fitting, 1, 6), rank);
}

static Ref rotate_components(Builder *builder, const char *name, int dim, int by) {
    Ref from = move_math(builder, "add", build_iota(builder, SHAPE(3)), by);
    return build_take_along(builder, read_wide(builder, name), dim,
                            move_math(builder, "fmod", from, 3));
}

static Ref cross_term(Builder *builder, int dim, int left, int right) {
    return move_round(builder, multiply(builder, rotate_components(builder, "input", dim, left),
                                        rotate_components(builder, "other", dim, right)));
}

static Ref lower_cross(Builder *builder) {
    Shape a = move_shape(builder, "input", 1, MAX_RANK);
    Shape b = move_shape(builder, "other", a.rank, a.rank);
    int dim = build_dim(builder, "dim", a.rank);
    BUILD_CHECK(builder, a.dims[dim] == 3 && b.dims[dim] == 3,
                "both tensors must have size 3 in dimension %d", dim);
    Ref difference =
        build_map(builder, "sub", cross_term(builder, dim, 1, 2), cross_term(builder, dim, 2, 1));
    return build_cast(builder, difference, builder->dtype);
}

static void fit_cross(Fitting *fitting) {
    enum { INPUT, OTHER, DIM };
    if (fit_dim_size(fitting, DIM) != 3)
        fitting->args[DIM] = INT_ARG(-1);
    fitting->shapes[OTHER] = fitting->first->shape;
}

#define PRODUCT .family = FAMILY_CONTRACTION, .autocast = AUTOCAST_LOWERS
#define OTHER_PRODUCT .family = FAMILY_CONTRACTION, .autocast = AUTOCAST_VARIES
#define OUTER_PRODUCT                                                                              \
    .family = FAMILY_CONTRACTION, .dtypes = ALL_DTYPES, .promotion = PROMOTE_COMMON
#define SCALES "Number{0, 0, 1, -1, 0.5, 2} beta=1, Number{0, 1, 1, -1, 0.5, 2} alpha=1"

// clang-format off
#define SCALED_SUM(product)                                                                        \
    JAX_AND_TF(WHEN("beta=1 alpha=1") AS_STORED "input + " product                                 \
               WHEN("beta=0") "alpha * (" product ")"                                              \
               ALWAYS "beta * input + alpha * (" product ")")

// PyTorch multiplies matrices of integers on the CPU only, so few rows take them.
static Op rows[] = {
    {"matmul", "Tensor[..., K] input, Tensor other", PRODUCT, .dtypes = FLOATS,
        .lower = lower_matmul, .fit = fit_matmul, .odd_layout = true, .weight = 7,
        JAX("jnp.matmul"), TF(AS_STORED "_matmul(input, other)")},
    {"mm", "Tensor[M, K] input, Tensor[K, N] mat2", PRODUCT, .dtypes = NUMBERS,
        .lower = lower_product, .variant = RANKS(2, 2), .weight = 4,
        JAX("jnp.matmul"), TF("tf.matmul", .without = SHORT_INTEGERS)},
    {"bmm", "Tensor[B, M, K] input, Tensor[B, K, N] mat2", PRODUCT, .dtypes = NUMBERS,
        .lower = lower_product, .variant = RANKS(3, 3), .weight = 4,
        JAX("jnp.matmul"), TF("tf.matmul", .without = SHORT_INTEGERS)},
    {"mv", "Tensor[M, K] input, Tensor[K] vec", OTHER_PRODUCT, .dtypes = FLOATS,
        .lower = lower_product, .variant = RANKS(2, 1), .weight = 2,
        JAX("jnp.matmul"), TF("tf.linalg.matvec")},
    {"dot", "Tensor[K] input, Tensor[K] tensor", OTHER_PRODUCT, .dtypes = NUMBERS,
        .lower = lower_product, .variant = RANKS(1, 1), .weight = 1,
        JAX("jnp.dot"), TF(AS_STORED "_matmul(input, tensor)", .without = SHORT_INTEGERS)},
    {"linear", "Tensor[..., K] input, Tensor[N, K] weight, Tensor[N]? bias=None", PRODUCT, .dtypes = FLOATS,
        .lower = lower_linear, .torch = "F.linear", .weight = 7,
        JAX(WHEN("bias") AS_STORED "input @ weight.T + bias"
            ALWAYS AS_STORED "input @ weight.T"),
        TF(WHEN("bias") AS_STORED "_matmul(input, tf.transpose(weight)) + bias"
           ALWAYS AS_STORED "_matmul(input, tf.transpose(weight))")},
    {"addmm", "Tensor[~M, N] input, Tensor[M, K] mat1, Tensor[K, N] mat2, " SCALES, PRODUCT, .dtypes = FLOATS,
        .lower = lower_add_product, .variant = RANKS(2, 2), .has_in_place = true, .weight = 6,
        SCALED_SUM("mat1 @ mat2")},
    {"baddbmm", "Tensor[~B, M, N] input, Tensor[B, M, K] batch1, Tensor[B, K, N] batch2, " SCALES, PRODUCT, .dtypes = FLOATS,
        .lower = lower_add_product, .variant = RANKS(3, 3), .has_in_place = true, .weight = 4,
        SCALED_SUM("batch1 @ batch2")},
    {"addmv", "Tensor[~M] input, Tensor[M, K] mat, Tensor[K] vec, " SCALES, OTHER_PRODUCT, .dtypes = FLOATS,
        .lower = lower_add_product, .variant = RANKS(2, 1), .has_in_place = true, .weight = 2},
    {"addr", "Tensor[~M, N] input, Tensor[M] vec1, Tensor[N] vec2, " SCALES, OTHER_PRODUCT, .dtypes = FLOATS,
        .lower = lower_addr, .has_in_place = true, .weight = 1},
    {"outer", "Tensor[M] input, Tensor[N] vec2", OUTER_PRODUCT, .lower = lower_outer, .weight = 2,
        JAX("jnp.outer"), TF(AS_STORED "input[:, None] * vec2", .without = BOOLS)},
    {"kron", "Tensor[..., N] input, Tensor other", OUTER_PRODUCT, .lower = lower_kron, .fit = fit_kron, .weight = 1,
        JAX("jnp.kron", .without = BOOLS)},
    {"cross", "Tensor[..., 3] input, Tensor other, Dim dim=-1", OTHER_PRODUCT, .dtypes = NUMBERS,
        .lower = lower_cross, .fit = fit_cross, .torch = "torch.linalg.cross", .weight = 1,
        JAX(AS_STORED "jnp.cross(input, other, axis=dim)", .without = HALVES)},
};
// clang-format on

const OpTable PRODUCT_OPS = {rows, COUNT_OF(rows)};
