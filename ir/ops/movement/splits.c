// Ops that cut their operand into several views, of which a call picks one.
#include "ir/ops/fit.h"
#include "ir/ops/movement/views.h"

#include <inttypes.h>

static int picked(Builder *builder, int64_t count) {
    BUILD_CHECK(builder, builder->pick >= 0 && builder->pick < count,
                "there is no result %d: the op gives %" PRId64, builder->pick, count);
    return builder->pick;
}

static Ref piece_of_size(Builder *builder, Layout layout, int dim, int64_t size, int64_t count) {
    int64_t start = picked(builder, count) * size;
    start = move_min(start, layout.shape.dims[dim]);
    return view_result(
        builder, view_cut(layout, dim, start, move_min(size, layout.shape.dims[dim] - start)));
}

static Ref lower_split(Builder *builder) {
    Layout layout = view_input(builder, 1);
    int dim = build_dim(builder, "dim", layout.shape.rank);
    int64_t length = layout.shape.dims[dim];
    int64_t size = build_int(builder, "split_size");
    BUILD_CHECK(builder, size > 0 || (size == 0 && length == 0), "split_size must be positive");
    return piece_of_size(builder, layout, dim, size, length == 0 ? 1 : (length + size - 1) / size);
}

static void fit_split(Fitting *fitting) {
    enum { INPUT, SIZE, DIM };
    int64_t length = fit_dim_size(fitting, DIM);
    // Each piece is a node of the compiler's graph, used or not, so there are few.
    int64_t size = fit_between(fitting, length / 8 + 1, length + 1);
    fitting->args[SIZE] = INT_ARG(size);
    fitting->pick = random_below(fitting->random, (length + size - 1) / size);
}

static Ref lower_chunk(Builder *builder) {
    Layout layout = view_input(builder, 1);
    int dim = build_dim(builder, "dim", layout.shape.rank);
    int64_t length = layout.shape.dims[dim];
    int64_t chunks = build_int(builder, "chunks");
    BUILD_CHECK(builder, chunks > 0, "chunks must be positive");
    int64_t size = (length + chunks - 1) / chunks;
    return piece_of_size(builder, layout, dim, size,
                         length == 0 ? chunks : (length + size - 1) / size);
}

static void fit_chunk(Fitting *fitting) {
    enum { INPUT, CHUNKS, DIM };
    int64_t length = fit_dim_size(fitting, DIM);
    int64_t chunks = move_max(fitting->args[CHUNKS].integer, 1);
    int64_t size = move_max((length + chunks - 1) / chunks, 1);
    fitting->pick = random_below(fitting->random, (length + size - 1) / size);
}

static Ref lower_tensor_split(Builder *builder) {
    Layout layout = view_input(builder, 1);
    int dim = build_dim(builder, "dim", layout.shape.rank);
    int64_t sections = build_int(builder, "sections");
    BUILD_CHECK(builder, sections > 0, "sections must be positive");
    int pick = picked(builder, sections);
    int64_t size = layout.shape.dims[dim] / sections;
    int64_t longer = layout.shape.dims[dim] % sections;
    int64_t start = pick * size + move_min(pick, longer);
    return view_result(builder, view_cut(layout, dim, start, size + (pick < longer)));
}

static void fit_tensor_split(Fitting *fitting) {
    enum { INPUT, SECTIONS, DIM };
    int64_t filled = move_min(fitting->args[SECTIONS].integer, fit_dim_size(fitting, DIM));
    fitting->pick = random_below(fitting->random, filled);
}

static Ref lower_split_with_sizes(Builder *builder) {
    Layout layout = view_input(builder, 1);
    int dim = build_dim(builder, "dim", layout.shape.rank);
    const Arg *sizes = build_arg(builder, "split_sizes");
    int pick = picked(builder, move_list_count(sizes));
    int64_t start = 0;
    int64_t total = 0;
    for (int i = 0; i < move_list_count(sizes); i++) {
        BUILD_CHECK(builder, move_list_item(sizes, i) >= 0, "split_sizes has a negative item");
        start = i == pick ? total : start;
        total += move_list_item(sizes, i);
    }
    BUILD_CHECK(builder, total == layout.shape.dims[dim],
                "split_sizes must add up to %" PRId64 ", not %" PRId64, layout.shape.dims[dim],
                total);
    return view_result(builder, view_cut(layout, dim, start, move_list_item(sizes, pick)));
}

static void fit_split_with_sizes(Fitting *fitting) {
    enum { INPUT, SIZES, DIM };
    int64_t left = fit_dim_size(fitting, DIM);
    Shape sizes = {0};
    while (sizes.rank < 3 && left > 1 && fit_chance(fitting, 0.8)) {
        sizes.dims[sizes.rank] = fit_chance(fitting, 0.05) ? 0 : fit_between(fitting, 1, left - 1);
        left -= sizes.dims[sizes.rank++];
    }
    sizes.dims[sizes.rank++] = left;
    fit_list(fitting, SIZES, sizes);
    fitting->pick = random_below(fitting->random, sizes.rank);
}

static Ref lower_unbind(Builder *builder) {
    Layout layout = view_input(builder, 1);
    int dim = build_dim(builder, "dim", layout.shape.rank);
    layout = view_cut(layout, dim, picked(builder, layout.shape.dims[dim]), 1);
    layout_remove(&layout, dim);
    return view_result(builder, layout);
}

static void fit_unbind(Fitting *fitting) {
    fitting->pick = random_below(fitting->random, fit_dim_size(fitting, 1));
}

// clang-format off
static Op rows[] = {
    MOVEMENT("split", "Tensor[..., N] input, Int split_size, Dim dim=0",
        .lower = lower_split, .fit = fit_split, .results = MANY_RESULTS, .weight = 3,
        JAX_AND_TF("_along(input, dim, slice(pick * split_size, (pick + 1) * split_size))")),
    MOVEMENT("split_with_sizes", "Tensor[..., N] input, Ints split_sizes, Dim dim=0",
        .lower = lower_split_with_sizes, .fit = fit_split_with_sizes, .results = MANY_RESULTS, .weight = 2,
        JAX("lax.split(input, split_sizes, dim)[pick]"),
        TF("tf.split(input, list(split_sizes), dim)[pick]")),
    MOVEMENT("chunk", "Tensor[..., N] input, Int{1, 2, 2, 3, 4} chunks, Dim dim=0",
        .lower = lower_chunk, .fit = fit_chunk, .results = MANY_RESULTS, .weight = 2,
        JAX_AND_TF("_chunk(input, chunks, dim, pick)")),
    MOVEMENT("tensor_split", "Tensor[..., N] input, Int{1, 2, 3, 5} sections, Dim dim=0",
        .lower = lower_tensor_split, .fit = fit_tensor_split, .results = MANY_RESULTS, .weight = 1,
        JAX("jnp.array_split(input, sections, dim)[pick]")),
    MOVEMENT("unbind", "Tensor[..., N] input, Dim dim=0",
        .lower = lower_unbind, .fit = fit_unbind, .results = MANY_RESULTS, .weight = 2,
        JAX("jnp.unstack(input, axis=dim)[pick]"), TF("tf.unstack(input, axis=dim)[pick]")),
};
// clang-format on

const OpTable SPLIT_OPS = {rows, COUNT_OF(rows)};
