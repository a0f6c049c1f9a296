#include "cli/lineup.h"

#include "ir/text.h"
#include "report/terminal.h"

#include <stdlib.h>
#include <string.h>

static bool add_target(Lineup *lineup, const TargetOptions *options, Error *error) {
    Target *target = cli_open_target(options, error);
    if (target)
        lineup->runners[lineup->count++] = runner_new(target);
    return target != NULL;
}

// The first of the given options that none of the targets takes, or NULL.
static const char *find_unused(const TargetOptions *given, const TargetOptions *each, int count) {
    TargetOptions used = {0};
    for (int i = 0; i < count; i++) {
        used.passes = used.passes ? used.passes : each[i].passes;
        used.mode = used.mode ? used.mode : each[i].mode;
        used.backend = used.backend ? used.backend : each[i].backend;
    }
    for (int k = 0; k < given->option_count; k++) {
        bool is_used = false;
        for (int i = 0; i < count; i++)
            for (int j = 0; j < each[i].option_count; j++)
                is_used |= each[i].options[j] == given->options[k];
        if (!is_used)
            return given->options[k];
    }
    if (given->passes != used.passes)
        return "--passes";
    if (given->mode != used.mode)
        return "--mode";
    return given->backend != used.backend ? "--backend" : given->worker ? "--worker" : NULL;
}

static bool add_targets(Lineup *lineup, const TargetOptions *options, Arena *arena, Error *error) {
    TargetOptions each[MAX_LINEUP];
    int count = 0;
    for (char *rest = arena_string(arena, options->target); rest; count++) {
        if (count == MAX_LINEUP)
            return error_set(error, "--target takes at most %d targets", MAX_LINEUP);
        rest += strspn(rest, " ");
        each[count] = target_options_for(options, strsep(&rest, ","), arena);
    }
    const char *unused = find_unused(options, each, count);
    if (unused)
        return error_set(error, "%s applies to none of %s: drop it", unused, options->target);
    for (int i = 0; i < count; i++)
        if (!add_target(lineup, &each[i], error))
            return false;
    return true;
}

bool lineup_open(Lineup *lineup, const TargetOptions *options, Error *error) {
    const char *names = options->target ? options->target : "";
    if (lineup->names && strcmp(lineup->names, names) == 0)
        return true;
    lineup_close(lineup);
    lineup->names = strdup(names);
    Arena *arena = arena_new();
    bool ok = strchr(names, ',') ? add_targets(lineup, options, arena, error)
                                 : add_target(lineup, options, error);
    arena_free(arena);
    if (!ok)
        lineup_close(lineup);
    return ok;
}

void lineup_close(Lineup *lineup) {
    free(lineup->names);
    lineup->names = NULL;
    while (lineup->count > 0) {
        Runner *runner = lineup->runners[--lineup->count];
        Target *target = runner_target(runner);
        runner_free(runner);
        target->close(target);
    }
}

// The most serious divergence that lies in one element, or NULL.
static const Trial *find_worst(const Showing *showings, int count) {
    const Trial *worst = NULL;
    for (int i = 0; i < count; i++) {
        const Trial *trial = showings[i].trial;
        if (showings[i].diverges && trial->judgement.element >= 0 &&
            (!worst || trial->judgement.verdict < worst->judgement.verdict))
            worst = trial;
    }
    return worst;
}

static const char *element_name(const Trial *trial, Arena *arena) {
    const Graph *graph = trial->graph;
    Shape shape = observed_expected(graph, trial->judgement.observation).layout.shape;
    Shape index = shape;
    int64_t rest = trial->judgement.element;
    for (int d = shape.rank - 1; d >= 0; d--) {
        index.dims[d] = rest % shape.dims[d];
        rest /= shape.dims[d];
    }
    int node = graph->observations[trial->judgement.observation].node;
    return arena_format(arena, "%s%s", graph->nodes[node].name,
                        index.rank ? shape_text(&index).text : "");
}

static json_t *element_value(const Result *result, const Judgement *place) {
    if (result->status != RUN_OK)
        return json_string("-");
    const Observed *seen = &result->observed[place->observation];
    if (place->element >= shape_elements(&seen->layout.shape))
        return json_string("-");
    Cell value = dtype_load(seen->dtype, seen->data, place->element);
    return json_string(number_text(seen->dtype, value).text);
}

static json_t *make_row(const Target *target, const Showing *showing, const Trial *worst) {
    if (!showing->trial)
        return json_pack("{ss ss}", "target", target->name, "verdict", "not run");
    const Repro *repro = &showing->repro;
    json_t *row =
        json_pack("{ss ss ss ss}", "target", target->name, "verdict", repro->verdict, "symptom",
                  showing->diverges ? repro->symptom : "", "cause", repro->cause);
    if (worst) {
        json_object_set_new(row, "eager", element_value(&showing->trial->eager, &worst->judgement));
        json_object_set_new(row, "fused", element_value(&showing->trial->fused, &worst->judgement));
    }
    return row;
}

void lineup_print(const Lineup *lineup, const Showing *showings, FILE *file) {
    Arena *arena = arena_new();
    const Trial *worst = find_worst(showings, lineup->count);
    const char *element = worst ? element_name(worst, arena) : "";
    const Column columns[] = {
        {"target", "TARGET"},
        {"verdict", "VERDICT"},
        {"symptom", "SYMPTOM"},
        {"cause", "CAUSE"},
        {"eager", arena_format(arena, "EAGER %s", element)},
        {"fused", arena_format(arena, "FUSED %s", element)},
    };
    json_auto_t *rows = json_array();
    for (int i = 0; i < lineup->count; i++)
        json_array_append_new(rows,
                              make_row(runner_target(lineup->runners[i]), &showings[i], worst));
    terminal_print_table(rows, columns, COUNT_OF(columns), "  ", file);
    arena_free(arena);
}
