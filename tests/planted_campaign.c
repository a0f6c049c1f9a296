// Runs a campaign on a built-in compiler with faults planted in its kernel source.
//
//     planted_campaign DATABASE SEED CASES OPS|all stop|go-on FAULT...
#include "exec/native.h"
#include "fuzz/campaign.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define V "(v[0-9]+)"
#define NEXT "\n *const f32 "

// Every match of the pattern gives way to the replacement, in which $1 is its first group.
typedef struct {
    const char *name, *pattern, *replacement;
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
     "$1 = expf($2), $3 = $2;"},
    {"fused-abs-of-neg", V " = -" V "; // neg" NEXT V " = fabsf\\(\\1\\);",
     "$1 = -$2, $3 = -fabsf($2);"},
    {"fused-epilogue", V " = (total[0-9]+); // dot" NEXT V " = tanhf\\(\\1\\);",
     "$1 = $2, $3 = $1;"},
    {"fused-prologue", V " = fabsf\\(" V "\\); // abs\n *(total[0-9]+) = \\3 \\+ \\1;",
     "$1 = $2; $3 = $3 + $1;"},
    // Two faults in one op.
    {"tanh-of-huge", "= tanhf\\(" V "\\)", "= fabsf($1) > 1e30f ? 0 : tanhf($1)"},
    {"tanh-of-tiny", "(tanhf\\(" V "\\)); // tanh", "fabsf($2) < 1e-25f ? $2 * 3 : $1;"},
};

static struct {
    int count;
    const Fault *faults[COUNT_OF(FAULTS)];
    regex_t patterns[COUNT_OF(FAULTS)];
} planted;

static const char *substitute(const char *source, const regex_t *pattern, const char *replacement,
                              Arena *arena) {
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

// As on a GPU, where a kernel's fault leaves the process unable to run another.
static struct {
    bool wanted;
    Target *target;
    Executor sound;
} device_fault;

static bool run_and_poison(Executor *self, Pack *pack, int index, const void *sets, int count,
                           Arena *arena, Result *results, Error *error) {
    if (device_fault.target->poisoned)
        return error_set(error, "the device is lost");
    if (!device_fault.sound.run(self, pack, index, sets, count, arena, results, error))
        return false;
    device_fault.target->poisoned = strstr(self->source(self, pack, index, arena), "// tanh");
    for (int i = 0; device_fault.target->poisoned && i < count; i++)
        results[i] = (Result){RUN_DIED, "illegal address"};
    return true;
}

static const char *plant(const char *source, const Graph *graph, Arena *arena, void *context) {
    (void)graph, (void)context;
    for (int i = 0; i < planted.count; i++)
        source = substitute(source, &planted.patterns[i], planted.faults[i]->replacement, arena);
    return source;
}

static Target *open_planted(const TargetOptions *options, Error *error) {
    (void)options;
    Target *target = native_target_open(&(NativeOptions){DEVICE_CPU, NULL, {plant}}, error);
    if (!target)
        return NULL;
    if (device_fault.wanted) {
        device_fault.target = target;
        device_fault.sound = *target->fused;
        target->fused->run = run_and_poison;
    }
    target->set_count = 64; // most of these faults need a certain graph, not a rare input
    return target;
}

static bool choose_fault(const char *name) {
    if (strcmp(name, "device-fault") == 0)
        return device_fault.wanted = true;
    for (int i = 0; i < COUNT_OF(FAULTS); i++) {
        if (strcmp(name, FAULTS[i].name) == 0) {
            planted.faults[planted.count] = &FAULTS[i];
            return regcomp(&planted.patterns[planted.count++], FAULTS[i].pattern, REG_EXTENDED) ==
                   0;
        }
    }
    return false;
}

int main(int argc, char **argv) {
    if (argc < 7)
        return 2;
    static bool ops[MAX_OPS];
    CampaignOptions options = {
        .database = argv[1],
        .seed = strtoull(argv[2], NULL, 10),
        .cases = strtoll(argv[3], NULL, 10),
        .gen = {strcmp(argv[4], "all") == 0 ? NULL : ops, ALL_DTYPES},
        .stop_at_fault = strcmp(argv[5], "stop") == 0,
        .jobs = 1,
        .no_corpus = true,
        .progress = stderr,
        .open_target = open_planted,
    };
    for (const char *name; options.gen.ops && (name = strsep(&argv[4], ","));)
        ops[op_find(name)->index] = true;
    for (int i = 6; i < argc; i++)
        if (!choose_fault(argv[i]))
            return 2;
    Error error;
    json_auto_t *summary = campaign_run(&options, &error);
    if (!summary)
        fprintf(stderr, "%s\n", error.message);
    return summary && json_dumpf(summary, stdout, 0) == 0 ? 0 : 2;
}
