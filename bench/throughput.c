// How fast a campaign runs, and where its time goes: the generator's own mix, distinct inputs and
// judging included, reducing left out. On a framework the plain loop runs beside it.
#include "db/json.h"
#include "fuzz/campaign.h"
#include "fuzz/status.h"

#include <argp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    CampaignOptions campaign;
    bool scaling;
} Options;

typedef struct {
    double graphs, cases; // for each CPU-second
    double cases_a_second;
} Rates;

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    CampaignOptions *campaign = &options->campaign;
    long number = text ? strtol(text, NULL, 10) : 0;
    if (key > 0 && key < 128 && strchr("sjoe", key) &&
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
    case 'S':
        options->scaling = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp ARGP = {
    (const struct argp_option[]){
        {"target", 't', "TARGET", 0, "As for `unfuse fuzz`; $UNFUSE_PYTHON picks the interpreter"},
        {"seconds", 's', "N", 0, "For each run, roughly: it ends with a pack (default: 30)"},
        {"jobs", 'j', "N", 0, "Default: one for each core"},
        {"ops", 'o', "N", 0, "In a typical graph (default: 10)"},
        {"elements", 'e', "N", 0, "In a typical tensor (default: 256)"},
        {"scaling", 'S', NULL, 0, "Run 1, 2, 4, ... jobs, up to --jobs"},
        {0}},
    parse_option};

// One graph a compile, and one input.
static Target *open_plain(const TargetOptions *options, Error *error) {
    Target *target = target_open(options, error);
    if (target) {
        target->pack_size = target->set_count = 1;
        target->is_stock = true;
    }
    return target;
}

// Of this process and all that it started. As their subreaper it gets the killed jobs' children
// too.
static double cpu_seconds(long *largest_kilobytes) {
    while (wait(NULL) > 0) {
    }
    double total = 0;
    for (int i = 0; i < 2; i++) {
        struct rusage usage;
        getrusage(i ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
        total += (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                 1e-6 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
        *largest_kilobytes = usage.ru_maxrss;
    }
    return total;
}

static void print_figures(const char *label, const json_t *figures, const Rates *rates,
                          long kilobytes) {
    double seconds = field_number(figures, "seconds");
    printf("%s: %s on %s, %d jobs, %.0f s\n", label, field_text(figures, "target"),
           field_text(figures, "device"), (int)field_integer(figures, "jobs"), seconds);
    printf("  a second       %9.0f cases, %7.2f new graphs\n", rates->cases_a_second,
           field_number(figures, "graphs") / seconds);
    printf("  a CPU-second   %9.2f cases, %7.2f new graphs\n", rates->cases, rates->graphs);
    printf("  graphs         %.1f ops, %.0f elements a tensor\n",
           field_number(figures, "ops_per_graph"), field_number(figures, "elements_per_tensor"));
    printf("  outputs        %.1f%% NaN; %.1f%% of the finite ones tight\n",
           100 * field_number(figures, "nan_share"), 100 * field_number(figures, "tight_share"));
    printf("  largest process so far %ld MB\n  time          ", kilobytes / 1024);
    for (int phase = 0; phase < PHASE_REDUCE; phase++)
        printf(" %s %.0f%%", PHASE_NAMES[phase],
               100 * field_number(json_object_get(figures, "job_seconds"), PHASE_NAMES[phase]) /
                   (seconds * field_number(figures, "jobs")));
    puts("");
    fflush(stdout);
}

// A NULL label runs it in silence. Each run has a seed of its own, or a cache would know its
// graphs.
static Rates measure(const char *label, CampaignOptions options) {
    char folder[] = "/tmp/unfuse-bench-XXXXXX", database[64];
    snprintf(database, sizeof database, "%s/bench.db", mkdtemp(folder));
    options.database = database;
    options.seed = (uint64_t)(clock_seconds() * 1e6);
    long kilobytes;
    double before = cpu_seconds(&kilobytes);
    Error error;
    json_auto_t *figures = campaign_run(&options, &error);
    double cpu = cpu_seconds(&kilobytes) - before;
    unlink(database);
    rmdir(folder);
    if (!figures) {
        fprintf(stderr, "throughput: %s\n", error.message);
        exit(2);
    }
    double cases = field_number(figures, "cases");
    Rates rates = {field_number(figures, "graphs") / cpu, cases / cpu,
                   cases / field_number(figures, "seconds")};
    if (label)
        print_figures(label, figures, &rates, kilobytes);
    return rates;
}

static void measure_scaling(CampaignOptions options) {
    double single = 0;
    for (int jobs = 1, most = options.jobs; jobs < 2 * most; jobs *= 2) {
        options.jobs = jobs < most ? jobs : most;
        double rate = measure("unfuse", options).cases_a_second;
        single = jobs == 1 ? rate : single;
        printf("  %.0f%% of linear\n", 100 * rate / (single * options.jobs));
    }
}

static void measure_beside_plain_loop(CampaignOptions options) {
    CampaignOptions plain = options;
    plain.open_target = open_plain;
    CampaignOptions warm_up =
        plain; // the first compile on a machine builds headers for all later ones
    warm_up.seconds = 0;
    warm_up.cases = 3;
    warm_up.jobs = 1;
    measure(NULL, warm_up);
    Rates base = measure("plain loop", plain), ours = measure("unfuse", options);
    printf("for each CPU-second: %.1f times the plain loop's graphs, %.0f times its cases\n",
           ours.graphs / base.graphs, ours.cases / base.cases);
}

int main(int argc, char **argv) {
    Options options = {{.target.target = "native",
                        .gen.dtypes = ALL_DTYPES,
                        .seconds = 30,
                        .jobs = (int)sysconf(_SC_NPROCESSORS_ONLN),
                        .no_corpus = true,
                        .no_reduce = true,
                        .no_sweep = true,
                        .whole_packs = true}};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (options.scaling)
        measure_scaling(options.campaign);
    else if (strncmp(options.campaign.target.target, "native", strlen("native")) == 0)
        measure("unfuse", options.campaign);
    else
        measure_beside_plain_loop(options.campaign);
    return 0;
}
