// Correct kernels in which threads work together. Each is checked against plain C, and against a
// GPU bit for bit if there is one.
#include "tests/unit/ptx_support.h"

enum { WORDS = 1024 };

static Arena *arena;
static uint32_t in[WORDS];

// Runs the body of `k(const u32 *in, u32 *out)`, in which `t` is the thread's number.
static const uint32_t *run_body(const char *body, uint32_t blocks, uint32_t threads,
                                size_t out_words) {
    Experiment experiment = {NULL, NULL, blocks, threads, 0, in, sizeof in, 4 * out_words, true};
    compile_body(body, &experiment, arena);
    uint32_t *out = ARENA_ARRAY(arena, uint32_t, out_words),
             *real = ARENA_ARRAY(arena, uint32_t, out_words);
    Error error;
    ASSERT_OK(emulate(&experiment, out, &error) == PTX_OK, error);
    if (run_on_gpu(&experiment, real))
        assert_memory_equal(out, real, 4 * out_words);
    return out;
}

static int fill_with_random_words(void **state) {
    (void)state;
    Random random = seeded(3);
    for (int i = 0; i < WORDS; i++)
        in[i] = (uint32_t)random_bits(&random);
    return 0;
}

static void test_shuffles(void **state) {
    (void)state;
    const uint32_t *out = run_body("out[4 * t] = __shfl_up_sync(~0u, in[t], 3, 8);\n"
                                   "out[4 * t + 1] = __shfl_down_sync(~0u, in[t], 5, 16);\n"
                                   "out[4 * t + 2] = __shfl_xor_sync(~0u, in[t], 6);\n"
                                   "out[4 * t + 3] = __shfl_sync(~0u, in[t], t * 7, 4);",
                                   1, 64, 256);
    for (uint32_t t = 0; t < 64; t++) {
        assert_int_equal(out[4 * t], in[t % 8 < 3 ? t : t - 3]);
        assert_int_equal(out[4 * t + 1], in[t % 16 > 10 ? t : t + 5]);
        assert_int_equal(out[4 * t + 2], in[t ^ 6]);
        assert_int_equal(out[4 * t + 3], in[t / 4 * 4 + t * 7 % 4]);
    }
}

static void test_votes_and_reductions_in_each_half_of_a_warp(void **state) {
    (void)state;
    const uint32_t *out =
        run_body("const u32 half = t < 16 ? 0xffffu : 0xffff0000u;\n"
                 "out[4 * t] = __ballot_sync(half, in[t] & 1);\n"
                 "out[4 * t + 1] = __all_sync(half, t != 3) + 2 * __any_sync(half, t == 20);\n"
                 "out[4 * t + 2] = __reduce_add_sync(half, in[t]);\n"
                 "out[4 * t + 3] = __reduce_max_sync(half, (int)in[t]);",
                 1, 32, 128);
    for (uint32_t t = 0; t < 32; t++) {
        uint32_t ballot = 0, sum = 0;
        int32_t most = INT32_MIN;
        for (uint32_t lane = t / 16 * 16; lane < t / 16 * 16 + 16; lane++) {
            ballot |= (in[lane] & 1) << lane;
            sum += in[lane];
            most = (int32_t)in[lane] > most ? (int32_t)in[lane] : most;
        }
        const uint32_t expected[] = {ballot, t < 16 ? 0 : 3, sum, (uint32_t)most};
        assert_memory_equal(out + 4 * t, expected, sizeof expected);
    }
}

static void test_lanes_that_part_meet_again_at_a_shuffle_and_a_barrier(void **state) {
    (void)state;
    const uint32_t *out =
        run_body("__shared__ u32 s[96]; u32 x = in[t];\n"
                 "for (u32 i = 0; i < in[t] % 7; i++) x = x % 2 ? 3 * x + 1 : x / 2;\n"
                 "s[t] = __shfl_xor_sync(~0u, x, 1); __syncthreads();\n"
                 "if (t >= 70) return;\nout[t] = s[95 - t];",
                 1, 96, 70);
    for (uint32_t t = 0; t < 70; t++) {
        uint32_t x = in[(95 - t) ^ 1];
        for (uint32_t i = 0; i < in[(95 - t) ^ 1] % 7; i++)
            x = x % 2 ? 3 * x + 1 : x / 2;
        assert_int_equal(out[t], x);
    }
}

static void test_atomics_from_many_blocks(void **state) {
    (void)state;
    const uint32_t *out =
        run_body("const u32 x = in[blockIdx.x * blockDim.x + t];\n"
                 "atomicAdd(out, x); atomicMax((int *)out + 1, (int)x); atomicXor(out + 2, x); "
                 "atomicInc(out + 3, 99);\n"
                 "u32 old = *(volatile u32 *)(out + 4), seen;\n"
                 "while ((seen = atomicCAS(out + 4, old, old + 3)) != old) old = seen;\n"
                 "atomicAdd((f32 *)out + 5, 0.5f); atomicAdd((f32 *)out + 6, 1e-40f);\n"
                 "__shared__ f32 s; if (t == 0) s = 0; __syncthreads(); atomicAdd(&s, "
                 "FROM_BITS(1)); __syncthreads();\n"
                 "out[7] = TO_BITS(s);",
                 5, 50, 8);
    uint32_t expected[8] = {[3] = 250 % 100, 750, 0x42fa0000, 0, 50};
    for (int i = 0; i < 250; i++) {
        expected[0] += in[i];
        expected[1] = (int32_t)in[i] > (int32_t)expected[1] ? in[i] : expected[1];
        expected[2] ^= in[i];
    }
    assert_memory_equal(out, expected, sizeof expected);
}

static void test_carries_tables_and_packing(void **state) {
    (void)state;
    const uint32_t *out = run_body(
        "const u32 *x = in + 4 * t; u32 *y = out + 8 * t;\n"
        "asm(\"add.cc.u32 %0, %2, %4; addc.u32 %1, %3, %5;\" : \"=r\"(y[0]), \"=r\"(y[1]) : "
        "\"r\"(x[0]), \"r\"(x[1]), \"r\"(x[2]), \"r\"(x[3]));\n"
        "asm(\"sub.cc.u32 %0, %2, %4; subc.u32 %1, %3, %5;\" : \"=r\"(y[2]), \"=r\"(y[3]) : "
        "\"r\"(x[0]), \"r\"(x[1]), \"r\"(x[2]), \"r\"(x[3]));\n"
        "asm(\"mad.lo.cc.u32 %0, %2, %3, %4; madc.hi.u32 %1, %2, %3, %5;\" : \"=r\"(y[4]), "
        "\"=r\"(y[5]) : \"r\"(x[0]), \"r\"(x[1]), \"r\"(x[2]), \"r\"(x[3]));\n"
        "asm(\"lop3.b32 %0, %1, %2, %3, 0xca;\" : \"=r\"(y[6]) : \"r\"(x[0]), \"r\"(x[1]), "
        "\"r\"(x[2]));\n"
        "asm(\"{ .reg .b16 a, b; mov.b32 {a, b}, %1; mov.b32 %0, {b, a}; }\" : \"=r\"(y[7]) : "
        "\"r\"(x[0]));",
        1, 64, 512);
    for (const uint32_t *x = in; x < in + 256; x += 4, out += 8) {
        uint64_t a = x[0] | (uint64_t)x[1] << 32, b = x[2] | (uint64_t)x[3] << 32;
        const uint64_t wide[] = {a + b, a - b, (uint64_t)x[0] * x[1] + b};
        assert_memory_equal(out, wide, sizeof wide);
        assert_int_equal(out[6], (x[0] & x[1]) | (~x[0] & x[2]));
        assert_int_equal(out[7], x[0] << 16 | x[0] >> 16);
    }
}

// These need calls, local arrays and a table among the module's variables.
static void test_the_slow_paths_of_the_math_library(void **state) {
    (void)state;
    const uint32_t *out =
        run_body("f64 *y = (f64 *)out + 3 * t; const f32 x = 1e9f * (t + 1);\n"
                 "y[0] = sinf(x); y[1] = cos(1e100 * x); y[2] = pow(1.0 + t, 0.3 * t);",
                 1, 32, 192);
    for (int t = 0; t < 32; t++) {
        double y[3], x = (double)(1e9F * (float)(t + 1));
        memcpy(y, out + 6 * t, sizeof y);
        assert_true(fabs(y[0] - sin(x)) < 2e-7);
        assert_true(fabs(y[1] - cos(1e100 * x)) < 1e-15);
        assert_true(fabs(y[2] / pow(1.0 + t, 0.3 * t) - 1) < 1e-15);
    }
}

static void test_an_asynchronous_copy_fills_up_with_zeros(void **state) {
    (void)state;
    const uint32_t *out =
        run_body("__shared__ __align__(16) u32 s[128];\n"
                 "asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2; "
                 "cp.async.commit_group; cp.async.wait_group 0;\"\n"
                 "  :: \"r\"((u32)__cvta_generic_to_shared(s + 4 * t)), \"l\"(in + 4 * t), \"r\"(t "
                 "% 5 * 4) : \"memory\");\n"
                 "__syncthreads(); for (int i = t; i < 128; i += 32) out[i] = s[i];",
                 1, 32, 128);
    for (uint32_t i = 0; i < 128; i++)
        assert_int_equal(out[i], i % 4 < i / 4 % 5 ? in[i] : 0);
}

// Each multiplies A[i][k] = (3i + 5k) % 7 - 3 by B[k][j] = (k + 2j) % 5 - 2 and adds i - j, and
// writes the result in row-major order. All is exact in every type.
#define MATRICES                                                                                   \
    "auto A = [](int i, int k) { return (3 * i + 5 * k) % 7 - 3; };\n"                             \
    "auto B = [](int k, int j) { return (k + 2 * j) % 5 - 2; };\n"                                 \
    "const int g = t / 4, q = t % 4; int *y = (int *)out + 8 * g + 2 * q;\n"
#define SUMS(type)                                                                                 \
    type " c[4]; for (int i = 0; i < 4; i++) c[i] = g + i / 2 * 8 - (2 * q + i % 2);\n"
#define MULTIPLY(name, kind)                                                                       \
    "asm(\"mma.sync.aligned." name " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};\"\n"    \
    " : \"+" kind "\"(c[0]), \"+" kind "\"(c[1]), \"+" kind "\"(c[2]), \"+" kind "\"(c[3])\n"      \
    " : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"r\"(b[0]), \"r\"(b[1]));\n"          \
    "y[0] = c[0]; y[1] = c[1]; y[64] = c[2]; y[65] = c[3];"
#define LOAD_HALVES(pack)                                                                          \
    "__shared__ __align__(16) u16 sa[16][16], sb[16][8]; u32 a[4], b[2];\n"                        \
    "for (int i = t; i < 256; i += 32) sa[i / 16][i % 16] = " pack "(A(i / 16, i % 16));\n"        \
    "for (int i = t; i < 128; i += 32) sb[i / 8][i % 8] = " pack "(B(i / 8, i % 8));\n"            \
    "__syncthreads();\n"                                                                           \
    "asm volatile(\"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];\"\n"             \
    " : \"=r\"(a[0]), \"=r\"(a[1]), \"=r\"(a[2]), \"=r\"(a[3])\n"                                  \
    " : \"r\"((u32)__cvta_generic_to_shared(&sa[t % 16][t / 16 * 8])) : \"memory\");\n"            \
    "asm volatile(\"ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];\"\n"             \
    " : \"=r\"(b[0]), \"=r\"(b[1]) : \"r\"((u32)__cvta_generic_to_shared(sb[t % 16])) : "          \
    "\"memory\");\n"

static void test_matrix_products(void **state) {
    (void)state;
    static const struct {
        int rows, depth;
        const char *body;
    } PRODUCTS[] = {
        {16, 16,
         MATRICES SUMS("f32") LOAD_HALVES("pack_f16")
             MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32", "f")},
        {16, 16,
         MATRICES SUMS("f32") LOAD_HALVES("pack_bf16")
             MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32", "f")},
        {16, 8,
         MATRICES SUMS("f32") "u32 a[4], b[2];\n" // with low bits that must be ignored
                              "for (int i = 0; i < 4; i++) a[i] = TO_BITS(A(g + i % 2 * 8, q + i / "
                              "2 * 4)) | 0x1fff;\n"
                              "for (int i = 0; i < 2; i++) b[i] = TO_BITS(B(q + 4 * i, g)) | "
                              "0x1fff;\n" MULTIPLY("m16n8k8.row.col.f32.tf32.tf32.f32", "f")},
        {16, 32,
         MATRICES SUMS("int") "u32 a[4] = {0}, b[2] = {0};\n"
                              "for (int i = 0; i < 16; i++) a[i / 4] |= (u32)(u8)A(g + i / 4 % 2 * "
                              "8, 4 * q + i % 4 + i / 8 * 16) << i % 4 * 8;\n"
                              "for (int i = 0; i < 8; i++) b[i / 4] |= (u32)(u8)B(4 * q + i % 4 + "
                              "i / 4 * 16, g) << i % 4 * 8;\n" MULTIPLY(
                                  "m16n8k32.row.col.s32.s8.s8.s32", "r")},
        {8, 4,
         MATRICES SUMS("f64") "asm(\"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, "
                              "{%2}, {%3}, {%0,%1};\"\n"
                              " : \"+d\"(c[0]), \"+d\"(c[1]) : \"d\"((f64)A(g, q)), "
                              "\"d\"((f64)B(q, g)));\ny[0] = c[0]; y[1] = c[1];"},
    };
    for (int n = 0; n < COUNT_OF(PRODUCTS); n++) {
        const uint32_t *out = run_body(PRODUCTS[n].body, 1, 32, 128);
        for (int i = 0; i < PRODUCTS[n].rows; i++) {
            for (int j = 0; j < 8; j++) {
                int sum = i - j;
                for (int k = 0; k < PRODUCTS[n].depth; k++)
                    sum += ((3 * i + 5 * k) % 7 - 3) * ((k + 2 * j) % 5 - 2);
                assert_int_equal((int32_t)out[8 * i + j], sum);
            }
        }
    }
}

// LLVM does this where the branches of a kernel end in the same code.
static void test_a_parameter_that_is_read_through_its_address(void **state) {
    (void)state;
    const Experiment experiment = {
        ".version 8.0\n.target sm_80\n.address_size 64\n"
        ".visible .entry k(.param .u64 in, .param .u64 out) {\n"
        ".reg .b64 %a, %b; .reg .b32 %v;\n"
        "mov.b64 %a, in; ld.param.b64 %b, [%a]; ld.global.b32 %v, [%b + 4];\n"
        "mov.b64 %a, out; ld.param.b64 %b, [%a]; st.global.b32 [%b], %v;\nret; }",
        NULL,
        1,
        1,
        0,
        in,
        sizeof in,
        4};
    uint32_t out = 0;
    Error error;
    ASSERT_OK(emulate(&experiment, &out, &error) == PTX_OK, error);
    assert_int_equal(out, in[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_shuffles),
        cmocka_unit_test(test_votes_and_reductions_in_each_half_of_a_warp),
        cmocka_unit_test(test_lanes_that_part_meet_again_at_a_shuffle_and_a_barrier),
        cmocka_unit_test(test_atomics_from_many_blocks),
        cmocka_unit_test(test_carries_tables_and_packing),
        cmocka_unit_test(test_the_slow_paths_of_the_math_library),
        cmocka_unit_test(test_an_asynchronous_copy_fills_up_with_zeros),
        cmocka_unit_test(test_matrix_products),
        cmocka_unit_test(test_a_parameter_that_is_read_through_its_address),
    };
    arena = arena_new();
    int failures = cmocka_run_group_tests(tests, fill_with_random_words, NULL);
    arena_free(arena);
    return failures;
}
