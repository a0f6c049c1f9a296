// The vector loops give exactly what the general code gives, and decide most ordinary operands.
#include "envelope_samples.h"
#include "oracle/envelope/map.h"

#include <string.h>

// No multiple of the lanes, so that each array has a tail.
enum { COUNT = 61, ARRAYS = 1500 };

static const char *const FORMULA_NAMES[] = {"add", "sub", "mul",   "div",     "lt",     "le",
                                            "eq",  "ne",  "isnan", "maximum", "minimum"};

// Some ends have the bits of a double, as an intermediate that is kept wide has.
static Envelope draw_operand(Random *random, DType dtype) {
    DType source = random_chance(random, 0.3) ? DTYPE_F64 : dtype;
    Style style =
        random_chance(random, 0.5) ? STYLE_NORMAL : (Style)random_below(random, STYLE_COUNT);
    return draw_envelope_around(random, source, draw_styled(random, source, style));
}

// One that cancels `a`, equals it, or puts their sum next to a tie of f32.
static Envelope draw_partner(Random *random, DType dtype, const Envelope *a) {
    double sign = random_chance(random, 0.5) ? 1 : -1;
    if (!envelope_has_interval(a) || random_chance(random, 0.7))
        return draw_operand(random, dtype);
    if (random_chance(random, 0.5))
        return envelope_of_real(sign * a->low);
    double near_one = 1 + ldexp((double)random_between(random, -1, 1), -40);
    return envelope_of_real(sign * ldexp(near_one, ilogb(a->low) - FLT_MANT_DIG));
}

static bool is_same(const Envelope *a, const Envelope *b) {
    return a->min == b->min && a->max == b->max && a->flags == b->flags;
}

static Envelope by_general_code(const MapPlan *plan, const Envelope *a, const Envelope *b) {
    if (plan->formula->rule == RULE_EXTREME)
        return map_extreme(strcmp(plan->formula->name, "maximum") == 0, a, b);
    return map_monotone(plan, a, b);
}

static int count_decided(const MapPlan *plan, Random *random) {
    Envelope a[COUNT], b[COUNT], loop[COUNT], whole[COUNT];
    for (int i = 0; i < COUNT; i++) {
        a[i] = i > 0 && random_chance(random, 0.2) ? a[i - 1] : draw_operand(random, plan->dtype);
        b[i] = plan->formula->arity == 1             ? a[i]
               : i > 0 && random_chance(random, 0.2) ? b[i - 1]
                                                     : draw_partner(random, plan->dtype, &a[i]);
    }
    plan->vector_loop(plan->dtype, a, b, COUNT, loop);
    map_envelopes(plan, a, b, COUNT, whole);
    int decided = 0;
    for (int i = 0; i < COUNT; i++) {
        Envelope general = by_general_code(plan, &a[i], &b[i]);
        decided += loop[i].flags != UNDECIDED;
        if (!is_same(&whole[i], &general)) {
            fail_msg("%s in %s of " ENVELOPE_FORMAT " and " ENVELOPE_FORMAT " is " ENVELOPE_FORMAT
                     ", not " ENVELOPE_FORMAT,
                     plan->formula->name, DTYPES[plan->dtype].name, ENVELOPE_FIELDS(a[i]),
                     ENVELOPE_FIELDS(b[i]), ENVELOPE_FIELDS(whole[i]), ENVELOPE_FIELDS(general));
        }
    }
    return decided;
}

static void test_each_formula_is_as_the_general_code(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < COUNT_OF(FORMULA_NAMES); i++) {
        const Formula *formula = formula_find(FORMULA_NAMES[i], strlen(FORMULA_NAMES[i]));
        for (int form = 0; form < 3; form++) {
            MapPlan plan = map_plan(formula, form ? DTYPE_F64 : DTYPE_F32, (Budget){0}, form == 2);
            int decided = 0;
            for (int array = 0; array < ARRAYS; array++)
                decided += count_decided(&plan, &random);
            assert_true(decided > COUNT * ARRAYS / 4);
        }
    }
}

static void test_narrowing_is_as_the_general_code(void **state) {
    (void)state;
    Random random = {2};
    for (int array = 0; array < 3 * ARRAYS; array++) {
        DType to = (DType[]){DTYPE_F16, DTYPE_BF16, DTYPE_F32}[array % 3];
        Envelope x[COUNT], result[COUNT];
        for (int i = 0; i < COUNT; i++)
            x[i] = draw_operand(&random, random_chance(&random, 0.5) ? to : DTYPE_F32);
        cast_envelopes(to == DTYPE_F32 ? DTYPE_F64 : DTYPE_F32, to, x, COUNT, result);
        for (int i = 0; i < COUNT; i++) {
            envelope_add_rounded(to, &x[i]);
            assert_true(is_same(&result[i], &x[i]));
        }
    }
}

static void test_values_become_the_same_envelopes(void **state) {
    (void)state;
    Random random = {3};
    for (int array = 0; array < ARRAYS; array++) {
        Cell values[COUNT];
        Envelope result[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i].f = draw_value(&random, DTYPE_F64);
        vector_of_reals(values, COUNT, result);
        for (int i = 0; i < COUNT; i++) {
            Envelope expected = envelope_of_real(values[i].f);
            assert_true(is_same(&result[i], &expected));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_formula_is_as_the_general_code),
        cmocka_unit_test(test_narrowing_is_as_the_general_code),
        cmocka_unit_test(test_values_become_the_same_envelopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
