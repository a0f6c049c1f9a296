// Sorting, order statistics and searching.
#include "ir/ops/reductions/rowwise.h"

// The input as rows along its `dim`.
typedef struct {
    Ref rows;
    Shape shape; // of the input
    int dim;
    int64_t length;
} Lines;

static Lines read_lines(Builder *builder) {
    Ref input = build_operand(builder, "input");
    Lines lines = {.shape = build_shape(builder, input)};
    lines.dim = build_dim(builder, "dim", lines.shape.rank);
    lines.length = lines.shape.rank > 0 ? lines.shape.dims[lines.dim] : 1;
    lines.rows = build_rows(builder, input, build_dims(builder, "dim", lines.shape.rank));
    return lines;
}

static unsigned lines_mask(const Lines *lines) {
    return lines->shape.rank > 0 ? 1U << lines->dim : 0;
}

// Places [start, start + count) of each sorted row: the values, or for a second result the indices.
static Ref take_places(Builder *builder, const Lines *lines, bool descending, int64_t start,
                       int64_t count) {
    Ref sorted = build_sort(builder, lines->rows, descending, false, builder->pick == 1);
    return build_narrow(builder, sorted, build_shape(builder, sorted).rank - 1, start, count);
}

static Ref lower_sort(Builder *builder) {
    Lines lines = read_lines(builder);
    bool indices = builder->pick == 1 || builder->op->results == 0;
    Ref sorted = build_sort(builder, lines.rows, build_int(builder, "descending"),
                            build_int(builder, "stable"), indices);
    return build_unrows(builder, body_result(builder, sorted), lines.shape, lines_mask(&lines));
}

static int64_t read_k(Builder *builder, int64_t least, int64_t most) {
    int64_t k = build_int(builder, "k");
    BUILD_CHECK(builder, k >= least && k <= most, "k=%lld is not between %lld and %lld",
                (long long)k, (long long)least, (long long)most);
    return k;
}

static Ref lower_topk(Builder *builder) {
    Lines lines = read_lines(builder);
    int64_t k = read_k(builder, lines.shape.rank == 0, lines.length);
    Ref top = take_places(builder, &lines, build_int(builder, "largest"), 0, k);
    if (lines.shape.rank > 0)
        lines.shape.dims[lines.dim] = k;
    return build_unrows(builder, body_result(builder, top), lines.shape, lines_mask(&lines));
}

static Ref reduced(Builder *builder, const Lines *lines, Ref value) {
    Shape shape = rowwise_reduced_shape(builder, lines->shape, lines_mask(lines));
    return build_reshape(builder, body_result(builder, value), shape);
}

static Ref lower_kthvalue(Builder *builder) {
    Lines lines = read_lines(builder);
    int64_t k = read_k(builder, 1, lines.length);
    return reduced(builder, &lines, take_places(builder, &lines, false, k - 1, 1));
}

// The lower of the two middle elements, or a NaN if the row has one. NaN sorts last.
static Ref lower_median(Builder *builder) {
    Lines lines = read_lines(builder);
    BUILD_CHECK(builder, lines.length > 0, "an empty dimension has no median");
    Ref middle = take_places(builder, &lines, false, (lines.length - 1) / 2, 1);
    Ref last = take_places(builder, &lines, false, lines.length - 1, 1);
    build_let(builder, "x", lines.rows);
    Ref has_nan = build_expression(builder, "sum(isnan(x))");
    return reduced(builder, &lines, build_select(builder, has_nan, last, middle));
}

// For rows that begin (input, k, dim).
static void fit_k(Fitting *fitting) {
    const Shape *shape = &fitting->first->shape;
    int64_t dim = fitting->args[2].integer;
    dim += dim < 0 ? shape->rank : 0;
    int64_t length = dim >= 0 && dim < shape->rank ? shape->dims[dim] : 1;
    if (fitting->args[1].integer > length)
        fitting->args[1] = INT_ARG(random_between(fitting->random, (length + 1) / 2, length));
}

// For each value, how many entries of the table's row come before it. NaN comes after them all.
static Ref count_before(Builder *builder, const char *table_name) {
    Ref table = build_tensor(builder, table_name);
    table = body_widen(builder, build_require(builder, table, (Domain){.sorted = true}));
    Shape table_shape = build_shape(builder, table);
    shape_insert(&table_shape, table_shape.rank - 1, 1);
    build_let(builder, "table", build_reshape(builder, table, table_shape));

    Ref values = build_operand(builder, "input");
    Shape shape = build_shape(builder, values);
    Shape column = shape;
    shape_insert(&column, column.rank, 1);
    build_let(builder, "values", build_reshape(builder, values, column));

    Ref before = body_evaluate(builder, builder->op->body);
    Ref count = build_reduce(builder, build_cast(builder, before, DTYPE_I64), FOLD_SUM);
    DType dtype = build_int(builder, "out_int32") ? DTYPE_I32 : DTYPE_I64;
    return build_cast(builder, build_reshape(builder, count, shape), dtype);
}

static Ref lower_searchsorted(Builder *builder) {
    Shape table = build_node(builder, "sorted_sequence")->layout.shape;
    Shape values = build_node(builder, "input")->layout.shape;
    BUILD_CHECK(builder, table.rank > 0, "sorted_sequence needs at least one dimension");
    bool matches = table.rank == 1 || table.rank == values.rank;
    for (int dim = 0; matches && dim < table.rank - 1; dim++)
        matches = table.dims[dim] == values.dims[dim];
    BUILD_CHECK(builder, matches, "shapes %s and %s may differ only in their last dimension",
                shape_text(&table).text, shape_text(&values).text);
    return count_before(builder, "sorted_sequence");
}

static Ref lower_bucketize(Builder *builder) {
    BUILD_CHECK(builder, build_node(builder, "boundaries")->layout.shape.rank == 1,
                "boundaries must have one dimension");
    return count_before(builder, "boundaries");
}

static Ref lower_isin(Builder *builder) {
    Ref elements = build_operand(builder, "elements");
    Ref tests = build_operand(builder, "test_elements");
    Shape shape = build_shape(builder, elements);
    Shape test_shape = build_shape(builder, tests);
    build_let(builder, "values",
              build_reshape(builder, elements, SHAPE(shape_elements(&shape), 1)));
    build_let(builder, "tests", build_reshape(builder, tests, SHAPE(shape_elements(&test_shape))));
    return build_reshape(builder, body_evaluate(builder, builder->op->body), shape);
}

// clang-format off
#define SORTS "Tensor input, Dim dim=-1, Bool descending=False, Bool stable=False"
#define SEARCH_OPTIONS ", Bool out_int32=False, Bool right=False"
#define SEARCH .body = WHEN("right=1") "!(table > values)" ALWAYS "!(table >= values)"

static Op rows[] = {
    REDUCTION_BY(lower_sort, sort, SORTS,
        .torch = "torch.sort({0}, dim={1}, descending={2}, stable={3})",
        .dtypes = ALL_DTYPES, .results = 2, .weight = 3,
        JAX(WHEN(":second") AS_STORED "jnp.argsort(input, dim, descending=descending)"
            WHEN("!stable=1") AS_STORED "jnp.sort(input, dim, descending=descending)")),
    REDUCTION_BY(lower_sort, argsort, SORTS,
        .torch = "torch.argsort({0}, dim={1}, descending={2}, stable={3})",
        .dtypes = ALL_DTYPES, .weight = 1,
        JAX(AS_STORED "jnp.argsort(input, dim, descending=descending)"),
        TF(AS_STORED "tf.cast(tf.argsort(input, dim, \"DESCENDING\" if descending else \"ASCENDING\", True), tf.int64)", .without = FLOATS | BOOLS)),
    REDUCTION_BY(lower_topk, topk,
        "Tensor input, Int{1, 2, 3, 0, 8, 1000} k, Dim dim=-1, Bool largest=True",
        .fit = fit_k, .dtypes = NUMBERS, .results = 2, .weight = 2,
        JAX(WHEN("largest=1") AS_STORED "_top_k(input, k, dim)[pick]")),
    REDUCTION_BY(lower_kthvalue, kthvalue,
        "Tensor input, Int{1, 2, 3, 1000} k, Dim dim=-1, Bool keepdim=False",
        .fit = fit_k, .dtypes = NUMBERS, .results = 2, .weight = 1),
    REDUCTION_BY(lower_median, median, OVER_GIVEN_DIM,
        .dtypes = NUMBERS, .results = 2, .weight = 1),
    REDUCTION_BY(lower_searchsorted, searchsorted,
        "Tensor[..., n] sorted_sequence, Tensor[..., m] input" SEARCH_OPTIONS,
        SEARCH, .dtypes = NUMBERS, .weight = 2),
    REDUCTION_BY(lower_bucketize, bucketize,
        "Tensor[...] input, Tensor[n] boundaries" SEARCH_OPTIONS,
        SEARCH, .dtypes = NUMBERS, .weight = 2,
        JAX(WHEN("right=0 :whole") "jnp.searchsorted(boundaries, input).astype(result_dtype)",
            .without = FLOATS)),
    REDUCTION_BY(lower_isin, isin,
        "Tensor[...] elements, Tensor[n] test_elements, Bool invert=False",
        .body = "found = sum(values == tests);" WHEN("invert=1") "!found" ALWAYS "found",
        .dtypes = NUMBERS, .weight = 1,
        JAX(AS_STORED "jnp.isin(elements, test_elements, invert=invert)")),
};
// clang-format on

const OpTable ORDERING_OPS = {rows, COUNT_OF(rows)};
