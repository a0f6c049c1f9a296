// What the emulator must see, what it must let pass, and what it must refuse. The inputs are all
// zero, so no planted fault shows in a value unless it says so.
#include "tests/unit/ptx_support.h"

enum { THREADS = 64, BLOCKS = 2 };

static Arena *arena;

typedef struct {
    const char *body; // `out` has a word for each thread of the two blocks, and `i` is this one's
    PtxStatus status;
    const char *words; // of the message
    bool is_out_defined, stores_may_collide, has_replicas;
} Planted;

static void check(const Planted *cases, int count) {
    static const uint32_t in[BLOCKS * THREADS];
    for (const Planted *planted = cases; planted < cases + count; planted++) {
        uint32_t out[BLOCKS * THREADS] = {0};
        Experiment experiment = {NULL,
                                 NULL,
                                 BLOCKS,
                                 THREADS,
                                 0,
                                 in,
                                 sizeof in,
                                 sizeof out,
                                 planted->is_out_defined,
                                 planted->stores_may_collide,
                                 planted->has_replicas};
        compile_body(arena_format(arena,
                                  "const int i = blockIdx.x * 64 + t; __shared__ __align__(16) "
                                  "volatile u32 s[64]; u32 *plain = (u32 *)s; %s",
                                  planted->body),
                     &experiment, arena);
        Error error = {""};
        PtxStatus status = emulate(&experiment, out, &error);
        if (status != planted->status || (planted->words && !strstr(error.message, planted->words)))
            fail_msg("%s\ngives %d: %s", planted->body, status, error.message);
    }
}

static void test_overruns(void **state) {
    (void)state;
    static const Planted CASES[] = {
        {"u32 x = in[i];\nx += in[i + 1];\nout[i] = x;", PTX_OUT_OF_BOUNDS,
         "kernel k, line 3: x += in[i + 1];"},
        {"out[i] = in[i - 1];", PTX_OUT_OF_BOUNDS,
         "a load is out of bounds: 4 bytes at offset -4 of a tensor of 512"},
        {"out[i + 1] = in[i];", PTX_OUT_OF_BOUNDS,
         "a store is out of bounds: 4 bytes at offset 512"},
        {"((u32 *)in)[i] = 0; out[i] = 0;", PTX_OUT_OF_BOUNDS, "not this kernel's to write"},
        {"s[t + 1] = 0; out[i] = 0;", PTX_OUT_OF_BOUNDS, "a shared array of 256"},
        {"u32 a[4]; for (int k = 0; k < 4; k++) a[k] = in[k]; out[i] = a[t % 5];",
         PTX_OUT_OF_BOUNDS, "a local array"},
        {"out[i] = *(const u32 *)((const char *)in + 2 + in[0]);", PTX_OUT_OF_BOUNDS, "misaligned"},
        {"out[i] = i + 1 < 128 ? in[i + 1] : 0;", PTX_OK},
    };
    check(CASES, COUNT_OF(CASES));
}

// sm_80 adds to a bf16 value by a compare-and-swap of the word around it.
static void test_an_atomic_word_may_reach_past_the_last_element(void **state) {
    (void)state;
    uint16_t out[3] = {0};
    Experiment experiment = {
        .blocks = 1, .threads = 5, .out_size = sizeof out, .is_out_defined = true};
    Error error;
    compile_body("u32 old = *(volatile u32 *)(out + 1), seen;\n"
                 "while ((seen = atomicCAS(out + 1, old, old + 1)) != old) old = seen;",
                 &experiment, arena);
    ASSERT_OK(emulate(&experiment, out, &error) == PTX_OK, error);
    assert_int_equal(out[2], 5);
    compile_body("out[0] = out[1];", &experiment, arena);
    assert_int_equal(emulate(&experiment, out, &error), PTX_OUT_OF_BOUNDS);
}

static void test_unwritten_memory(void **state) {
    (void)state;
    static const Planted CASES[] = {
        {"if (t < 63) s[t] = 0; __syncthreads();\nu32 x = s[63 - t];\nout[i] = x * in[i];",
         PTX_UNWRITTEN, "line 3: u32 x = s[63 - t];"},
        {"out[i] += in[i];", PTX_UNWRITTEN, "nothing wrote"},
        {"if (i != 77) out[i] = 0;", PTX_UNWRITTEN, "no kernel wrote"},
        {"out[i] = __shfl_xor_sync(~0u, t % 2 ? s[t] : 0, 1);", PTX_UNWRITTEN},
        {"out[i] = in[s[t] % 128];", PTX_UNWRITTEN},
        {"u32 n = 0; for (u32 k = s[t] % 4; k > 0; k--) n += ((volatile u32 *)in)[0] + 1; out[i] = "
         "n;",
         PTX_UNWRITTEN},
        {"if (blockIdx.x == 0) s[t] = 0; out[i] = s[t];", PTX_UNWRITTEN},
        {"asm volatile(\"cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group; "
         "cp.async.wait_group 1;\""
         " :: \"r\"((u32)__cvta_generic_to_shared(plain + t)), \"l\"(in + i) : \"memory\"); out[i] "
         "= s[t];",
         PTX_UNWRITTEN},
        // None of these reaches a result.
        {"if (t < 9) s[t] = 1; const u32 x = s[t]; out[i] = t < 9 ? x : 0;", PTX_OK},
        {"((volatile u16 *)s)[2 * t] = 1; out[i] = s[t] & 0xffff;", PTX_OK},
        {"if (t % 2) s[t] = 1; out[i] = __shfl_sync(~0u, s[t], t | 1);", PTX_OK},
        {"if (t < 9) s[t] = 1; s[t] = TO_BITS(sinf(FROM_BITS(s[t]))); out[i] = t < 9 ? s[t] : 0;",
         PTX_OK},
    };
    check(CASES, COUNT_OF(CASES));
}

#define FENCE "asm volatile(\"\" ::: \"memory\");" // for the compiler alone

static void test_races(void **state) {
    (void)state;
    static const Planted CASES[] = {
        {"plain[t] = in[i];\n" FENCE "\nout[i] = plain[t % 32];", PTX_RACE,
         "line 4: out[i] = plain[t % 32];"},
        {"plain[t] = in[i];" FENCE "out[i] = plain[t ^ 1];", PTX_RACE,
         "another thread's store in kernel k, line 2"},
        {"plain[t] = in[i]; __syncwarp(); out[i] = plain[t % 32];", PTX_RACE},
        // The read comes first here, in one warp and in two.
        {"plain[t] = 0; __syncthreads(); out[i] = plain[t ^ 1];" FENCE "plain[t] = 1;", PTX_RACE},
        {"plain[t] = 0; __syncthreads(); out[i] = plain[t | 32];" FENCE "plain[t] = 1;", PTX_RACE},
        {"out[i] = out[i | 64] + 1;", PTX_RACE, NULL, true},
        {"out[t] = blockIdx.x + 1;", PTX_RACE, NULL, true},
        {"plain[0] = t; __syncthreads(); out[i] = plain[0];", PTX_RACE},
        {"out[0] += 1;", PTX_RACE, NULL, true},
        {"atomicAdd(out, 1); if (i == 100) out[1] = out[0];", PTX_RACE, NULL, true},

        {"plain[t] = i; __syncthreads(); out[i] = plain[63 - t]; __syncthreads(); plain[t] = 0;",
         PTX_OK},
        {"plain[t] = i; __syncwarp(); out[i] = plain[t ^ 1];", PTX_OK},
        {"out[0] = 7 + in[i];", PTX_OK, NULL, true},
        {"out[t % 3] = i;", PTX_OK, NULL, true, .stores_may_collide = true},
        {"plain[0] = t; __syncthreads(); out[i] = plain[0];", PTX_OK, .has_replicas = true},
        // Triton lets spare threads load what another stores, and drops what they compute.
        {"const u32 x = out[blockIdx.x]; s[t] = x; if (t == 0) out[blockIdx.x] = x + 1;", PTX_OK,
         NULL, true},
        {"if (i == 0) { out[1] = 5; __threadfence(); atomicExch(out, 1); }\n"
         "if (i == 64 && atomicAdd(out, 0)) { __threadfence(); out[2] = out[1]; }",
         PTX_OK, NULL, true},
    };
    check(CASES, COUNT_OF(CASES));
}

static void test_kernels_that_do_not_end(void **state) {
    (void)state;
    static const Planted CASES[] = {
        {"u32 x = in[i]; while (x != 1) x = x * 3 + 2; out[i] = x;", PTX_HANG, "does not end"},
        {"if (t < 32) asm volatile(\"bar.sync 1;\"); else asm volatile(\"bar.sync 2;\");", PTX_HANG,
         "deadlocked"},
        {"if (t % 2) __syncthreads(); else out[i] = __shfl_sync(~0u, t, 0);", PTX_HANG,
         "deadlocked"},
        {"if (i == 64) atomicExch(out, 1); while (!atomicAdd(out, 0)) {}", PTX_UNCHECKED,
         "wait for each other", true},
        {"if (i == 70) __trap();", PTX_TRAP, "trapped"},
    };
    check(CASES, COUNT_OF(CASES));
}

static void assert_unchecked(Experiment experiment, const char *words) {
    Error error;
    uint32_t out = 0;
    experiment.out_size = sizeof out;
    assert_int_equal(emulate(&experiment, &out, &error), PTX_UNCHECKED);
    if (!strstr(error.message, words))
        fail_msg("%s\ngives: %s", experiment.ptx, error.message);
}

static const char *kernel_with(const char *before, const char *statements) {
    return arena_format(
        arena, PTX_HEAD "%s.entry k(.param .u64 a, .param .u64 b) {\n.reg .b32 %%r<4>;\n%s\n}",
        before, statements);
}

static void test_what_is_malformed_or_lacking_is_named(void **state) {
    (void)state;
    static const char *const CASES[][3] = {
        {"", "tex.1d.v4.f32.s32 %r0, %r1;", "lacks the instruction `tex.1d.v4.f32.s32`"},
        {"", "add.banana.s32 %r0, %r1, %r2;", "lacks the instruction `add.banana.s32`"},
        {"", "min.f32 %r0, %r1, %r2, %r3;", "lacks these operands of `min.f32`"},
        {"", "mov.u32 %r0, %clock;", "`%clock`"},
        {"", "add.s32 %r4, %r1, %r2;", "`%r4`"},
        {"", "add.s32 %r0, %r1;", "malformed PTX at line 6: expected ,"},
        {"", "add.s32 1, %r1, %r2;", "expected a register"},
        {"", "bra nowhere;", "expected a label"},
        {"", "{", "a closing bracket"},
        {"", "/* ", "a comment does not end"},
        {"", "call vprintf;", "lacks the function `vprintf`"},
        {".func f() { call f; }", "call f;", "recursion"},
        {"", ".shared .b8 s[200000];", "bytes of shared memory"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++)
        assert_unchecked((Experiment){kernel_with(CASES[i][0], CASES[i][1]), NULL, 1, 1},
                         CASES[i][2]);
}

static void test_limits(void **state) {
    (void)state;
    assert_unchecked((Experiment){kernel_with("", "ret;"), NULL, 1, 1025},
                     "1024 threads in a block");
    assert_unchecked((Experiment){kernel_with("", "ret;"), NULL, UINT32_MAX, 1024},
                     "limit of 268435456 threads");
    const char *doubling = ".func f0() { ret; }";
    for (int i = 1; i < 40; i++)
        doubling = arena_format(arena, "%s .func f%d() { call f%d; call f%d; }", doubling, i, i - 1,
                                i - 1);
    assert_unchecked((Experiment){kernel_with(doubling, "call f39;"), NULL, 1, 1}, "statements");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_overruns),
        cmocka_unit_test(test_an_atomic_word_may_reach_past_the_last_element),
        cmocka_unit_test(test_unwritten_memory),
        cmocka_unit_test(test_races),
        cmocka_unit_test(test_kernels_that_do_not_end),
        cmocka_unit_test(test_what_is_malformed_or_lacking_is_named),
        cmocka_unit_test(test_limits),
    };
    arena = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failures;
}
