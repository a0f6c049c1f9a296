// Softmax, the normalization layers, and distances between rows.
//
// The layers share one body. Their lowerings name `x`, its `center` and `variance`, and `weight`
// and `bias` if given, all in shapes that broadcast together.
#include "ir/ops/reductions/rowwise.h"

enum { CHANNEL_DIM = 1 };

// A parameter may be f32 beside a 16-bit input, as autocast leaves those of batch norm.
static void check_parameter_dtypes(Builder *builder) {
    const Node *first = NULL;
    for (int i = 1; i < builder->op->param_count; i++) {
        if (builder->args[i].kind != ARG_TENSOR)
            continue;
        const Node *node = &builder->graph->nodes[builder->args[i].node];
        first = first ? first : node;
        bool suits = node->dtype == builder->dtype || node->dtype == dtype_compute(builder->dtype);
        BUILD_CHECK(builder, suits && node->dtype == first->dtype,
                    "%s is %s, which does not go with the other tensors",
                    builder->op->params[i].name, DTYPES[node->dtype].name);
    }
}

// Checks that a parameter has the `expected` shape, and names it as `local` in the `aligned` one.
static void let_parameter(Builder *builder, const char *local, const char *name, Shape expected,
                          Shape aligned) {
    if (!build_has(builder, name))
        return;
    Ref value = build_tensor(builder, name);
    Shape shape = build_shape(builder, value);
    BUILD_CHECK(builder, shape_equal(&shape, &expected), "%s has shape %s, but needs %s", name,
                shape_text(&shape).text, shape_text(&expected).text);
    value = build_cast(builder, value, dtype_compute(builder->dtype));
    build_let(builder, local, build_reshape(builder, value, aligned));
}

static void let_affine(Builder *builder, Shape expected, Shape aligned) {
    let_parameter(builder, "weight", "weight", expected, aligned);
    let_parameter(builder, "bias", "bias", expected, aligned);
}

// Names the mean and biased variance of each row, in the `aligned` shape.
static void let_statistics(Builder *builder, Ref rows, Shape aligned) {
    build_let(builder, "rows", rows);
    Ref center = build_expression(builder, "mean(rows)");
    Ref variance = build_expression(builder, "m2(rows) / count(rows)");
    build_let(builder, "center", build_reshape(builder, center, aligned));
    build_let(builder, "variance", build_reshape(builder, variance, aligned));
}

static Ref normalize(Builder *builder, Ref x, Shape shape) {
    build_let(builder, "x", x);
    Ref value = body_result(builder, body_evaluate(builder, builder->op->body));
    return build_reshape(builder, value, shape);
}

static int64_t elements_from(const Shape *shape, int first_dim) {
    Shape tail = {0};
    for (int dim = first_dim; dim < shape->rank; dim++)
        shape_insert(&tail, tail.rank, shape->dims[dim]);
    return shape_elements(&tail);
}

// layer_norm and rms_norm, which has no center and names its own variance.
static Ref lower_trailing_norm(Builder *builder) {
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    Shape trailing = build_shape_arg(builder, "normalized_shape");
    int first = shape.rank - trailing.rank;
    bool matches = trailing.rank > 0 && first >= 0;
    for (int dim = 0; matches && dim < trailing.rank; dim++)
        matches = shape.dims[first + dim] == trailing.dims[dim];
    BUILD_CHECK(builder, matches, "normalized_shape %s is not the end of the input's shape %s",
                shape_text(&trailing).text, shape_text(&shape).text);

    Ref rows = build_rows(builder, input, (1U << shape.rank) - (1U << first));
    Shape column = build_shape(builder, rows);
    column.dims[column.rank - 1] = 1;
    if (op_param(builder->op, "bias") >= 0)
        let_statistics(builder, rows, column);
    let_affine(builder, trailing, SHAPE(shape_elements(&trailing)));
    return normalize(builder, rows, shape);
}

static void fit_trailing_norm(Fitting *fitting) {
    const Shape *shape = &fitting->first->shape;
    if (shape->rank == 0)
        return;
    bool several = random_chance(fitting->random, 0.3);
    Shape trailing = {.rank = several ? 1 + random_below(fitting->random, shape->rank) : 1};
    for (int dim = 0; dim < trailing.rank; dim++)
        trailing.dims[dim] = shape->dims[shape->rank - trailing.rank + dim];
    fitting->args[1] = arg_list(fitting->arena, ARG_INTS, trailing.dims, trailing.rank);
    fitting->shapes[2] = fitting->shapes[3] = trailing;
}

// The input's shape as [batch, channels, everything else].
static Shape channel_shape(Builder *builder, const Shape *shape) {
    BUILD_CHECK(builder, shape->rank > CHANNEL_DIM, "needs a batch and a channel dimension, not %s",
                shape_text(shape).text);
    BUILD_CHECK(builder, shape->dims[CHANNEL_DIM] > 0, "needs at least one channel");
    return SHAPE(shape->dims[0], shape->dims[CHANNEL_DIM], elements_from(shape, CHANNEL_DIM + 1));
}

static Ref lower_group_norm(Builder *builder) {
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    Shape flat = channel_shape(builder, &shape);
    int64_t batch = flat.dims[0];
    int64_t channels = flat.dims[1];
    int64_t groups = build_int(builder, "num_groups");
    BUILD_CHECK(builder, groups > 0 && channels % groups == 0,
                "num_groups=%lld does not divide %lld channels", (long long)groups,
                (long long)channels);
    int64_t members = channels / groups;
    BUILD_CHECK(builder, flat.dims[2] > 0, "a group may not be empty");
    BUILD_CHECK(builder, batch * members * flat.dims[2] != 1, "needs more than one value a group");

    Ref x = build_reshape(builder, input, SHAPE(batch, groups, members, flat.dims[2]));
    Ref rows = build_reshape(builder, input, SHAPE(batch, groups, members * flat.dims[2]));
    let_statistics(builder, rows, SHAPE(batch, groups, 1, 1));
    let_affine(builder, SHAPE(channels), SHAPE(groups, members, 1));
    return normalize(builder, x, shape);
}

static void fit_group_norm(Fitting *fitting) {
    const Shape *shape = &fitting->first->shape;
    if (shape->rank <= CHANNEL_DIM || shape->dims[CHANNEL_DIM] == 0)
        return;
    int64_t channels = shape->dims[CHANNEL_DIM];
    int64_t groups = random_between(fitting->random, 1, channels);
    while (channels % groups != 0)
        groups++;
    fitting->args[1] = INT_ARG(random_chance(fitting->random, 0.2) ? 1 : groups);
}

// batch_norm, and instance_norm, whose own statistics are not shared across the batch.
static Ref normalize_channels(Builder *builder, const char *mode, bool across_batch) {
    check_parameter_dtypes(builder);
    Ref input = rowwise_input(builder);
    Shape shape = build_shape(builder, input);
    Shape flat = channel_shape(builder, &shape);
    Shape channels = SHAPE(flat.dims[1]);
    Shape aligned = SHAPE(flat.dims[1], 1);
    Ref x = build_reshape(builder, input, flat);
    int running = build_has(builder, "running_mean") + build_has(builder, "running_var");
    BUILD_CHECK(builder, build_real(builder, "eps") > 0, "eps must be positive");
    BUILD_CHECK(builder, across_batch || shape_elements(&shape) > 0, "the input may not be empty");

    if (build_int(builder, mode)) {
        BUILD_CHECK(builder, running == 0,
                    "updating running statistics is not modelled: with %s, pass None for them",
                    mode);
        unsigned mask = 1U << 2 | (across_batch ? 1U : 0U);
        BUILD_CHECK(builder, (across_batch ? flat.dims[0] : 1) * flat.dims[2] != 1,
                    "needs more than one value a channel");
        let_statistics(builder, build_rows(builder, x, mask),
                       SHAPE(across_batch ? 1 : flat.dims[0], flat.dims[1], 1));
    } else {
        BUILD_CHECK(builder, running == 2, "without %s, needs running_mean and running_var", mode);
        let_parameter(builder, "center", "running_mean", channels, aligned);
        let_parameter(builder, "variance", "running_var", channels, aligned);
    }
    let_affine(builder, channels, aligned);
    return normalize(builder, x, shape);
}

static Ref lower_batch_norm(Builder *builder) {
    return normalize_channels(builder, "training", true);
}

static Ref lower_instance_norm(Builder *builder) {
    BUILD_CHECK(builder, build_int(builder, "use_input_stats"),
                "use_input_stats=False writes to the running statistics: use batch_norm");
    return normalize_channels(builder, "use_input_stats", false);
}

enum { RUNNING_MEAN = 1, RUNNING_VAR = 2, OWN_STATISTICS = 5 };

static void fit_batch_norm(Fitting *fitting) {
    Arg *args = fitting->args;
    args[RUNNING_MEAN] = args[RUNNING_VAR] =
        args[OWN_STATISTICS].integer ? NONE_ARG : TENSOR_ARG(NO_NODE);
}

static void fit_instance_norm(Fitting *fitting) {
    fitting->args[OWN_STATISTICS] = BOOL_ARG(true);
    fit_batch_norm(fitting);
}

static Ref lower_cosine_similarity(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "eps") >= 0, "eps may not be negative");
    Shape shape = body_broadcast_shape(builder);
    unsigned mask = build_dims(builder, "dim", shape.rank);
    Ref other = build_expand(builder, build_operand(builder, "x2"), shape);
    build_let(builder, "y", build_rows(builder, other, mask));
    Ref input = build_expand(builder, build_operand(builder, "x1"), shape);
    return rowwise_reduce_value(builder, input, mask);
}

// The norm of a difference: along the last dimension where the row has `eps`, else over all.
static Ref lower_distance(Builder *builder) {
    Shape shape = body_broadcast_shape(builder);
    BUILD_CHECK(builder, shape_elements(&shape) > 0, "the tensors may not be empty");
    body_let_exact(builder, "p");
    if (build_real(builder, "p") == 0)
        build_doubt_gradient(builder);
    unsigned all = (1U << shape.rank) - 1;
    if (!build_has(builder, "eps"))
        return rowwise_reduce_value(builder, build_expression(builder, "narrow(input - other)"),
                                    all);
    Ref difference = build_expression(builder, "narrow(narrow(x1 - x2) + eps)");
    return rowwise_reduce_value(builder, difference, all - (all >> 1));
}

// clang-format off
#define SOFTMAX(op, operand, text, ...)                                                            \
    COMPOSITE_BY(rowwise_map, op, "Tensor input, Dim dim" FLOAT_DTYPE,                             \
        .body = WHEN(":empty") "x"                                                                 \
                ALWAYS "z = " operand "; z = z - amax(z); e = exp(z); total = sum(e);" text,       \
        .dtypes = FLOATS, .variant = NEEDS_FLOAT, VARIES, __VA_ARGS__)
// The CPU's 16-bit kernels pass some intermediates through the result's dtype.
#define SHARES                                                                                     \
    WHEN(":half") "e = " OR_ELSE("e", "narrow(e)") ";"                                             \
    ALWAYS OR_ELSE("e / total", "e * (1 / total)")
#define LOG_SHARES                                                                                 \
    WHEN(":half") "z - " OR_ELSE("log(total)", "narrow(log(narrow(total)))")                       \
    ALWAYS "z - log(total)"

#define INVERSE "inverse = rsqrt(variance + eps);"
// Folding turns the norm into one multiply-add for each element. It no longer cancels a constant
// input exactly, and overflows at other values. Kernels fold the weight in too, or apply it after.
#define NORMALIZED                                                                                 \
    ALWAYS "gap = x - center; y = gap * inverse; scale = inverse;"                                 \
           "late = x * inverse - center * inverse;"                                                \
    WHEN("weight") "scale = inverse * weight; late = late * weight;"                               \
        "y = " OR_ELSE(OR_ELSE("y * weight", "gap * scale"), "gap * weight * inverse") ";"         \
    WHEN("bias") "y = either(norm_folding, y + bias, "                                             \
        OR_ELSE("x * scale + (bias - center * scale)", "late + bias") ");"                         \
    WHEN("!bias") "y = either(norm_folding, y, " OR_ELSE("x * scale - center * scale", "late") ");"\
        "y = " EITHER_ZERO("y") ";"
#define AFFINE_NORM INVERSE NORMALIZED ALWAYS "y"

// The CPU's batch norm keeps the statistics of a 16-bit input in 16 bits, and takes the variance
// about the rounded mean. Where a tensor is strided, it also rounds after every operation.
#define CHANNEL_NORM(mode)                                                                         \
    INVERSE                                                                                        \
    WHEN(":half " mode "=1") "stored = narrow(center); n = count(rows);"                           \
        "spread = narrow(narrow((variance + square(center - stored)) * n) / n);"                   \
        "center = " OR_ELSE("center", "stored") ";"                                                \
        "inverse = " OR_ELSE("inverse", "narrow(rsqrt(spread + eps))") ";"                         \
    WHEN(":half " mode "=0")                                                                       \
        "root = narrow(sqrt(narrow(variance + narrow(eps))));"                                     \
        "inverse = " OR_ELSE("inverse", "narrow(1 / root)") ";"                                    \
    NORMALIZED                                                                                     \
    WHEN(":half") "staged = narrow(narrow(gap) * inverse);"                                        \
    WHEN(":half weight") "staged = narrow(staged * weight);"                                       \
    WHEN(":half bias") "staged = staged + bias;"                                                   \
    WHEN(":half !bias") "staged = staged + 0;"                                                     \
    WHEN(":half") OR_ELSE("y", "staged")                                                           \
    ALWAYS "y"

#define EPS "Number{1e-5, 1e-6, 1e-12, 0.001, 1.0}"
#define CHANNELS_INPUT "Tensor[N, C, ...] input, "
#define AFFINE "Tensor[C]? weight=None, Tensor[C]? bias=None, "
#define MOMENTUM "Number{0.1, 1.0} momentum=0.1, "
#define TRAILING "Tensor[..., n] input, Ints normalized_shape, Tensor? weight=None, "

static Op rows[] = {
    SOFTMAX(softmax, "x", SHARES, .weight = 6,
        JAX("jax.nn.softmax(input, dim)"), TF("tf.nn.softmax(input, dim)")),
    SOFTMAX(softmin, "-x", SHARES, FUNCTIONAL(softmin), .weight = 1,
        JAX("jax.nn.softmax(-input, dim)")),
    SOFTMAX(log_softmax, "x", LOG_SHARES, .weight = 3,
        JAX("jax.nn.log_softmax(input, dim)"), TF("tf.nn.log_softmax(input, dim)")),

    COMPOSITE_BY(lower_trailing_norm, layer_norm, TRAILING "Tensor? bias=None, " EPS " eps=1e-5",
        .body = AFFINE_NORM, .fit = fit_trailing_norm,
        .dtypes = FLOATS, FUNCTIONAL(layer_norm), VARIES, .weight = 5,
        JAX_AND_TF("_layer_norm(input, len(normalized_shape), weight, bias, eps)")),
    COMPOSITE_BY(lower_trailing_norm, rms_norm, TRAILING EPS "? eps=None",
        .body = WHEN("!eps") "eps = epsilon;"
                ALWAYS "y = x * rsqrt(mean(square(x)) + eps);"
                WHEN("weight") OR_ELSE("y", "narrow(y)") " * weight"
                ALWAYS "y",
        .fit = fit_trailing_norm, .dtypes = FLOATS, FUNCTIONAL(rms_norm), VARIES, .weight = 3,
        JAX_AND_TF("_rms_norm(input, len(normalized_shape), weight, eps)")),
    COMPOSITE_BY(lower_group_norm, group_norm,
        CHANNELS_INPUT "Int{1, 2} num_groups, " AFFINE EPS " eps=1e-5",
        .body = AFFINE_NORM, .fit = fit_group_norm,
        .dtypes = FLOATS, FUNCTIONAL(group_norm), VARIES, .weight = 5,
        JAX_AND_TF("_group_norm(input, num_groups, weight, bias, eps)")),
    COMPOSITE_BY(lower_batch_norm, batch_norm,
        CHANNELS_INPUT "Tensor[C]{constant}? running_mean, "
        "Tensor[C]{positive, constant}? running_var, " AFFINE
        "Bool training=False, " MOMENTUM EPS " eps=1e-5",
        .body = CHANNEL_NORM("training"), .fit = fit_batch_norm,
        .dtypes = FLOATS, .promotion = PROMOTE_FIRST, FUNCTIONAL(batch_norm), .weight = 5,
        JAX_AND_TF(WHEN("training=0")
                       "_batch_norm(input, running_mean, running_var, weight, bias, eps)"
                   WHEN("!running_mean !running_var")
                       "_batch_norm(input, None, None, weight, bias, eps)")),
    COMPOSITE_BY(lower_instance_norm, instance_norm,
        "Tensor[N, C, L, ...] input, Tensor[C]? running_mean=None, Tensor[C]? running_var=None, "
        AFFINE "Bool use_input_stats=True, " MOMENTUM EPS " eps=1e-5",
        .body = CHANNEL_NORM("use_input_stats"), .fit = fit_instance_norm,
        .dtypes = FLOATS, .promotion = PROMOTE_FIRST, FUNCTIONAL(instance_norm), .weight = 2,
        JAX_AND_TF(WHEN("use_input_stats=1 !running_mean !running_var") "_group_norm(input, "
                       "input.shape[1], weight, bias, eps)")),

    COMPOSITE_BY(rowwise_map, normalize,
        "Tensor input, Number{2, 1, inf, 3} p=2.0, Dim dim=1, Number{1e-12, 1e-6, 0, 1} eps=1e-12",
        .body = NORM_OF_ORDER("p") ALWAYS "x / maximum(narrow(norm), narrow(eps))",
        .dtypes = FLOATS, FUNCTIONAL(normalize), VARIES, .weight = 2,
        JAX("input / jnp.maximum(jnp.linalg.vector_norm(input, ord=p, axis=dim, keepdims=True), "
                "eps)")),
    COMPOSITE_BY(lower_cosine_similarity, cosine_similarity,
        "Tensor x1, Tensor x2, Dim dim=1, Number{1e-8, 1e-6, 0, 1} eps=1e-8",
        .body = "norm = sqrt(sum(square(x)));" LONE_NORM("x")
                "u = narrow(x / maximum(narrow(norm), eps));"
                "norm = sqrt(sum(square(y)));" LONE_NORM("y")
                "v = narrow(y / maximum(narrow(norm), eps));"
                "sum(narrow(u * v))",
        .dtypes = FLOATS, FUNCTIONAL(cosine_similarity), VARIES, .weight = 1),
    COMPOSITE_BY(lower_distance, pairwise_distance,
        "Tensor x1, Tensor x2, Number" ORDERS " p=2.0, Number{1e-6, 0, 0.5} eps=1e-6, "
        "Bool keepdim=False",
        .body = NORM_OF_ORDER("p") ALWAYS "norm",
        .dtypes = FLOATS, FUNCTIONAL(pairwise_distance), VARIES, .weight = 1),
    COMPOSITE_BY(lower_distance, dist, TWO_TENSORS ", Number" ORDERS " p=2",
        .body = NORM_OF_ORDER("p") ALWAYS "norm", .dtypes = FLOATS, VARIES, .weight = 1),
};
// clang-format on

const OpTable NORMALIZATION_OPS = {rows, COUNT_OF(rows)};
