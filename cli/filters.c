// The options that choose findings.
#include "cli/findings.h"
#include "db/triage.h"
#include "ir/op.h"
#include "ir/spelling.h"
#include "oracle/verdict.h"

#include <stdlib.h>
#include <string.h>

enum {
    KEY_VERDICT = 0x7200,
    KEY_SYMPTOM,
    KEY_STATUS,
    KEY_OP,
    KEY_DTYPE,
    KEY_TARGET,
    KEY_CAMPAIGN,
    KEY_SINCE,
};

// Findings list an in-place op under its plain name.
static const char *parse_op(const char *word, struct argp_state *state) {
    size_t length = strlen(word);
    const Op *op = op_find(strndupa(word, length - (length > 1 && word[length - 1] == '_')));
    if (op)
        return op->name;
    Nearest nearest = nearest_begin(word);
    for (int i = 0; i < op_count(); i++)
        nearest_offer(&nearest, op_at(i)->name);
    if (nearest.best)
        argp_error(state, "unknown op '%s'; did you mean '%s'?", word, nearest.best);
    argp_error(state, "unknown op '%s'; `unfuse ops` lists them", word);
    return word;
}

// Checks one word of a list, and adds it. A typo must not look like "no findings".
static void add_word(Filter *filter, int key, const char *word, struct argp_state *state) {
    json_t **list = &filter->targets;
    DType dtype = DTYPE_F32;
    if (key == KEY_VERDICT) {
        cli_require_choice("--verdict", word, VERDICT_NAMES, VERDICT_NOISE, state);
        list = &filter->verdicts;
    } else if (key == KEY_SYMPTOM) {
        cli_require_choice("--symptom", word, SYMPTOM_NAMES + 1, SYMPTOM_COUNT - 1, state);
        list = &filter->symptoms;
    } else if (key == KEY_STATUS) {
        cli_require_choice("--status", word, TRIAGE_STATUSES, TRIAGE_STATUS_COUNT, state);
        list = &filter->statuses;
    } else if (key == KEY_OP) {
        word = parse_op(word, state);
        list = &filter->ops;
    } else if (key == KEY_DTYPE) {
        if (!dtype_find(word, &dtype))
            argp_error(state, "unknown dtype '%s'; they are named like f32, bf16, i64 and bool",
                       word);
        word = DTYPES[dtype].name;
        list = &filter->dtypes;
    }
    if (!*list)
        *list = json_array();
    json_array_append_new(*list, json_text(word));
}

static int64_t parse_campaign(const char *text, struct argp_state *state) {
    if (strcmp(text, "last") == 0)
        return LAST_CAMPAIGN;
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (*end || number <= 0)
        argp_error(state, "--campaign takes 'last' or a number from `unfuse list --campaigns`");
    return number;
}

static error_t parse_filter(int key, char *text, struct argp_state *state) {
    Findings *findings = state->input;
    if (key < KEY_VERDICT || key > KEY_SINCE)
        return ARGP_ERR_UNKNOWN;
    findings->filtered = true;
    if (key == KEY_CAMPAIGN)
        findings->filter.campaign = parse_campaign(text, state);
    else if (key == KEY_SINCE)
        findings->filter.since = cli_parse_duration("--since", text, state);
    else
        for (const char *word; (word = strsep(&text, ","));)
            add_word(&findings->filter, key, word, state);
    return 0;
}

static const struct argp_option OPTIONS[] = {
    {NULL, 0, NULL, 0, "Filters (a LIST is separated by commas, and any of it may match):", 5},
    {"verdict", KEY_VERDICT, "LIST", 0, "miscompile, crash, eager-fault, unstable, unexplained"},
    {"symptom", KEY_SYMPTOM, "LIST", 0, "nan, inf, value, zero-sign, alias, exception, ..."},
    {"status", KEY_STATUS, "LIST", 0, "new, confirmed, reported, expected, duplicate, fixed"},
    {"op", KEY_OP, "LIST", 0, "The minimized graph has this op"},
    {"dtype", KEY_DTYPE, "LIST", 0, "The minimized graph has this dtype"},
    {"found-on", KEY_TARGET, "LIST", 0, "Found on this target: torch, native:cpu, ..."},
    {"campaign", KEY_CAMPAIGN, "N", 0, "Hit by campaign N, or by the 'last' one"},
    {"since", KEY_SINCE, "AGE", 0, "First seen within this age: 30m, 12h, 7d"},
    {0},
};
const struct argp FILTER_ARGP = {OPTIONS, parse_filter};

static const struct argp_option TARGET_OPTIONS[] = {
    {"target", KEY_TARGET, "LIST", 0, "The same as --found-on", 5},
    {0},
};
const struct argp FILTER_TARGET_ARGP = {TARGET_OPTIONS, parse_filter};
