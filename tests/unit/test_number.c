#include "ir/text/number.h"

#include <math.h>
#include <mpfr.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const DType FLOAT_DTYPES[] = {DTYPE_F16, DTYPE_BF16, DTYPE_F32, DTYPE_F64};

static uint64_t read_bits(DType dtype, const char *number) {
    Arena *arena = arena_new();
    Error error;
    const char *text =
        arena_format(arena, "unfuse 1\nx = %s[] {%s}\nreturn x", DTYPES[dtype].name, number);
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    uint64_t bits = 0;
    if (graph)
        memcpy(&bits, graph->nodes[0].input.data, dtype_bytes(dtype, 1));
    else
        fail_msg("%s", error.message);
    arena_free(arena);
    return bits;
}

static void check_round_trip(DType dtype, uint64_t bits) {
    NumberText number = element_text(dtype, &bits);
    if (read_bits(dtype, number.text) != bits)
        fail_msg("%s 0x%llx prints as %s", DTYPES[dtype].name, (unsigned long long)bits,
                 number.text);
}

static void every_16_bit_magnitude_round_trips(void **state) {
    (void)state;
    for (uint64_t bits = 0; bits < 1 << 15; bits++) {
        uint64_t sign = (bits % 3 == 0) << 15;
        check_round_trip(DTYPE_F16, bits | sign);
        check_round_trip(DTYPE_BF16, bits | sign);
    }
}

static void wide_patterns_round_trip(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < 4000; i++) {
        uint64_t bits = random_bits(&random) >> (i % 4 ? 0 : random_below(&random, 64));
        check_round_trip(DTYPE_F64, bits);
        check_round_trip(DTYPE_I64, bits);
        check_round_trip(DTYPE_F32, bits >> 32);
        check_round_trip(DTYPE_F64, bits | 0x7ff0000000000000U);
        check_round_trip(DTYPE_F32, bits >> 32 | 0x7f800000U);
    }
}

static void spellings_are_short(void **state) {
    (void)state;
    static const struct {
        DType dtype;
        double value;
        const char *text;
    } CASES[] = {
        {DTYPE_F32, 0.1, "0.1"},         {DTYPE_F32, -0.0, "-0.0"},
        {DTYPE_F32, 1e-45, "1e-45"},     {DTYPE_F32, 3.4028235e38, "3.4028235e+38"},
        {DTYPE_F64, 1e-6, "1e-06"},      {DTYPE_F64, 1e15, "1000000000000000.0"},
        {DTYPE_F64, 5e-324, "5e-324"},   {DTYPE_F64, 0.1 + 0.2, "0.30000000000000004"},
        {DTYPE_F64, 0.00025, "0.00025"}, {DTYPE_F64, -123.5, "-123.5"},
        {DTYPE_F16, 0.1, "0.1"},         {DTYPE_BF16, 3.14159, "3.14"},
        {DTYPE_F16, 1e6, "inf"},         {DTYPE_F32, -(double)NAN, "nan"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++)
        assert_string_equal(number_text(CASES[i].dtype, (Cell){.f = CASES[i].value}).text,
                            CASES[i].text);
}

static void check_beside_tie(DType dtype, uint64_t below) {
    uint64_t above = below + 1;
    mpfr_t tie;
    mpfr_init2(tie, 200);
    mpfr_set_d(tie, dtype_load(dtype, &below, 0).f, MPFR_RNDN);
    mpfr_add_d(tie, tie, dtype_load(dtype, &above, 0).f, MPFR_RNDN);
    mpfr_div_ui(tie, tie, 2, MPFR_RNDN);
    const uint64_t expected[] = {below, below % 2 ? above : below, above};
    mpfr_nextbelow(tie);
    for (int i = 0; i < COUNT_OF(expected); i++, mpfr_nextabove(tie)) {
        char text[1200];
        mpfr_snprintf(text, sizeof text, "%.1100Re", tie);
        assert_int_equal(read_bits(dtype, text), expected[i]);
    }
    mpfr_clear(tie);
}

// A detour through a wider type would put all three numbers on the tie.
static void decimals_round_once(void **state) {
    (void)state;
    Random random = {2};
    for (int i = 0; i < 800; i++) {
        DType dtype = FLOAT_DTYPES[i % COUNT_OF(FLOAT_DTYPES)];
        uint64_t largest = 0;
        dtype_store(dtype, &largest, 0, (Cell){.f = DTYPES[dtype].largest});
        check_beside_tie(dtype, i < 8 ? 0 : random_bits(&random) % largest);
    }
    mpfr_free_cache();
    assert_int_equal(read_bits(DTYPE_F16, "65519.99999999999999999"), 0x7bff);
    assert_int_equal(read_bits(DTYPE_F16, "65520"), 0x7c00);
    assert_int_equal(read_bits(DTYPE_BF16, "1e999"), 0x7f80);
    assert_int_equal(read_bits(DTYPE_BF16, "-1e-999"), 0x8000);
}

static void integers_are_exact(void **state) {
    (void)state;
    assert_int_equal(read_bits(DTYPE_I64, "9007199254740993"), 9007199254740993);
    assert_int_equal(read_bits(DTYPE_I64, "-9223372036854775808"), UINT64_C(1) << 63);
    assert_int_equal(read_bits(DTYPE_I32, "1E5"), 100000);
    assert_int_equal(read_bits(DTYPE_I8, "-128.0"), 0x80);
    assert_int_equal(read_bits(DTYPE_U8, "0xff"), 255);
    assert_int_equal(read_bits(DTYPE_I32, "010"), 10);
    assert_int_equal(read_bits(DTYPE_BOOL, "True"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_16_bit_magnitude_round_trips),
        cmocka_unit_test(wide_patterns_round_trip),
        cmocka_unit_test(spellings_are_short),
        cmocka_unit_test(decimals_round_once),
        cmocka_unit_test(integers_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
