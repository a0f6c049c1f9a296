#include "analysis/outside_results.h"

#include "analysis/describe.h"
#include "analysis/finding_id.h"
#include "db/db.h"
#include "db/json.h"
#include "gen/values/sharp.h"
#include "ir/eval/evaluate.h"

#include <string.h>

json_t *outside_describe_graph(const Graph *graph) {
    json_t *inputs = json_array(), *opaque = json_array();
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_owns_buffer(node))
            json_array_append_new(inputs, json_pack("[iII]", i, (json_int_t)node->set_offset,
                                                    (json_int_t)node_buffer_size(node)));
    }
    for (const Step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->kind == STEP_OPAQUE)
            json_array_append_new(opaque, json_integer(step->node));
    return json_pack("{sI so so si si}", "size", (json_int_t)graph->set_size, "inputs", inputs,
                     "opaque", opaque, "sharp_sets", sharp_set_count(graph), "ops",
                     graph_op_count(graph));
}

Message outside_draw_set(const Graph *graph, const Message *question, Arena *arena) {
    int index = (int)field_integer(question->header, "index");
    if (index < 0 || index >= sharp_set_count(graph))
        return (Message){0};
    uint8_t *set = arena_alloc_raw(arena, graph->set_size);
    const char *text =
        sharp_set_fill(graph, index, (uint64_t)field_integer(question->header, "seed"), set, arena);
    return (Message){json_pack("{ss}", "text", text), set, graph->set_size};
}

// What the question leaves out is given no elements, so that it is not compared.
static bool read_results(Trial *trial, const Message *question, Arena *arena) {
    const Graph *graph = trial->graph;
    size_t at = json_is_true(json_object_get(question->header, "has_set")) ? graph->set_size : 0;
    trial->test =
        (Case){at ? question->bytes : NULL, &trial->eager, &trial->fused, .values_only = true};
    Observed *sides[2];
    for (int side = 0; side < COUNT_OF(sides); side++) {
        sides[side] = ARENA_ARRAY(arena, Observed, graph->observation_count);
        for (int i = 0; i < graph->observation_count; i++)
            sides[side][i].layout.shape = SHAPE(0);
        size_t k;
        json_t *listed;
        json_array_foreach (json_object_get(question->header, "outputs"), k, listed) {
            json_int_t index = json_integer_value(listed);
            if (index < 0 || index >= graph->output_count || at > question->size)
                return false;
            Observed *observed = &sides[side][index];
            *observed = observed_expected(graph, (int)index);
            observed->data = question->bytes + at;
            at += dtype_bytes(observed->dtype, shape_elements(&observed->layout.shape));
        }
    }
    trial->eager = (Result){RUN_OK, NULL, graph->observation_count, sides[0]};
    trial->fused = (Result){RUN_OK, NULL, graph->observation_count, sides[1]};
    return at == question->size;
}

static void judge_trial(Trial *trial, Profiles profiles, bool samples, Arena *arena) {
    trial->judge = judge_new(trial->graph, profiles, arena);
    if (samples)
        judge_take_samples(trial->judge);
    trial->judgement = judge_case(trial->judge, &trial->test);
}

Message outside_judge(const Graph *graph, Profiles profiles, const Message *question,
                      Arena *arena) {
    Trial trial = {graph};
    if (!read_results(&trial, question, arena))
        return (Message){0};
    judge_trial(&trial, profiles, json_is_true(json_object_get(question->header, "samples")),
                arena);
    const Judgement *judgement = &trial.judgement;
    json_t *answer = json_pack("{ss ss}", "verdict", VERDICT_NAMES[judgement->verdict], "symptom",
                               SYMPTOM_NAMES[judgement->symptom]);
    if (verdict_is_divergence(judgement->verdict)) {
        Repro repro =
            describe_case(&(Target){.name = message_text(question, "target")}, &trial, NULL, arena);
        json_object_update_new(answer, repro_to_json(&repro));
        json_object_del(answer, "results");
        repro_release(&repro);
    }
    json_object_update_new(answer, json_pack("{si sI sb so}", "output", judgement->observation,
                                             "element", (json_int_t)judgement->element,
                                             "is_unbounded", judgement->is_unbounded, "unchecked",
                                             describe_unchecked(&trial)));
    return (Message){answer};
}

Message outside_store(const Message *question, Arena *arena) {
    Error error;
    Repro repro;
    json_t *fields = json_object_get(question->header, "repro");
    if (!repro_from_json(fields, &repro, &error))
        return (Message){json_pack("{ss}", "refused", error.message)};
    finding_id_assign_by_site(&repro, message_text(question, "site"), arena);
    Db *db = db_open(message_text(question, "db"), DB_CREATE, &error);
    bool stored = db && db_add_repro(db, 0, &repro, NULL, &error);
    db_close(db);
    return (Message){stored ? json_pack("{ss}", "finding", repro.finding)
                            : json_pack("{so}", "refused", json_text(error.message))};
}
