// Loss functions. A modelled row's `body` gives the loss of each element, before `reduction`.
#include "ir/ops/reductions/rowwise.h"

static void check_same_shapes(Builder *builder, int tensors) {
    const Param *params = builder->op->params;
    const Shape *first = &build_node(builder, params[0].name)->layout.shape;
    for (int i = 1; i < tensors; i++) {
        const Shape *shape = &build_node(builder, params[i].name)->layout.shape;
        BUILD_CHECK(builder, shape_equal(first, shape), "%s has shape %s, but %s has %s",
                    params[i].name, shape_text(shape).text, params[0].name, shape_text(first).text);
    }
}

// The variant is how many leading tensors have one shape. Later ones broadcast to it.
static Ref lower_loss(Builder *builder) {
    check_same_shapes(builder, builder->op->variant);
    Shape shape = build_node(builder, builder->op->params[0].name)->layout.shape;
    Ref losses = build_expand(builder, body_evaluate(builder, builder->op->body), shape);
    if (build_word_is(builder, "reduction", "none"))
        return body_result(builder, losses);
    build_let(builder, "losses", build_reshape(builder, losses, SHAPE(shape_elements(&shape))));
    // Some kernels round the sum to the dtype before they divide it.
    Ref total = body_evaluate(builder, "each = narrow(losses); total = sum(each);" //
                              WHEN("reduction=sum") "total"                        //
                              ALWAYS OR_ELSE("mean(each)", "narrow(total) / count(each)"));
    return build_reshape(builder, body_result(builder, total), (Shape){0});
}

static Ref lower_smooth_l1(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "beta") >= 0, "beta may not be negative");
    return lower_loss(builder);
}

static Ref lower_huber(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "delta") > 0, "delta must be positive");
    return lower_loss(builder);
}

static Ref lower_binary_cross_entropy(Builder *builder) {
    Domain probability = {.bounded = true, .low = 0, .high = 1};
    build_let(builder, "input",
              build_require(builder, build_operand(builder, "input"), probability));
    build_let(builder, "target",
              build_require(builder, build_operand(builder, "target"), probability));
    return lower_loss(builder);
}

static Ref opaque_loss(Builder *builder, Shape unreduced) {
    bool each = build_word_is(builder, "reduction", "none");
    return build_opaque(builder, builder->dtype, each ? unreduced : (Shape){0});
}

// Scores [N, C, ...] against class indices [N, ...].
static Ref lower_class_loss(Builder *builder) {
    Shape scores = build_node(builder, "input")->layout.shape;
    BUILD_CHECK(builder, scores.rank >= 2 && shape_elements(&scores) > 0,
                "input needs a batch and a class dimension, and may not be empty");
    int64_t classes = scores.dims[1];
    shape_remove(&scores, 1);
    const Shape *target = &build_node(builder, "target")->layout.shape;
    BUILD_CHECK(builder, shape_equal(target, &scores), "target has shape %s, but needs %s",
                shape_text(target).text, shape_text(&scores).text);
    if (build_has(builder, "weight"))
        BUILD_CHECK(builder,
                    shape_equal(&build_node(builder, "weight")->layout.shape, &SHAPE(classes)),
                    "weight needs one element for each of %lld classes", (long long)classes);
    if (build_has(builder, "label_smoothing")) {
        double smoothing = build_real(builder, "label_smoothing");
        BUILD_CHECK(builder, smoothing >= 0 && smoothing <= 1, "label_smoothing must be in [0, 1]");
    }
    Domain indices = {.bounded = true,
                      .low = 0,
                      .high = (double)(classes - 1),
                      .has_sentinel = true,
                      .sentinel = (double)build_int(builder, "ignore_index")};
    build_require(builder, build_tensor(builder, "target"), indices);
    return opaque_loss(builder, scores);
}

// One loss for each row of `variant` matrices of one shape.
static Ref lower_row_loss(Builder *builder) {
    check_same_shapes(builder, builder->op->variant);
    Shape shape = build_node(builder, builder->op->params[0].name)->layout.shape;
    BUILD_CHECK(builder, shape.rank == 2 && shape_elements(&shape) > 0,
                "needs matrices that are not empty, not %s", shape_text(&shape).text);
    return opaque_loss(builder, SHAPE(shape.dims[0]));
}

static Ref lower_triplet_margin(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "margin") > 0, "margin must be positive");
    return lower_row_loss(builder);
}

// clang-format off
#define REDUCED ", Word{mean, sum, none} reduction=mean"
#define PAIR "Tensor[...] input, Tensor[...] target"
#define LABELLED "Tensor[...] input, Tensor[...]{constant} target"
#define LOSS_BY(function, op, parameters, ...)                                                     \
    COMPOSITE_BY(function, op, parameters REDUCED, .dtypes = FLOATS, FUNCTIONAL(op), VARIES,       \
        __VA_ARGS__)
#define PAIR_LOSS_BY(function, op, parameters, text, ...)                                          \
    LOSS_BY(function, op, PAIR parameters, .body = text, .variant = 2, .weight = 1, __VA_ARGS__)
#define PAIR_LOSS(...) PAIR_LOSS_BY(lower_loss, __VA_ARGS__)
#define GAP "gap = abs(narrow(input - target));"
#define WEIGHTED WHEN("weight") "narrow(loss) * weight" ALWAYS "loss"
#define CLASSES                                                                                    \
    "Tensor[N, C, ...] input, Index[N, ...] target, Tensor[C]{positive, constant}? weight=None, "  \
    "Int{0, 1, -1} ignore_index=-100"

static Op rows[] = {
    PAIR_LOSS(mse_loss, "", "square(narrow(input - target))",
        JAX(WHEN("reduction=none") "jnp.square(input - target)"
            WHEN("reduction=sum") "jnp.sum(jnp.square(input - target))"
            ALWAYS "jnp.mean(jnp.square(input - target))"),
        TF(WHEN("reduction=none") "tf.square(input - target)"
           WHEN("reduction=sum") "tf.reduce_sum(tf.square(input - target))"
           ALWAYS "tf.reduce_mean(tf.square(input - target))")),
    PAIR_LOSS(l1_loss, "", "abs(input - target)",
        JAX(WHEN("reduction=none") "jnp.abs(input - target)"
            WHEN("reduction=sum") "jnp.sum(jnp.abs(input - target))"
            ALWAYS "jnp.mean(jnp.abs(input - target))"),
        TF(WHEN("reduction=none") "tf.abs(input - target)"
           WHEN("reduction=sum") "tf.reduce_sum(tf.abs(input - target))"
           ALWAYS "tf.reduce_mean(tf.abs(input - target))")),
    PAIR_LOSS_BY(lower_smooth_l1, smooth_l1_loss, ", Number{0.5, 0.0, 2.0} beta=1.0",
        GAP "half = " OR_ELSE("narrow(narrow(0.5 * gap) * gap)", "0.5 * (gap * gap)") ";"
            "where(gap < beta, half / beta, gap - narrow(0.5 * beta))"),
    PAIR_LOSS_BY(lower_huber, huber_loss, ", Number{0.5, 2.0, 0.1} delta=1.0",
        GAP "where(gap < delta, narrow(0.5 * gap) * gap,"
            "delta * narrow(gap - narrow(0.5 * delta)))"),
    LOSS_BY(lower_loss, soft_margin_loss, LABELLED,
        .body = "log1p(narrow(exp(narrow(-input * target))))", .variant = 2, .weight = 1),
    LOSS_BY(lower_loss, hinge_embedding_loss, LABELLED ", Number{0.0, 0.5, 2.0} margin=1.0",
        .body = "where(target != 1, maximum(narrow(margin - input), 0), 0) +"
                "where(target != -1, input, 0)",
        .variant = 2, .weight = 1),
    LOSS_BY(lower_loss, margin_ranking_loss,
        "Tensor[...] input1, Tensor[...] input2, Tensor[...] target, Number{0.5, 1.0} margin=0",
        .body = "maximum(narrow(-target * narrow(input1 - input2)) + margin, 0)",
        .variant = 3, .weight = 1),
    PAIR_LOSS(kl_div, ", Bool log_target=False",
        WHEN("log_target=1") "narrow(exp(target)) * narrow(target - input)"
        ALWAYS "narrow(where(target == 0, 0, target * narrow(log(target)))) -"
               "narrow(target * input)"),
    PAIR_LOSS(poisson_nll_loss, ", Bool log_input=True, Number{1e-8, 0.001} eps=1e-8",
        WHEN("log_input=1") "narrow(exp(input)) - narrow(target * input)"
        ALWAYS "input - narrow(target * narrow(log(narrow(input + eps))))"),
    PAIR_LOSS_BY(lower_binary_cross_entropy, binary_cross_entropy,
        ", Tensor[~...]{positive, constant}? weight=None",
        "miss = narrow(narrow(target - 1) * maximum(narrow(log1p(-input)), -100));"
        "loss = miss - narrow(target * maximum(narrow(log(input)), -100));" WEIGHTED),
    PAIR_LOSS(binary_cross_entropy_with_logits,
        ", Tensor[~...]{positive, constant}? weight=None, "
        "Tensor[~...]{positive, constant}? pos_weight=None",
        "hit = narrow(" LOG_SIGMOID("input") ");"
        WHEN("pos_weight")
            "hit = narrow(hit * narrow(narrow(narrow(pos_weight - 1) * target) + 1));"
        ALWAYS "loss = narrow(narrow(1 - target) * input) - hit;" WEIGHTED),

    LOSS_BY(lower_class_loss, nll_loss, CLASSES, .framework_only = true, .weight = 2),
    LOSS_BY(lower_class_loss, cross_entropy, CLASSES ", Number{0.1, 1.0} label_smoothing=0.0",
        .framework_only = true, .weight = 3),
    LOSS_BY(lower_row_loss, multilabel_soft_margin_loss, "Tensor[N, C] input, Tensor[N, C] target",
        .variant = 2, .framework_only = true, .weight = 1),
    LOSS_BY(lower_triplet_margin, triplet_margin_loss,
        "Tensor[N, D] anchor, Tensor[N, D] positive, Tensor[N, D] negative, "
        "Number{0.5, 2.0} margin=1.0, Number{1, 3} p=2, Bool swap=False",
        .variant = 3, .framework_only = true, .weight = 1),
};
// clang-format on

const OpTable LOSS_OPS = {rows, COUNT_OF(rows)};
