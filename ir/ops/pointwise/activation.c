// Activation functions.
#include "ir/ops/pointwise/pointwise.h"

static Ref lower_prelu(Builder *builder) {
    Shape input = build_node(builder, "input")->layout.shape;
    Shape weight = build_node(builder, "weight")->layout.shape;
    int64_t channels = input.rank >= 2 ? input.dims[1] : 1;
    int64_t slopes = shape_elements(&weight);
    BUILD_CHECK(builder, weight.rank <= 1 && (slopes == 1 || slopes == channels),
                "weight has shape %s, but needs one element or one for each of %lld channels",
                shape_text(&weight).text, (long long)channels);
    Shape aligned = {0};
    for (int dim = 0; dim < input.rank; dim++)
        shape_insert(&aligned, dim, dim == 1 ? slopes : 1);
    build_let(builder, "weight", build_reshape(builder, build_operand(builder, "weight"), aligned));
    return body_result(builder, body_evaluate(builder, builder->op->body));
}

static void fit_prelu(Fitting *fitting) {
    const Shape *input = &fitting->first->shape;
    bool each_channel = input->rank >= 2 && random_chance(fitting->random, 0.7);
    fitting->shapes[1] = SHAPE(each_channel ? input->dims[1] : 1);
}

static Ref lower_glu(Builder *builder) {
    Ref input = build_operand(builder, "input");
    Shape shape = build_shape(builder, input);
    BUILD_CHECK(builder, shape.rank > 0, "needs a tensor with a dimension to halve");
    int dim = build_dim(builder, "dim", shape.rank);
    BUILD_CHECK(builder, shape.dims[dim] % 2 == 0, "cannot halve dimension %d of shape %s", dim,
                shape_text(&shape).text);
    int64_t half = shape.dims[dim] / 2;
    build_let(builder, "value", build_narrow(builder, input, dim, 0, half));
    build_let(builder, "gate", build_narrow(builder, input, dim, half, half));
    return body_result(builder, body_evaluate(builder, builder->op->body));
}

static void fit_glu(Fitting *fitting) {
    const Shape *shape = &fitting->first->shape;
    int start = random_below(fitting->random, shape->rank);
    for (int i = 0; i < shape->rank; i++) {
        int dim = (start + i) % shape->rank;
        if (shape->dims[dim] % 2 == 0)
            fitting->args[1] = INT_ARG(dim);
    }
}

static Ref lower_celu(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "alpha") != 0, "alpha may not be 0");
    return pointwise_lower(builder);
}

static Ref lower_hardtanh(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "min_val") <= build_real(builder, "max_val"),
                "min_val may not be greater than max_val");
    return pointwise_lower(builder);
}

static Ref lower_rrelu(Builder *builder) {
    BUILD_CHECK(builder, build_real(builder, "lower") <= build_real(builder, "upper"),
                "lower may not be greater than upper");
    return pointwise_lower(builder);
}

static Ref lower_softshrink(Builder *builder) {
    double threshold = build_real(builder, "lambd");
    BUILD_CHECK(builder, threshold >= 0 && threshold <= DTYPES[builder->dtype].largest,
                "lambd must be finite, and not negative");
    return pointwise_lower(builder);
}

// clang-format off
#define ACTIVATION_BY(function, op, parameters, text, ...)                                         \
    POINTWISE_BY(function, op, UNARY parameters, .body = text, .dtypes = FLOATS, FUNCTIONAL(op),   \
        __VA_ARGS__)
#define ACTIVATION(op, parameters, text, ...)                                                      \
    ACTIVATION_BY(pointwise_lower, op, parameters, text, __VA_ARGS__)

#define LEAKY(slope) "where(input > 0, input, input * " slope ")"
// Kernels differ in which branch they give a zero, and so in its sign.
#define BRANCHES(positive, negative)                                                               \
    "up = " positive "; down = " negative ";"                                                      \
    OR_ELSE("where(input > 0, up, down)", "where(input < 0, down, up)")
// Kernels differ in which branch they give a NaN.
#define SLOPES(inside, outside, then, otherwise)                                                   \
    OR_ELSE("where(" inside ", " then ", " otherwise ")",                                          \
            "where(" outside ", " otherwise ", " then ")")
#define EXPONENTIAL_SLOPE(up, down) SLOPES("input > 0", "input <= 0", up, down)
#define SHRINK_SLOPE SLOPES("abs(input) > lambd", "abs(input) <= lambd", "g", "0")
// Unlike that of clamp, it is 0 at the bounds in every release.
#define SLOPE_BETWEEN(low, high)                                                                   \
    SLOPES("(input > " low ") & (input < " high ")", "(input <= " low ") | (input >= " high ")",   \
           "g", "0")
#define RAMP "ramp = minimum(maximum(input + 3, 0), 6);"

static Op rows[] = {
    POINTWISE(relu, UNARY, "maximum(input, 0)", .dtypes = NUMBERS, IN_PLACE, .weight = 8,
        JAX("jax.nn.relu"), TF("tf.nn.relu"),
        .gradient = "where(result <= 0, 0, g)"),
    POINTWISE(relu6, UNARY, "minimum(maximum(input, 0), 6)",
        .dtypes = NUMBERS, FUNCTIONAL(relu6), .weight = 1,
        JAX(WHEN(":whole") "jnp.clip(input, 0, 6)"
            ALWAYS "jax.nn.relu6"),
        TF("tf.nn.relu6"),
        .gradient = SLOPE_BETWEEN("0", "6")),
    POINTWISE_BY(lower_hardtanh, hardtanh,
        UNARY ", Number{-1, 0, -2, -0.5} min_val=-1.0, Number{1, 0, 6, 0.5} max_val=1.0",
        .body = "minimum(maximum(input, min_val), max_val)",
        .dtypes = NUMBERS, FUNCTIONAL(hardtanh), .weight = 2,
        JAX(AS_STORED "jnp.clip(input, min_val, max_val)"),
        TF(AS_STORED "tf.minimum(tf.maximum(input, min_val), max_val)"),
        .gradient = "low = " OR_ELSE("min_val", "narrow(min_val)") ";"
            "high = " OR_ELSE("max_val", "narrow(max_val)") ";" SLOPE_BETWEEN("low", "high")),
    POINTWISE(threshold, UNARY ", Number{0, 1, -1, 0.1} threshold, Number{0, 20, -1, 0.5} value",
        "where(input <= threshold, value, input)",
        .dtypes = NUMBERS, FUNCTIONAL(threshold), .weight = 1,
        JAX(AS_STORED "jnp.where(input <= threshold, value, input)"),
        .gradient = "where(input <= threshold, 0, g)",
        TF(AS_STORED "tf.where(input <= threshold, tf.constant(value, input.dtype), input)")),
    ACTIVATION(leaky_relu, ", Number{0.2, 0, 1, -1, 2} negative_slope=0.01",
        LEAKY("negative_slope"), .weight = 3,
        JAX("jnp.where(input > 0, input, input * negative_slope)"),
        TF("tf.where(input > 0, input, input * negative_slope)"),
        .gradient = "where(input > 0, g, g * " OR_ELSE("negative_slope", "narrow(negative_slope)") ")"),
    ACTIVATION_BY(lower_rrelu, rrelu,
        ", Number{0, 0.1} lower=0.125, Number{0.5, 1} upper=0.3333333333333333",
        LEAKY("narrow((lower + upper) / 2)"), .variant = EXACT_NUMBERS, .weight = 1),
    ACTIVATION_BY(lower_prelu, prelu, ", Tensor weight", LEAKY("weight"),
        .fit = fit_prelu, .autocast = AUTOCAST_LOWERS, .weight = 3,
        JAX("jnp.where(input > 0, input, input * _per_channel(weight, input))"),
        TF("tf.where(input > 0, input, input * _per_channel(weight, input))"),
        .gradient = FOR(input) "where(input > 0, g, g * weight)"
            FOR(weight) "where(input > 0, 0, input * g)"),

    ACTIVATION(elu, ", Number{0.5, 2, 0, -1} alpha=1.0", BRANCHES("input", "alpha * expm1(input)"),
        .variant = EXACT_NUMBERS, .weight = 4,
        JAX("jax.nn.elu(input, alpha)"), TF(WHEN("alpha=1") "tf.nn.elu(input)"),
        .gradient = EXPONENTIAL_SLOPE("g", "g * alpha * exp(input)")),
    ACTIVATION(selu, "",
        "scale = number(1.0507009873554805); alpha = number(1.6732632423543772);"
        "e = expm1(input);"
        "where(input > 0, scale * input, " OR_ELSE("alpha * scale * e", "scale * (alpha * e)") ")",
        .weight = 1, JAX("jax.nn.selu(input)"), TF("tf.nn.selu(input)"),
        .gradient = EXPONENTIAL_SLOPE("g * scale", "g * (alpha * scale) * exp(input)")),
    ACTIVATION_BY(lower_celu, celu, ", Number{0.5, 2, 3, -1} alpha=1.0",
        "where(input > 0, input, alpha * expm1("
            OR_ELSE("input * (1 / alpha)", "input / alpha") "))",
        .variant = EXACT_NUMBERS, .weight = 1, JAX("jax.nn.celu(input, alpha)"),
        .gradient = "r = about(1 / alpha, 1.2e-7);"
            EXPONENTIAL_SLOPE("g", "g * r * alpha * exp(input * r)")),

    POINTWISE(sigmoid, UNARY, SIGMOID("input"), TO_FLOAT, IN_PLACE, .weight = 6,
        JAX("jax.nn.sigmoid(input)"), TF("tf.sigmoid(input)"),
        .gradient = STEPWISE "g * (1 - result) * result"),
    ACTIVATION(logsigmoid, "", LOG_SIGMOID("input"), .weight = 2, JAX("jax.nn.log_sigmoid(input)"),
        .gradient = "z = narrow(exp(-abs(input))); share = z / (1 + z);"
            "g * where(input < 0, 1 - share, share)"),
    ACTIVATION(silu, "", OR_ELSE("input / (1 + exp(-input))", "input * " SIGMOID("input")),
        .weight = 4, JAX("jax.nn.silu(input)"), TF("input * tf.sigmoid(input)"),
        .gradient = "s = " SIGMOID("input") "; g * s * (1 + input * (1 - s))"),
    ACTIVATION(gelu, ", Word{none, tanh} approximate=none",
        WHEN("approximate=tanh")
            "t = tanh(0.7978845608028654 * (input + 0.044715 * (square(input) * input)));"
        WHEN("approximate=none")
            "t = erf(input * 0.7071067811865476);"
        ALWAYS "y = input * 0.5 * (1 + t);" EITHER_ZERO("y"),
        .weight = 5,
        JAX(WHEN("approximate=tanh") "jax.nn.gelu(input)"
            ALWAYS "jax.nn.gelu(input, approximate=False)"),
        // TensorFlow's constants pass through f32.
        TF(WHEN("approximate=tanh") "tf.nn.gelu(input, approximate=True)"
           ALWAYS "tf.nn.gelu(input)", .without = DTYPE_BIT(DTYPE_F64)),
        .gradient = WHEN("approximate=tanh") "inner = 0.7978845608028654 * (1 + 0.134145 * square(input));"
                "g * (0.5 * (1 + t) + 0.5 * input * (1 - square(t)) * inner)"
            // oneDNN adds the half of erf last.
            ALWAYS "d = input * (0.3989422804014327 * exp(square(input) * -0.5));"
                "g * " OR_ELSE("0.5 * (1 + t) + d", "(d + 0.5) + 0.5 * t")),
    ACTIVATION(softplus, ", Number{2, 0.5, -1, 10} beta=1.0, Number{1, 0, 5, 100} threshold=20.0",
        "x = input * beta; where(x > threshold, input, log1p(exp(x)) / beta)",
        .variant = EXACT_NUMBERS, VARIES, .weight = 2,
        JAX("jnp.where(input * beta > threshold, input, jax.nn.softplus(input * beta) / beta)"),
        TF("tf.where(input * beta > threshold, input, tf.math.softplus(input * beta) / beta)"),
        .gradient = "z = exp(x); where(x > threshold, g, " OR_ELSE("g * z / (z + 1)", "g * (z / (z + 1))") ")"),
    ACTIVATION(mish, "",
        "s = log1p(exp(input)); input * tanh(" OR_ELSE("s", "where(input > 20, input, s)") ")",
        .weight = 1, JAX("jax.nn.mish(input)"),
        .gradient = "t = tanh(" OR_ELSE("s", "where(input > 20, input, s)") ");"
            "g * (t + input * " SIGMOID("input") " * (1 - square(t)))",
        TF("input * tf.tanh(tf.math.softplus(input))")),
    ACTIVATION(hardsigmoid, "", RAMP OR_ELSE("ramp / 6", "ramp * 0.16666666666666666"),
        .weight = 1, JAX("jax.nn.hard_sigmoid(input)"), TF("tf.nn.relu6(input + 3) / 6"),
        .gradient = SLOPES("abs(input) < 3", "abs(input) >= 3", "g * about(0.16666666666666666, 6e-8)", "0")),
    ACTIVATION(hardswish, "",
        RAMP "y = input * ramp;" OR_ELSE("y / 6", "y * 0.16666666666666666"), .weight = 2,
        JAX("input * jax.nn.relu6(input + 3) / 6"), TF("input * tf.nn.relu6(input + 3) / 6"),
        .gradient = "slope = g * (input / 3 + 0.5);"
            OR_ELSE("where(input <= -3, 0, where(input < 3, slope, g))",
                    "where(input < -3, 0, where(input > 3, g, slope))")),
    ACTIVATION(hardshrink, ", Number{0, 1, 0.3} lambd=0.5",
        "where(abs(input) <= lambd, 0, input)", .weight = 1,
        JAX(AS_STORED "jnp.where(jnp.abs(input) <= lambd, 0, input)"),
        .gradient = SHRINK_SLOPE),
    ACTIVATION_BY(lower_softshrink, softshrink, ", Number{0, 1, 0.3} lambd=0.5",
        "where(input > lambd, input - lambd, where(input < -lambd, input + lambd, "
            OR_ELSE("input * 0", "abs(input) * 0") "))",
        .weight = 1,
        .gradient = SHRINK_SLOPE),
    // XLA takes the reciprocal of a divisor that turns out to be broadcast.
    ACTIVATION(softsign, "",
        "d = narrow(abs(input) + 1); either(identities, input / d, input * (1 / d))", .weight = 1,
        JAX("jax.nn.soft_sign(input)"), TF("tf.nn.softsign(input)")),
    ACTIVATION(tanhshrink, "", "input - narrow(tanh(input))", .weight = 1,
        JAX("input - jnp.tanh(input)"), TF("input - tf.tanh(input)")),

    {.name = "glu", .signature = UNARY ", Dim dim=-1", .family = FAMILY_COMPOSITE,
     .lower = lower_glu,
     .body = "s = " SIGMOID("gate") ";"
             OR_ELSE("value * " OR_ELSE("s", "narrow(s)"), "value / (1 + exp(-gate))"),
     .fit = fit_glu, .dtypes = FLOATS, FUNCTIONAL(glu), .weight = 1, JAX("jax.nn.glu(input, dim)"),
        .gradient = FOR(value) "g * narrow(s)"
            FOR(gate) ANY_ORDER("(1 - narrow(s)) * s * value * g", AT_LEAST_1("value") " * " AT_LEAST_1("g"))},
};
// clang-format on

const OpTable ACTIVATION_OPS = {rows, COUNT_OF(rows)};
