// The envelopes of sums, products, moments, contractions and orderings, against implementations
// that take the terms in random orders and groupings.
#include "envelope_samples.h"
#include "oracle/envelope/fold.h"
#include "oracle/envelope/sum.h"

#include <mpfr.h>
#include <stdio.h>
#include <string.h>

enum { TRIALS = 30000, ORDERS = 6, LONGEST = 40 };

typedef struct {
    DType dtype;
    int count;
    double values[LONGEST];
    Envelope envelopes[LONGEST];
} Row;

// Most rows keep to one style, since mixed ones are nearly all NaN.
static Row draw_row(Random *random, DType dtype, int count) {
    Row row = {.dtype = dtype, .count = count};
    Style style = (Style)random_below(random, STYLE_COUNT);
    double stray = random_chance(random, 0.5) ? 0 : 0.15;
    double uncertain = random_chance(random, 0.6) ? 0 : 0.3;
    bool one_sign = random_chance(random, 0.3);
    bool constant = random_chance(random, 0.1);
    for (int i = 0; i < count; i++) {
        double value = random_chance(random, stray) ? draw_value(random, dtype)
                                                    : draw_styled(random, dtype, style);
        row.values[i] = constant && i > 0 ? row.values[0] : one_sign ? fabs(value) : value;
        row.envelopes[i] = random_chance(random, uncertain)
                               ? draw_envelope_around(random, dtype, row.values[i])
                               : envelope_of_real(row.values[i]);
    }
    return row;
}

static Row draw_any_row(Random *random) {
    DType dtype = random_chance(random, 0.5) ? DTYPE_F32 : DTYPE_F64;
    return draw_row(random, dtype,
                    1 + random_below(random, random_chance(random, 0.5) ? 4 : LONGEST));
}

static Row row_of(DType dtype, const double *values, int count) {
    Row row = {.dtype = dtype, .count = count};
    for (int i = 0; i < count; i++) {
        row.values[i] = dtype_round(dtype, values[i]);
        row.envelopes[i] = envelope_of_real(row.values[i]);
    }
    return row;
}

#define ROW(...) row_of(DTYPE_F32, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static void print_row(const Row *row) {
    for (int i = 0; i < row->count; i++) {
        print_error("%a in " ENVELOPE_FORMAT "\n", row->values[i],
                    ENVELOPE_FIELDS(row->envelopes[i]));
    }
}

static void expect_inside(const char *what, const Row *row, const Envelope *envelope,
                          double value) {
    if (!holds(envelope, value)) {
        print_row(row);
        fail_msg("%s in %s: %a is outside " ENVELOPE_FORMAT, what, DTYPES[row->dtype].name, value,
                 ENVELOPE_FIELDS(*envelope));
    }
}

static void fold(StepKind kind, Fold how, const Row *row, Envelope *result) {
    Step operand = {.dtype = row->dtype, .shape = SHAPE(row->count), .elements = row->count};
    Step step = {.kind = kind, .elements = kind == STEP_REDUCE ? 1 : row->count, .fold = how};
    fold_envelopes(&step, &operand, row->envelopes, false, result);
}

static Envelope reduce(Fold how, Row row) {
    Envelope result;
    fold(STEP_REDUCE, how, &row, &result);
    return result;
}

// A partial result of any fold. Only Welford's method uses the other fields.
typedef struct {
    double value, weight, m2;
} Part;

typedef Part Merge(DType dtype, Part a, Part b);

static Part merge_sums(DType dtype, Part a, Part b) {
    return (Part){dtype_round(dtype, a.value + b.value)};
}

static Part merge_products(DType dtype, Part a, Part b) {
    return (Part){dtype_round(dtype, a.value * b.value)};
}

static Part merge_moments(DType dtype, Part a, Part b) {
    double weight = a.weight + b.weight;
    double distance = dtype_round(dtype, b.value - a.value);
    if (b.weight == 1) {
        double mean = dtype_round(dtype, a.value + dtype_round(dtype, distance / weight));
        double square = dtype_round(dtype, distance * dtype_round(dtype, b.value - mean));
        return (Part){mean, weight, dtype_round(dtype, a.m2 + square)};
    }
    double share = dtype_round(dtype, b.weight / weight);
    double square = dtype_round(dtype, dtype_round(dtype, distance * distance) * a.weight);
    return (Part){
        dtype_round(dtype, a.value + dtype_round(dtype, distance * share)), weight,
        dtype_round(dtype, dtype_round(dtype, a.m2 + b.m2) + dtype_round(dtype, square * share))};
}

// Merges in a shuffled chain or a random tree, in the row's dtype or a wider one.
static Part merge_at_random(Random *random, const Row *row, Merge *merge) {
    Part parts[LONGEST];
    for (int i = 0; i < row->count; i++)
        parts[i] = (Part){row->values[i], 1, 0};
    DType dtype = random_chance(random, 0.2) ? DTYPE_F64 : row->dtype;
    bool chain = random_chance(random, 0.5);
    for (int count = row->count; count > 1; count--) {
        int taken = 1 + random_below(random, count - 1);
        Part other = parts[taken];
        parts[taken] = parts[count - 1];
        int target = chain ? 0 : random_below(random, count - 1);
        parts[target] = merge(dtype, parts[target], other);
    }
    parts[0].value = dtype_round(row->dtype, parts[0].value);
    parts[0].m2 = dtype_round(row->dtype, parts[0].m2);
    return parts[0];
}

static double exact_sum(const Row *row) {
    mpfr_t sum;
    mpfr_init2(sum, 2200);
    mpfr_set_zero(sum, 1);
    for (int i = 0; i < row->count; i++)
        mpfr_add_d(sum, sum, row->values[i], MPFR_RNDN);
    double value = dtype_round(row->dtype, mpfr_get_d(sum, MPFR_RNDN));
    mpfr_clear(sum);
    return value;
}

static void test_sums_and_products_in_any_order(void **state) {
    (void)state;
    Random random = {1};
    for (int trial = 0; trial < TRIALS; trial++) {
        Row row = draw_any_row(&random);
        Envelope sum = reduce(FOLD_SUM, row);
        Envelope product = reduce(FOLD_PROD, row);
        expect_inside("exact sum", &row, &sum, exact_sum(&row));
        for (int order = 0; order < ORDERS; order++) {
            expect_inside("sum", &row, &sum, merge_at_random(&random, &row, merge_sums).value);
            expect_inside("product", &row, &product,
                          merge_at_random(&random, &row, merge_products).value);
        }
    }
}

static void test_moments_by_either_method(void **state) {
    (void)state;
    Random random = {2};
    for (int trial = 0; trial < TRIALS; trial++) {
        Row row = draw_any_row(&random);
        Envelope mean = reduce(FOLD_MEAN, row);
        Envelope m2 = reduce(FOLD_M2, row);
        for (int order = 0; order < ORDERS; order++) {
            Part welford = merge_at_random(&random, &row, merge_moments);
            expect_inside("Welford's mean", &row, &mean, welford.value);
            if (row.count > 1)
                expect_inside("Welford's m2", &row, &m2, welford.m2);
            double sum = merge_at_random(&random, &row, merge_sums).value;
            double center =
                dtype_round(row.dtype, order % 2 ? sum / row.count
                                                 : sum * dtype_round(row.dtype, 1.0 / row.count));
            Row squares = row;
            for (int i = 0; i < row.count; i++) {
                double distance = dtype_round(row.dtype, row.values[i] - center);
                squares.values[i] = dtype_round(row.dtype, distance * distance);
            }
            expect_inside("two-pass mean", &row, &mean, center);
            expect_inside("two-pass m2", &row, &m2,
                          merge_at_random(&random, &squares, merge_sums).value);
        }
    }
}

static Envelope dot(Row a, Row b, const Envelope *addend, double scale, bool padded) {
    Step step = {.kind = STEP_DOT, .dtype = a.dtype, .shape = SHAPE(1, 1, 1), .elements = 1};
    step.dot.scale = scale;
    step.dot.padded = padded;
    Arena *scratch = arena_new();
    Envelope result;
    dot_envelopes(&step, a.envelopes, b.envelopes, addend, a.count, false, scratch, &result);
    arena_free(scratch);
    return result;
}

// With the scale on either operand or on the sum, and by FMA or by a tree of rounded products.
static double dot_at_random(Random *random, const Row *a, const Row *b, double scale,
                            double addend) {
    DType dtype = a->dtype;
    int scaled = random_below(random, 3);
    scale = dtype_round(dtype, scale);
    Row products = *a;
    double chain = 0;
    for (int i = 0; i < a->count; i++) {
        double x = dtype_round(dtype, a->values[i] * (scaled == 0 ? scale : 1));
        double y = dtype_round(dtype, b->values[i] * (scaled == 1 ? scale : 1));
        products.values[i] = dtype_round(dtype, x * y);
        chain =
            dtype == DTYPE_F32 ? (double)fmaf((float)x, (float)y, (float)chain) : fma(x, y, chain);
    }
    double sum =
        random_chance(random, 0.5) ? chain : merge_at_random(random, &products, merge_sums).value;
    return dtype_round(dtype, dtype_round(dtype, sum * (scaled == 2 ? scale : 1)) + addend);
}

static void test_dots_in_any_order(void **state) {
    (void)state;
    static const double SCALES[] = {1, 1, 1, 1, -1, 0.5, 2, 0.1, -3.7, 1e-20, 1e20};
    Random random = {3};
    for (int trial = 0; trial < 2 * TRIALS; trial++) {
        Row a = draw_any_row(&random);
        Row b = draw_row(&random, a.dtype, a.count);
        Row addend = draw_row(&random, a.dtype, 1);
        bool adds = random_chance(&random, 0.5);
        double scale = SCALES[random_below(&random, COUNT_OF(SCALES))];
        Envelope envelope = dot(a, b, adds ? addend.envelopes : NULL, scale, false);
        for (int order = 0; order < ORDERS; order++) {
            double value = dot_at_random(&random, &a, &b, scale, adds ? addend.values[0] : -0.0);
            if (!holds(&envelope, value)) {
                print_error("scale %g, addend %a, second operand:\n", scale,
                            adds ? addend.values[0] : -0.0);
                print_row(&b);
                print_error("first operand:\n");
            }
            expect_inside("dot", &a, &envelope, value);
        }
    }
}

static void expect_text(DType dtype, Envelope envelope, const char *text) {
    assert_string_equal(envelope_text(dtype, &envelope).text, text);
}

static void expect_only(Envelope envelope, double value) {
    assert_true(holds(&envelope, value));
    assert_true(envelope_is_single(DTYPE_F32, &envelope));
}

static void test_exact_folds_are_one_value(void **state) {
    (void)state;
    expect_only(reduce(FOLD_SUM, ROW(1, -2, 3.5, 1000)), 1002.5);
    expect_only(reduce(FOLD_SUM, ROW(1, -1, -0.0)), 0);
    expect_only(reduce(FOLD_SUM, ROW(1, HUGE_VAL)), HUGE_VAL);
    expect_only(reduce(FOLD_SUM, ROW(-HUGE_VAL, HUGE_VAL)), (double)NAN);
    expect_only(reduce(FOLD_PROD, ROW(3, -5, 0.25)), -3.75);
    expect_only(reduce(FOLD_PROD, ROW(3, -5, 0)), -0.0);
    expect_only(reduce(FOLD_MAX, ROW(3, (double)NAN, 4)), (double)NAN);
    expect_only(dot(ROW(1, 2, 3), ROW(4, -5, 6), NULL, 0.5, false), 6);
    expect_only(dot(ROW(0, 2), ROW(HUGE_VAL, 3), NULL, 1, false), (double)NAN);
    expect_text(DTYPE_F32, dot(ROW(0, 2), ROW(HUGE_VAL, 0), NULL, 1, true), "0.0 or nan");
}

static void test_overflow_needs_an_order_that_overflows(void **state) {
    (void)state;
    assert_int_equal(reduce(FOLD_SUM, ROW(3e38, -3e38, 1e37)).flags & MAY_NONFINITE, 0);
    assert_int_equal(reduce(FOLD_SUM, ROW(3e38, -3e38, 3e38)).flags & MAY_NONFINITE, MAY_PLUS_INF);
    assert_int_equal(reduce(FOLD_SUM, ROW(3e38, -3e38, 3e38, -3e38)).flags & MAY_NONFINITE,
                     MAY_NONFINITE);
    assert_int_equal(dot(ROW(3e38, 3e38), ROW(1, -1), NULL, 1, false).flags & MAY_NONFINITE, 0);
    assert_int_equal(dot(ROW(3e38, 3e38), ROW(2, -1), NULL, 1, false).flags & MAY_NONFINITE,
                     MAY_PLUS_INF);
}

static void test_wrong_folds_are_outside(void **state) {
    (void)state;
    Random random = {4};
    double values[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        values[i] = 1000 + random_unit(&random);
    Row row = row_of(DTYPE_F32, values, LONGEST);
    Envelope sum = reduce(FOLD_SUM, row);
    assert_false(holds(&sum, exact_sum(&row) * (1 + 64 * 0x1p-23)));

    // The mean of the squares less the square of the mean.
    float total = 0;
    float squares = 0;
    for (int i = 0; i < LONGEST; i++) {
        total += (float)row.values[i];
        squares += (float)row.values[i] * (float)row.values[i];
    }
    Envelope m2 = reduce(FOLD_M2, row);
    assert_false(holds(&m2, (double)(squares - total * total / (float)LONGEST)));
}

// PyTorch's order, in which NaN is the greatest.
static int compare(double a, double b) {
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static void expect_index(const Row *row, const Envelope *envelope, int index) {
    bool certain = true;
    for (int i = 0; i < row->count; i++)
        certain &= envelope_is_single(row->dtype, &row->envelopes[i]);
    assert_in_range(index, envelope->min, envelope->max);
    assert_true(!certain || envelope->min == envelope->max);
}

static void test_extremes_and_their_indices(void **state) {
    (void)state;
    Random random = {5};
    for (int trial = 0; trial < TRIALS; trial++) {
        Row row = draw_any_row(&random);
        bool maximum = trial % 2;
        double sign = maximum ? 1 : -1;
        Envelope indices[LONGEST];
        Envelope values[LONGEST];
        fold(STEP_SCAN, maximum ? FOLD_ARGMAX : FOLD_ARGMIN, &row, indices);
        fold(STEP_SCAN, maximum ? FOLD_MAX : FOLD_MIN, &row, values);
        int first = 0;
        int last = 0;
        for (int i = 0; i < row.count; i++) {
            first = compare(sign * row.values[i], sign * row.values[first]) > 0 ? i : first;
            last = compare(sign * row.values[i], sign * row.values[last]) >= 0 ? i : last;
            expect_index(&row, &indices[i], last);
            expect_inside("extreme", &row, &values[i], row.values[first]);
            expect_inside("extreme", &row, &values[i], row.values[last]);
        }
        Envelope index = reduce(maximum ? FOLD_ARGMAX : FOLD_ARGMIN, row);
        expect_index(&row, &index, first);
    }
}

static void sort(const Row *row, bool descending, bool stable, bool indices, Envelope *result) {
    Step step = {.kind = STEP_SORT, .sort = {descending, indices, stable}};
    Arena *scratch = arena_new();
    sort_envelopes(&step, row->dtype, row->envelopes, row->count, scratch, result);
    arena_free(scratch);
}

static void test_sorts(void **state) {
    (void)state;
    Random random = {6};
    Envelope values[LONGEST];
    Envelope stable[LONGEST];
    Envelope unstable[LONGEST];
    for (int trial = 0; trial < TRIALS / 4; trial++) {
        Row row = draw_any_row(&random);
        bool descending = trial % 2;
        sort(&row, descending, true, false, values);
        sort(&row, descending, true, true, stable);
        sort(&row, descending, false, true, unstable);
        for (int i = 0; i < row.count; i++) {
            int before = 0;
            int equal_earlier = 0;
            int equal_later = 0;
            for (int k = 0; k < row.count; k++) {
                int order = compare(row.values[k], row.values[i]) * (descending ? -1 : 1);
                before += order < 0;
                equal_earlier += order == 0 && k < i;
                equal_later += order == 0 && k > i;
            }
            expect_inside("sort", &row, &values[before + equal_earlier], row.values[i]);
            expect_index(&row, &stable[before + equal_earlier], i);
            assert_in_range(i, unstable[before + equal_later].min,
                            unstable[before + equal_later].max);
        }
    }
}

static void test_scatters_and_gathers_admit_every_candidate(void **state) {
    (void)state;
    Row old = ROW(10, 20, 30, 40);
    Row values = ROW(1, 2, 3);
    Envelope positions[] = {envelope_integers(0, 0), envelope_integers(0, 0),
                            envelope_integers(2, 3)};
    Step step = {.kind = STEP_SCATTER, .dtype = DTYPE_F32, .elements = 4, .fold = FOLD_REPLACE};
    Envelope result[4];
    Arena *scratch = arena_new();
    scatter_envelopes(&step, old.envelopes, positions, values.envelopes, 3, false, scratch, result);
    assert_true(holds(&result[0], 1) && holds(&result[0], 2) && !holds(&result[0], 10));
    expect_only(result[1], 20);
    assert_true(holds(&result[3], 3) && holds(&result[3], 40));

    step.fold = FOLD_SUM;
    scatter_envelopes(&step, old.envelopes, positions, values.envelopes, 3, false, scratch, result);
    expect_only(result[0], 13);
    assert_true(holds(&result[2], 30) && holds(&result[2], 33) && !holds(&result[2], 34));
    arena_free(scratch);

    step.elements = 3;
    gather_envelopes(&step, old.envelopes, 4, positions, result);
    expect_only(result[0], 10);
    assert_true(holds(&result[2], 30) && holds(&result[2], 40) && !holds(&result[2], 20));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sums_and_products_in_any_order),
        cmocka_unit_test(test_moments_by_either_method),
        cmocka_unit_test(test_dots_in_any_order),
        cmocka_unit_test(test_exact_folds_are_one_value),
        cmocka_unit_test(test_overflow_needs_an_order_that_overflows),
        cmocka_unit_test(test_wrong_folds_are_outside),
        cmocka_unit_test(test_extremes_and_their_indices),
        cmocka_unit_test(test_sorts),
        cmocka_unit_test(test_scatters_and_gathers_admit_every_candidate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
