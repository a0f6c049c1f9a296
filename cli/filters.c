// The options that choose findings.
#include "cli/findings.h"
#include "report/vocabulary.h"

#include <stdlib.h>
#include <string.h>

// A list's key is KEY_WORDS plus its kind.
enum { KEY_CAMPAIGN = 0x7200, KEY_SINCE, KEY_WORDS };

static void add_words(json_t **list, WordKind kind, const char *text, struct argp_state *state) {
    Error error;
    *list = *list ? *list : json_array();
    // The database may know more targets, so these are read when it is open.
    if (kind == WORD_TARGET)
        json_array_append_new(*list, json_text(text));
    else if (!vocabulary_read(kind, text, NULL, *list, &error))
        argp_error(state, "%s", error.message);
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

static void add_campaigns(Filter *filter, char *text, struct argp_state *state) {
    filter->campaigns = filter->campaigns ? filter->campaigns : json_array();
    for (const char *word; (word = strsep(&text, ","));)
        json_array_append_new(filter->campaigns, json_integer(parse_campaign(word, state)));
}

static error_t parse_filter(int key, char *text, struct argp_state *state) {
    Findings *findings = state->input;
    if (key < KEY_CAMPAIGN || key > KEY_WORDS + WORD_OP)
        return ARGP_ERR_UNKNOWN;
    findings->filtered = true;
    Filter *filter = &findings->filter;
    json_t **lists[] = {[WORD_TARGET] = &filter->targets,   [WORD_VERDICT] = &filter->verdicts,
                        [WORD_SYMPTOM] = &filter->symptoms, [WORD_STATUS] = &filter->statuses,
                        [WORD_DTYPE] = &filter->dtypes,     [WORD_OP] = &filter->ops};
    if (key == KEY_CAMPAIGN)
        add_campaigns(filter, text, state);
    else if (key == KEY_SINCE)
        filter->since = cli_parse_duration("--since", text, state);
    else
        add_words(lists[key - KEY_WORDS], (WordKind)(key - KEY_WORDS), text, state);
    return 0;
}

static const struct argp_option OPTIONS[] = {
    {NULL, 0, NULL, 0, "Filters (a LIST has commas or is repeated, and any of it may match):", 5},
    {"verdict", KEY_WORDS + WORD_VERDICT, "LIST", 0,
     "miscompile, crash, eager-fault, unstable, unexplained"},
    {"symptom", KEY_WORDS + WORD_SYMPTOM, "LIST", 0,
     "nan, inf, value, zero-sign, alias, exception, ..."},
    {"status", KEY_WORDS + WORD_STATUS, "LIST", 0,
     "new, confirmed, reported, expected, duplicate, fixed"},
    {"op", KEY_WORDS + WORD_OP, "LIST", 0, "The minimized graph has this op"},
    {"dtype", KEY_WORDS + WORD_DTYPE, "LIST", 0, "The minimized graph has this dtype"},
    {"found-on", KEY_WORDS + WORD_TARGET, "LIST", 0,
     "Found on this target: torch, native:cpu, ..."},
    {"campaign", KEY_CAMPAIGN, "LIST", 0,
     "Hit by the campaign of this number, or by the 'last' one"},
    {"since", KEY_SINCE, "AGE", 0, "First seen within this age: 30m, 12h, 7d"},
    {0},
};
const struct argp FILTER_ARGP = {OPTIONS, parse_filter};

static const struct argp_option TARGET_OPTIONS[] = {
    {"target", KEY_WORDS + WORD_TARGET, "LIST", 0, "The same as --found-on", 5},
    {0},
};
const struct argp FILTER_TARGET_ARGP = {TARGET_OPTIONS, parse_filter};
