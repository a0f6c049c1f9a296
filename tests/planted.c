#include "tests/planted.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define V "(v[0-9]+)"
#define NEXT "\n *const f32 "

// Every match of the pattern gives way to the replacement, in which $1 is its first group.
typedef struct {
    const char *name, *pattern, *replacement;
    const char *clue; // NULL, or text without which a slow pattern cannot match
} Fault;

static const Fault FAULTS[] = {
    {"dropped-nan", " \\|\\| v[0-9]+ != v[0-9]+ \\?", " ?"},
    {"wrong-tail", "EACH\\(i, ([0-9]+)\\) \\{",
     "EACH(j, $1) { const int i = $1 > 8 && $1 % 8 && j == $1 - 1 ? j - 1 : j;"},
    {"wrong-stride", "\\[(x[0-9]+) \\* ([0-9]+) \\+ (x[0-9]+)\\]; // load",
     "[$1 * ($2 - 1) + $3];"},
    {"64-ulp", "= expf\\(" V "\\);", "= expf($1) * (1.0f + 0x1p-18f);"},
    {"short-parallel-sum", "= t; (k[0-9]+) < ([0-9]+);", "= t; $1 < $2 - 1;"},
    {"lost-zero-sign", "= -" V "; // neg", "= 0 - $1;"},
    {"flushed-subnormal", "= tanhf\\(" V "\\);", "= fabsf($1) < 0x1p-126f ? $1 * 0 : tanhf($1);"},
    {"maximum-starts-at-zero", "(total[0-9]+) = -INF_F32;", "$1 = 0;"},
    {"strict-comparison", V " <= " V "; // le", "$1 < $2;"},
    {"floor-toward-zero", "= floorf\\(", "= truncf("},
    {"saturating-f16", "pack_f16\\(" V "\\); // store", "pack_f16($1 > 65504 ? 65504 : $1);"},
    {"dot-forgets-long-sums", "(total[0-9]+) = fmaf\\(" V ", " V ", total[0-9]+\\); // fold",
     "$1 = fmaf($2, $3, fabsf($1) > 1e6f ? 0 : $1);"},
    // These match only where two ops share a kernel.
    {"fused-log-of-exp", V " = expf\\(" V "\\); // exp" NEXT V " = logf\\(\\1\\);",
     "$1 = expf($2), $3 = $2;", "logf("},
    {"fused-abs-of-neg", V " = -" V "; // neg" NEXT V " = fabsf\\(\\1\\);",
     "$1 = -$2, $3 = -fabsf($2);", "; // neg\n"},
    {"fused-epilogue", V " = (total[0-9]+); // dot" NEXT V " = tanhf\\(\\1\\);",
     "$1 = $2, $3 = $1;", "tanhf("},
    {"fused-prologue", V " = fabsf\\(" V "\\); // abs\n *(total[0-9]+) = \\3 \\+ \\1;",
     "$1 = $2; $3 = $3 + $1;", "; // abs\n"},
    // Two faults in one op.
    {"tanh-of-huge", "= tanhf\\(" V "\\)", "= fabsf($1) > 1e30f ? 0 : tanhf($1)"},
    {"tanh-of-tiny", "(tanhf\\(" V "\\)); // tanh", "fabsf($2) < 1e-25f ? $2 * 3 : $1;"},
    // Only the emulator sees these, since they change no value. The last is no fault: it lacks that
    // instruction.
    {"load-past-the-end", "= (BUFFER\\(f32, [0-9]+\\))\\[i\\]; // load",
     "= $1[i]; (void)((volatile f32 *)$1)[i + 1];"},
    {"missing-barrier", "BARRIER;", "asm volatile(\"\" ::: \"memory\");"},
    {"unwritten-read", "= fabsf\\(" V "\\); // abs",
     "= [&] { SHARED volatile u32 stale; return FROM_BITS(TO_BITS(fabsf($1)) + stale * "
     "(u32)(frame_size >> 60)); }();"},
    {"unknown-instruction", "// tanh", "asm volatile(\"pmevent 1;\");"},
};

enum { FOR_THE_EMULATOR = 4 };
const int PLANTED_COUNT = COUNT_OF(FAULTS) - FOR_THE_EMULATOR, PLANTED_TOTAL = COUNT_OF(FAULTS);

const char *planted_name(int fault) { return FAULTS[fault].name; }

static const regex_t *pattern_of(int fault) {
    static regex_t patterns[COUNT_OF(FAULTS)];
    static bool is_compiled[COUNT_OF(FAULTS)];
    if (!is_compiled[fault] && regcomp(&patterns[fault], FAULTS[fault].pattern, REG_EXTENDED) != 0)
        abort();
    is_compiled[fault] = true;
    return &patterns[fault];
}

bool planted_fits(int fault, const char *source) {
    if (FAULTS[fault].clue && !strstr(source, FAULTS[fault].clue))
        return false;
    return regexec(pattern_of(fault), source, 0, NULL, 0) == 0;
}

const char *planted_apply(int fault, const char *source, Arena *arena) {
    if (!planted_fits(fault, source))
        return source;
    const regex_t *pattern = pattern_of(fault);
    const char *replacement = FAULTS[fault].replacement;
    char *text;
    size_t length;
    FILE *file = open_memstream(&text, &length);
    for (regmatch_t match[4]; regexec(pattern, source, COUNT_OF(match), match, 0) == 0;
         source += match[0].rm_eo) {
        fwrite(source, 1, (size_t)match[0].rm_so, file);
        for (const char *at = replacement; *at; at++) {
            const regmatch_t *group = *at == '$' ? &match[*++at - '0'] : NULL;
            fwrite(group ? source + group->rm_so : at, 1,
                   group ? (size_t)(group->rm_eo - group->rm_so) : 1, file);
        }
    }
    fputs(source, file);
    fclose(file);
    const char *result = arena_string(arena, text);
    free(text);
    return result;
}
