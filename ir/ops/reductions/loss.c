// Loss functions. A modelled row's `body` gives the loss of each element, before `reduction`.
#include "ir/ops/movement/movement.h"
#include "ir/ops/reductions/norms.h"
#include "ir/ops/reductions/rowwise.h"
#include "ir/ops/reductions/softmax.h"

static void check_same_shapes(Builder *builder, int tensors) {
    const Param *params = builder->op->params;
    const Shape *first = &build_node(builder, params[0].name)->layout.shape;
    for (int i = 1; i < tensors; i++) {
        const Shape *shape = &build_node(builder, params[i].name)->layout.shape;
        BUILD_CHECK(builder, shape_equal(first, shape), "%s has shape %s, but %s has %s",
                    params[i].name, shape_text(shape).text, params[0].name, shape_text(first).text);
    }
}

// Some kernels round the sum to the dtype before they divide it.
static Ref reduce_losses(Builder *builder, Ref losses, Shape shape) {
    if (build_word_is(builder, "reduction", "none"))
        return build_reshape(builder, body_result(builder, losses), shape);
    build_let(builder, "losses", build_reshape(builder, losses, SHAPE(shape_elements(&shape))));
    Ref total = body_evaluate(builder, "each = narrow(losses); total = sum(each);" //
                              WHEN("reduction=sum") "total"                        //
                              ALWAYS OR_ELSE("mean(each)", "narrow(total) / count(each)"));
    return build_reshape(builder, body_result(builder, total), (Shape){0});
}

// The variant is how many leading tensors have one shape. Later ones broadcast to it.
static Ref lower_loss(Builder *builder) {
    check_same_shapes(builder, builder->op->variant);
    Shape shape = build_node(builder, builder->op->params[0].name)->layout.shape;
    build_let(
        builder, "terms",
        build_constant(builder, dtype_compute(builder->dtype), (double)shape_elements(&shape)));
    return reduce_losses(
        builder, build_expand(builder, body_evaluate(builder, builder->op->body), shape), shape);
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

// The CPU's kernel sums in the op's dtype, 16 terms at a time and then those sums likewise.
static Ref cascade_sum(Builder *builder, const char *name) {
    Shape shape = build_shape(builder, build_local(builder, name));
    double depth = 0;
    for (int64_t count = shape_elements(&shape); count > 1; count = (count + 15) / 16)
        depth += (double)move_min(count, 16) - 1;
    build_let(builder, "depth", build_constant(builder, dtype_compute(builder->dtype), depth));
    build_let(builder, "terms",
              build_reshape(builder, build_local(builder, name), SHAPE(shape_elements(&shape))));
    return body_evaluate(
        builder, WHEN(":half") "depth = minimum(depth, maximum(sum(number(terms != 0)) - 1, 0));"
                               "near(sum(terms), depth * roundoff * narrow(sum(abs(terms))))" ALWAYS
                               "sum(terms)");
}

// `scores` has a row of logarithms of probabilities for each label.
static Ref weigh_classes(Builder *builder, Ref scores, Ref labels, Shape unreduced) {
    Shape rows = build_shape(builder, scores), column = rows;
    column.dims[rows.rank - 1] = 1;
    labels = build_reshape(builder, labels, column);
    build_let(builder, "counts",
              move_math(builder, "ne", labels, build_int(builder, "ignore_index")));
    labels = move_clamp(builder, labels, rows.dims[rows.rank - 1]);
    build_let(builder, "scores", scores);
    build_let(builder, "hit",
              build_gather(builder, scores, move_positions(builder, rows, rows.rank - 1, labels)));
    if (build_has(builder, "weight"))
        build_let(builder, "w", build_gather(builder, build_operand(builder, "weight"), labels));
    // clang-format off
    build_let(builder, "w", body_evaluate(builder, WHEN("weight") "where(counts, w, 0)" ALWAYS "number(counts)"));
    build_let(builder, "loss", build_expression(builder, "where(counts, narrow(-hit * w), 0)"));
    bool smooths = build_real(builder, "label_smoothing") > 0;
    if (smooths)
        build_let(builder, "spread", body_evaluate(builder, WHEN("weight") "scores = narrow(scores * weight);"
            ALWAYS "where(counts, -narrow(sum(scores)), 0)"));
    bool reduces = !build_word_is(builder, "reduction", "none");
    if (reduces) {
        build_let(builder, "loss", cascade_sum(builder, "loss"));
        build_let(builder, "w", cascade_sum(builder, "w"));
    }
    if (reduces && smooths)
        build_let(builder, "spread", cascade_sum(builder, "spread"));
    if (build_word_is(builder, "reduction", "mean"))
        build_expression(builder, smooths ? STEPWISE "loss = loss / w; spread = spread / w; loss" : "loss = narrow(loss) / narrow(w); loss");
    body_let_exact(builder, "label_smoothing");
    Ref loss = build_expression(builder, !smooths ? "near(loss, 0)" :
        "keep = about(1 - label_smoothing, epsilon); share = about(label_smoothing / count(scores), epsilon);"
        STEPWISE "near(keep * loss + spread * share, 0)");
    // clang-format on
    return build_reshape(builder, body_result(builder, loss), reduces ? (Shape){0} : unreduced);
}

// Scores [N, C, ...] against class indices [N, ...]. Only cross_entropy has label_smoothing.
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
    Ref labels = build_require(builder, build_tensor(builder, "target"), indices);
    Ref rows = build_rows(builder, build_operand(builder, "input"), 1U << 1);
    if (build_has(builder, "label_smoothing"))
        rows = move_round(builder, log_softmax_of_rows(builder, rows));
    return weigh_classes(builder, rows, labels, scores);
}

// For one loss for each row of `variant` matrices of one shape.
static Shape check_matrices(Builder *builder) {
    check_same_shapes(builder, builder->op->variant);
    Shape shape = build_node(builder, builder->op->params[0].name)->layout.shape;
    BUILD_CHECK(builder, shape.rank == 2 && shape_elements(&shape) > 0,
                "needs matrices that are not empty, not %s", shape_text(&shape).text);
    return SHAPE(shape.dims[0]);
}

static Ref lower_row_loss(Builder *builder) {
    Shape shape = check_matrices(builder);
    return reduce_losses(builder, body_evaluate(builder, builder->op->body), shape);
}

static void let_distance(Builder *builder, const char *name, const char *difference) {
    Ref norm =
        norm_of_rows(builder, build_expression(builder, difference), build_real(builder, "p"));
    build_let(builder, name, move_round(builder, norm));
}

static Ref lower_triplet_margin(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "margin") > 0, "margin must be positive");
    check_matrices(builder);
    let_distance(builder, "near", STEPWISE "anchor - positive + narrow(1e-6)");
    let_distance(builder, "far", STEPWISE "anchor - negative + narrow(1e-6)");
    if (build_int(builder, "swap"))
        let_distance(builder, "between", STEPWISE "positive - negative + narrow(1e-6)");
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
// The gradient times a `slope` of which no part is greater than `size`. A mean may be divided last.
#define TIMES_G(slope, size) ANY_ORDER("(" slope ") * gw", "2 * scale * " AT_LEAST_1(size))
#define BY_WEIGHT                                                                                  \
    WHEN("!reduction=mean") "terms = 1;" ALWAYS "gw = g; scale = " AT_LEAST_1("g * terms") ";"                                                  \
    WHEN("weight") "gw = g * weight; scale = scale * " AT_LEAST_1("weight") ";"
// For a loss whose derivative in the difference `d` is this.
#define SYMMETRIC(slope)                                                                           \
    BY_WEIGHT FOR(input) "d = narrow(input - target); s = " slope ";" TIMES_G("s", "s")            \
    FOR(target) "d = narrow(target - input); s = " slope ";" TIMES_G("s", "s")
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
           ALWAYS "tf.reduce_mean(tf.square(input - target))"),
        .gradient = SYMMETRIC("2 * d")),
    PAIR_LOSS(l1_loss, "", "abs(input - target)",
        JAX(WHEN("reduction=none") "jnp.abs(input - target)"
            WHEN("reduction=sum") "jnp.sum(jnp.abs(input - target))"
            ALWAYS "jnp.mean(jnp.abs(input - target))"),
        TF(WHEN("reduction=none") "tf.abs(input - target)"
           WHEN("reduction=sum") "tf.reduce_sum(tf.abs(input - target))"
           ALWAYS "tf.reduce_mean(tf.abs(input - target))")),
    PAIR_LOSS_BY(lower_smooth_l1, smooth_l1_loss, ", Number{0.5, 0.0, 2.0} beta=1.0",
        GAP "half = " OR_ELSE("narrow(narrow(0.5 * gap) * gap)", "0.5 * (gap * gap)") ";"
            "where(gap < beta, half / beta, gap - narrow(0.5 * beta))",
        .gradient = SYMMETRIC("where((abs(d) >= beta) | (beta == 0), number(d > 0) - number(d < 0), d / beta)")),
    PAIR_LOSS_BY(lower_huber, huber_loss, ", Number{0.5, 2.0, 0.1} delta=1.0",
        GAP "where(gap < delta, narrow(0.5 * gap) * gap,"
            "delta * narrow(gap - narrow(0.5 * delta)))",
        .gradient = SYMMETRIC("where(abs(d) > delta, copysign(delta, d), d)")),
    LOSS_BY(lower_loss, soft_margin_loss, LABELLED,
        .body = "log1p(narrow(exp(narrow(-input * target))))", .variant = 2, .weight = 1,
        .gradient = BY_WEIGHT FOR(input) "z = narrow(exp(narrow(-target * input)));"
            TIMES_G("-target * z / (1 + z)", AT_LEAST_1("target") " * (1 + z)")),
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
               "narrow(target * input)",
        .gradient = WHEN("@input log_target=1") "-g * narrow(exp(target))" FOR(input) "-g * target"
            WHEN("@target log_target=1") STEPWISE "e = exp(target); g * (target - input) * e + g * e"
            FOR(target) "a = narrow(g * narrow(log(target))); b = narrow(narrow(g * target) / target); c = narrow(g * input);"
                "y = near(a + b - c, 2 * roundoff * (abs(a) + abs(b) + abs(c)));"
                "y = where(target > 0, y, " OR_ELSE("y", "near(0, inf)") ");"
                UNLESS_OVERFLOW("y", "abs(a) + abs(b) + abs(c)")),
    PAIR_LOSS(poisson_nll_loss, ", Bool log_input=True, Number{1e-8, 0.001} eps=1e-8",
        WHEN("log_input=1") "narrow(exp(input)) - narrow(target * input)"
        ALWAYS "input - narrow(target * narrow(log(narrow(input + eps))))"),
    PAIR_LOSS_BY(lower_binary_cross_entropy, binary_cross_entropy,
        ", Tensor[~...]{positive, constant}? weight=None",
        "miss = narrow(narrow(target - 1) * maximum(narrow(log1p(-input)), -100));"
        "loss = miss - narrow(target * maximum(narrow(log(input)), -100));" WEIGHTED,
        .gradient = BY_WEIGHT
            FOR(input) "r = 1 / narrow(maximum(narrow(1 - input) * input, about(1e-12, 1.2e-7)));"
                TIMES_G("(input - target) * r", "r")
            FOR(target) "s = -log(narrow(input / narrow(1 - input)));" TIMES_G("s", "s")),
    PAIR_LOSS(binary_cross_entropy_with_logits,
        ", Tensor[~...]{positive, constant}? weight=None, "
        "Tensor[~...]{positive, constant}? pos_weight=None",
        "hit = narrow(" LOG_SIGMOID("input") ");"
        WHEN("pos_weight")
            "hit = narrow(hit * narrow(narrow(narrow(pos_weight - 1) * target) + 1));"
        ALWAYS "loss = narrow(narrow(1 - target) * input) - hit;" WEIGHTED,
        .gradient = BY_WEIGHT
            WHEN("@input pos_weight") "s = narrow(" SIGMOID("input") "); t = narrow(pos_weight * target);"
                "s = narrow(narrow(narrow(t + 1) - target) * s) - t;" TIMES_G("s", "s")
            FOR(input) "s = narrow(" SIGMOID("input") ") - target;" TIMES_G("s", "s")
            WHEN("@target pos_weight")
                "s = narrow(" LOG_SIGMOID("-input") ") - narrow(narrow(" LOG_SIGMOID("input") ") * pos_weight);"
                TIMES_G("s", "s")
            FOR(target) TIMES_G("-input", "input")),

    LOSS_BY(lower_class_loss, nll_loss, CLASSES, .weight = 2),
    LOSS_BY(lower_class_loss, cross_entropy, CLASSES ", Number{0.1, 1.0} label_smoothing=0.0",
        .weight = 3),
    LOSS_BY(lower_row_loss, multilabel_soft_margin_loss, "Tensor[N, C] input, Tensor[N, C] target",
        .body = "hit = narrow(" LOG_SIGMOID("input") "); miss = narrow(" LOG_SIGMOID("-input") ");"
            STEPWISE "sum(-(target * hit + (1 - target) * miss)) / count(input)",
        .gradient = UNMODELLED, .variant = 2, .weight = 1),
    LOSS_BY(lower_triplet_margin, triplet_margin_loss,
        "Tensor[N, D] anchor, Tensor[N, D] positive, Tensor[N, D] negative, "
        "Number{0.5, 2.0} margin=1.0, Number{1, 3} p=2, Bool swap=False",
        .body = WHEN("swap=1") "far = minimum(far, between);"
                ALWAYS "maximum(narrow(margin + near) - far, 0)",
        .variant = 3, .weight = 1),
};
// clang-format on

const OpTable LOSS_OPS = {rows, COUNT_OF(rows)};
