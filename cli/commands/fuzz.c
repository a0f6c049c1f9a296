// unfuse fuzz: a campaign.
#include "cli/findings.h"
#include "cli/fuzz_inputs.h"
#include "cli/fuzz_summary.h"
#include "exec/frameworks/list.h"
#include "ir/op_table.h"
#include "ir/spelling.h"
#include "oracle/verdict.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/random.h>

enum {
    KEY_JOBS = 'j',
    KEY_OUTPUT = 'o',
    KEY_TIME = 0x100,
    KEY_CASES,
    KEY_SEED,
    KEY_OPS,
    KEY_DTYPES,
    KEY_RANGE,
};

typedef struct {
    CampaignOptions campaign;
    Findings findings;
    bool ops[MAX_OPS];
    const char *from;
    InputsOnly inputs;
    bool inputs_only, reach;
} Options;

static const struct argp_option OPTIONS[] = {
    {"time", KEY_TIME, "TIME", 0, "Stop after this long: 90s, 10m, 8h (default: at Ctrl-C)"},
    {"cases", KEY_CASES, "N", 0, "Stop after N cases"},
    {"jobs", KEY_JOBS, "N", 0, "Processes to run, one core each (default: 1)"},
    {"seed", KEY_SEED, "S", 0,
     "With one job and --cases, it decides the findings (default: random)"},
    {"ops", KEY_OPS, "LIST", 0,
     "Only these ops, patterns (avg_pool*) or families, with commas between"},
    {"dtypes", KEY_DTYPES, "LIST", 0, "Only inputs of these dtypes"},
    {"from", KEY_FOR(Options, from), "GRAPH", 0, "Search around this graph file"},
    {"inputs-only", KEY_FOR(Options, inputs_only), NULL, 0,
     "Keep that graph and its weights, and find the mildest input that splits the sides"},
    {"range", KEY_RANGE, "[NAME=]LOW,HIGH", 0,
     "The values to try for that input, or for all but the weights (default: any finite)"},
    {"output", KEY_OUTPUT, "FILE", 0, "Write the graph with the mildest input here"},
    {"force", KEY_FOR(Options, inputs.delivery.force), NULL, 0, "Replace that file if it exists"},
    {"no-corpus", KEY_FOR(Options, campaign.no_corpus), NULL, 0,
     "Start without the built-in and the saved graphs"},
    {"fail-on-new", KEY_FOR(Options, campaign.is_gate), NULL, 0,
     "Exit with 1 if there is a new finding, or with 3 if that is still open"},
    {"baseline", KEY_FOR(Options, campaign.baseline), "PYTHON", 0,
     "Aim at the lines in which the framework differs from this interpreter's, and report only "
     "what that does not show"},
    {"reach", KEY_FOR(Options, reach), NULL, 0,
     "List the ops, dtypes, traits and rewrites that were not reached"},
    {0},
};

static void allow_ops(const char *word, bool *allowed, struct argp_state *state) {
    Nearest nearest = nearest_begin(word);
    bool found = false;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if (fnmatch(word, op->name, 0) == 0 || strcmp(word, FAMILY_NAMES[op->family]) == 0)
            found = allowed[i] = true;
        nearest_offer(&nearest, op->name);
    }
    if (!found && nearest.best)
        argp_error(state, "--ops: there is no op '%s'; did you mean '%s'?", word, nearest.best);
    else if (!found)
        argp_error(state, "--ops: there is no op or family '%s'; `unfuse ops` lists them", word);
}

static void allow_dtype(const char *word, DTypeSet *allowed, struct argp_state *state) {
    DType dtype;
    if (dtype_find(word, &dtype))
        *allowed |= DTYPE_BIT(dtype);
    else
        argp_error(state,
                   "--dtypes: '%s' is none of f16, bf16, f32, f64, u8, i8, i16, i32, i64, bool",
                   word);
}

static void parse_list(int key, char *text, Options *options, struct argp_state *state) {
    GenOptions *gen = &options->campaign.gen;
    if (!text[strspn(text, ", ")])
        argp_error(state, "%s needs at least one name", key == KEY_OPS ? "--ops" : "--dtypes");
    for (char *rest, *word = strtok_r(text, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest))
        if (key == KEY_OPS)
            allow_ops(word, options->ops, state);
        else
            allow_dtype(word, &gen->dtypes, state);
    if (key == KEY_OPS)
        gen->ops = options->ops;
}

static void check_combination(const Options *options, struct argp_state *state) {
    const GenOptions *gen = &options->campaign.gen;
    if (!options->inputs_only && (options->inputs.range_count || options->inputs.delivery.output))
        argp_error(state, "--range and -o go with --from GRAPH --inputs-only");
    if (options->inputs_only && options->campaign.baseline)
        argp_error(
            state,
            "--inputs-only does not take --baseline: recheck its findings with that --python");
    const TargetOptions *target = &options->campaign.target;
    if (options->campaign.baseline &&
        (target->worker || !framework_find(target->target ? target->target : "")))
        argp_error(state, "--baseline names an interpreter, so it needs a framework as --target");
    if (options->inputs_only && !options->from)
        argp_error(state, "--inputs-only needs --from GRAPH, the graph whose inputs to search");
    if (options->inputs_only && (gen->ops || gen->dtypes || options->reach))
        argp_error(state, "--inputs-only keeps the graph as it is: drop --ops, --dtypes, --reach");
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    CampaignOptions *campaign = &options->campaign;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->findings;
        state->child_inputs[1] = &campaign->target;
        return 0;
    case KEY_TIME:
        campaign->seconds = cli_parse_duration("--time", text, state);
        return 0;
    case KEY_CASES:
        campaign->cases = (int64_t)cli_parse_count("--cases", text, 1, INT64_MAX, state);
        return 0;
    case KEY_JOBS:
        campaign->jobs = (int)cli_parse_count("--jobs", text, 1, MAX_JOBS, state);
        return 0;
    case KEY_SEED:
        campaign->seed = cli_parse_count("--seed", text, 0, UINT64_MAX, state);
        return 0;
    case KEY_OPS:
    case KEY_DTYPES:
        parse_list(key, text, options, state);
        return 0;
    case KEY_RANGE:
        if (options->inputs.range_count == MAX_RANGES)
            argp_error(state, "--range can be given %d times at most", MAX_RANGES);
        options->inputs.ranges[options->inputs.range_count++] = text;
        return 0;
    case KEY_OUTPUT:
        options->inputs.delivery.output = text;
        return 0;
    case ARGP_KEY_END:
        check_combination(options, state);
        return 0;
    case ARGP_KEY_ARG:
        argp_error(state, "unexpected '%s'; to search around a graph file, use --from", text);
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    .doc = "Generate graphs with extreme inputs, run each op by op and fused, and store every "
           "divergence, minimized and explained. A later campaign on the same database goes on "
           "from there.\v"
           "Examples:\n"
           "  unfuse fuzz --time 1m\n"
           "  unfuse fuzz --passes +algebra --ops contraction,add --time 5m\n"
           "  unfuse fuzz --target torch --time 8h --jobs 16 --db night.db\n"
           "  unfuse fuzz --target torch --baseline ~/main/bin/python --fail-on-new --time 5m\n"
           "  unfuse fuzz --target torch --from model.graph --inputs-only --range x=0,255",
    .options = OPTIONS,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&DATABASE_ARGP}, {&TARGET_ARGP}, {0}}};

static json_t *search(Options *options, Arena *arena, Error *error) {
    if (options->from && !(options->campaign.from = cli_read_graph(
                               options->from, &options->campaign.target, arena, error)))
        return NULL;
    if (!options->inputs_only)
        return campaign_run(&options->campaign, error);
    if (options->campaign.jobs > 1)
        fputs("unfuse: warning: --inputs-only runs as one job, whatever --jobs says\n", stderr);
    options->inputs.campaign = &options->campaign;
    options->inputs.delivery.database = options->findings.path;
    options->inputs.json = options->findings.json;
    return search_inputs(&options->inputs, error);
}

static bool missed_the_change(const json_t *summary) {
    return json_array_size(json_object_get(summary, "fired")) == 0 &&
           json_array_size(json_object_get(json_object_get(summary, "missed"), "rewrites")) > 0;
}

static int gate_status(const json_t *summary, bool has_baseline) {
    if (field_integer(summary, "new_findings") > 0)
        return STATUS_DIVERGED;
    const json_t *verdicts = json_object_get(summary, "cases_by_verdict");
    int64_t decided = 0;
    for (Verdict verdict = 0; verdict < VERDICT_INCOMPLETE; verdict++)
        decided += field_integer(verdicts, VERDICT_NAMES[verdict]);
    const char *reason = decided == 0 ? "no case was checked in full"
                         : has_baseline && missed_the_change(summary)
                             ? "no graph reached a changed line"
                         : field_integer(summary, "waiting") > 0
                             ? "diverging cases still wait: run again on the same database"
                             : NULL;
    if (reason)
        fprintf(stderr, "unfuse: not cleared, as %s\n", reason);
    return reason ? STATUS_INCOMPLETE : STATUS_DONE;
}

static int run_campaign(Options *options, Arena *arena) {
    Error error;
    json_auto_t *summary = search(options, arena, &error);
    if (!summary)
        return cli_fail(&error);
    if (options->findings.json) {
        print_json(summary);
    } else if (!options->inputs_only) {
        json_object_set_new(summary, "has_baseline", json_boolean(options->campaign.baseline));
        print_campaign_summary(summary, findings_db_option(&options->findings, arena));
        if (options->reach)
            print_campaign_reach(summary);
    }
    return options->campaign.is_gate ? gate_status(summary, options->campaign.baseline)
                                     : STATUS_DONE;
}

int command_fuzz(int argc, char **argv) {
    uint32_t seed = 0;
    getentropy(&seed, sizeof seed);
    Options options = {.campaign = {.jobs = 1, .seed = seed, .progress = stderr},
                       .findings.path = DEFAULT_DATABASE};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    options.campaign.database = options.findings.path;
    if (!options.campaign.gen.dtypes)
        options.campaign.gen.dtypes = ALL_DTYPES;
    Arena *arena = arena_new();
    int status = run_campaign(&options, arena);
    arena_free(arena);
    return status;
}
