// The normalization layers.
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

// clang-format off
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

// The CPU's kernels fold the input's gradient into a * g + b * x + c. Those for 16 bits read the
// statistics as they were stored, and add up the parameters' gradients in 16 bits. Where a tensor is
// strided, the channel norms round after every operation.
#define STORED_STATISTICS                                                                          \
    ALWAYS "center = narrow(center); inverse = narrow(inverse);"                                   \
    "unit = either(norm_folding, (x - center) * inverse, x * inverse - center * inverse);"         \
    "size = (abs(x) + abs(center) + 1) * maximum(inverse, 1);"
// `gain` bounds the intermediates of every order, in the type that the op is computed in.
#define WITHIN_RANGE                                                                               \
    "y = near(y, minimum(gain, widest) * finest);"                                                 \
    "where(gain >= widest, " OR_ELSE("y", "near(0, inf)") ", y)"
#define WEIGHTED_GRADIENT WHEN("weight") "gw = g * weight;" WHEN("!weight") "gw = g;"
#define NORM_GRADIENT                                                                              \
    FOR(bias) "stored_sum_to(g, bias)"                                                             \
    STORED_STATISTICS                                                                              \
    WHEN("momentum :half") "slip = 4 * roundoff;" WHEN("!momentum") "slip = 0;" WHEN("!:half") "slip = 0;" \
    FOR(weight) "each = weight + center;"                                                          \
        "folded = (stored_sum_to(g * x, each) - stored_sum_to(g, each) * center) * inverse;"       \
        "y = either(norm_folding, stored_sum_to(about(g * unit, slip), weight), stored_sum_to(folded, weight));" \
        "gain = sum_to(size * " AT_LEAST_1("g") ", weight);"                                       \
        WITHIN_RANGE             \
    WEIGHTED_GRADIENT                                                                              \
    ALWAYS "gain = " AT_LEAST_1("g") ";" WHEN("weight") "gain = gain * " AT_LEAST_1("weight") ";"  \
    WHEN("@x training=0") ANY_ORDER("gw * inverse", "gain * maximum(inverse, 1)")                  \
    FOR(x) "n = count(rows); total = sum_to(gw, center); moment = sum_to(gw * unit, center) / n;"  \
        "b = (total * center - sum_to(gw * x, center)) * inverse * inverse * inverse / n;"         \
        "y = either(norm_folding, inverse * (gw - total / n - unit * moment),"                     \
            "inverse * gw + b * x + (-b * center - total * inverse / n));"                         \
    WHEN("momentum :half") "y = near(y, slip * inverse * (abs(gw) + abs(total) / n +"              \
        "abs(unit) * sum_to(abs(gw * unit), center) / n));" \
        "y = " UNLESS_OVERFLOW("y", "sum_to(maximum(abs(g), 1 / n) * (abs(x - center) + 1), center) * 2") ";"                                      \
    ALWAYS "gain = 4 * sum_to(gain * size, center) * size * maximum(inverse, 1);"                  \
        WITHIN_RANGE
#define RMS_GRADIENT                                                                               \
    FOR(weight) "narrow(g * narrow(y))"                                                            \
    WEIGHTED_GRADIENT                                                                              \
    FOR(x) "gw = narrow(gw);" OR_ELSE("inverse * (gw - y * (sum(gw * y) / count(x)))",             \
        "gw * inverse + -0.5 * sum(gw * x) * (inverse * inverse * inverse) / count(x) * (2 * x)")

#define EPS "Number{1e-5, 1e-6, 1e-12, 0.001, 1.0}"
#define CHANNELS_INPUT "Tensor[N, C, ...] input, "
#define AFFINE "Tensor[C]? weight=None, Tensor[C]? bias=None, "
#define MOMENTUM "Number{0.1, 1.0} momentum=0.1, "
#define TRAILING "Tensor[..., n] input, Ints normalized_shape, Tensor? weight=None, "

static Op rows[] = {
    COMPOSITE_BY(lower_trailing_norm, layer_norm, TRAILING "Tensor? bias=None, " EPS " eps=1e-5",
        .body = AFFINE_NORM, .fit = fit_trailing_norm,
        .dtypes = FLOATS, FUNCTIONAL(layer_norm), VARIES, .weight = 5,
        JAX_AND_TF("_layer_norm(input, len(normalized_shape), weight, bias, eps)"),
        .gradient = NORM_GRADIENT),
    COMPOSITE_BY(lower_trailing_norm, rms_norm, TRAILING EPS "? eps=None",
        .body = WHEN("!eps") "eps = epsilon;"
                ALWAYS "inverse = rsqrt(sum(square(x)) / count(x) + eps);"
                       "y = x * inverse;"
                WHEN("weight") OR_ELSE("y", "narrow(y)") " * weight"
                ALWAYS "y",
        .fit = fit_trailing_norm, .dtypes = FLOATS, FUNCTIONAL(rms_norm), VARIES, .weight = 3,
        JAX_AND_TF("_rms_norm(input, len(normalized_shape), weight, eps)"),
        .gradient = RMS_GRADIENT),
    COMPOSITE_BY(lower_group_norm, group_norm,
        CHANNELS_INPUT "Int{1, 2} num_groups, " AFFINE EPS " eps=1e-5",
        .body = AFFINE_NORM, .fit = fit_group_norm,
        .dtypes = FLOATS, FUNCTIONAL(group_norm), VARIES, .weight = 5,
        JAX_AND_TF("_group_norm(input, num_groups, weight, bias, eps)"),
        .gradient = NORM_GRADIENT),
    COMPOSITE_BY(lower_batch_norm, batch_norm,
        CHANNELS_INPUT "Tensor[C]{constant}? running_mean, "
        "Tensor[C]{positive, constant}? running_var, " AFFINE
        "Bool training=False, " MOMENTUM EPS " eps=1e-5",
        .body = CHANNEL_NORM("training"), .fit = fit_batch_norm,
        .dtypes = FLOATS, .promotion = PROMOTE_FIRST, FUNCTIONAL(batch_norm), .weight = 5,
        JAX_AND_TF(WHEN("training=0")
                       "_batch_norm(input, running_mean, running_var, weight, bias, eps)"
                   WHEN("!running_mean !running_var")
                       "_batch_norm(input, None, None, weight, bias, eps)"),
        .gradient = NORM_GRADIENT),
    COMPOSITE_BY(lower_instance_norm, instance_norm,
        "Tensor[N, C, L, ...] input, Tensor[C]? running_mean=None, Tensor[C]? running_var=None, "
        AFFINE "Bool use_input_stats=True, " MOMENTUM EPS " eps=1e-5",
        .body = CHANNEL_NORM("use_input_stats"), .fit = fit_instance_norm,
        .dtypes = FLOATS, .promotion = PROMOTE_FIRST, FUNCTIONAL(instance_norm), .weight = 2,
        JAX_AND_TF(WHEN("use_input_stats=1 !running_mean !running_var") "_group_norm(input, "
                       "input.shape[1], weight, bias, eps)"),
        .gradient = NORM_GRADIENT),
};
// clang-format on

const OpTable NORMALIZATION_OPS = {rows, COUNT_OF(rows)};
