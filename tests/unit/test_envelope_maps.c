// The envelopes of formulas and casts: they hold what MPFR and the C library give, and little else.
#include "envelope_samples.h"
#include "oracle/envelope/map.h"
#include "oracle/profile/vendor_budgets.h"

#include <mpfr.h>
#include <stdlib.h>
#include <string.h>

enum { TRIALS = 6000, EXACT_BITS = 160 };
static const DType WIDE_DTYPES[] = {DTYPE_F32, DTYPE_F64};

typedef int Unary(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
typedef int Binary(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

// MPFR gives +Inf for -0, where 1 / sqrt(-0) is -Inf.
static int reciprocal_root(mpfr_ptr result, mpfr_srcptr a, mpfr_rnd_t rounding) {
    mpfr_sqrt(result, a, rounding);
    return mpfr_ui_div(result, 1, result, rounding);
}

static const struct {
    const char *name;
    Unary *unary;
    Binary *binary;
} EXACT[] = {
    {"add", .binary = mpfr_add},
    {"sub", .binary = mpfr_sub},
    {"mul", .binary = mpfr_mul},
    {"div", .binary = mpfr_div},
    {"fmod", .binary = mpfr_fmod},
    {"hypot", .binary = mpfr_hypot},
    {"pow", .binary = mpfr_pow},
    {"atan2", .binary = mpfr_atan2},
    {"neg", mpfr_neg},
    {"abs", mpfr_abs},
    {"square", mpfr_sqr},
    {"floor", mpfr_rint_floor},
    {"ceil", mpfr_rint_ceil},
    {"trunc", mpfr_rint_trunc},
    {"round", mpfr_rint},
    {"sqrt", mpfr_sqrt},
    {"rsqrt", reciprocal_root},
    {"exp", mpfr_exp},
    {"exp2", mpfr_exp2},
    {"expm1", mpfr_expm1},
    {"log", mpfr_log},
    {"log2", mpfr_log2},
    {"log10", mpfr_log10},
    {"log1p", mpfr_log1p},
    {"sin", mpfr_sin},
    {"cos", mpfr_cos},
    {"tan", mpfr_tan},
    {"asin", mpfr_asin},
    {"acos", mpfr_acos},
    {"atan", mpfr_atan},
    {"sinh", mpfr_sinh},
    {"cosh", mpfr_cosh},
    {"tanh", mpfr_tanh},
    {"asinh", mpfr_asinh},
    {"acosh", mpfr_acosh},
    {"atanh", mpfr_atanh},
    {"erf", mpfr_erf},
    {"erfc", mpfr_erfc},
};

static const Formula *formula_named(const char *name) {
    const Formula *formula = formula_find(name, strlen(name));
    assert_non_null(formula);
    return formula;
}

// The result of row `index`, correctly rounded to the dtype.
static double correctly_rounded(int index, DType dtype, double a, double b) {
    mpfr_t x;
    mpfr_t y;
    mpfr_t result;
    mpfr_inits2(EXACT_BITS, x, y, result, (mpfr_ptr)NULL);
    mpfr_set_d(x, a, MPFR_RNDN);
    mpfr_set_d(y, b, MPFR_RNDN);
    if (EXACT[index].unary)
        EXACT[index].unary(result, x, MPFR_RNDN);
    else
        EXACT[index].binary(result, x, y, MPFR_RNDN);
    double value = dtype == DTYPE_F32 ? (double)mpfr_get_flt(result, MPFR_RNDN)
                                      : mpfr_get_d(result, MPFR_RNDN);
    mpfr_clears(x, y, result, (mpfr_ptr)NULL);
    return value;
}

static Envelope bound(const MapPlan *plan, Envelope a, Envelope b) {
    Envelope result;
    map_envelopes(plan, &a, plan->formula->arity == 2 ? &b : NULL, 1, &result);
    return result;
}

static Envelope bound_values(const char *name, DType dtype, Rewrites profile, double a, double b) {
    const Formula *formula = formula_named(name);
    MapPlan plan = map_plan(formula, dtype, vendor_budget(formula, dtype, profile), false);
    return bound(&plan, envelope_of_real(a), envelope_of_real(b));
}

typedef struct {
    double a, b;
    Envelope first, second, result;
} Sample;

static Sample draw_sample(Random *random, const MapPlan *plan) {
    Sample sample = {.a = draw_value(random, plan->dtype), .b = draw_value(random, plan->dtype)};
    sample.first = draw_envelope_around(random, plan->dtype, sample.a);
    sample.second = draw_envelope_around(random, plan->dtype, sample.b);
    sample.result = bound(plan, sample.first, sample.second);
    return sample;
}

static void expect_inside(const MapPlan *plan, const Sample *sample, Cell value) {
    DType dtype = plan->formula->predicate ? DTYPE_BOOL : plan->dtype;
    if (!envelope_contains(dtype, &sample->result, value)) {
        fail_msg("%s(%a, %a) in %s is %a, outside " ENVELOPE_FORMAT " from " ENVELOPE_FORMAT
                 " and " ENVELOPE_FORMAT,
                 plan->formula->name, sample->a, sample->b, DTYPES[plan->dtype].name,
                 dtype_as_double(dtype, value), ENVELOPE_FIELDS(sample->result),
                 ENVELOPE_FIELDS(sample->first), ENVELOPE_FIELDS(sample->second));
    }
}

static void test_mpfr_is_inside(void **state) {
    (void)state;
    Random random = {1};
    for (int index = 0; index < COUNT_OF(EXACT); index++) {
        for (int d = 0; d < COUNT_OF(WIDE_DTYPES); d++) {
            MapPlan plan =
                map_plan(formula_named(EXACT[index].name), WIDE_DTYPES[d], (Budget){0}, d % 2);
            for (int trial = 0; trial < TRIALS / 4; trial++) {
                Sample sample = draw_sample(&random, &plan);
                double value = correctly_rounded(index, plan.dtype, sample.a, sample.b);
                expect_inside(&plan, &sample, (Cell){.f = value});
            }
        }
    }
    mpfr_free_cache();
}

// This walks the table itself, so that it covers a new row at once.
static void test_evaluator_is_inside(void **state) {
    (void)state;
    Random random = {2};
    for (int index = 0; index < FORMULA_COUNT; index++) {
        const Formula *formula = &FORMULAS[index];
        for (int d = 0; formula->source && d < COUNT_OF(WIDE_DTYPES); d++) {
            MapPlan plan = map_plan(formula, WIDE_DTYPES[d], (Budget){0}, false);
            for (int trial = 0; trial < TRIALS; trial++) {
                Sample sample = draw_sample(&random, &plan);
                Cell value;
                (plan.dtype == DTYPE_F32 ? formula->map_f32 : formula->map_f64)(
                    &value, &(Cell){.f = sample.a}, &(Cell){.f = sample.b}, 1);
                expect_inside(&plan, &sample, value);
            }
        }
    }
}

static double step_away(DType dtype, double value, int ulps) {
    for (int i = 0; i < abs(ulps); i++) {
        value = dtype == DTYPE_F32 ? (double)nextafterf((float)value, (float)ulps * INFINITY)
                                   : nextafter(value, ulps * HUGE_VAL);
    }
    return value;
}

static void expect_tight(int index, DType dtype, double a, double b) {
    const Formula *formula = formula_named(EXACT[index].name);
    Envelope envelope = bound_values(formula->name, dtype, 0, a, b);
    double value = correctly_rounded(index, dtype, a, b);
    int ulps = formula->ulps == 0 ? 1 : 64;
    bool tight = holds(&envelope, (double)NAN) == (isnan(value) != 0);
    if (isnan(value)) {
        tight &= envelope_is_single(dtype, &envelope);
    } else if (value == 0) {
        tight &= !holds(&envelope, -value);
    } else if (isfinite(value)) {
        tight &= !holds(&envelope, step_away(dtype, value, ulps)) &&
                 !holds(&envelope, step_away(dtype, value, -ulps));
    }
    // A result within its budget of the largest value may overflow.
    if (!tight && !(formula->ulps > 0 && fabs(value) > DTYPES[dtype].largest / 2)) {
        fail_msg("%s(%a, %a) in %s is %a, but the envelope is " ENVELOPE_FORMAT, formula->name, a,
                 b, DTYPES[dtype].name, value, ENVELOPE_FIELDS(envelope));
    }
}

static void test_wrong_results_are_outside(void **state) {
    (void)state;
    Random random = {3};
    for (int index = 0; index < COUNT_OF(EXACT); index++) {
        for (int trial = 0; trial < TRIALS / 6; trial++) {
            DType dtype = WIDE_DTYPES[trial % 2];
            double a = draw_value(&random, dtype);
            expect_tight(index, dtype, a, draw_value(&random, dtype));
        }
    }
    mpfr_free_cache();
}

static void test_special_results_are_exact(void **state) {
    (void)state;
    static const struct {
        const char *formula;
        double a, b;
        const char *text;
    } CASES[] = {
        {"sin", -0.0, 0, "-0.0"},
        {"log", 0, 0, "-inf"},
        {"log", 1, 0, "0.0"},
        {"sqrt", -1, 0, "nan"},
        {"exp", -200, 0, "0.0"},
        {"exp", 200, 0, "inf"},
        {"add", -0.0, 0, "0.0"},
        {"mul", HUGE_VAL, 0, "nan"},
        {"atanh", -1, 0, "-inf"},
        {"maximum", -0.0, 0, "-0.0 or 0.0"},
        {"maximum", (double)NAN, 0, "nan"},
        {"minimum", -0.0, 1, "-0.0"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Envelope result = bound_values(CASES[i].formula, DTYPE_F32, 0, CASES[i].a, CASES[i].b);
        assert_string_equal(envelope_text(DTYPE_F32, &result).text, CASES[i].text);
    }
    Envelope saturated = bound_values("tanh", DTYPE_F32, 0, 50, 0);
    assert_true(saturated.high == 1);
}

static void test_contraction_is_inside(void **state) {
    (void)state;
    Random random = {4};
    for (int trial = 0; trial < 40 * TRIALS; trial++) {
        DType dtype = WIDE_DTYPES[trial % 2];
        MapPlan multiply = map_plan(formula_named("mul"), dtype, (Budget){0}, true);
        bool subtracts = trial % 3 == 0;
        MapPlan add = map_plan(formula_named(subtracts ? "sub" : "add"), dtype, (Budget){0}, true);
        double a = draw_value(&random, dtype);
        double b = draw_value(&random, dtype);
        double c = random_chance(&random, 0.3) ? dtype_round(dtype, subtracts ? a * b : -a * b)
                                               : draw_value(&random, dtype);
        Envelope product = bound(&multiply, envelope_of_real(a), envelope_of_real(b));
        Envelope sum = bound(&add, envelope_of_real(c), product);
        a = subtracts ? -a : a;
        double fused =
            dtype == DTYPE_F32 ? (double)fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
        double apart = dtype_round(dtype, dtype_round(dtype, a * b) + c);
        if (!holds(&sum, fused) || !holds(&sum, apart)) {
            fail_msg("%a * %a + %a in %s: %a or %a is outside " ENVELOPE_FORMAT, a, b, c,
                     DTYPES[dtype].name, fused, apart, ENVELOPE_FIELDS(sum));
        }
    }
}

static void test_profile_admits_approximations(void **state) {
    (void)state;
    Rewrites approximate = REWRITE_BIT(REWRITE_APPROXIMATE);
    double off = step_away(DTYPE_F32, 2, -2);
    Envelope exact = bound_values("div", DTYPE_F32, 0, 6, 3);
    Envelope loose = bound_values("div", DTYPE_F32, approximate, 6, 3);
    Envelope wide = bound_values("div", DTYPE_F64, approximate, 6, 3);
    assert_false(holds(&exact, off));
    assert_true(holds(&loose, off));
    assert_true(envelope_is_single(DTYPE_F64, &wide));

    // As Triton computes it.
    double by_exp2 = (double)exp2f(80.5F * (float)M_LOG2E);
    exact = bound_values("exp", DTYPE_F32, 0, 80.5, 0);
    loose = bound_values("exp", DTYPE_F32, approximate, 80.5, 0);
    assert_false(holds(&exact, by_exp2));
    assert_true(holds(&loose, by_exp2));
}

static int64_t draw_integer(Random *random, DType dtype) {
    int64_t near[] = {0, DTYPES[dtype].min, DTYPES[dtype].max,
                      (int64_t)random_bits(random) >> random_below(random, 64)};
    uint64_t offset = (uint64_t)random_between(random, -9, 9);
    return dtype_wrap(dtype, (int64_t)((uint64_t)near[random_below(random, 4)] + offset));
}

static Envelope draw_around(Random *random, DType dtype, Cell *member) {
    if (dtype_is_float(dtype)) {
        member->f = draw_value(random, dtype);
        return draw_envelope_around(random, dtype, member->f);
    }
    member->i = draw_integer(random, dtype);
    Envelope envelope = envelope_of(dtype, *member);
    for (int i = random_below(random, 3); i > 0; i--) {
        Envelope other = envelope_of(dtype, (Cell){.i = draw_integer(random, dtype)});
        envelope_join(dtype, &envelope, &other);
    }
    return envelope;
}

static void test_integers_are_inside(void **state) {
    (void)state;
    Random random = {5};
    for (int index = 0; index < FORMULA_COUNT; index++) {
        const Formula *formula = &FORMULAS[index];
        for (int trial = 0; formula->in_integers && trial < 4 * TRIALS; trial++) {
            DType dtype = (DType)random_below(&random, DTYPE_I64 + 1);
            DType result_dtype = formula->predicate ? DTYPE_BOOL : dtype;
            Cell a;
            Cell b;
            Envelope first = draw_around(&random, dtype, &a);
            Envelope second = draw_around(&random, dtype, &b);
            Envelope result = map_integers(formula, dtype, &first, &second);
            int64_t value =
                dtype_wrap(result_dtype, formula->in_integers(a.i, b.i, 8 * DTYPES[dtype].size));
            assert_true(result.min <= value && value <= result.max);
            if (first.min == first.max && second.min == second.max)
                assert_true(result.min == result.max);
        }
    }
}

static void test_casts_are_inside(void **state) {
    (void)state;
    Random random = {6};
    for (int trial = 0; trial < 50 * TRIALS; trial++) {
        DType from = (DType)random_below(&random, DTYPE_COUNT);
        DType to = (DType)random_below(&random, DTYPE_COUNT);
        Cell x;
        Envelope operand = draw_around(&random, from, &x);
        Envelope result = operand;
        if (!cast_is_exact(from, to))
            cast_envelopes(from, to, &operand, 1, &result);
        Envelope stored = envelope_stored(to, &result);
        if (!envelope_contains(to, &stored, dtype_convert(from, to, x))) {
            fail_msg("%a from %s to %s is outside %s", dtype_as_double(from, x), DTYPES[from].name,
                     DTYPES[to].name, envelope_text(to, &result).text);
        }
        if (dtype_is_float(from) && dtype_is_float(to))
            assert_true(holds(&result, x.f)); // a compiler may skip the rounding
    }
}

static void test_casts_are_open_only_out_of_range(void **state) {
    (void)state;
    Envelope operands[] = {envelope_of_real(-0.9), envelope_of_real(255.9), envelope_of_real(256),
                           envelope_of_real(-1), envelope_of_real((double)NAN)};
    const char *texts[] = {"0", "255", "[0, 255]", "[0, 255]", "[0, 255]"};
    Envelope results[COUNT_OF(operands)];
    cast_envelopes(DTYPE_F32, DTYPE_U8, operands, COUNT_OF(operands), results);
    for (int i = 0; i < COUNT_OF(operands); i++)
        assert_string_equal(envelope_text(DTYPE_U8, &results[i]).text, texts[i]);
}

static void test_bit_casts_need_known_bits(void **state) {
    (void)state;
    Envelope operands[] = {envelope_of_real(1), envelope_of_real((double)NAN)};
    Envelope results[4];
    bitcast_envelopes(DTYPE_F32, DTYPE_I16, operands, COUNT_OF(results), results);
    assert_string_equal(envelope_text(DTYPE_I16, &results[0]).text, "0");
    assert_string_equal(envelope_text(DTYPE_I16, &results[1]).text, "16256");
    assert_string_equal(envelope_text(DTYPE_I16, &results[3]).text, "[-32768, 32767]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_mpfr_is_inside),
        cmocka_unit_test(test_evaluator_is_inside),
        cmocka_unit_test(test_wrong_results_are_outside),
        cmocka_unit_test(test_special_results_are_exact),
        cmocka_unit_test(test_contraction_is_inside),
        cmocka_unit_test(test_profile_admits_approximations),
        cmocka_unit_test(test_integers_are_inside),
        cmocka_unit_test(test_casts_are_inside),
        cmocka_unit_test(test_casts_are_open_only_out_of_range),
        cmocka_unit_test(test_bit_casts_need_known_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
