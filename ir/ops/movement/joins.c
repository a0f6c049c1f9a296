// Ops that make a tensor longer: with other tensors, or with padding.
#include "ir/ops/fit.h"
#include "ir/ops/movement/movement.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The tensors of the list, in the op's dtype.
static Ref *read_pieces(Builder *builder, int *count) {
    const Arg *list = build_arg(builder, "tensors");
    *count = arg_node_count(list);
    BUILD_CHECK(builder, *count > 0, "tensors must not be empty");
    Ref *pieces = ARENA_ARRAY(builder->graph->arena, Ref, *count);
    const char *autocast = graph_setting(builder->graph, "autocast");
    DType lowered = DTYPE_F32;
    bool casts = autocast != NULL && dtype_find(autocast, &lowered);
    for (int i = 0; i < *count; i++) {
        Ref piece = build_read(builder, arg_node(list, i));
        DType dtype = build_dtype(builder, piece);
        BUILD_CHECK(builder, !casts || !dtype_is_half(dtype) || dtype == lowered,
                    "under autocast to %s, the CPU joins no tensors of %s", autocast,
                    DTYPES[dtype].name);
        pieces[i] = build_cast(builder, piece, builder->dtype);
    }
    return pieces;
}

static Ref join_two(Builder *builder, Ref left, Ref right, int dim) {
    Shape shape = build_shape(builder, left);
    Shape other = build_shape(builder, right);
    int64_t left_size = shape.dims[dim];
    int64_t right_size = other.dims[dim];
    if (left_size == 0 || right_size == 0)
        return left_size == 0 ? right : left;
    Shape line = SHAPE(left_size + right_size);
    Ref place = build_iota(builder, line);
    Ref in_right = move_math(builder, "sub", place, left_size);
    left =
        build_take_along(builder, left, dim, move_math(builder, "minimum", place, left_size - 1));
    right = build_take_along(builder, right, dim, move_math(builder, "maximum", in_right, 0));
    while (line.rank < shape.rank - dim)
        shape_insert(&line, line.rank, 1);
    Ref is_left = build_reshape(builder, move_math(builder, "lt", place, left_size), line);
    return build_select(builder, is_left, left, right);
}

// Pairwise, so that a long list costs n log n.
static Ref join(Builder *builder, Ref *pieces, int count, int dim) {
    Shape first = build_shape(builder, pieces[0]);
    for (int i = 1; i < count; i++) {
        Shape shape = build_shape(builder, pieces[i]);
        Shape expected = first;
        expected.dims[dim] = shape.dims[dim];
        BUILD_CHECK(builder, shape_equal(&shape, &expected),
                    "shapes %s and %s may differ in dimension %d only", shape_text(&first).text,
                    shape_text(&shape).text, dim);
    }
    for (int width = 1; width < count; width *= 2)
        for (int i = 0; i + width < count; i += 2 * width)
            pieces[i] = join_two(builder, pieces[i], pieces[i + width], dim);
    return pieces[0];
}

// PyTorch passes over tensors of shape [0], whatever the others are.
static Ref concatenate(Builder *builder, Ref *pieces, int count, int64_t dim) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        Shape shape = build_shape(builder, pieces[i]);
        BUILD_CHECK(builder, shape.rank > 0, "a 0-d tensor cannot be concatenated; use stack");
        if (shape.rank > 1 || shape.dims[0] > 0)
            pieces[kept++] = pieces[i];
    }
    int wrapped = build_wrap_dim(builder, dim, build_shape(builder, pieces[0]).rank);
    return move_image_result(builder, join(builder, pieces, (int)move_max(kept, 1), wrapped));
}

static Ref lower_cat(Builder *builder) {
    int count = 0;
    Ref *pieces = read_pieces(builder, &count);
    return concatenate(builder, pieces, count, build_int(builder, "dim"));
}

static void fit_pieces(Fitting *fitting, int dim) {
    fitting->list_count = fit_chance(fitting, 0.05) ? 0 : (int)fit_between(fitting, 1, 3);
    for (int i = 0; i < fitting->list_count; i++) {
        Shape *shape = &fitting->list_shapes[i];
        *shape = fitting->first->shape;
        if (dim >= 0 && dim < shape->rank && fit_chance(fitting, 0.5))
            shape->dims[dim] = fit_chance(fitting, 0.1) ? 0 : fit_size(fitting);
    }
}

static void fit_cat(Fitting *fitting) {
    fit_pieces(fitting, fit_dim(fitting, 1));
    if (fitting->list_count > 0 && fit_chance(fitting, 0.03))
        fitting->list_shapes[0] = SHAPE(0);
}

// hstack and vstack, which first bring each tensor to the rank in the row's variant.
static Ref lower_raised_cat(Builder *builder) {
    int count = 0;
    Ref *pieces = read_pieces(builder, &count);
    for (int i = 0; i < count; i++) {
        Shape shape = build_shape(builder, pieces[i]);
        while (shape.rank < builder->op->variant)
            shape_insert(&shape, 0, 1);
        pieces[i] = build_reshape(builder, pieces[i], shape);
    }
    bool across = builder->op->variant == 1 && build_shape(builder, pieces[0]).rank > 1;
    return concatenate(builder, pieces, count, across);
}

static void fit_hstack(Fitting *fitting) { fit_pieces(fitting, fitting->first->shape.rank > 1); }

static void fit_vstack(Fitting *fitting) {
    fit_pieces(fitting, fitting->first->shape.rank > 1 ? 0 : -1);
}

static Ref lower_stack(Builder *builder) {
    int count = 0;
    Ref *pieces = read_pieces(builder, &count);
    Shape first = build_shape(builder, pieces[0]);
    int dim = build_dim(builder, "dim", first.rank + 1);
    for (int i = 0; i < count; i++) {
        Shape shape = build_shape(builder, pieces[i]);
        BUILD_CHECK(builder, shape_equal(&shape, &first), "shapes %s and %s must be equal",
                    shape_text(&first).text, shape_text(&shape).text);
        shape_insert(&shape, dim, 1);
        pieces[i] = build_reshape(builder, pieces[i], shape);
    }
    return move_image_result(builder, join(builder, pieces, count, dim));
}

static void fit_stack(Fitting *fitting) {
    int rank = fitting->first->shape.rank;
    fitting->args[1] = INT_ARG(fit_between(fitting, -rank - 1, rank));
    fit_pieces(fitting, -1);
}

// Where each element of a padded dimension of `size` comes from.
static Ref padding_sources(Builder *builder, int64_t size, int64_t before, int64_t after) {
    BUILD_CHECK(builder, size > 0 && size + before + after > 0,
                "a padded dimension must not be empty, before or after");
    Ref place = build_iota(builder, SHAPE(size + before + after));
    place = move_math(builder, "sub", place, before);
    if (build_word_is(builder, "mode", "replicate"))
        return move_clamp(builder, place, size);
    if (build_word_is(builder, "mode", "reflect")) {
        BUILD_CHECK(builder, before < size && after < size,
                    "reflected padding must be less than the size %" PRId64, size);
        Ref from_end =
            move_math(builder, "sub", build_map(builder, "abs", place, NO_REF), size - 1);
        return build_map(builder, "sub", build_integer(builder, size - 1),
                         build_map(builder, "abs", from_end, NO_REF));
    }
    int64_t cut = move_max(-before, 0);
    int64_t period = size - cut + move_min(after, 0);
    BUILD_CHECK(builder, period > 0 && before <= period && after <= period,
                "circular padding must not wrap around more than once");
    place = move_math(builder, "fmod", move_math(builder, "add", place, period - cut), period);
    return move_math(builder, "add", place, cut);
}

static void check_edge_padding(Builder *builder, const Shape *shape, int dims) {
    int leading = shape->rank - dims;
    BUILD_CHECK(builder, dims >= 1 && dims <= 3 && (leading == 1 || leading == 2),
                "this mode pads 1 to 3 dimensions, and leaves 1 or 2 in front of them");
    BUILD_CHECK(builder, shape->dims[leading - 1] > 0, "input must have at least one channel");
    BUILD_CHECK(builder, !build_has(builder, "value") || build_real(builder, "value") == 0,
                "only mode constant takes a value");
    if (build_word_is(builder, "mode", "circular"))
        return;
    BUILD_CHECK(builder, builder->dtype != DTYPE_BOOL, "this mode does not take bool");
    BUILD_CHECK(builder,
                !dtype_is_half(builder->dtype) || !graph_setting(builder->graph, "autocast"),
                "in this mode, its dtype under autocast depends on the device");
}

static Ref padding_value(Builder *builder) {
    if (!build_has(builder, "value"))
        return build_constant(builder, builder->dtype, 0);
    // F.pad takes its value as a Python float.
    BUILD_CHECK(builder,
                dtype_is_float(builder->dtype) || fabs(build_real(builder, "value")) <= 0x1p53,
                "value must be within 2^53 for a tensor of integers");
    return move_fill_value(builder, "value", builder->dtype);
}

static Ref lower_pad(Builder *builder) {
    Ref value = build_tensor(builder, "input");
    Shape shape = build_shape(builder, value);
    const Arg *pad = build_arg(builder, "pad");
    int dims = move_list_count(pad) / 2;
    BUILD_CHECK(builder, move_list_count(pad) % 2 == 0 && dims <= shape.rank,
                "pad must have two items for each of at most %d dimensions", shape.rank);
    bool constant = build_word_is(builder, "mode", "constant");
    if (!constant)
        check_edge_padding(builder, &shape, dims);
    // One gather for all the dimensions, so that its gradient is one sum.
    Ref input = value;
    value = constant ? value : build_iota(builder, shape);
    for (int i = 0; i < dims; i++) {
        int dim = shape.rank - 1 - i;
        int64_t size = shape.dims[dim];
        int64_t before = move_list_item(pad, 2 * i);
        int64_t after = move_list_item(pad, 2 * i + 1);
        BUILD_CHECK(builder, size + move_min(before, 0) + move_min(after, 0) >= 0,
                    "pad cuts more than the %" PRId64 " elements of dimension %d", size, dim);
        if (constant)
            value = build_pad(builder, value, dim, before, after, padding_value(builder));
        else
            value = build_take_along(builder, value, dim,
                                     padding_sources(builder, size, before, after));
    }
    return move_image_result(builder, constant ? value : build_gather(builder, input, value));
}

static void fit_pad(Fitting *fitting) {
    enum { INPUT, PAD, MODE, VALUE };
    const Shape *shape = &fitting->first->shape;
    int dims =
        (int)fit_between(fitting, move_max(shape->rank - 2, 1), move_min(shape->rank - 1, 3));
    if (shape->rank < 2 || shape->rank > 5 || shape_elements(shape) == 0 ||
        fitting->dtype == DTYPE_BOOL || fit_chance(fitting, 0.3))
        fitting->args[MODE].word = "constant";
    bool constant = strcmp(fitting->args[MODE].word, "constant") == 0;
    if (constant)
        dims = (int)fit_between(fitting, shape->rank > 0, shape->rank);
    else
        fitting->args[VALUE] = NONE_ARG;
    Shape pad = {.rank = 2 * (int)move_min(dims, SHAPE_CAPACITY / 2)};
    for (int i = 0; i < pad.rank; i++) {
        int64_t size = shape->dims[shape->rank - 1 - i / 2];
        pad.dims[i] = fit_chance(fitting, 0.1) ? fit_size(fitting) : fit_between(fitting, 0, 2);
        if (constant && dims > 2 && fit_chance(fitting, 0.5))
            pad.dims[i] = 0;
        if (!constant)
            pad.dims[i] = move_min(pad.dims[i], size - 1);
        if (size > 2 && fit_chance(fitting, 0.1))
            pad.dims[i] = -1;
    }
    fit_list(fitting, PAD, pad);
}

#define JOIN                                                                                       \
    .family = FAMILY_MOVEMENT, .dtypes = ALL_DTYPES, .promotion = PROMOTE_COMMON, .odd_layout = true

// clang-format off
static Op rows[] = {
    {"cat", "Tensors[..., N] tensors, Dim dim=0", JOIN, .lower = lower_cat, .fit = fit_cat, .weight = 8,
        JAX_AND_TF("_concatenate(tensors, dim)")},
    {"stack", "Tensors tensors, Int dim=0", JOIN, .lower = lower_stack, .fit = fit_stack, .weight = 3,
        JAX("jnp.stack(tensors, dim)"), TF("tf.stack(tensors, dim)")},
    {"hstack", "Tensors tensors", JOIN, .lower = lower_raised_cat, .variant = 1, .fit = fit_hstack, .weight = 1,
        JAX("jnp.hstack"), TF("tf.experimental.numpy.hstack")},
    {"vstack", "Tensors tensors", JOIN, .lower = lower_raised_cat, .variant = 2, .fit = fit_vstack, .weight = 1,
        JAX("jnp.vstack"), TF("tf.experimental.numpy.vstack")},
    MOVEMENT("pad", "Tensor input, Ints pad, Word{constant, reflect, replicate, circular} mode=constant, Number? value=None",
        .lower = lower_pad, .fit = fit_pad, .odd_layout = true, .torch = "F.pad", .weight = 7,
        JAX_AND_TF("_pad(input, pad, mode, value)")),
};
// clang-format on

const OpTable JOIN_OPS = {rows, COUNT_OF(rows)};
