// unfuse check: runs graph files on a target, and explains each verdict.
#include "analysis/describe.h"
#include "analysis/op_by_op.h"
#include "cli/cli.h"
#include "cli/lineup.h"
#include "report/terminal.h"

typedef struct {
    TargetOptions target;
    bool json;
    char **paths;
    int path_count;
} Options;

static const struct argp_option OPTIONS[] = {
    {"json", KEY_FOR(Options, json), NULL, 0,
     "Print an array with an object for each file and target"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->target;
        return 0;
    case ARGP_KEY_ARGS:
        options->paths = state->argv + state->next;
        options->path_count = state->argc - state->next;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name at least one graph file");
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp_child CHILDREN[] = {{&TARGET_ARGP}, {0}};

static const struct argp ARGP = {
    OPTIONS,
    parse_option,
    "GRAPH...",
    "Run graph files op by op and fused, and explain each verdict. Without --target, an exported "
    "graph runs on the target that found it. With several targets, "
    "parted by commas, their results are shown side by side.\v"
    "Exit status: 0 if none diverges, 1 if one does, 2 if one could not be run, 3 if "
    "none diverges but something was left unchecked.\n\n"
    "Examples:\n"
    "  unfuse check corpus/norm_chain.graph\n"
    "  unfuse check --passes +algebra corpus/beta_zero.graph\n"
    "  unfuse export 3fa9 | unfuse check -\n"
    "  unfuse check --target torch,jax,tf case.graph\n"
    "  unfuse check --target torch --json *.graph",
    CHILDREN,
};

static void print_verdict(const char *path, const Showing *showing) {
    const Repro *repro = &showing->repro;
    bool diverges = showing->diverges;
    terminal_print_text(path, stdout);
    fputs(": ", stdout);
    terminal_print_word(repro->verdict, stdout);
    printf(" on %s%s", repro->target, diverges ? ": " : "");
    terminal_print_text(diverges ? repro->title : "", stdout);
    putchar('\n');
    if (diverges)
        terminal_print_repro(repro, stdout);
    json_auto_t *unchecked = describe_unchecked(showing->trial);
    for (size_t i = 0; i < json_array_size(unchecked); i++)
        terminal_print_field("unchecked", json_string_value(json_array_get(unchecked, i)), stdout);
    fflush(stdout);
}

static json_t *verdict_json(const char *path, const Showing *showing) {
    static const char *const STORED_ONLY[] = {"id",       "finding", "pattern", "graph",
                                              "original", "kernel",  "seed",    "trigger",
                                              "results",  "runs",    "failures"};
    json_t *object = repro_to_json(&showing->repro);
    for (int i = 0; i < COUNT_OF(STORED_ONLY); i++)
        json_object_del(object, STORED_ONLY[i]);
    json_object_set_new(object, "file", json_text(path));
    json_object_set_new(object, "unchecked", describe_unchecked(showing->trial));
    return object;
}

// A crash may have come from one of the worker's shortcuts, or from what its process ran before.
static const Trial *op_by_op_run_stock(Runner *runner, const Graph *graph, Arena *arena,
                                       Error *error) {
    runner_target(runner)->is_stock = true;
    const Trial *trial =
        runner_refresh(runner, error) ? op_by_op_run(runner, graph, arena, error) : NULL;
    runner_target(runner)->is_stock = false;
    return trial;
}

static const Trial *run_graph(Runner *runner, const Graph *graph, Arena *arena, Error *error) {
    graph = target_apply_settings(runner_target(runner), graph, arena);
    if (!target_accepts(runner_target(runner), graph, error))
        return NULL;
    const Trial *trial = op_by_op_run(runner, graph, arena, error);
    if (trial && trial->judgement.verdict == VERDICT_CRASH && runner_target(runner)->has_shortcuts)
        trial = op_by_op_run_stock(runner, graph, arena, error);
    if (!trial)
        return NULL;
    if (trial->judgement.verdict != VERDICT_REJECTED)
        return trial_with_gaps(trial, graph->gaps, arena);
    error_set(error, "eager rejects this graph or its values: %s",
              judge_refusal(trial->judge, &trial->test, arena));
    return NULL;
}

static bool judge_graph(Runner *runner, const Graph *graph, Arena *arena, Showing *showing,
                        Error *error) {
    const Trial *trial = run_graph(runner, graph, arena, error);
    bool diverges = trial && verdict_is_divergence(trial->judgement.verdict);
    Diagnosis diagnosis = {.trial = trial};
    if (!trial || (diverges && !diagnose(runner, trial, false, arena, &diagnosis, error)))
        return false;
    Repro repro =
        describe_case(runner_target(runner), diagnosis.trial, diverges ? &diagnosis : NULL, arena);
    *showing = (Showing){trial, diverges, repro};
    return true;
}

static void print_showings(const Lineup *lineup, const char *path, const Showing *showings) {
    if (lineup->count > 1) {
        terminal_print_text(path, stdout);
        puts(":");
        lineup_print(lineup, showings, stdout);
        putchar('\n');
        fflush(stdout);
    }
    for (const Showing *each = showings; each < showings + lineup->count; each++)
        if (each->diverges ||
            (each->trial &&
             (lineup->count == 1 || each->trial->judgement.verdict == VERDICT_INCOMPLETE)))
            print_verdict(path, each);
}

// Gives the exit status for this file. `objects` is NULL unless JSON is wanted.
static int check_graph(const Lineup *lineup, const char *path, const Graph *graph, json_t *objects,
                       Arena *arena) {
    Showing showings[MAX_LINEUP] = {0};
    int status = STATUS_DONE;
    for (int i = 0; i < lineup->count; i++) {
        Error error;
        if (!judge_graph(lineup->runners[i], graph, arena, &showings[i], &error)) {
            error_prefix(&error, "%s: ", path);
            status = cli_fail(&error);
            continue;
        }
        bool is_incomplete = showings[i].trial->judgement.verdict == VERDICT_INCOMPLETE;
        status = status_worse(status, showings[i].diverges ? STATUS_DIVERGED
                                      : is_incomplete      ? STATUS_INCOMPLETE
                                                           : STATUS_DONE);
        if (objects)
            json_array_append_new(objects, verdict_json(path, &showings[i]));
    }
    if (!objects)
        print_showings(lineup, path, showings);
    for (int i = 0; i < lineup->count; i++)
        repro_release(&showings[i].repro);
    return status;
}

// Targets open on first need, so that a wrong file is refused before a framework has started.
static int check_files(const Options *options, json_t *objects) {
    Lineup lineup = {0};
    int worst = STATUS_DONE;
    for (int i = 0; i < options->path_count; i++) {
        Arena *arena = arena_new();
        Error error;
        TargetOptions target = options->target;
        const Graph *graph = cli_read_graph(options->paths[i], &target, arena, &error);
        bool ready = graph && lineup_open(&lineup, &target, &error);
        bool is_own_target = target.target != options->target.target;
        if (graph && !ready && is_own_target)
            error_prefix(&error, "%s is for %s (--target chooses another): ", options->paths[i],
                         target.target);
        int status = ready ? check_graph(&lineup, options->paths[i], graph, objects, arena)
                           : cli_fail(&error);
        worst = status_worse(worst, status);
        arena_free(arena);
        if (graph && !ready && !is_own_target)
            break;
    }
    lineup_close(&lineup);
    return worst;
}

int command_check(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    json_auto_t *objects = options.json ? json_array() : NULL;
    int status = check_files(&options, objects);
    if (objects)
        print_json(objects);
    return status;
}
