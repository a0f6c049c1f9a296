// Ops whose result depends on their operand's strides: a view where those allow it, and else a
// copy or an error.
#include "ir/ops/fit.h"
#include "ir/ops/movement/movement.h"

#include <inttypes.h>
#include <string.h>

// Works out the one size that may be -1.
static Shape resolve_sizes(Builder *builder, Shape given, int64_t elements) {
    Shape shape = given;
    int open = -1;
    int64_t known = 1;
    int64_t nonzero = 1;
    for (int dim = 0; dim < shape.rank; dim++) {
        if (shape.dims[dim] == -1 && open < 0) {
            open = dim;
            continue;
        }
        BUILD_CHECK(builder, shape.dims[dim] >= 0, "%s is no shape: only one size may be -1",
                    shape_text(&given).text);
        nonzero = move_times(builder, nonzero, move_max(shape.dims[dim], 1));
        known *= shape.dims[dim];
    }
    bool fits = open < 0 ? known == elements : known > 0 && elements % known == 0;
    BUILD_CHECK(builder, fits, "shape %s does not suit %" PRId64 " elements",
                shape_text(&given).text, elements);
    if (open >= 0)
        shape.dims[open] = elements / known;
    return shape;
}

// The row's second parameter is a shape, or a tensor that lends its own.
static Shape target_shape(Builder *builder) {
    const char *name = builder->op->params[1].name;
    Shape given = build_has(builder, "other") ? build_node(builder, name)->layout.shape
                                              : build_shape_arg(builder, name);
    const Shape *own = &build_node(builder, "input")->layout.shape;
    return resolve_sizes(builder, given, shape_elements(own));
}

static Ref lower_reshape(Builder *builder) {
    return build_alias_or_copy(builder, target_shape(builder), false);
}

// Whether a view only splits dimensions, which any strides allow.
static bool is_view_of_any_strides(const Shape *from, const Shape *to) {
    Layout apart = {.shape = *from};
    int64_t stride = 1;
    for (int dim = from->rank - 1; dim >= 0; dim--) {
        apart.strides[dim] = stride;
        stride *= from->dims[dim] + 1;
    }
    Layout result;
    return layout_reshape(&apart, to, &result);
}

static Ref view_as_shape(Builder *builder, Shape shape) {
    const Node *input = build_node(builder, "input");
    Layout layout;
    BUILD_CHECK(builder, layout_reshape(&input->layout, &shape, &layout),
                "the strides of input allow no view of shape %s; use reshape",
                shape_text(&shape).text);
    if (!input->layout_known && shape_elements(&shape) > 0 &&
        !is_view_of_any_strides(&input->layout.shape, &shape))
        build_doubt(builder);
    return build_alias(builder, &layout);
}

static Ref lower_view(Builder *builder) {
    if (build_has(builder, "other"))
        build_doubt_gradient(builder); // `other` has none
    return view_as_shape(builder, target_shape(builder));
}

static Shape draw_shape(Fitting *fitting) {
    int64_t elements = shape_elements(&fitting->first->shape);
    return fit_factors(fitting, elements, (int)fit_between(fitting, elements != 1, 4));
}

static void fit_sizes(Fitting *fitting, int param, Shape shape) {
    if (shape.rank > 0 && shape_elements(&shape) > 0 && fit_chance(fitting, 0.3))
        shape.dims[random_below(fitting->random, shape.rank)] = -1;
    fit_list(fitting, param, shape);
}

static void fit_reshape(Fitting *fitting) { fit_sizes(fitting, 1, draw_shape(fitting)); }

static Shape draw_view_shape(Fitting *fitting) {
    for (int attempt = 0; attempt < 8; attempt++) {
        Shape shape = draw_shape(fitting);
        Layout layout;
        if (layout_reshape(fitting->first, &shape, &layout))
            return shape;
    }
    return fitting->first->shape;
}

static void fit_view(Fitting *fitting) { fit_sizes(fitting, 1, draw_view_shape(fitting)); }

static void fit_view_as(Fitting *fitting) { fitting->shapes[1] = draw_view_shape(fitting); }

static Ref lower_flatten(Builder *builder) {
    Shape shape = build_node(builder, "input")->layout.shape;
    int start = build_dim(builder, "start_dim", shape.rank);
    int end = build_dim(builder, "end_dim", shape.rank);
    BUILD_CHECK(builder, start <= end, "start_dim must not come after end_dim");
    if (shape.rank == 0)
        return view_as_shape(builder, SHAPE(1));
    if (start == end)
        return build_alias(builder, &build_node(builder, "input")->layout);
    shape.dims[start] = move_span(builder, &shape, start, end + 1);
    for (int dim = end; dim > start; dim--)
        shape_remove(&shape, dim);
    return build_alias_or_copy(builder, shape, false);
}

static void fit_flatten(Fitting *fitting) {
    enum { INPUT, START, END };
    if (fit_dim(fitting, START) > fit_dim(fitting, END)) {
        Arg start = fitting->args[START];
        fitting->args[START] = fitting->args[END];
        fitting->args[END] = start;
    }
}

static Ref lower_unflatten(Builder *builder) {
    Shape shape = move_shape(builder, "input", 1, MAX_RANK);
    int dim = build_dim(builder, "dim", shape.rank);
    Shape sizes = resolve_sizes(builder, build_shape_arg(builder, "sizes"), shape.dims[dim]);
    BUILD_CHECK(builder, sizes.rank > 0, "sizes must not be empty");
    BUILD_CHECK(builder, shape.rank + sizes.rank - 1 <= MAX_RANK,
                "the result would have more than %d dimensions", MAX_RANK);
    shape_remove(&shape, dim);
    for (int i = 0; i < sizes.rank; i++)
        shape_insert(&shape, dim + i, sizes.dims[i]);
    return view_as_shape(builder, shape);
}

static void fit_unflatten(Fitting *fitting) {
    enum { INPUT, DIM, SIZES };
    int rank = fit_chance(fitting, 0.8) ? 2 : 3;
    fit_sizes(fitting, SIZES, fit_factors(fitting, fit_dim_size(fitting, DIM), rank));
}

// Changes the unit of a layout from elements of `from` bytes to elements of `to` bytes.
static bool rescale(Layout *layout, int from, int to) {
    if (from == to)
        return true;
    int last = layout->shape.rank - 1;
    if (last < 0 || layout->strides[last] != 1)
        return false;
    bool whole = layout->offset * from % to == 0 && layout->shape.dims[last] * from % to == 0;
    layout->offset = layout->offset * from / to;
    layout->shape.dims[last] = layout->shape.dims[last] * from / to;
    for (int dim = 0; dim < last; dim++) {
        whole = whole && layout->strides[dim] * from % to == 0;
        layout->strides[dim] = layout->strides[dim] * from / to;
    }
    return whole;
}

static Ref lower_view_dtype(Builder *builder) {
    const Node *input = build_node(builder, "input");
    DType dtype = build_arg(builder, "dtype")->dtype;
    BUILD_CHECK(builder, dtype != DTYPE_BOOL || input->dtype == DTYPE_BOOL,
                "a view as bool is undefined for bytes other than 0 and 1");
    Layout layout = input->layout;
    BUILD_CHECK(builder, rescale(&layout, DTYPES[input->dtype].size, DTYPES[dtype].size),
                "a view of %s as %s needs a last dimension of stride 1, and its size, the other "
                "strides and the offset in whole elements of both",
                DTYPES[input->dtype].name, DTYPES[dtype].name);
    if (DTYPES[input->dtype].size != DTYPES[dtype].size) {
        // PyTorch checks the strides of dimensions of size 1 too, and ours may be others.
        bool certain = input->layout_known;
        for (int dim = 0; dim < layout.shape.rank && !node_is_input(input); dim++)
            certain = certain && input->layout.shape.dims[dim] > 1;
        if (!certain)
            build_doubt(builder);
    }
    return build_alias_as(builder, &layout, dtype);
}

static void fit_view_dtype(Fitting *fitting) {
    for (int attempt = 0; attempt < 16; attempt++) {
        DType lowest = fitting->dtype == DTYPE_BOOL ? DTYPE_BOOL : DTYPE_U8;
        DType dtype = (DType)fit_between(fitting, lowest, DTYPE_COUNT - 1);
        Layout layout = *fitting->first;
        fitting->args[1] = (Arg){.kind = ARG_DTYPE, .dtype = dtype};
        if (rescale(&layout, DTYPES[fitting->dtype].size, DTYPES[dtype].size))
            return;
    }
}

static Ref lower_as_strided(Builder *builder) {
    const Node *input = build_node(builder, "input");
    Layout layout = {.shape = move_sizes(builder, "size"), .offset = input->layout.offset};
    Shape strides = build_shape_arg(builder, "stride");
    BUILD_CHECK(builder, strides.rank == layout.shape.rank,
                "size and stride must be of one length");
    for (int dim = 0; dim < strides.rank; dim++) {
        BUILD_CHECK(builder, strides.dims[dim] >= 0, "stride has a negative item");
        layout.strides[dim] = strides.dims[dim];
    }
    if (build_has(builder, "storage_offset"))
        layout.offset = build_int(builder, "storage_offset");
    BUILD_CHECK(builder, layout.offset >= 0, "storage_offset must not be negative");
    const Node *owner = &builder->graph->nodes[input->storage];
    int64_t held = layout_extent(&owner->layout) * DTYPES[owner->dtype].size;
    held /= DTYPES[input->dtype].size;
    BUILD_CHECK(builder, layout_extent(&layout) <= held,
                "the view reaches past the %" PRId64 " elements of its buffer", held);
    if (input->layout_known)
        return build_alias(builder, &layout);
    // Which elements it shares with input is not known, so neither may be written to from now on.
    build_alias_or_copy(builder, input->layout.shape, false);
    return build_opaque(builder, input->dtype, layout.shape);
}

// Stays within the span of the operand, which is all that a compiler has to keep.
static void fit_as_strided(Fitting *fitting) {
    enum { INPUT, SIZE, STRIDE, OFFSET };
    int64_t room = layout_extent(fitting->first) - fitting->first->offset - 1;
    Shape sizes = {.rank = (int)fit_between(fitting, 1, 3)};
    Shape strides = {.rank = sizes.rank};
    if (shape_elements(&fitting->first->shape) == 0) {
        sizes = SHAPE(0);
        strides = SHAPE(1);
        room = 0;
    }
    for (int dim = 0; dim < sizes.rank && shape_elements(&fitting->first->shape) > 0; dim++) {
        sizes.dims[dim] = move_min(fit_size(fitting), room + 1);
        int64_t most = room / move_max(sizes.dims[dim] - 1, 1);
        strides.dims[dim] = fit_between(fitting, most > 0 && fit_chance(fitting, 0.9), most);
        room -= strides.dims[dim] * (sizes.dims[dim] - 1);
    }
    fit_list(fitting, SIZE, sizes);
    fit_list(fitting, STRIDE, strides);
    int64_t offset = fitting->first->offset + fit_between(fitting, 0, room);
    fitting->args[OFFSET] = fit_chance(fitting, 0.5) ? NONE_ARG : INT_ARG(offset);
}

static Layout format_layout(Builder *builder) {
    const Shape *shape = &build_node(builder, "input")->layout.shape;
    if (build_word_is(builder, "memory_format", "contiguous_format"))
        return layout_contiguous(shape);
    int rank = build_word_is(builder, "memory_format", "channels_last") ? 4 : 5;
    move_shape(builder, "input", rank, rank);
    return layout_channels_last(shape);
}

static Ref lower_contiguous(Builder *builder) {
    const Node *input = build_node(builder, "input");
    Layout layout = format_layout(builder);
    if (build_word_is(builder, "memory_format", "contiguous_format"))
        return build_alias_or_copy(builder, layout.shape, true);
    BUILD_CHECK(builder, shape_elements(&layout.shape) > 0,
                "an empty tensor has no channels-last order; use clone");
    if (!input->layout_known)
        return build_with_layout(builder, build_alias_or_copy(builder, layout.shape, true),
                                 &layout);
    Layout from_start = input->layout;
    from_start.offset = 0;
    if (layout_equal(&from_start, &layout))
        return build_alias(builder, &input->layout);
    return build_with_layout(builder, build_tensor(builder, "input"), &layout);
}

static Ref lower_clone(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    if (build_word_is(builder, "memory_format", "preserve_format"))
        return value;
    Layout layout = format_layout(builder);
    return build_with_layout(builder, value, &layout);
}

static void fit_memory_format(Fitting *fitting) {
    int rank = fitting->first->shape.rank;
    const char **format = &fitting->args[1].word;
    if ((rank == 4 || rank == 5) && fit_chance(fitting, 0.5))
        *format = rank == 4 ? "channels_last" : "channels_last_3d";
    else if (strstr(*format, "channels_last"))
        *format = "contiguous_format";
}

// clang-format off
static Op rows[] = {
    MOVEMENT("reshape", "Tensor input, Ints shape", .lower = lower_reshape, .fit = fit_reshape, .weight = 7,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
    MOVEMENT("view", "Tensor input, Ints size",
        .lower = lower_view, .fit = fit_view, .torch = ".view", .weight = 4,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
    MOVEMENT("view_as", "Tensor input, Tensor{constant} other",
        .lower = lower_view, .fit = fit_view_as, .torch = ".view_as", .weight = 1,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
    MOVEMENT("flatten", "Tensor input, Dim start_dim=0, Dim end_dim=-1",
        .lower = lower_flatten, .fit = fit_flatten, .weight = 4,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
    MOVEMENT("unflatten", "Tensor[..., N] input, Dim dim, Ints sizes",
        .lower = lower_unflatten, .fit = fit_unflatten, .weight = 2,
        JAX("input.reshape(result_shape)"), TF("tf.reshape(input, result_shape)")),
    MOVEMENT("view_dtype", "Tensor input, DType dtype",
        .lower = lower_view_dtype, .fit = fit_view_dtype, .no_gradient = true, .torch = "{0}.view({1})", .weight = 3,
        JAX("input.view(result_dtype)", .without = BOOLS)),
    MOVEMENT("as_strided", "Tensor input, Ints size, Ints stride, Int? storage_offset=None",
        .lower = lower_as_strided, .fit = fit_as_strided, .weight = 3),
    MOVEMENT("contiguous", "Tensor input, Word{contiguous_format, channels_last, channels_last_3d} memory_format=contiguous_format",
        .lower = lower_contiguous, .fit = fit_memory_format, .torch = "{0}.contiguous(memory_format=torch.{1})", .weight = 3,
        JAX_AND_TF("input")),
    MOVEMENT("clone", "Tensor input, Word{preserve_format, contiguous_format, channels_last, channels_last_3d} memory_format=preserve_format",
        .lower = lower_clone, .fit = fit_memory_format, .torch = "{0}.clone(memory_format=torch.{1})", .weight = 4,
        JAX("jnp.copy"), TF("tf.identity")),
};
// clang-format on

const OpTable RESHAPE_OPS = {rows, COUNT_OF(rows)};
