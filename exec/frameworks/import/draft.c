#include "exec/frameworks/import/draft.h"

#include "exec/frameworks/allowlist.h"
#include "exec/frameworks/list.h"
#include "exec/frameworks/worker/argument_block.h"
#include "ir/edit.h"
#include "ir/graph_build.h"
#include "ir/op_table.h"

#include <string.h>
#include <xxhash.h>

static json_t *describe_row(const Op *op) {
    json_t *params = json_array();
    for (int i = 0; i < op->param_count; i++)
        json_array_append_new(params, json_pack("{ss sb}", "name", op->params[i].name, "required",
                                                !op->params[i].has_default));
    return json_pack("{ss ss? sb so}", "name", op->name, "spelling", op->torch, "several",
                     op->results != 0, "params", params);
}

json_t *import_describe_table(void) {
    json_t *rows = json_array(), *dtypes = json_object();
    for (int i = 0; i < op_count(); i++)
        if (!op_at(i)->outside)
            json_array_append_new(rows, describe_row(op_at(i)));
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        json_object_set_new(dtypes, DTYPES[dtype].long_name, json_string(DTYPES[dtype].name));
    return json_pack("{so so si sI sI si}", "rows", rows, "dtypes", dtypes, "rank", MAX_RANK,
                     "elements", (json_int_t)DEFAULT_LIMITS.elements, "input_elements",
                     (json_int_t)DEFAULT_LIMITS.input_elements, "earlier_calls", MAX_EARLIER_CALLS);
}

static Message refuse(const Error *error) {
    return (Message){json_pack("{ss}", "refused", error->message)};
}

static Message start(ImportDraft *draft, const Message *message) {
    if (draft->arena)
        arena_free(draft->arena);
    draft->arena = arena_new();
    draft->graph = graph_new(draft->arena);
    draft->reader = line_reader_new(draft->graph);
    draft->remarks = ARENA_ARRAY(draft->arena, const char *, draft->graph->limits.nodes);
    draft->finished = NULL;

    json_t *left_out = json_array();
    const char *key = NULL;
    json_t *value = NULL;
    Error error;
    json_object_foreach (json_object_get(message->header, "settings"), key, value)
        if (!json_is_string(value) || !allowlist_has(&(Setting){key, json_string_value(value)}) ||
            !graph_set(draft->graph, key, json_string_value(value), &error))
            json_array_append_new(left_out, json_string(key));
    return (Message){json_pack("{so}", "left_out", left_out)};
}

static const void *keep_bytes(ImportDraft *draft, const Message *message) {
    if (!draft->pool)
        return arena_copy(draft->arena, message->bytes, message->size);
    uint64_t hash = XXH3_64bits(message->bytes, message->size);
    for (int i = 0; i < draft->buffer_count; i++) {
        const PooledBuffer *kept = &draft->buffers[i];
        if (kept->hash == hash && kept->size == message->size &&
            memcmp(kept->bytes, message->bytes, kept->size) == 0)
            return kept->bytes;
    }
    const void *bytes = arena_copy(draft->pool, message->bytes, message->size);
    *ARENA_PUSH(draft->pool, draft->buffers, draft->buffer_count) =
        (PooledBuffer){hash, message->size, bytes};
    return bytes;
}

static Message add(ImportDraft *draft, const Message *message) {
    const char *line = message_text(message, "line"), *remark = message_text(message, "remark");
    Error error;
    int index =
        line_reader_add(draft->reader, line, keep_bytes(draft, message), message->size, &error);
    if (index == NO_NODE)
        return refuse(&error);
    draft->remarks[index] = *remark ? arena_string(draft->arena, remark) : NULL;
    const Node *node = &draft->graph->nodes[index];
    return (Message){json_pack("{si ss ss}", "node", index, "dtype", DTYPES[node->dtype].name,
                               "shape", shape_text(&node->layout.shape).text)};
}

static bool read_node(const ImportDraft *draft, const json_t *number, int *node) {
    *node = (int)json_integer_value(number);
    return json_is_integer(number) && *node >= 0 && *node < draft->graph->node_count;
}

static Message undo(ImportDraft *draft, const Message *message) {
    int node = 0;
    if (!read_node(draft, json_object_get(message->header, "node"), &node))
        return (Message){0};
    graph_truncate(draft->graph, node);
    return (Message){json_object()};
}

// `map` leads from the draft's nodes to those of the graph, which has only the ones that matter.
static bool add_earlier_call(ImportDraft *draft, const char *line, Graph *graph, const int *map,
                             Error *error) {
    EarlierCall call;
    if (!line_reader_earlier_call(draft->reader, line ? line : "", &call, error))
        return false;
    int count = 0;
    for (int i = 0; i < call.count; i++) {
        Override override = call.overrides[i];
        override.node = map[override.node];
        if (override.input.shares)
            override.input.base = map[override.input.base];
        if (override.node != NO_NODE)
            call.overrides[count++] = override;
    }
    return graph_add_earlier_call(graph, call.overrides, count, error);
}

// Gives the reason for each call that is left out.
static json_t *add_earlier_calls(ImportDraft *draft, const json_t *lines, Graph *graph,
                                 const int *map) {
    json_t *reasons = json_array();
    for (size_t i = 0; i < json_array_size(lines); i++) {
        Error error;
        if (!add_earlier_call(draft, json_string_value(json_array_get(lines, i)), graph, map,
                              &error))
            json_array_append_new(reasons, json_string(error.message));
    }
    return reasons;
}

// As a worker would be sent it, so that what is verified is what `check` will run.
static Message describe_program(const Graph *graph, const char *target, Arena *arena) {
    const Framework *framework = framework_find(target);
    PythonStyle style = {device_of_target(target) == DEVICE_CUDA ? "cuda" : "cpu"};
    Arguments arguments = arguments_plan(graph, JUDGED_CALL, false, arena);
    void *set = arena_alloc_raw(arena, graph->set_size);
    uint8_t *block = arena_alloc_raw(arena, arguments.size);
    graph_pack_inputs(graph, set);
    arguments_fill(&arguments, set, block);
    json_t *header =
        json_pack("{ss so si}", "source", framework->source(framework, graph, style, arena), "call",
                  arguments_describe(&arguments, arena), "ops", graph_op_count(graph));
    return (Message){header, block, arguments.size};
}

static Message finish(ImportDraft *draft, const Message *message) {
    const json_t *listed = json_object_get(message->header, "outputs");
    int count = (int)json_array_size(listed);
    int *outputs = ARENA_ARRAY(draft->arena, int, count);
    for (int i = 0; i < count; i++)
        if (!read_node(draft, json_array_get(listed, (size_t)i), &outputs[i]))
            return (Message){0};
    Error error;
    if (!graph_finish(draft->graph, outputs, count, &error))
        return refuse(&error);
    int *map = ARENA_ARRAY(draft->arena, int, draft->graph->node_count);
    Graph *graph = graph_prune(draft->graph, NULL, 0, draft->arena, map);
    if (!graph)
        return refuse(&(Error){"it is not valid without its unused ops"});

    json_t *kept = json_array();
    for (int i = 0; i < draft->graph->node_count; i++) {
        if (map[i] == NO_NODE)
            continue;
        draft->remarks[map[i]] = draft->remarks[i];
        json_array_append_new(kept, json_integer(i));
    }
    json_t *reasons =
        add_earlier_calls(draft, json_object_get(message->header, "earlier"), graph, map);
    const char *target = message_text(message, "target");
    Message answer = framework_find(target) ? describe_program(graph, target, draft->scratch)
                                            : (Message){json_object()};
    json_object_set_new(answer.header, "kept", kept);
    json_object_set_new(answer.header, "earlier_left_out", reasons);
    draft->finished = graph;
    return answer;
}

Message import_draft_answer(ImportDraft *draft, const char *question, const Message *message) {
    arena_reset(draft->scratch);
    if (strcmp(question, "start") == 0)
        return start(draft, message);
    if (!draft->arena || draft->finished)
        return (Message){0};
    if (strcmp(question, "add") == 0)
        return add(draft, message);
    if (strcmp(question, "undo") == 0)
        return undo(draft, message);
    return strcmp(question, "finish") == 0 ? finish(draft, message) : (Message){0};
}
