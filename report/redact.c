#include "report/redact.h"

#include "db/json.h"
#include "ir/base/random.h"
#include "ir/text.h"
#include "report/export.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t name_length(const char *text) { return strcspn(text, "/ \t\r\n'\"`:,;()[]"); }

// Of the home folder that the text starts with, or 0. A database may come from another account.
static size_t home_length(const char *text) {
    static const char *const PARENTS[] = {"/home/", "/Users/"};
    const char *home = getenv("HOME");
    size_t length = home ? strlen(home) : 0;
    while (length > 0 && home[length - 1] == '/')
        length--;
    if (length > 0 && strncmp(text, home, length) == 0 && !isalnum((unsigned char)text[length]))
        return length;
    for (int i = 0; i < COUNT_OF(PARENTS); i++)
        if (strncmp(text, PARENTS[i], length = strlen(PARENTS[i])) == 0)
            return length + name_length(text + length);
    return strncmp(text, "/root/", strlen("/root/")) == 0 ? strlen("/root") : 0;
}

static void shorten_homes_in_text(json_t *string) {
    char *text = strdup(json_string_value(string)), *end = text;
    for (const char *next = text; *next;) {
        size_t length = *next == '/' ? home_length(next) : 0;
        *end++ = (char)(length ? '~' : *next);
        next += length ? length : 1;
    }
    json_string_setn(string, text, (size_t)(end - text));
    free(text);
}

static void shorten_homes(json_t *json) {
    const char *text = json_string_value(json), *key;
    bool is_address = text && strncmp(text, "http", strlen("http")) == 0 && !strchr(text, ' ');
    if (text && !is_address)
        shorten_homes_in_text(json);
    size_t i;
    json_t *item;
    json_array_foreach (json, i, item)
        shorten_homes(item);
    json_object_foreach (json, key, item)
        shorten_homes(item);
}

// All that a stand-in keeps of a tensor's finite values, since many faults need it.
typedef struct {
    double bound; // the least power of ten above their magnitudes
    bool has_negative, has_positive;
    bool is_plain; // they are all 0, all 1 or all -1, as the reducer leaves what does not matter
} Scale;

static Scale scale_of(DType dtype, const void *data, int64_t count) {
    double low = HUGE_VAL, high = -HUGE_VAL;
    for (int64_t i = 0; i < count; i++) {
        double value = dtype_as_double(dtype, dtype_load(dtype, data, i));
        low = isfinite(value) ? fmin(low, value) : low;
        high = isfinite(value) ? fmax(high, value) : high;
    }
    double peak = fmax(fabs(low), fabs(high));
    return (Scale){pow(10, floor(log10(peak)) + 1), low<0, high> 0,
                   low > high || (low == high && (peak == 0 || peak == 1))};
}

static double draw_float(const Scale *scale, double largest, Random *random) {
    double magnitude = fmin(scale->bound, largest) * (0.1 + 0.9 * random_unit(random));
    bool is_negative = random_chance(random, 0.5);
    return scale->has_negative && (is_negative || !scale->has_positive) ? -magnitude : magnitude;
}

static Cell draw_element(const Node *node, const Scale *scale, Random *random) {
    const DTypeInfo *info = &DTYPES[node->dtype];
    const Domain *domain = &node->domain;
    bool is_float = dtype_is_float(node->dtype);
    double value = draw_float(scale, is_float ? info->largest : (double)info->max, random);
    if (domain->bounded && (value < domain->low || value > domain->high))
        value = fmin(domain->high, fmax(domain->low, value * random_unit(random)));
    if (is_float)
        return (Cell){.f = dtype_round(node->dtype, value)};
    int64_t whole = llround(value);
    return (Cell){.i = whole == 0 && domain->nonzero ? 1 : whole};
}

static const void *stand_in_data(const Node *node, Random *random, Arena *arena) {
    const Input *input = &node->input;
    int64_t count = layout_extent(&input->layout);
    Scale scale = scale_of(input->dtype, input->data, count);
    if (scale.is_plain)
        return input->data;
    void *data = arena_copy(arena, input->data, input_buffer_size(input));
    Cell value = draw_element(node, &scale, random);
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(dtype_as_double(input->dtype, dtype_load(input->dtype, data, i))))
            dtype_store(input->dtype, data, i, value);
        if (!node->domain.sorted)
            value = draw_element(node, &scale, random);
    }
    return data;
}

// Whole numbers stay, since shapes depend on them.
static void replace_number(Input *input, Random *random) {
    if (!input->is_scalar || input->scalar.kind != ARG_FLOAT)
        return;
    Scale scale = scale_of(DTYPE_F64, &input->scalar.real, 1);
    if (!scale.is_plain)
        input->scalar.real = draw_float(&scale, DTYPES[DTYPE_F64].largest, random);
}

// The graph is a fresh parse that serves only to be printed, so it is changed where it lies.
static const char *stand_in_text(const Repro *repro, Arena *arena) {
    Error ignored;
    const Graph *graph = export_parse(repro, arena, &ignored);
    if (!graph)
        return "";
    Random random = {0};
    for (int i = 0; i < graph->node_count; i++) {
        Node *node = &graph->nodes[i];
        node->name = arena_format(arena, "%c%d", node_is_input(node) ? 'x' : 't', i);
        node->input.recipe = NULL;
        if (node_owns_buffer(node))
            node->input.data = stand_in_data(node, &random, arena);
        replace_number(&node->input, &random);
    }
    for (int i = 0; i < graph->earlier_call_count; i++)
        for (int k = 0; k < graph->earlier_calls[i].count; k++)
            replace_number(&graph->earlier_calls[i].overrides[k].input, &random);
    return graph_to_text(graph, arena);
}

// A title names the ops before its colon, and values after it. A message names its exception there.
static void cut_at_colon(json_t *object, const char *key, const char *rest) {
    const char *text = field_text(object, key);
    json_object_set_new(object, key, json_sprintf("%.*s%s", (int)strcspn(text, ":"), text, rest));
}

static void redact_repro(json_t *finding, const Repro *repro) {
    Arena *arena = arena_new();
    const char *graph = stand_in_text(repro, arena);
    bool names_exception = repro->message[strcspn(repro->message, ": \n")] == ':';
    cut_at_colon(finding, "title", arena_format(arena, ": %s", repro->symptom));
    if (names_exception)
        cut_at_colon(finding, "message", "");
    else
        json_object_set_new(finding, "message", json_string(""));
    json_auto_t *replaced = json_pack(
        "{ss ss ss ss s[] s[] sn}", "summary",
        "It was found in a private graph, whose names and values are left out. The inputs here are "
        "random ones of the same order of magnitude, and may not show the fault.",
        "graph", graph, "original", "", "kernel", "", "worst", "results", "trigger");
    json_object_update(finding, replaced);
    size_t i;
    json_t *layer;
    json_array_foreach (repro->layers, i, layer)
        json_object_set_new(layer, "module", json_sprintf("layer %zu", i + 1));
    arena_free(arena);
}

bool redact_finding(json_t *finding, Repro *repro, Error *error) {
    bool is_private = field_flag(finding, "private");
    if (is_private)
        redact_repro(finding, repro);
    json_object_set_new(finding, "redacted", json_boolean(is_private));
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(finding, "variants"), i, item)
        if (field_flag(item, "private"))
            cut_at_colon(item, "title", "");
    // These quote other findings, and runs of the private graph.
    json_object_del(finding, "duplicates");
    json_array_foreach (json_object_get(finding, "rechecks"), i, item)
        json_object_del(item, "message");
    shorten_homes(finding);
    json_auto_t *fields = json_copy(finding);
    json_object_set(fields, "finding", json_object_get(finding, "id"));
    json_object_set(fields, "id", json_object_get(finding, "repro"));
    return repro_from_json(fields, repro, error);
}
