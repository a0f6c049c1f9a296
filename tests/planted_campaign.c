// Runs a campaign on a built-in compiler with faults planted in its kernel source.
//
//     planted_campaign DATABASE TARGET SEED CASES OPS|all stop|go-on FAULT...
#include "exec/native.h"
#include "fuzz/campaign.h"
#include "ir/op_table.h"
#include "tests/planted.h"

#include <stdlib.h>
#include <string.h>

static uint64_t chosen; // a bit for each fault

// A kernel with a tanh dies.
static struct {
    bool is_lasting; // as on a GPU, where the process can then run no other
    bool is_flaky;   // on half of its runs, whatever the passes
    Random random;
    Target *target;
    Executor sound;
} device_fault;

static bool run_and_die(Executor *self, Pack *pack, int index, const void *sets, int count,
                        Arena *arena, Result *results, Error *error) {
    if (device_fault.target->poisoned)
        return error_set(error, "the device is lost");
    if (!device_fault.sound.run(self, pack, index, sets, count, arena, results, error))
        return false;
    bool dies = strstr(self->source(self, pack, index, arena), "// tanh") &&
                (device_fault.is_lasting || random_chance(&device_fault.random, 0.5));
    device_fault.target->poisoned = dies && device_fault.is_lasting;
    for (int i = 0; dies && i < count; i++)
        results[i] = (Result){RUN_DIED, "illegal address"};
    return true;
}

static const char *plant(const char *source, const Graph *graph, Arena *arena, void *context) {
    (void)graph, (void)context;
    for (int i = 0; i < PLANTED_TOTAL; i++)
        if (chosen >> i & 1)
            source = planted_apply(i, source, arena);
    return source;
}

static Target *open_planted(const TargetOptions *options, Error *error) {
    Target *target = native_target_open(
        &(NativeOptions){device_of_target(options->target), NULL, {plant}}, error);
    if (!target)
        return NULL;
    if (device_fault.is_lasting || device_fault.is_flaky) {
        device_fault.target = target;
        device_fault.sound = *target->fused;
        target->fused->run = run_and_die;
    }
    target->set_count = 64; // most of these faults need a certain graph, not a rare input
    return target;
}

static bool choose_fault(const char *name) {
    if (strcmp(name, "device-fault") == 0)
        return device_fault.is_lasting = true;
    if (strcmp(name, "flaky-fault") == 0)
        return device_fault.is_flaky = true;
    for (int i = 0; i < PLANTED_TOTAL; i++) {
        if (strcmp(name, planted_name(i)) == 0) {
            chosen |= UINT64_C(1) << i;
            return true;
        }
    }
    return false;
}

int main(int argc, char **argv) {
    if (argc < 8)
        return 2;
    static bool ops[MAX_OPS];
    CampaignOptions options = {
        .database = argv[1],
        .target.target = argv[2],
        .seed = strtoull(argv[3], NULL, 10),
        .cases = strtoll(argv[4], NULL, 10),
        .gen = {strcmp(argv[5], "all") == 0 ? NULL : ops, ALL_DTYPES},
        .stop_at_fault = strcmp(argv[6], "stop") == 0,
        .jobs = 1,
        .no_corpus = true,
        .progress = stderr,
        .open_target = open_planted,
    };
    for (const char *name; options.gen.ops && (name = strsep(&argv[5], ","));)
        ops[op_find(name)->index] = true;
    for (int i = 7; i < argc; i++)
        if (!choose_fault(argv[i]))
            return 2;
    Error error;
    json_auto_t *summary = campaign_run(&options, &error);
    if (!summary)
        fprintf(stderr, "%s\n", error.message);
    return summary && json_dumpf(summary, stdout, 0) == 0 ? 0 : 2;
}
