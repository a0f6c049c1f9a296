#include "fuzz/stats.h"

#include "db/json.h"
#include "ir/op_table.h"

#include <string.h>

const char *const PHASE_NAMES[PHASE_COUNT] = {"generating", "compiling", "running", "judging",
                                              "reducing"};

void stats_enter(Stats *stats, Phase phase) {
    double now = clock_seconds();
    if (stats->phase_start > 0)
        stats->seconds[stats->phase] += now - stats->phase_start;
    stats->phase = phase;
    stats->phase_start = now;
}

void stats_stop_clock(Stats *stats) {
    stats_enter(stats, stats->phase);
    stats->phase_start = 0;
}

void stats_count_graph(Stats *stats, const Graph *graph) {
    stats->graphs++;
    stats->traits |= graph_traits(graph);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        stats->tensors++;
        stats->elements += shape_elements(&node->layout.shape);
        if (node_is_input(node))
            continue;
        stats->ops++;
        DType dtype = node_first_operand(graph, node)->dtype;
        stats->reached[node->call.op->index] |= DTYPE_BIT(dtype);
    }
}

void stats_count_omission(Stats *stats, const char *message, int64_t graphs) {
    Omission omission = {.graphs = graphs}, *at = stats->omissions, *last = at + MAX_OMISSIONS - 1;
    snprintf(omission.reason, sizeof omission.reason, "%.*s", (int)strcspn(message, "\n"), message);
    while (at < last && at->graphs > 0 && strcmp(at->reason, omission.reason) != 0)
        at++;
    omission.graphs += at->graphs;
    *at = at < last ? omission : (Omission){"other reasons", omission.graphs};
}

void stats_add(Stats *total, const Stats *part) {
    total->graphs += part->graphs;
    total->cases += part->cases;
    total->ops += part->ops;
    total->tensors += part->tensors;
    total->elements += part->elements;
    total->work += part->work;
    for (int i = 0; i < VERDICT_COUNT; i++)
        total->verdicts[i] += part->verdicts[i];
    total->rejected_graphs += part->rejected_graphs;
    total->undecided += part->undecided;
    total->eager_outside += part->eager_outside;
    total->unconfirmed += part->unconfirmed;
    total->old_cases += part->old_cases;
    total->restarts += part->restarts;
    for (int i = 0; i < SOURCE_COUNT; i++) {
        total->graphs_from[i] += part->graphs_from[i];
        total->faults_from[i] += part->faults_from[i];
    }
    total->tightness.elements += part->tightness.elements;
    total->tightness.nan += part->tightness.nan;
    total->tightness.finite += part->tightness.finite;
    total->tightness.tight += part->tightness.tight;
    for (int i = 0; i < PHASE_COUNT; i++)
        total->seconds[i] += part->seconds[i];
    total->repeat_seconds += part->repeat_seconds;
    for (int i = 0; i < op_count(); i++)
        total->reached[i] |= part->reached[i];
    total->traits |= part->traits;
    for (int i = 0; i < MAX_REWRITE_NAMES; i++)
        total->fired[i] |= part->fired[i];
    for (int i = 0; i < MAX_OMISSIONS && part->omissions[i].graphs > 0; i++)
        stats_count_omission(total, part->omissions[i].reason, part->omissions[i].graphs);
}

double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }

static void put_count(json_t *object, const char *key, int64_t count) {
    json_object_set_new(object, key, json_integer(count));
}

static void put_share(json_t *object, const char *key, int64_t part, int64_t whole) {
    json_object_set_new(object, key, json_real(share_of((double)part, (double)whole)));
}

static json_t *describe_sources(const Stats *stats) {
    json_t *sources = json_object();
    for (int i = 0; i < SOURCE_COUNT; i++)
        json_object_set_new(sources, SOURCE_NAMES[i],
                            json_pack("{sI sI}", "graphs", (json_int_t)stats->graphs_from[i],
                                      "faults", (json_int_t)stats->faults_from[i]));
    return sources;
}

json_t *stats_json(const Stats *stats) {
    json_t *object = json_object(), *verdicts = json_object(), *phases = json_object();
    put_count(object, "graphs", stats->graphs);
    put_count(object, "cases", stats->cases);
    for (int i = 0; i < VERDICT_COUNT; i++)
        put_count(verdicts, VERDICT_NAMES[i], stats->verdicts[i]);
    json_object_set_new(object, "cases_by_verdict", verdicts);
    put_count(object, "rejected_graphs", stats->rejected_graphs);
    json_t *unchecked = json_array();
    for (const Omission *at = stats->omissions; at < stats->omissions + MAX_OMISSIONS && at->graphs;
         at++)
        json_array_append_new(unchecked, json_pack("{so sI}", "reason", json_text(at->reason),
                                                   "graphs", (json_int_t)at->graphs));
    json_object_set_new(object, "unchecked", unchecked);
    json_object_set_new(object, "sources", describe_sources(stats));
    put_count(object, "undecided", stats->undecided);
    put_count(object, "eager_outside", stats->eager_outside);
    put_count(object, "unconfirmed", stats->unconfirmed);
    put_count(object, "old_cases", stats->old_cases);
    put_count(object, "restarts", stats->restarts);
    put_share(object, "tight_share", stats->tightness.tight, stats->tightness.finite);
    put_share(object, "nan_share", stats->tightness.nan, stats->tightness.elements);
    put_share(object, "ops_per_graph", stats->ops, stats->graphs);
    put_share(object, "elements_per_tensor", stats->elements, stats->tensors);
    put_share(object, "work_per_case", stats->work, stats->cases);
    for (int i = 0; i < PHASE_COUNT; i++)
        json_object_set_new(phases, PHASE_NAMES[i], json_real(stats->seconds[i]));
    json_object_set_new(object, "job_seconds", phases);
    json_object_set_new(object, "repeat_seconds", json_real(stats->repeat_seconds));
    return object;
}

void stats_add_reach(const Stats *stats, const GenOptions *allowed, const json_t *rewrites,
                     json_t *object) {
    json_t *reached = json_object(), *ops = json_array(), *traits = json_array();
    DTypeSet dtypes = 0;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        dtypes |= stats->reached[i];
        if (stats->reached[i])
            json_object_set_new(reached, op->name, json_dtypes(stats->reached[i]));
        else if ((!allowed->ops || allowed->ops[i]) && dialect_dtypes(allowed->dialect, op))
            json_array_append_new(ops, json_string(op->name));
    }
    for (int i = 0; i < TRAIT_COUNT; i++)
        if (!(stats->traits >> i & 1))
            json_array_append_new(traits, json_string(TRAIT_NAMES[i]));
    json_t *fired = json_array(), *unfired = json_array();
    for (size_t i = 0; i < json_array_size(rewrites); i++)
        json_array_append(stats->fired[i] ? fired : unfired, json_array_get(rewrites, i));
    json_object_set_new(object, "reached", reached);
    json_object_set_new(object, "fired", fired);
    json_object_set_new(object, "missed",
                        json_pack("{so so so so}", "rewrites", unfired, "ops", ops, "dtypes",
                                  json_dtypes(allowed->dtypes & ~dtypes), "traits", traits));
}
