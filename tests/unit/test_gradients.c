// The envelopes of gradients, attention and losses, against the mathematics in MPFR. A reference
// here is the textbook's forward formula, and its gradient a central difference at 400 bits, so it
// shares nothing with the rows.
#include "gen/values/sharp.h"
#include "ir/text.h"
#include "oracle/profile/allowances.h"
#include "tests/unit/oracle_cases.h"

#include <mpfr.h>

enum { ROWS = 2, WIDTH = 5, COUNT = ROWS * WIDTH, BITS = 400, TRIALS = 40 };
#define N MPFR_RNDN

typedef mpfr_t Matrix[COUNT];
// `y` starts as zeros.
typedef void Reference(Matrix y, Matrix x, Matrix w);

static void init(Matrix matrix) {
    for (int i = 0; i < COUNT; i++) {
        mpfr_init2(matrix[i], BITS);
        mpfr_set_zero(matrix[i], 1);
    }
}

static void clear(Matrix matrix) {
    for (int i = 0; i < COUNT; i++)
        mpfr_clear(matrix[i]);
}

static void sigmoid(Matrix y, Matrix x, Matrix w) {
    (void)w;
    for (int i = 0; i < COUNT; i++) {
        mpfr_neg(y[i], x[i], N);
        mpfr_exp(y[i], y[i], N);
        mpfr_add_ui(y[i], y[i], 1, N);
        mpfr_ui_div(y[i], 1, y[i], N);
    }
}

static void swiglu(Matrix y, Matrix x, Matrix w) {
    sigmoid(y, x, w);
    for (int i = 0; i < COUNT; i++) {
        mpfr_mul(y[i], y[i], x[i], N);
        mpfr_mul(y[i], y[i], w[i], N);
    }
}

static void gelu(Matrix y, Matrix x, Matrix w) {
    (void)w;
    for (int i = 0; i < COUNT; i++) {
        mpfr_sqrt_ui(y[i], 2, N);
        mpfr_div(y[i], x[i], y[i], N);
        mpfr_erf(y[i], y[i], N);
        mpfr_fma(y[i], y[i], x[i], x[i], N);
        mpfr_div_ui(y[i], y[i], 2, N);
    }
}

static void softmax(Matrix y, Matrix x, Matrix w) {
    (void)w;
    MPFR_DECL_INIT(term, BITS);
    for (int i = 0; i < COUNT; i++) {
        for (int k = i - i % WIDTH; k < i - i % WIDTH + WIDTH; k++) {
            mpfr_sub(term, x[k], x[i], N);
            mpfr_exp(term, term, N);
            mpfr_add(y[i], y[i], term, N);
        }
        mpfr_ui_div(y[i], 1, y[i], N);
    }
}

static void log_softmax(Matrix y, Matrix x, Matrix w) {
    softmax(y, x, w);
    for (int i = 0; i < COUNT; i++)
        mpfr_log(y[i], y[i], N);
}

// Each row's loss for the label of its own number, repeated along the row.
static void cross_entropy(Matrix y, Matrix x, Matrix w) {
    log_softmax(y, x, w);
    for (int row = 0; row < ROWS; row++) {
        mpfr_neg(y[row * WIDTH], y[row * WIDTH + row], N);
        for (int k = 1; k < WIDTH; k++)
            mpfr_set(y[row * WIDTH + k], y[row * WIDTH], N);
    }
}

static void rms_norm(Matrix y, Matrix x, Matrix w) {
    for (int i = 0; i < COUNT; i++) {
        for (int k = i - i % WIDTH; k < i - i % WIDTH + WIDTH; k++)
            mpfr_fma(y[i], x[k], x[k], y[i], N);
        mpfr_div_ui(y[i], y[i], WIDTH, N);
        mpfr_add_d(y[i], y[i], 0.125, N);
        mpfr_rec_sqrt(y[i], y[i], N);
        mpfr_mul(y[i], y[i], x[i], N);
        mpfr_mul(y[i], y[i], w[i % WIDTH], N);
    }
}

static void layer_norm(Matrix y, Matrix x, Matrix w) {
    Matrix centred;
    init(centred);
    for (int i = 0; i < COUNT; i++) {
        for (int k = i - i % WIDTH; k < i - i % WIDTH + WIDTH; k++)
            mpfr_add(centred[i], centred[i], x[k], N);
        mpfr_div_ui(centred[i], centred[i], WIDTH, N);
        mpfr_sub(centred[i], x[i], centred[i], N);
    }
    rms_norm(y, centred, w);
    clear(centred);
}

// Queries are `x`, and keys and values both `w`. The first row sees only the first key.
static void attention(Matrix y, Matrix x, Matrix w) {
    MPFR_DECL_INIT(first, BITS);
    MPFR_DECL_INIT(term, BITS);
    mpfr_set_zero(first, 1);
    for (int k = 0; k < WIDTH; k++) {
        mpfr_sub(term, w[WIDTH + k], w[k], N);
        mpfr_fma(first, term, x[WIDTH + k], first, N);
    }
    mpfr_div_ui(first, first, 4, N);
    mpfr_exp(first, first, N);
    mpfr_add_ui(first, first, 1, N);
    for (int k = 0; k < WIDTH; k++) {
        mpfr_set(y[k], w[k], N);
        mpfr_sub(term, w[k], w[WIDTH + k], N);
        mpfr_div(term, term, first, N);
        mpfr_add(y[WIDTH + k], w[WIDTH + k], term, N);
    }
}

// A sliding window of three along each row, with zeros outside.
static void convolution(Matrix y, Matrix x, Matrix w) {
    for (int i = 0; i < COUNT; i++)
        for (int tap = 0; tap < 3; tap++)
            if (i % WIDTH + tap >= 1 && i % WIDTH + tap <= WIDTH)
                mpfr_fma(y[i], x[i + tap - 1], w[tap], y[i], N);
}

// Each row doubled in length, of which the first half is kept.
static void upsampling(Matrix y, Matrix x, Matrix w) {
    (void)w;
    for (int i = 0; i < COUNT; i++) {
        int start = i - i % WIDTH, place = i % WIDTH,
            other = place / 2 + (place % 2 ? 1
                                 : place   ? -1
                                           : 0);
        mpfr_mul_ui(y[i], x[start + place / 2], 3, N);
        mpfr_add(y[i], y[i], x[start + other], N);
        mpfr_div_ui(y[i], y[i], 4, N);
    }
}

#define ROW_OF_W "r = select(w, 0, 0)\n"
static const struct {
    const char *lines;
    Reference *reference;
    bool reads_w;
} CASES[] = {
    {"y = sigmoid(x)", sigmoid},
    {"s = silu(x)\ny = mul(s, w)", swiglu, true},
    {"y = gelu(x)", gelu},
    {"y = softmax(x, 1)", softmax},
    {"y = log_softmax(x, 1)", log_softmax},
    {"t = arange(0, 2)\nl = cross_entropy(x, t, reduction='none')\nc = unsqueeze(l, 1)\ny = "
     "expand(c, [2, 5])",
     cross_entropy},
    {ROW_OF_W "y = rms_norm(x, [5], r, eps=0.125)", rms_norm, true},
    {ROW_OF_W "y = layer_norm(x, [5], r, eps=0.125)", layer_norm, true},
    {"m = mean(x, 1, keepdim=True)\nc = sub(x, m)\n" ROW_OF_W "y = rms_norm(c, [5], r, eps=0.125)",
     layer_norm, true},
    {"y = scaled_dot_product_attention(x, w, w, is_causal=True, scale=0.25)", attention, true},
    {ROW_OF_W "t = narrow(r, 0, 0, 3)\nf = reshape(t, [1, 1, 3])\ni = unsqueeze(x, 1)\nc = "
              "conv1d(i, f, padding=1)\ny = reshape(c, [2, 5])",
     convolution, true},
    {"i = unsqueeze(x, 0)\nu = upsample_linear1d(i, size=[10])\nn = narrow(u, 2, 0, 5)\ny = "
     "reshape(n, [2, 5])",
     upsampling},
};

static void load(Matrix matrix, const Graph *graph, int node) {
    init(matrix);
    for (int i = 0; i < COUNT; i++)
        mpfr_set_d(matrix[i],
                   dtype_load(graph->nodes[node].dtype, graph->nodes[node].input.data, i).f, N);
}

// Of the sum of y times g, for one element of x or w.
static double slope(Reference *reference, Matrix *inputs, mpfr_t element) {
    MPFR_DECL_INIT(total, BITS);
    mpfr_set_zero(total, 1);
    for (int side = 0; side < 2; side++) {
        Matrix y;
        init(y);
        mpfr_add_d(element, element, side ? 0x1p-99 : -0x1p-100, N);
        reference(y, inputs[0], inputs[1]);
        mpfr_neg(total, total, N);
        for (int i = 0; i < COUNT; i++)
            mpfr_fma(total, y[i], inputs[2][i], total, N);
        clear(y);
    }
    mpfr_sub_d(element, element, 0x1p-100, N);
    double value = ldexp(mpfr_get_d(total, N), 99);
    return fabs(value) < 1e-50 ? 0 : value;
}

typedef struct {
    int elements, sharp; // for which the envelope rules out an error of 1%
} Sharpness;

static void expect_inside(const Pair *pair, Propagation *propagation, int output, int element,
                          double exact, Sharpness *sharpness) {
    Ref ref = pair->graph->observations[output].step;
    DType dtype = pair->graph->steps[ref].dtype;
    const Envelope *envelope = &propagate(propagation, ref)[element];
    if (!envelope_contains(dtype, envelope, (Cell){.f = dtype_round(dtype, exact)}))
        fail_msg("element %d of output %d is %.17g, outside %s, in\n%s", element, output, exact,
                 envelope_text(dtype, envelope).text, graph_to_text(pair->graph, pair->arena));
    sharpness->elements += dtype == DTYPE_F32 && exact != 0;
    sharpness->sharp +=
        dtype == DTYPE_F32 &&
        !envelope_contains(dtype, envelope, (Cell){.f = dtype_round(dtype, exact * 1.01)});
}

static void check_case(int index, int trial, Arena *arena, Sharpness *sharpness) {
    // Nothing is wider than f64, so its envelopes need not hold the exact result of several steps.
    const char *dtype = (const char *[]){"f32", "bf16", "f16"}[trial % 3];
    const char *lines = arena_format(arena,
                                     "x = %s[2, 5] normal(0, %g, seed=%d)\nw = %s[2, 5] normal(0, "
                                     "1, seed=%d)\ng = %s[2, 5] normal(0, 1, seed=%d)\n"
                                     "%s\ndx = grad(y, x, g)\n%s",
                                     dtype, ldexp(1, trial / 3 % 5 - 3), 3 * trial, dtype,
                                     3 * trial + 1, dtype, 3 * trial + 2, CASES[index].lines,
                                     CASES[index].reads_w ? "dw = grad(y, w, g)\nreturn y, dx, dw"
                                                          : "return y, dx");
    Pair *pair = pair_new(arena, lines, 0);
    Propagation *propagation =
        propagation_new(pair->graph, profile_of(REWRITE_BIT(REWRITE_FRAMEWORK)), arena);
    Matrix inputs[3], y;
    for (int i = 0; i < 3; i++)
        load(inputs[i], pair->graph, i);
    init(y);
    CASES[index].reference(y, inputs[0], inputs[1]);
    for (int i = 0; i < COUNT; i++) {
        expect_inside(pair, propagation, 0, i, mpfr_get_d(y[i], N), sharpness);
        for (int input = 0; input < pair->graph->output_count - 1; input++)
            expect_inside(pair, propagation, 1 + input, i,
                          slope(CASES[index].reference, inputs, inputs[input][i]), sharpness);
    }
    clear(y);
    for (int i = 0; i < 3; i++)
        clear(inputs[i]);
}

static void test_the_exact_values_and_gradients_are_inside_narrow_envelopes(void **state) {
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        Sharpness sharpness = {0};
        for (int trial = 0; trial < TRIALS; trial++) {
            arena_reset(*state);
            check_case(index, trial, *state, &sharpness);
        }
        if (sharpness.sharp < 0.95 * sharpness.elements)
            fail_msg("%d of %d envelopes are narrow for %s", sharpness.sharp, sharpness.elements,
                     CASES[index].lines);
    }
}

static Verdict verdict_with(Arena *arena, const char *lines, double eager, double fused) {
    Pair *pair = pair_new(arena, lines, REWRITE_BIT(REWRITE_FRAMEWORK));
    put(pair->eager.observed, 0, eager);
    put(pair->fused.observed, 0, fused);
    return judge_case(pair->judge, &pair->test).verdict;
}

static void test_the_sign_of_a_zero_gradient_is_open(void **state) {
    const char *lines = "x = f32[1] {0}\ng = f32[1] {0}\na = exp(x)\nd = grad(a, x, g)\nreturn d";
    assert_int_equal(verdict_with(*state, lines, 0, -0.0), VERDICT_NOISE);
}

static const Node *last_node_of(Arena *arena, const char *scan) {
    const char *text = arena_format(
        arena, "unfuse 1\nx = bf16[4] {1}\ng = f32[4] {1}\n%s\nd = grad(y, x, g)\nreturn d\n",
        scan);
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "scan", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return &graph->nodes[graph->node_count - 1];
}

static void test_autograd_refuses_a_scan_into_integers(void **state) {
    assert_true(last_node_of(*state, "y = to(x, f32)\nz = cumsum(y, 0, dtype=i32)")->doubtful);
    assert_false(last_node_of(*state, "y = to(x, f32)\nz = cumsum(y, 0, dtype=f64)")->doubtful);
}

static void test_hardtanh_passes_no_gradient_at_its_bound(void **state) {
    const char *text = "x = f32[1] {1}\ng = f32[1] {1}\na = %s\nd = grad(a, x, g)\nreturn d";
    assert_int_equal(verdict_with(*state, arena_format(*state, text, "hardtanh(x)"), 0, 1),
                     VERDICT_MISCOMPILE);
    assert_int_equal(verdict_with(*state, arena_format(*state, text, "clamp(x, -1, 1)"), 0, 1),
                     VERDICT_UNSTABLE);
}

// A view is read anew after a write, by steps of the gradient's own. At some of these lengths the
// array of nodes is full, and a sanitizer sees a look at the node that is not in it yet.
static void test_a_gradient_of_a_written_view_may_be_any_line(void **state) {
    const char *lines = "x0 = f32[1] {1}\ng = f32[1, 1] {1}\n";
    for (int last = 1; last < 130; last++) {
        lines = arena_format(*state, "%sx%d = neg(x%d)\n", lines, last, last - 1);
        const char *text =
            arena_format(*state, "%sv = unsqueeze(x%d, 0)\nneg_(x%d)\nd = grad(v, x0, g)\nreturn d",
                         lines, last, last);
        double sign = last % 2 ? 1 : -1;
        assert_int_equal(verdict_with(*state, text, sign, -sign), VERDICT_MISCOMPILE);
    }
}

static void test_nan_in_one_of_several_gradients_convicts_nobody(void **state) {
    const char *one =
        "x = f32[1] {0}\ng = f32[1] {1}\na = exp(x)\nb = sqrt(x)\nda = grad(a, x, g)\n";
    const char *several = arena_format(*state, "%sdb = grad(b, x, g)\nreturn da, db", one);
    assert_int_equal(verdict_with(*state, several, 1, (double)NAN), VERDICT_UNSTABLE);
    assert_int_equal(verdict_with(*state, several, 1, 2), VERDICT_MISCOMPILE);
    assert_int_equal(
        verdict_with(*state, arena_format(*state, "%sreturn da, b", one), 1, (double)NAN),
        VERDICT_MISCOMPILE);
}

static void test_sharp_inputs_narrow_a_long_sum_and_keep_a_mask(void **state) {
    Pair *pair = pair_new(
        *state, "x = f32[4096] normal(0, 1, seed=1)\nm = f32[2] {0, -inf}\ns = sum(x)\nreturn s, m",
        0);
    const Graph *graph = pair->graph;
    assert_true(graph_has_long_sums(graph));
    int exact = 0, narrow = 0;
    for (int index = 0; index < sharp_set_count(graph); index++) {
        char *set = arena_alloc(*state, graph->set_size);
        sharp_set_fill(graph, index, 0, set, *state);
        assert_true(dtype_load(DTYPE_F32, set + graph->nodes[1].set_offset, 1).f == -HUGE_VAL);
        Propagation *propagation = propagation_new(graph, profile_of(DEFAULT_PASSES), *state);
        propagation_bind(propagation, set);
        const Envelope *sum = propagate(propagation, graph->observations[0].step);
        exact += sum->low == sum->high;
        narrow += sum->low < sum->high && sum->high - sum->low < 1e-5;
    }
    assert_true(exact >= 2 && narrow >= 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_the_exact_values_and_gradients_are_inside_narrow_envelopes),
        ARENA_TEST(test_the_sign_of_a_zero_gradient_is_open),
        ARENA_TEST(test_autograd_refuses_a_scan_into_integers),
        ARENA_TEST(test_hardtanh_passes_no_gradient_at_its_bound),
        ARENA_TEST(test_a_gradient_of_a_written_view_may_be_any_line),
        ARENA_TEST(test_nan_in_one_of_several_gradients_convicts_nobody),
        ARENA_TEST(test_sharp_inputs_narrow_a_long_sum_and_keep_a_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
