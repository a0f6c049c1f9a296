// unfuse ops: the op table.
#include "cli/cli.h"
#include "exec/frameworks/list.h"
#include "ir/op.h"
#include "ir/op_table.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_JSON = 0x100, KEY_TARGET };

typedef struct {
    bool json;
    const Dialect *dialect;
} Options;

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    if (key == KEY_JSON) {
        options->json = true;
        return 0;
    }
    if (key != KEY_TARGET)
        return ARGP_ERR_UNKNOWN;
    const Framework *framework = framework_find(text);
    options->dialect = framework ? &framework->dialect : NULL;
    if (!framework && !target_is_named(text, "native"))
        argp_error(state, "unknown target '%s': use native, %s", text,
                   framework_names(arena_new()));
    return 0;
}

static const struct argp_option OPTIONS[] = {
    {"target", KEY_TARGET, "TARGET", 0, "Only the ops and dtypes that this target runs"},
    {"json", KEY_JSON, NULL, 0, "Print JSON"},
    {0},
};

static const struct argp ARGP = {
    .options = OPTIONS,
    .parser = parse_option,
    .doc = "List the ops that graphs may use. A modelled op has an envelope; a framework op runs "
           "only on a framework, and is judged against its float64 run. torch runs every op. The "
           "others run those that they can give PyTorch's meaning, a few of them with some "
           "arguments only.\v"
           "Examples:\n"
           "  unfuse ops | grep norm\n"
           "  unfuse ops --target jax\n"
           "  unfuse ops --json"};

static void print_literal(const Arg *arg, FILE *file) {
    if (arg->kind == ARG_INTS) {
        fputc('[', file);
        for (int i = 0; i < arg->count; i++)
            fprintf(file, "%s%" PRId64, i ? ", " : "", arg->items[i]);
        fputc(']', file);
    } else if (arg->kind == ARG_BOOL) {
        fputs(arg->integer ? "True" : "False", file);
    } else if (arg_is_number(arg)) {
        fprintf(file, "%.9g", arg_as_double(arg));
    } else if (arg->kind == ARG_DTYPE) {
        fputs(DTYPES[arg->dtype].name, file);
    } else {
        fputs(arg->kind == ARG_WORD ? arg->word : "None", file);
    }
}

// Without the generator's hints that the row's own signature has.
static json_t *describe_parameters(const Op *op) {
    Arena *arena = arena_new();
    ArenaStream *text = arena_stream_open(arena);
    for (int i = 0; i < op->param_count; i++) {
        fprintf(text->file, "%s%s%s", i ? ", " : "", op->params[i].name,
                op->params[i].has_default ? "=" : "");
        if (op->params[i].has_default)
            print_literal(&op->params[i].default_value, text->file);
    }
    json_t *parameters = json_string(arena_stream_close(text));
    arena_free(arena);
    return parameters;
}

static json_t *describe_targets(const Op *op) {
    json_t *targets = op_needs_framework(op) ? json_array() : json_pack("[s]", "native");
    for (const Framework *const *each = FRAMEWORKS; *each; each++)
        if (dialect_dtypes(&(*each)->dialect, op))
            json_array_append_new(targets, json_string((*each)->dialect.name));
    return targets;
}

static json_t *describe_op(const Op *op, DTypeSet available) {
    return json_pack("{ss ss ss so so sb so}", "name", op->name, "family", FAMILY_NAMES[op->family],
                     "tier", op->framework_only ? "framework" : "modelled", "parameters",
                     describe_parameters(op), "dtypes", json_dtypes(available), "in_place",
                     op->has_in_place || op->only_in_place, "targets", describe_targets(op));
}

static void shorten_dtypes(json_t *row, DTypeSet dtypes) {
    static const struct {
        DTypeSet set;
        const char *name;
    } GROUPS[] = {{ALL_DTYPES, "all"},
                  {NUMBERS, "all but bool"},
                  {FLOATS, "floats"},
                  {INTEGERS, "integers"},
                  {INTEGERS | BOOLS, "integers, bool"}};
    for (int i = 0; i < COUNT_OF(GROUPS); i++)
        if (GROUPS[i].set == dtypes)
            json_object_set_new(row, "dtypes", json_string(GROUPS[i].name));
}

int command_ops(int argc, char **argv) {
    static const Column COLUMNS[] = {{"name", "NAME"},     {"family", "FAMILY"},
                                     {"tier", "TIER"},     {"targets", "TARGETS"},
                                     {"dtypes", "DTYPES"}, {"parameters", "PARAMETERS"}};
    Options options = {.dialect = &REFERENCE_FRAMEWORK->dialect};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    json_auto_t *rows = json_array();
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        DTypeSet available = dialect_dtypes(options.dialect, op);
        if (!available)
            continue;
        json_t *row = describe_op(op, available);
        if (!options.json)
            shorten_dtypes(row, available);
        json_array_append_new(rows, row);
    }
    if (options.json)
        print_json(rows);
    else
        terminal_print_table(rows, COLUMNS, COUNT_OF(COLUMNS), "", stdout);
    return STATUS_DONE;
}
