// Runs each form of each arithmetic instruction on random and awkward operands, and holds the
// results against tests/unit/ptx_reference.h: those of the vector loops, of the emulator's own
// reference, and of a GPU if there is one.
#include "tests/unit/ptx_reference.h"
#include "tests/unit/ptx_support.h"

#include "exec/ptx/program.h"

#include <inttypes.h>

enum { THREADS = 128 };

#define INTEGERS "{u16,s16,u32,s32,u64,s64}"
#define ALL_INTEGERS "{u8,s8,u16,s16,u32,s32,u64,s64}"
#define BITS "{b16,b32,b64}"
#define ROUNDINGS "{rn,rz,rm,rp}"
#define TO_WHOLE "{rni,rzi,rmi,rpi}"
#define ORDERED "eq,ne,lt,le,gt,ge"
#define COMPARISONS "{" ORDERED ",equ,neu,ltu,leu,gtu,geu,num,nan}"

// Names, with choices in braces as a shell has them, and then the operands: T for the last type of
// the name, R for the one before, W for T twice as wide, u for u32 and p for a predicate.
// clang-format off
static const char *const FORMS[][2] = {
    {"{add,sub,div,rem,min,max,mul.lo,mul.hi}." INTEGERS, "TTT"},
    {"{add,sub}.sat.s32", "TTT"},
    {"mad.{lo,hi}." INTEGERS, "TTTT"},
    {"mul.wide.{u16,s16,u32,s32}", "WTT"},
    {"mad.wide.{u16,s16,u32,s32}", "WTTW"},
    {"{abs,neg}.{s16,s32,s64}", "TT"},
    {"{and,or,xor}.{pred,b16,b32,b64}", "TTT"},
    {"{not,mov}.{pred,b16,b32,b64}", "TT"},
    {"cnot." BITS, "TT"},
    {"selp.{b16,b32,b64,s16,f32,f64}", "TTTp"},
    {"{shl." BITS ",shr." BITS ",shr." INTEGERS "}", "TTu"},
    {"{shf.{l,r}.{clamp,wrap},prmt}.b32", "TTTu"},
    {"bfe.{u32,s32,u64,s64}", "TTuu"},
    {"bfi.{b32,b64}", "TTTuu"},
    {"brev.{b32,b64}", "TT"},
    {"{{clz,popc}.{b32,b64},bfind{,.shiftamt}.{u32,s32,u64,s64}}", "uT"},
    {"{szext.{clamp,wrap}.{u32,s32},bmsk.{clamp,wrap}.b32}", "TTu"},
    {"dp4a.{u32,s32}.{u32,s32}", "uRTu"},
    {"setp.{" ORDERED "}." INTEGERS, "pTT"},
    {"cvt." ALL_INTEGERS "." ALL_INTEGERS, "RT"},
    {"cvt.sat.{u8,s8,u16,s16}.{u32,s32,u64,s64}", "RT"},

    {"{add,sub,mul}." ROUNDINGS "{.f32,.ftz.f32,.sat.f32,.f64}", "TTT"},
    {"{add,sub,mul}.rn{,.ftz,.sat}.{f16,f16x2}", "TTT"},
    {"fma." ROUNDINGS "{.f32,.ftz.f32,.sat.f32,.f64}", "TTTT"},
    {"fma.rn{{,.ftz,.relu}.{f16,f16x2},{,.relu}.{bf16,bf16x2}}", "TTTT"},
    {"div.{" ROUNDINGS "{.f32,.ftz.f32,.f64},{approx,full}{,.ftz}.f32}", "TTT"},
    {"{rcp,sqrt}." ROUNDINGS "{.f32,.ftz.f32,.f64}", "TT"},
    {"{rcp,sqrt,rsqrt,sin,cos,lg2,ex2}.approx{,.ftz}.f32", "TT"},
    {"{tanh.approx.{f32,f16,f16x2},ex2.approx.{f16,f16x2},{rcp,rsqrt}.approx.ftz.f64}", "TT"},
    {"{abs,neg}.{f32,ftz.f32,f64,f16,f16x2,bf16,bf16x2}", "TT"},
    {"{min,max}.{f64,ftz.f32,{,NaN.}{f32,f16,f16x2,bf16,bf16x2}}", "TTT"},
    {"copysign.{f32,f64}", "TTT"},
    {"testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pT"},
    {"setp." COMPARISONS ".{f32,ftz.f32,f64,f16}", "pTT"},
    {"set." COMPARISONS ".u32.{f32,f64}", "RTT"},
    {"cvt." ROUNDINGS ".{f16,f32,f64}." ALL_INTEGERS, "RT"},
    {"cvt." TO_WHOLE "." ALL_INTEGERS ".{f16,f32,f64}", "RT"},
    {"cvt." TO_WHOLE ".{f16.f16,f32.f32,ftz.f32.f32,f64.f64,ftz.s32.f32}", "RT"},
    {"cvt." ROUNDINGS ".{f16.f32,f16.f64,f32.f64,ftz.f32.f64}", "RT"},
    {"cvt.{f32.f16,f64.f16,f64.f32,ftz.f64.f32,f32.bf16,{sat,ftz,ftz.sat}.f32.f32,rna.tf32.f32}", "RT"},
    {"cvt.{rn,rz}{,.relu}.{f16,bf16}.f32", "RT"},
    {"cvt.{rn,rz}{,.relu}.{f16x2,bf16x2}.f32", "RTT"},
};
// clang-format on

typedef struct {
    Arena *arena;
    Random random;
    int forms, wrong_forms, with_loops;
} Tally;

static Format format_of_letter(const char *name, char letter, Arena *arena) {
    char *copy = arena_string(arena, name), *last = strrchr(copy, '.');
    *last = '\0';
    Format format = format_named(letter == 'u'   ? "u32"
                                 : letter == 'p' ? "pred"
                                 : letter == 'R' ? strrchr(copy, '.') + 1
                                                 : last + 1);
    format.bits *= letter == 'W' ? 2 : 1;
    return format;
}

static uint64_t draw_integer(int bits, Random *random) {
    uint64_t near = (uint64_t)random_between(random, -2, 2);
    switch (random_below(random, 5)) {
    case 0:
        return near;
    case 1:
        return (uint64_t)random_below(random, 70);
    case 2:
        return (UINT64_C(1) << random_below(random, bits)) + near;
    case 3: // few bits, which makes ties of rounding
        return (random_bits(random) | 1) >> random_below(random, 64) << random_below(random, bits);
    default:
        return random_bits(random);
    }
}

static uint64_t draw_float(Format format, Random *random) {
    int fraction_bits = format.precision - 1;
    int64_t top = (int64_t)ones(format.exponent_bits), middle = top / 2;
    // The ends of its own range, of the narrower types' and of the integers'.
    const int64_t centres[] = {0,
                               top,
                               middle,
                               middle,
                               middle + 15,
                               middle - 20,
                               middle + 31,
                               middle + 63,
                               middle + 127,
                               middle - 130,
                               random_below(random, top)};
    int64_t exponent =
        centres[random_below(random, COUNT_OF(centres))] + random_between(random, -3, 3);
    exponent = exponent < 0     ? 0
               : exponent > top ? (random_below(random, 2) ? top : middle)
                                : exponent;
    uint64_t fraction = random_below(random, 5) ? draw_integer(fraction_bits, random) : 0;
    uint64_t head = (uint64_t)random_below(random, 2) << format.exponent_bits | (uint64_t)exponent;
    return head << fraction_bits | (fraction & ones(fraction_bits));
}

static uint64_t draw(Format format, Random *random) {
    if (format.kind != 'f')
        return draw_integer(format.bits, random) & ones(format.bits);
    return draw_float(format, random) | (format.is_pair ? draw_float(format, random) << 16 : 0);
}

static const char *kernel_for(const Form *form, Arena *arena) {
    const char *loads = "", *operands = "";
    for (int i = 0; i <= form->source_count; i++) {
        int bits = i ? form->sources[i - 1].bits : form->result.bits,
            stored = bits < 16 ? 16 : bits;
        loads = arena_format(arena, "%s.reg .b%d r%d; .reg .pred p%d;\n", loads, stored, i, i);
        if (i > 0)
            loads = arena_format(arena, "%sld.global.b%d r%d, [in+%d];\n", loads, stored, i,
                                 8 * (i - 1));
        if (i > 0 && bits == 1)
            loads = arena_format(arena, "%ssetp.ne.b16 p%d, r%d, 0;\n", loads, i, i);
        operands =
            arena_format(arena, "%s%s%c%d", operands, i ? ", " : "", bits == 1 ? 'p' : 'r', i);
    }
    return arena_format(
        arena,
        PTX_HEAD ".visible .entry k(.param .u64 a, .param .u64 b) {\n"
                 ".reg .b64 in, out; .reg .b32 i, block;\n"
                 "ld.param.u64 in, [a]; ld.param.u64 out, [b];\n"
                 "mov.u32 i, %%tid.x; mov.u32 block, %%ctaid.x; mad.lo.u32 i, block, %d, i;\n"
                 "mad.wide.u32 in, i, 32, in; mad.wide.u32 out, i, 8, out;\n"
                 "%s%s %s;\n%sst.global.b%d [out], r0;\nret;\n}\n",
        THREADS, loads, form->name, operands,
        form->result.bits == 1 ? "selp.b16 r0, 1, 0, p0;\n" : "",
        form->result.bits < 8 ? 8 : form->result.bits);
}

static bool all_are_right(const Form *form, const char *who, const uint64_t *in,
                          const uint64_t *out, int count) {
    for (int i = 0; i < count; i++) {
        const uint64_t *x = in + 4 * i;
        if (!result_is_right(form, x, out[i])) {
            print_error("%s gives %#" PRIx64 " for %s %#" PRIx64 ", %#" PRIx64 ", %#" PRIx64
                        ", %#" PRIx64 "\n",
                        who, out[i], form->name, x[0], x[1], x[2], x[3]);
            return false;
        }
    }
    return true;
}

// Gives whether there was one.
static bool drop_vector_loop(const PtxKernel *kernel, const char *name) {
    Instruction *instruction = kernel->instructions + kernel->instruction_count - 1;
    while (strncmp(instruction->text, name, strlen(name)) != 0)
        instruction--;
    bool had_one = instruction->loop;
    instruction->loop = NULL;
    return had_one;
}

static bool check_form(const Form *form, Tally *tally, Arena *arena) {
    int count = THREADS * (gpu_if_any() ? 32 : 4);
    uint64_t *in = ARENA_ARRAY(arena, uint64_t, 4 * count);
    for (int i = 0; i < 4 * count; i++)
        in[i] = i % 4 < form->source_count ? draw(form->sources[i % 4], &tally->random) : 0;
    // Nearly equal operands make differences cancel, and comparisons tie.
    for (int i = 0; form->sources[1].bits == form->sources[0].bits && i < 4 * count; i += 32)
        in[i + 1] = in[i] ^ (uint64_t)random_below(&tally->random, 2);
    Experiment experiment = {kernel_for(form, arena),
                             NULL,
                             (uint32_t)count / THREADS,
                             THREADS,
                             .in = in,
                             sizeof *in * 4 * (size_t)count,
                             sizeof *in * (size_t)count,
                             true};
    Error error;
    PtxModule *module = ptx_module_open(experiment.ptx, NULL, &error);
    const PtxKernel *kernel = module ? ptx_module_kernel(module, "k", &error) : NULL;
    ASSERT_OK(kernel, error);
    uint64_t *out = ARENA_ARRAY(arena, uint64_t, count);
    ASSERT_OK(emulate_kernel(kernel, &experiment, out, &error) == PTX_OK, error);
    bool is_right = all_are_right(form, "the emulator", in, out, count);
    if (drop_vector_loop(kernel, form->name)) {
        tally->with_loops++;
        ASSERT_OK(emulate_kernel(kernel, &experiment, out, &error) == PTX_OK, error);
        is_right &= all_are_right(form, "the emulator, lane by lane,", in, out, count);
    }
    ptx_module_close(module);
    return (!run_on_gpu(&experiment, out) || all_are_right(form, "the GPU", in, out, count)) &&
           is_right;
}

static void check_name(const char *name, const char *letters, Tally *tally) {
    Arena *arena = arena_new();
    Form form = {name, format_of_letter(name, letters[0], arena),
                 .source_count = (int)strlen(letters) - 1};
    for (int i = 0; i < 4; i++)
        form.sources[i] = i < form.source_count ? format_of_letter(name, letters[i + 1], arena)
                                                : (Format){'u', 64};
    tally->forms++;
    tally->wrong_forms += !check_form(&form, tally, arena);
    arena_free(arena);
}

static void check_each_choice(const char *pattern, const char *letters, Tally *tally) {
    const char *open = strchr(pattern, '{'), *close = open;
    if (!open) {
        check_name(pattern, letters, tally);
        return;
    }
    for (int depth = 0; (depth += (*close == '{') - (*close == '}')) > 0;)
        close++;
    int depth = 0;
    for (const char *start = open + 1, *at = start; at <= close; at++) {
        if (at == close || (*at == ',' && depth == 0)) {
            check_each_choice(arena_format(tally->arena, "%.*s%.*s%s", (int)(open - pattern),
                                           pattern, (int)(at - start), start, close + 1),
                              letters, tally);
            start = at + 1;
        }
        depth += (*at == '{') - (*at == '}');
    }
}

static void test_every_form_gives_what_the_isa_says(void **state) {
    (void)state;
    Tally tally = {arena_new(), seeded(14)};
    for (int i = 0; i < COUNT_OF(FORMS); i++)
        check_each_choice(FORMS[i][0], FORMS[i][1], &tally);
    print_message("%d forms, %d of them with a vector loop%s\n", tally.forms, tally.with_loops,
                  gpu_if_any() ? "; all on the GPU too" : "");
    assert_true(tally.forms > 700);
    assert_int_equal(tally.wrong_forms, 0);
    arena_free(tally.arena);
    mpfr_free_cache();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_form_gives_what_the_isa_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
