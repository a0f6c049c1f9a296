// unfuse reduce: shrinks one diverging graph.
#include "analysis/describe.h"
#include "cli/cli.h"
#include "cli/delivery.h"
#include "report/export.h"
#include "report/terminal.h"

#include <inttypes.h>

typedef struct {
    TargetOptions target;
    Delivery delivery;
    const char *path;
    bool json;
} Options;

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "FILE", 0, "Write the reduced graph here, not to standard output"},
    {"force", KEY_FOR(Options, delivery.force), NULL, 0, "Replace that file if it exists"},
    {"db", KEY_FOR(Options, delivery.database), "FILE", 0,
     "Store it as a finding in this database"},
    {"json", KEY_FOR(Options, json), NULL, 0, "Print the repro as a JSON object"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->target;
        return 0;
    case 'o':
        options->delivery.output = text;
        return 0;
    case ARGP_KEY_ARG:
        if (options->path)
            argp_error(state, "it takes one graph file, and '%s' is a second", text);
        options->path = text;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a graph file");
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    .args_doc = "GRAPH",
    .doc = "Shrink a diverging graph's ops, shapes, dtypes and values, and name the cause.\v"
           "Examples:\n"
           "  unfuse reduce corpus/norm_chain.graph\n"
           "  unfuse reduce --target torch big.graph -o small.graph\n"
           "  unfuse reduce --target torch big.graph --db unfuse.db",
    .options = OPTIONS,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&TARGET_ARGP}, {0}}};

static bool store(const Options *options, Minimized *result, Error *error) {
    bool is_new, stored = delivery_store(&options->delivery, result, &is_new, error);
    if (stored)
        fprintf(stderr, "stored under %s finding %.8s\n", is_new ? "the new" : "the known",
                result->repro.finding);
    return stored;
}

static void explain(const Graph *original, const Minimized *result) {
    if (result->context)
        terminal_print_block(result->context, "", stderr);
    int before = graph_op_count(original), after = graph_op_count(result->graph);
    fprintf(stderr,
            "reduced %d op%s and %" PRId64 " element%s to %d and %" PRId64 ", in %d compile%s\n",
            before, plural(before), original->input_elements, plural(original->input_elements),
            after, result->repro.elements, result->compiles, plural(result->compiles));
    delivery_explain(&result->repro, stderr);
}

// A reduction is too costly to lose, so if the file cannot be written it goes to standard output.
static bool deliver(const Options *options, Minimized *result, Arena *arena, Error *error) {
    bool to_file = options->delivery.output != NULL;
    Graph graph = *result->graph;
    graph.target = export_target(&result->repro, arena);
    bool ok = !to_file || delivery_write(&options->delivery, &graph, error);
    ok = ok && (!options->delivery.database || store(options, result, error));
    if (options->json) {
        json_auto_t *object = repro_to_json(&result->repro);
        json_object_set_new(object, "compiles", json_integer(result->compiles));
        print_json(object);
    } else if (!to_file || !ok) {
        fputs(export_graph(&result->repro, arena), stdout);
    }
    return ok;
}

static bool reduce_on(Runner *runner, const Options *options, const Graph *graph, Arena *arena,
                      Error *error) {
    Target *target = runner_target(runner);
    graph = target_apply_settings(target, graph, arena);
    Minimized result;
    if (!target_accepts(target, graph, error) ||
        !minimize_case(runner, graph, NULL, arena, &result, error))
        return error_prefix(error, "%s: ", options->path);
    if (result.state != MINIMIZED_DONE)
        return error_set(error,
                         verdict_is_divergence(result.verdict)
                             ? "%s: it is %s on %s once, but not again in a fresh process"
                             : "%s: nothing to reduce, since its verdict is `%s` on %s",
                         options->path, VERDICT_NAMES[result.verdict], target->name);
    explain(graph, &result);
    bool ok = deliver(options, &result, arena, error);
    repro_release(&result.repro);
    return ok;
}

int command_reduce(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Arena *arena = arena_new();
    Error error;
    const Graph *graph = cli_read_graph(options.path, &options.target, arena, &error);
    Target *target = graph && delivery_check(&options.delivery, &error)
                         ? cli_open_target(&options.target, &error)
                         : NULL;
    bool ok = false;
    if (target) {
        Runner *runner = runner_new(target);
        ok = reduce_on(runner, &options, graph, arena, &error);
        runner_free(runner);
        target->close(target);
    }
    arena_free(arena);
    return ok ? STATUS_DONE : cli_fail(&error);
}
