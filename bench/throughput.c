// One speed figure of `measure`, for any target, size of graph and number of jobs. On a framework
// the plain loop runs beside it.
#include "bench/bench.h"

#include <argp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    CampaignOptions campaign;
    bool scaling, alone;
} Options;

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    CampaignOptions *campaign = &options->campaign;
    long number = text ? strtol(text, NULL, 10) : 0;
    if (key > 0 && key < 128 && strchr("sjoerc", key) &&
        (number < 1 || (key == 'j' && number > MAX_JOBS)))
        argp_error(state, "'%s' is out of range", text);
    switch (key) {
    case 't':
        campaign->target.target = text;
        return 0;
    case 's':
        campaign->seconds = (double)number;
        return 0;
    case 'j':
        campaign->jobs = (int)number;
        return 0;
    case 'o':
        campaign->gen.op_count = (int)number;
        return 0;
    case 'e':
        campaign->gen.elements = number;
        return 0;
    case 'c':
        campaign->cases = number;
        campaign->seconds = 0;
        return 0;
    case 'r':
        campaign->seed = (uint64_t)number;
        return 0;
    case 'S':
        options->scaling = true;
        return 0;
    case 'd':
        campaign->database = text;
        return 0;
    case 'a':
        options->alone = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp ARGP = {
    (const struct argp_option[]){
        {"target", 't', "TARGET", 0, "As for `unfuse fuzz`; $UNFUSE_PYTHON picks the interpreter"},
        {"seconds", 's', "N", 0, "For each run, roughly: it ends with a pack (default: 30)"},
        {"cases", 'c', "N", 0, "Instead: with --seed, two builds then do the same work"},
        {"jobs", 'j', "N", 0, "Default: one for each core"},
        {"ops", 'o', "N", 0, "In a typical graph (default: 10)"},
        {"elements", 'e', "N", 0, "In a typical tensor (default: 256)"},
        {"seed", 'r', "S", 0, "Default: a new one"},
        {"scaling", 'S', NULL, 0, "Run 1, 2, 4, ... jobs, up to --jobs"},
        {"db", 'd', "FILE", 0, "Of an earlier campaign, whose crashes are then mostly avoided"},
        {"alone", 'a', NULL, 0, "On a framework, leave out the plain loop, as for a profile"},
        {0}},
    parse_option};

int main(int argc, char **argv) {
    Options options = {bench_options("native", 30)};
    options.campaign.jobs = (int)sysconf(_SC_NPROCESSORS_ONLN);
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    if (options.scaling)
        speed_scaling(options.campaign);
    else if (options.alone ||
             strncmp(options.campaign.target.target, "native", strlen("native")) == 0)
        speed_measure("unfuse", options.campaign);
    else
        speed_beside_plain_loop(options.campaign);
    return 0;
}
