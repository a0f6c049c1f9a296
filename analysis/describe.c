#include "analysis/describe.h"

#include "analysis/failure.h"
#include "db/json.h"
#include "gen/gen.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

enum { KEPT_ELEMENTS = 256, TITLE_OPS = 4 };

static const char *or_empty(const char *text) { return text ? text : ""; }

static const char *op_name(const Graph *graph, int node, Arena *arena) {
    if (node == NO_NODE || node_is_input(&graph->nodes[node]))
        return "";
    const Call *call = &graph->nodes[node].call;
    return arena_format(arena, "%s%s", call->op->name, call->in_place ? "_" : "");
}

static const char *join(const char *list, const char *separator, const char *item, Arena *arena) {
    return *list ? arena_format(arena, "%s%s%s", list, separator, item) : item;
}

static const char *scalar_text(const Arg *arg, Arena *arena) {
    if (arg->kind == ARG_WORD || arg->kind == ARG_DTYPE)
        return arg->kind == ARG_WORD ? arg->word : DTYPES[arg->dtype].name;
    if (arg->kind == ARG_BOOL)
        return arg->integer ? "True" : "False";
    if (arg->kind == ARG_INT)
        return arena_format(arena, "%" PRId64, arg->integer);
    return arg->kind == ARG_FLOAT ? arena_format(arena, "%g", arg->real) : NULL;
}

// With the numbers and words that survived the reduction: "addmm(beta=0)".
static const char *op_with_arguments(const Graph *graph, int node, Arena *arena) {
    const Call *call = &graph->nodes[node].call;
    const char *arguments = "";
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        const char *text = param->kind == PARAM_DIM ? NULL : scalar_text(&call->args[i], arena);
        if (text && !(param->has_default && arg_equal(&call->args[i], &param->default_value)))
            arguments =
                join(arguments, ", ", arena_format(arena, "%s=%s", param->name, text), arena);
    }
    const char *name = op_name(graph, node, arena);
    return *arguments ? arena_format(arena, "%s(%s)", name, arguments) : name;
}

// That of the tensor which differs. A failed run has none, and goes by its data before its indices.
static const char *title_dtype(const Trial *trial) {
    const Graph *graph = trial->graph;
    if (trial->judgement.observation >= 0)
        return DTYPES[trial->test.eager->observed[trial->judgement.observation].dtype].name;
    const char *first = NULL;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->input.is_scalar)
            continue;
        if (dtype_is_float(node->dtype))
            return DTYPES[node->dtype].name;
        first = first ? first : DTYPES[node->dtype].name;
    }
    return or_empty(first);
}

static const char *make_title(const Trial *trial, const Explanation *explanation, Arena *arena) {
    const Graph *graph = trial->graph;
    int count = graph_op_count(graph);
    const char *ops = "";
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        bool matters = i == explanation->origin || i == explanation->amplifier;
        if (!node_is_input(node) && (count <= TITLE_OPS || matters))
            ops = join(ops, " > ",
                       count <= 2 ? op_with_arguments(graph, i, arena) : op_name(graph, i, arena),
                       arena);
    }
    if (count > TITLE_OPS || count == 0)
        ops = join(ops, " in ", arena_format(arena, "%d ops", count), arena);
    return arena_format(arena, "%s: %s (%s)", ops, or_empty(explanation->headline),
                        title_dtype(trial));
}

static void describe_graph(Repro *repro, const Graph *graph) {
    repro->ops = json_array();
    repro->dtypes = json_array();
    repro->elements = graph->input_elements;
    repro->ordinary = has_ordinary_inputs(graph);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (!node_is_input(node))
            json_array_append_new(repro->ops, json_string(node->call.op->name));
        if (!node->input.is_scalar && !json_array_has(repro->dtypes, DTYPES[node->dtype].name))
            json_array_append_new(repro->dtypes, json_string(DTYPES[node->dtype].name));
    }
}

static json_t *values_of(const Result *result, int observation) {
    json_t *values = json_array();
    if (result->status != RUN_OK)
        return values;
    const Observed *seen = &result->observed[observation];
    for (int64_t i = 0; i < shape_elements(&seen->layout.shape) && i < KEPT_ELEMENTS; i++) {
        Cell value = dtype_load(seen->dtype, seen->data, i);
        json_array_append_new(values, json_string(number_text(seen->dtype, value).text));
    }
    return values;
}

static json_t *describe_results(const Trial *trial) {
    const Graph *graph = trial->graph;
    json_t *results = json_array();
    for (int i = 0; i < graph->observation_count; i++) {
        const Observation *seen = &graph->observations[i];
        if (seen->is_input && !seen->written && i != trial->judgement.observation)
            continue;
        Observed expected = observed_expected(graph, i);
        json_t *shape = json_array();
        for (int d = 0; d < expected.layout.shape.rank; d++)
            json_array_append_new(shape, json_integer(expected.layout.shape.dims[d]));
        json_array_append_new(
            results, json_pack("{ss ss so so so}", "name", graph->nodes[seen->node].name, "dtype",
                               DTYPES[expected.dtype].name, "shape", shape, "eager",
                               values_of(&trial->eager, i), "fused", values_of(&trial->fused, i)));
    }
    return results;
}

static json_t *describe_worst(const Explanation *explanation) {
    json_t *worst = json_array();
    for (int i = 0; i < explanation->element_count; i++) {
        const ElementReport *at = &explanation->elements[i];
        json_array_append_new(worst,
                              json_pack("{ss ss ss ss ss ss}", "tensor", at->tensor, "index",
                                        at->index, "eager", at->eager, "fused", at->fused,
                                        "reference", at->reference, "envelope", at->envelope));
    }
    return worst;
}

static const char *summarize(const Target *target, const Trial *trial, const Diagnosis *diagnosis,
                             const Explanation *explanation, Arena *arena) {
    static const char *const ON_THE_CPU[] = {[CPU_HAS_IT] = "has it too",
                                             [CPU_FAILS_OTHERWISE] =
                                                 "gets this case wrong in another way",
                                             [CPU_LACKS_IT] = "does not have it"};
    const char *summary =
        join(or_empty(trial->context), " ", or_empty(explanation->summary), arena);
    if (!diagnosis || device_of_target(target->name) != DEVICE_PTX)
        return summary;
    const char *outcome = ON_THE_CPU[diagnosis->on_the_cpu];
    const char *on_the_cpu =
        outcome ? arena_format(arena, " %s:cpu %s.", target->dialect->name, outcome) : "";
    return arena_format(arena,
                        "%s%s This was emulated: `unfuse recheck --target %s` tries it on a GPU.%s",
                        summary, *summary && summary[strlen(summary) - 1] != '.' ? "." : "",
                        target_on_hardware(target->name).text, on_the_cpu);
}

Repro describe_case(const Target *target, const Trial *trial, const Diagnosis *diagnosis,
                    Arena *arena) {
    const Graph *graph = trial->graph;
    Explanation explanation =
        diagnosis ? diagnosis->explanation
                  : explain_case(trial->judge, &trial->test, &trial->judgement, NULL, arena);
    Repro repro = {
        .id = "",
        .finding = "",
        .pattern = "",
        .graph = "",
        .original = "",
        .kernel = "",
        .seed = "",
        .target = target->name,
        .versions = or_empty(target->versions),
        .device = or_empty(target->device),
        .environment = "",
        .verdict = VERDICT_NAMES[trial->judgement.verdict],
        .symptom = SYMPTOM_NAMES[trial->judgement.symptom],
        .cause = diagnosis ? diagnosis->cause : "",
        .title = make_title(trial, &explanation, arena),
        .from_band = trial->judgement.from_band,
        .summary = summarize(target, trial, diagnosis, &explanation, arena),
        .origin = op_name(graph, explanation.origin, arena),
        .amplifier = op_name(graph, explanation.amplifier, arena),
        .mechanism = or_empty(explanation.mechanism),
        .nearer = or_empty(explanation.nearer),
        .message = case_message(&trial->test),
        .worst = describe_worst(&explanation),
        .results = describe_results(trial),
    };
    describe_graph(&repro, graph);
    return repro;
}

json_t *describe_unchecked(const Trial *trial) {
    json_t *sentences = json_array();
    if (*case_unchecked(&trial->test))
        json_array_append_new(sentences, json_text(case_unchecked(&trial->test)));
    if (trial->judgement.unchecked)
        json_array_append_new(sentences, json_text(trial->judgement.unchecked));
    for (int i = 0; i < trial->gaps.count; i++)
        json_array_append_new(sentences, json_text(trial->gaps.sentences[i]));
    return sentences;
}

void repro_release(Repro *repro) {
    json_decref(repro->ops);
    json_decref(repro->dtypes);
    json_decref(repro->worst);
    json_decref(repro->results);
    json_decref(repro->trigger);
}
