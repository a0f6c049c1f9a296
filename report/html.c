#include "report/html.h"

#include "db/json.h"
#include "ir/op_table.h"
#include "ir/text.h"
#include "report/advice.h"
#include "report/export.h"
#include "report/redact.h"

#include <string.h>

extern const char EMBEDDED_PAGE_HTML[], EMBEDDED_PAGE_CSS[], EMBEDDED_PAGE_JS[],
    EMBEDDED_DRAWING_JS[];

enum { MAX_PLOTTED_SAMPLES = 300 };

// Inside a script element, `<` is the one character that could end it. JSON has it only in strings.
static int write_escaped(const char *bytes, size_t size, void *file) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == '<')
            fputs("\\u003c", file);
        else
            fputc(bytes[i], file);
    return 0;
}

static void write_json(const json_t *json, FILE *file) {
    json_dump_callback(json, write_escaped, file, JSON_COMPACT | JSON_ENSURE_ASCII);
}

static const char *type_text(const Node *node, Arena *arena) {
    if (node_is_input(node) && node->input.is_scalar)
        return "number";
    return arena_format(arena, "%s%s", DTYPES[node->dtype].name,
                        shape_text(&node->layout.shape).text);
}

static json_t *describe_node(const Graph *graph, int index, Arena *arena) {
    const Node *node = &graph->nodes[index];
    json_t *operands = json_array();
    for (int i = 0; i < node_operand_count(node); i++)
        json_array_append_new(operands, json_integer(node_operand(node, i)));
    bool returned = false, is_input = node_is_input(node);
    for (int i = 0; i < graph->output_count; i++)
        returned = returned || graph->observations[i].node == index;
    const char *label =
        is_input ? node->name
                 : arena_format(arena, "%s = %s", node->name, node_call_text(graph, index, arena));
    return json_pack("{ss ss ss ss so sb sb}", "label", label, "type", type_text(node, arena), "op",
                     is_input ? "" : node->call.op->name, "dtype", DTYPES[node->dtype].name,
                     "operands", operands, "input", is_input, "returned", returned);
}

static bool calls(const Node *node, const char *name) {
    if (node_is_input(node))
        return false;
    size_t length = strlen(node->call.op->name);
    return strncmp(name, node->call.op->name, length) == 0 &&
           strcmp(name + length, node->call.in_place ? "_" : "") == 0;
}

// A repro names ops, not nodes: the origin is the first of its name, and the amplifier the last.
// Where it names none, the node of the worst element is marked, or else the last.
static void mark_divergence(const Graph *graph, const Repro *repro, json_t *nodes) {
    const char *worst = field_text(json_array_get(repro->worst, 0), "tensor");
    int origin = NO_NODE, amplifier = NO_NODE, shown = graph->node_count - 1;
    for (int i = 0; i < graph->node_count; i++) {
        if (origin == NO_NODE && calls(&graph->nodes[i], repro->origin))
            origin = i;
        else if (calls(&graph->nodes[i], repro->amplifier) &&
                 !calls(&graph->nodes[i], repro->origin))
            amplifier = i;
        if (strcmp(graph->nodes[i].name, worst) == 0)
            shown = i;
    }
    if (amplifier != NO_NODE)
        json_object_set_new(json_array_get(nodes, amplifier), "mark", json_string("amplifies"));
    if (origin != NO_NODE)
        json_object_set_new(json_array_get(nodes, origin), "mark", json_string("diverges here"));
    else if (json_array_size(repro->worst) > 0)
        json_object_set_new(json_array_get(nodes, shown), "mark", json_string("differs"));
}

// A graph that this release cannot read still gets its entry, without a drawing or a script.
static void add_graph(json_t *entry, const Repro *repro, Arena *arena) {
    Error ignored;
    const Graph *graph = export_parse(repro, arena, &ignored);
    json_t *nodes = json_array();
    for (int i = 0; graph && i < graph->node_count; i++)
        json_array_append_new(nodes, describe_node(graph, i, arena));
    if (graph)
        mark_divergence(graph, repro, nodes);
    json_object_set_new(entry, "nodes", nodes);
    json_object_set_new(entry, "script", json_text(export_script(repro, arena, &ignored)));
    // Last, since the repro borrows the text that this replaces.
    if (graph)
        json_object_set_new(entry, "graph", json_text(export_graph(repro, arena)));
}

static bool write_finding(Db *db, json_t *finding, bool with_private, Arena *arena, FILE *file,
                          Error *error) {
    json_auto_t *entry = json_deep_copy(finding);
    Repro repro;
    if (!db_load_repro(db, entry, &repro, error) || !db_add_details(db, entry, error) ||
        (!with_private && !redact_finding(entry, &repro, error)))
        return false;
    json_object_set_new(entry, "advice", advice_on(entry, &repro));
    add_graph(entry, &repro, arena);
    static const char *const UNUSED[] = {"original", "kernel", "trigger"};
    for (int i = 0; i < COUNT_OF(UNUSED); i++)
        json_object_del(entry, UNUSED[i]);
    write_json(entry, file);
    return true;
}

// Keeps evenly spaced samples and the last, and moves `reached` up to the campaign.
static void thin_samples(json_t *campaign) {
    json_t *samples = json_object_get(campaign, "samples"), *kept = json_array(), *sample;
    size_t i, count = json_array_size(samples), step = count / MAX_PLOTTED_SAMPLES + 1;
    json_array_foreach (samples, i, sample) {
        json_object_set(campaign, "reached", json_object_get(sample, "reached"));
        json_object_del(sample, "reached");
        if (i % step == 0 || i + 1 == count)
            json_array_append(kept, sample);
    }
    json_object_set_new(campaign, "samples", kept);
}

static json_t *describe_database(Db *db, const char *name, Error *error) {
    json_t *campaigns = db_campaigns(db, error);
    if (!campaigns)
        return NULL;
    // These may hold paths, and the page does not show them.
    static const char *const UNUSED[] = {"options", "versions", "device"};
    for (size_t i = 0; i < json_array_size(campaigns); i++) {
        thin_samples(json_array_get(campaigns, i));
        for (int k = 0; k < COUNT_OF(UNUSED); k++)
            json_object_del(json_array_get(campaigns, i), UNUSED[k]);
    }
    json_t *ops = json_array();
    for (int i = 0; i < op_count(); i++)
        json_array_append_new(ops, json_pack("{ss so}", "name", op_at(i)->name, "dtypes",
                                             json_dtypes(op_at(i)->dtypes)));
    return json_pack("{so ss so so so}", "database", json_text(name), "version", UNFUSE_VERSION,
                     "campaigns", campaigns, "ops", ops, "dtypes", json_dtypes(ALL_DTYPES));
}

// Findings are written one by one, so that only one is ever whole in memory.
static bool write_data(Db *db, const json_t *findings, const char *name, bool with_private,
                       FILE *file, Error *error) {
    json_auto_t *database = describe_database(db, name, error);
    if (!database)
        return false;
    fputc('{', file);
    json_dump_callback(database, write_escaped, file,
                       JSON_COMPACT | JSON_ENSURE_ASCII | JSON_EMBED);
    fputs(",\"findings\":[\n", file);
    Arena *arena = arena_new();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(findings); i++) {
        fputs(i ? ",\n" : "", file);
        ok = write_finding(db, json_array_get(findings, i), with_private, arena, file, error);
        arena_reset(arena);
    }
    arena_free(arena);
    fputs("]}", file);
    return ok;
}

// Writes the template up to a placeholder, and gives what follows that.
static const char *write_until(const char *template, const char *placeholder, FILE *file) {
    const char *place = strstr(template, placeholder);
    fwrite(template, 1, (size_t)(place - template), file);
    return place + strlen(placeholder);
}

bool html_write(Db *db, const json_t *findings, const char *name, bool with_private, FILE *file,
                Error *error) {
    const char *rest = write_until(EMBEDDED_PAGE_HTML, "{{style}}", file);
    fputs(EMBEDDED_PAGE_CSS, file);
    rest = write_until(rest, "{{data}}", file);
    if (!write_data(db, findings, name, with_private, file, error))
        return false;
    rest = write_until(rest, "{{drawing}}", file);
    fputs(EMBEDDED_DRAWING_JS, file);
    rest = write_until(rest, "{{script}}", file);
    fputs(EMBEDDED_PAGE_JS, file);
    fputs(rest, file);
    return true;
}
