// Takes the figures of docs/figures.md: all parts, or those that are named.
#include "bench/bench.h"
#include "exec/fused/cuda_api.h"

#include <argp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// At a scale of 1.
enum { NATIVE_SECONDS = 60, FRAMEWORK_SECONDS = 300, YIELD_SECONDS = 3600, MOST_GRAPHS = 6000 };
enum { GRAPHS_FOR_SETS = 20, GRAPHS_TO_REDUCE = 5 }; // for each fault

typedef struct {
    double scale;
    int seeds, jobs;
    uint64_t seed; // 0 for a new one
    const char *framework, *output;
    unsigned parts; // a bit for each of PARTS
    // For each CPU-second, once their parts have run.
    double native_cases, plain_cases;
    double yield_seconds; // the CPU time of that part, if it has run
} Session;

static CampaignOptions options_for(const Session *session, const char *target, double seconds) {
    CampaignOptions options = bench_options(target, session->scale * seconds);
    options.seed = session->seed ? session->seed : options.seed;
    return options;
}

// Shows what share a real campaign gives to reducing.
static void measure_whole_campaign(CampaignOptions options) {
    options.no_reduce = options.no_small_graphs = options.whole_packs = false;
    options.seed += 2;
    speed_measure("with reducing", options);
}

static void measure_native(Session *session) {
    CampaignOptions options = options_for(session, "native:cpu", NATIVE_SECONDS);
    session->native_cases = speed_measure("unfuse", options);
    measure_whole_campaign(options);
    Error reason;
    if (!cuda_driver(&reason)) {
        printf("native:cuda is left out: %s\n", reason.message);
        return;
    }
    options.target.target = "native:cuda";
    options.jobs = session->jobs;
    speed_measure("unfuse", options);
}

static void measure_framework(Session *session) {
    CampaignOptions options = options_for(session, session->framework, FRAMEWORK_SECONDS);
    session->plain_cases = speed_beside_plain_loop(options);
    measure_whole_campaign(options);
    if (session->native_cases > 0)
        printf("native:cpu runs %.0f times this plain loop's cases\n",
               session->native_cases / session->plain_cases);
}

// Each emulated target beside its CPU twin, on the same seed.
static void measure_emulator(Session *session) {
    speed_compare(options_for(session, "native:cpu", NATIVE_SECONDS), "native:ptx");
    speed_compare(options_for(session, "torch:cpu", FRAMEWORK_SECONDS), "torch:ptx");
}

static void measure_growth(Session *session) {
    speed_growth(options_for(session, "native:cpu", NATIVE_SECONDS));
}

static void measure_scaling(Session *session) {
    CampaignOptions options = options_for(session, "native", NATIVE_SECONDS);
    options.jobs = session->jobs;
    speed_scaling(options);
}

static void measure_guidance(Session *session) {
    guidance_measure(session->seed ? session->seed : 1, session->seeds,
                     (int64_t)ceil(session->scale * MOST_GRAPHS));
}

static void measure_sets(Session *session) {
    planted_measure_sets(options_for(session, NULL, 0).seed,
                         (int)ceil(session->scale * GRAPHS_FOR_SETS));
}

static void measure_reduction(Session *session) {
    planted_measure_reductions(options_for(session, NULL, 0).seed,
                               (int)ceil(session->scale * GRAPHS_TO_REDUCE));
}

static void measure_projection(Session *session) {
    projection_measure(options_for(session, "native:cpu", NATIVE_SECONDS));
}

static void measure_yield(Session *session) {
    yield_make_folder(session->output);
    session->yield_seconds =
        yield_of_campaign(options_for(session, session->framework, YIELD_SECONDS), session->output);
}

static void measure_plain(Session *session) {
    CampaignOptions options = options_for(session, session->framework, YIELD_SECONDS);
    if (session->yield_seconds > 0)
        options.seconds = session->yield_seconds;
    else
        yield_make_folder(session->output);
    yield_of_plain_loop(options, session->output);
}

static const struct {
    const char *name;
    void (*measure)(Session *session);
} PARTS[] = {
    {"native", measure_native},
    {"framework", measure_framework},
    {"growth", measure_growth},
    {"scaling", measure_scaling},
    {"guidance", measure_guidance},
    {"yield", measure_yield},
    {"plain", measure_plain},
    {"emulator", measure_emulator},
    {"sets", measure_sets},
    {"reduction", measure_reduction},
    {"projection", measure_projection},
};

static const struct argp_option OPTIONS[] = {
    {"scale", 'x', "FACTOR", 0, "Multiply the length of every run (default: 1)"},
    {"target", 't', "TARGET", 0, "The framework (default: torch); $UNFUSE_PYTHON has to have it"},
    {"jobs", 'j', "N", 0, "The most, for scaling and for a GPU (default: one for each core)"},
    {"seed", 's', "S", 0, "Default: a new one, and 1 for guidance"},
    {"seeds", 'n', "N", 0, "For guidance: how many, counting from --seed (default: 8)"},
    {"output", 'o', "FOLDER", 0,
     "A new folder for the findings of yield and plain (default: yield)"},
    {0},
};

static double parse_number(const char *text, double least, double most, struct argp_state *state) {
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= least && number <= most))
        argp_error(state, "'%s' is no number from %g to %g", text, least, most);
    return number;
}

static unsigned parse_part(const char *text, struct argp_state *state) {
    for (int i = 0; i < COUNT_OF(PARTS); i++)
        if (strcmp(PARTS[i].name, text) == 0)
            return 1U << i;
    argp_error(state, "there is no part '%s'", text);
    return 0;
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Session *session = state->input;
    if (key == 'x')
        session->scale = parse_number(text, 1e-4, 1e3, state);
    else if (key == 't')
        session->framework = text;
    else if (key == 'j')
        session->jobs = (int)parse_number(text, 1, MAX_JOBS, state);
    else if (key == 's')
        session->seed = (uint64_t)parse_number(text, 1, 0x1p53, state);
    else if (key == 'n')
        session->seeds = (int)parse_number(text, 1, 1e3, state);
    else if (key == 'o')
        session->output = text;
    else if (key == ARGP_KEY_ARG)
        session->parts |= parse_part(text, state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp ARGP = {
    OPTIONS, parse_option, "[PART...]",
    "Measure unfuse, each figure beside its baseline. With no PART, all: about three hours.\v"
    "Parts, and their minutes at a scale of 1:\n"
    "  native      2   cases a second, and where the time goes\n"
    "  framework  15   the same on a framework, beside the plain loop\n"
    "  emulator   12   the :ptx targets beside the :cpu ones\n"
    "  growth      3   cost at ten times the ops, and the elements\n"
    "  scaling     2+  cases a second against jobs; needs an idle machine\n"
    "  guidance   10   graphs to find each planted fault, guided and not\n"
    "  sets        2   input sets to show a planted fault\n"
    "  reduction   3   compiles to reduce a graph of 25 ops\n"
    "  projection  2   the host's share of native:cuda, with no GPU\n"
    "  yield      60   findings against CPU time, from an empty corpus\n"
    "  plain      60   the plain loop's, in as much CPU time"};

int main(int argc, char **argv) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    Session session = {.scale = 1,
                       .seeds = 8,
                       .jobs = cores < MAX_JOBS ? (int)cores : MAX_JOBS,
                       .framework = "torch",
                       .output = "yield"};
    argp_err_exit_status = 2;
    argp_parse(&ARGP, argc, argv, 0, NULL, &session);
    for (int i = 0; i < COUNT_OF(PARTS); i++) {
        if (session.parts && !(session.parts >> i & 1))
            continue;
        printf("== %s\n", PARTS[i].name);
        PARTS[i].measure(&session);
        puts("");
    }
    return 0;
}
