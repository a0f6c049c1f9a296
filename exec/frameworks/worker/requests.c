#include "exec/frameworks/worker/requests.h"

#include "exec/frameworks/allowlist.h"
#include "exec/frameworks/settings.h"
#include "exec/frameworks/worker/results.h"
#include "ir/text.h"

#include <string.h>

// Far above what these take on a slow machine, because a false timeout becomes a finding.
static const double LOAD_SECONDS = 240, LOAD_SECONDS_EACH = 30;
static const double RUN_SECONDS = 60, RUN_SECONDS_EACH = 0.02, RUN_SECONDS_FOR_WORK = 1e-6;
static const double EAGER_RUN_SECONDS_IN_SEARCH = 8;

Member member_new(const Graph *graph, bool widened, Arena *arena) {
    return (Member){graph, arguments_plan(graph, JUDGED_CALL, widened, arena)};
}

bool unit_is_loaded(const Unit *unit) {
    return unit->id && unit->generation == unit->worker->generation[unit->side];
}

bool unit_is_dispensable(const Unit *unit) {
    return unit->side == SIDE_EAGER && unit->worker->is_for_search;
}

// Writes the block of each call to `bytes`.
static json_t *describe_earlier_calls(const Graph *graph, Arena *arena, FILE *bytes) {
    json_t *calls = json_array();
    for (int i = 0; i < graph->earlier_call_count; i++) {
        Arguments arguments = arguments_plan(graph, i, false, arena);
        uint8_t *block = arena_alloc_raw(arena, arguments.size);
        arguments_fill_earlier(&arguments, block);
        fwrite(block, 1, arguments.size, bytes);
        json_array_append_new(calls, arguments_describe(&arguments, arena));
    }
    return calls;
}

// The worker checks these against the dispatcher before it runs the source that names them.
static json_t *list_aten_ops(const Graph *graph) {
    json_t *names = json_array();
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].call.aten)
            json_array_append_new(names, json_string(graph->nodes[i].call.op->name));
    return names;
}

// Under emulation, Python sees only the CPU.
static bool is_on_gpu(const Unit *unit, const Member *member) {
    return device_of_target(unit->worker->target->name) == DEVICE_CUDA &&
           !(unit->side == SIDE_EAGER && settings_cross_devices(member->graph));
}

static json_t *describe_member(const Unit *unit, const Member *member, Arena *arena, FILE *bytes) {
    json_t *earlier = unit->side == SIDE_COMPILED
                          ? describe_earlier_calls(member->graph, arena, bytes)
                          : json_array();
    uint8_t *block = arena_alloc_raw(arena, member->arguments.size);
    arguments_fill(&member->arguments, NULL, block);
    fwrite(block, 1, member->arguments.size, bytes);

    const Framework *framework = unit->worker->framework;
    PythonStyle style = {is_on_gpu(unit, member) ? "cuda" : "cpu", member->arguments.widened};
    // Eager `cond` and `while_loop` compile their bodies, which only a confirming run has time for.
    style.ignores_routes = unit->side == SIDE_EAGER && !unit->worker->target->is_stock;
    json_t *program =
        json_pack("{ss so so}", "source", framework->source(framework, member->graph, style, arena),
                  "call", arguments_describe(&member->arguments, arena), "earlier", earlier);
    json_object_set_new(program, "aten", list_aten_ops(member->graph));
    if (framework->source_names_device && unit->side == SIDE_COMPILED && is_on_gpu(unit, member))
        json_object_set_new(
            program, "cpu_source",
            json_string(framework->source(framework, member->graph,
                                          (PythonStyle){"cpu", .ignores_routes = true}, arena)));
    if (!unit->worker->modules)
        json_object_set_new(program, "graph", json_string(graph_to_text(member->graph, arena)));
    return program;
}

static bool ask_to_load(Unit *unit, int64_t id, Answer *answer, Error *error) {
    Arena *arena = arena_new();
    char *payload = NULL;
    size_t size = 0;
    FILE *bytes = open_memstream(&payload, &size);
    json_t *programs = json_array();
    for (int i = 0; i < unit->count; i++)
        json_array_append_new(programs, describe_member(unit, unit->members[i], arena, bytes));
    fclose(bytes);

    const Member *first = unit->members[0];
    json_t *settings = settings_to_json(first->graph->settings, first->graph->setting_count);
    json_t *header =
        json_pack("{ss sI so sb sb sb so}", "request", "load", "id", (json_int_t)id, "settings",
                  settings, "band", first->arguments.widened, "stock",
                  unit->worker->target->is_stock, "more", unit->more_follow, "programs", programs);
    if (unit->is_interpreted)
        json_object_set_new(header, "interpret", json_true());
    double seconds = unit->is_interpreted ? EAGER_RUN_SECONDS_IN_SEARCH
                                          : LOAD_SECONDS + LOAD_SECONDS_EACH * unit->count;
    bool ok = worker_ask(unit->worker, unit->side, (Message){header, (uint8_t *)payload, size},
                         seconds, answer, error);
    free(payload);
    arena_free(arena);
    return ok;
}

static void keep_features(Member *member, const json_t *names, Arena *arena) {
    member->feature_count = (int)json_array_size(names);
    member->features = ARENA_ARRAY(arena, uint32_t, member->feature_count);
    for (int i = 0; i < member->feature_count; i++) {
        const char *name = json_string_value(json_array_get(names, (size_t)i));
        member->features[i] = target_feature(name ? name : "");
    }
}

static void read_load_reply(Unit *unit, int64_t id, const json_t *reply) {
    unit->failure = results_failure(reply, unit->arena);
    if (unit->failure.status != RUN_OK) {
        const json_t *suspect = json_object_get(reply, "suspect");
        json_int_t index = json_is_integer(suspect) ? json_integer_value(suspect) : -1;
        unit->suspect = index >= 0 && index < unit->count ? (int)index : -1;
        return;
    }
    unit->id = id;
    unit->generation = unit->worker->generation[unit->side];
    const json_t *features = json_object_get(reply, "features");
    for (int i = 0; i < unit->count; i++)
        keep_features(unit->members[i], json_array_get(features, (size_t)i), unit->arena);
}

bool unit_load(Unit *unit, Error *error) {
    Worker *worker = unit->worker;
    // Here as well as in target_accepts, since no setting reaches a compiler by another way.
    if (!allowlist_check(unit->members[0]->graph, worker->target->settings,
                         worker->target->setting_count, error))
        return false;
    unit->failure = (Result){RUN_OK};
    unit->suspect = -1;
    worker->loads[unit->side]++;
    worker->target->compiles += unit->side == SIDE_COMPILED;
    int64_t id = ++worker->last_id;
    Answer answer;
    if (!ask_to_load(unit, id, &answer, error))
        return false;
    if (answer.status == RUN_OK)
        read_load_reply(unit, id, answer.message.header);
    else
        unit->failure = (Result){answer.status, arena_string(unit->arena, answer.loss.message)};
    json_decref(answer.message.header);
    return true;
}

static const Job *find_job(const Batch *batch, const Member *member) {
    for (int i = 0; i < batch->job_count; i++)
        if (batch->jobs[i].member == member)
            return &batch->jobs[i];
    return NULL;
}

static Message make_run_request(const Unit *unit, const Batch *batch, Arena *arena) {
    size_t row_size = 0;
    for (int i = 0; i < unit->count; i++)
        row_size += unit->members[i]->arguments.size;
    size_t size = row_size * (size_t)batch->row_count;
    uint8_t *bytes = arena_alloc_raw(arena, size);

    json_t *wanted = json_array();
    uint8_t *column = bytes;
    for (int i = 0; i < unit->count; i++) {
        const Member *member = unit->members[i];
        const Job *job = find_job(batch, member);
        if (job)
            json_array_append_new(wanted, json_integer(i));
        for (int k = 0; k < batch->row_count; k++) {
            size_t offset = (size_t)batch->rows[k] * member->graph->set_size;
            const void *set = job ? job->sets + offset : NULL;
            arguments_fill(&member->arguments, set, column + (size_t)k * row_size);
        }
        column += member->arguments.size;
    }
    json_t *header = json_pack("{ss sI si so}", "request", "run", "id", (json_int_t)unit->id,
                               "count", batch->row_count, "wanted", wanted);
    return (Message){header, bytes, size};
}

static double run_seconds(const Unit *unit, int row_count) {
    double each = 0;
    for (int i = 0; i < unit->count; i++)
        each += RUN_SECONDS_EACH + RUN_SECONDS_FOR_WORK * (double)unit->members[i]->graph->work;
    double base = unit_is_dispensable(unit) ? EAGER_RUN_SECONDS_IN_SEARCH : RUN_SECONDS;
    return base + each * row_count;
}

// This is how an op on a GPU refuses values for which it would raise on the CPU.
static bool is_refusal(const Unit *unit, const Answer *answer) {
    return unit->side == SIDE_EAGER && answer->status == RUN_DIED &&
           strstr(answer->loss.message, "device-side assert");
}

bool unit_run(Unit *unit, const Batch *batch, Arena *arena, Result *loss, Error *error) {
    Arena *scratch = arena_new();
    Answer answer;
    bool ok = worker_ask(unit->worker, unit->side, make_run_request(unit, batch, scratch),
                         run_seconds(unit, batch->row_count), &answer, error);
    arena_free(scratch);
    *loss = (Result){is_refusal(unit, &answer) ? RUN_RAISED : answer.status};
    if (ok && answer.status == RUN_OK)
        ok = results_read(&answer.message, batch, arena, error);
    else if (ok)
        loss->message = arena_string(arena, answer.loss.message);
    json_decref(answer.message.header);
    return ok;
}

// For requests whose failure costs nothing but a later reload. The caller owns the reply.
static json_t *ask_about(const Unit *unit, const char *request) {
    if (!unit_is_loaded(unit))
        return NULL;
    Message message = {json_pack("{ss sI}", "request", request, "id", (json_int_t)unit->id)};
    Answer answer;
    Error ignored;
    worker_ask(unit->worker, unit->side, message, RUN_SECONDS, &answer, &ignored);
    return answer.message.header;
}

const char *unit_source(Unit *unit, Arena *arena) {
    json_t *reply = ask_about(unit, "source");
    const char *source = json_string_value(json_object_get(reply, "source"));
    source = source ? arena_string(arena, source) : NULL;
    json_decref(reply);
    return source;
}

void unit_release(Unit *unit) {
    json_decref(ask_about(unit, "release"));
    unit->id = 0;
}
