#include "exec/frameworks/worker/results.h"

#include "exec/frameworks/settings.h"

#include <string.h>

typedef struct {
    const uint8_t *next;
    size_t left;
} Bytes;

// What rows with the same outcome have in common, which is all but the data.
typedef struct {
    Result failure;      // unless its status is RUN_OK
    Observed **observed; // for each job
    const char *unchecked;
} Outcome;

static const uint8_t *take(Bytes *bytes, size_t size) {
    if (size > bytes->left)
        return NULL;
    bytes->left -= size;
    bytes->next += size;
    return bytes->next - size;
}

static bool read_layout(const json_t *shape, const json_t *strides, Layout *layout) {
    size_t rank = json_array_size(shape);
    if (!json_is_array(shape) || rank > SHAPE_CAPACITY || json_array_size(strides) != rank)
        return false;
    *layout = (Layout){.shape.rank = (int)rank};
    for (size_t i = 0; i < rank; i++) {
        layout->shape.dims[i] = json_integer_value(json_array_get(shape, i));
        layout->strides[i] = json_integer_value(json_array_get(strides, i));
        if (layout->shape.dims[i] < 0)
            return false;
    }
    return shape_elements(&layout->shape) <= INT32_MAX;
}

static bool read_output(json_t *description, const Graph *graph, Observed *observed) {
    const char *dtype = NULL;
    json_t *shape = NULL;
    json_t *strides = NULL;
    return json_unpack(description, "{ss so so si}", "dtype", &dtype, "shape", &shape, "strides",
                       &strides, "storage", &observed->storage) == 0 &&
           dtype_find(dtype, &observed->dtype) && read_layout(shape, strides, &observed->layout) &&
           observed->storage >= 0 && observed->storage < graph->observation_count;
}

static Observed *read_observations(const json_t *outputs, const Member *member, Arena *arena) {
    const Graph *graph = member->graph;
    if (json_array_size(outputs) != (size_t)graph->output_count)
        return NULL;
    Observed *observed = ARENA_ARRAY(arena, Observed, graph->observation_count);
    for (int i = 0; i < graph->output_count; i++)
        if (!read_output(json_array_get(outputs, (size_t)i), graph, &observed[i]))
            return NULL;
    // Each device lays its results out in its own way.
    bool is_emulated = device_of_target(member->unit->worker->target->name) == DEVICE_PTX;
    for (int i = 0; (is_emulated || settings_cross_devices(graph)) && i < graph->output_count;
         i++) {
        observed[i].layout = layout_contiguous(&observed[i].layout.shape);
        observed[i].storage = is_emulated ? observed[i].storage : i;
    }
    for (int i = graph->output_count; i < graph->observation_count; i++) {
        observed[i] = observed_expected(graph, i);
        observed[i].dtype = arguments_dtype(&member->arguments, graph->observations[i].node);
    }
    return observed;
}

Result results_failure(const json_t *description, Arena *arena) {
    static const char *const KINDS[] = {[RUN_TIMED_OUT] = "timeout",
                                        [RUN_OUT_OF_BOUNDS] = "out-of-bounds",
                                        [RUN_READ_UNWRITTEN] = "unwritten",
                                        [RUN_RACED] = "race",
                                        [RUN_UNCHECKED] = "unchecked"};
    const char *raised = json_string_value(json_object_get(description, "raised"));
    const char *kind = json_string_value(json_object_get(description, "kind"));
    if (!raised)
        return (Result){RUN_OK};
    Result failure = {RUN_RAISED, arena_string(arena, raised)};
    for (int status = RUN_TIMED_OUT; kind && status < COUNT_OF(KINDS); status++)
        if (strcmp(kind, KINDS[status]) == 0)
            failure.status = status;
    return failure;
}

static bool read_outcome(const json_t *description, const Batch *batch, Arena *arena,
                         Outcome *outcome) {
    outcome->failure = results_failure(description, arena);
    if (outcome->failure.status != RUN_OK)
        return true;
    const json_t *outputs = json_object_get(description, "outputs");
    outcome->observed = ARENA_ARRAY(arena, Observed *, batch->job_count);
    for (int i = 0; i < batch->job_count; i++) {
        outcome->observed[i] =
            read_observations(json_array_get(outputs, (size_t)i), batch->jobs[i].member, arena);
        if (!outcome->observed[i])
            return false;
    }
    return true;
}

static bool read_result(Bytes *bytes, const Member *member, const Observed *pattern, Arena *arena,
                        Result *result) {
    const Graph *graph = member->graph;
    const uint8_t *block = take(bytes, member->arguments.size);
    if (!block)
        return false;
    Observed *observed =
        arena_copy(arena, pattern, sizeof *pattern * (size_t)graph->observation_count);
    for (int i = 0; i < graph->observation_count; i++) {
        size_t size = dtype_bytes(observed[i].dtype, shape_elements(&observed[i].layout.shape));
        const uint8_t *data = i < graph->output_count
                                  ? take(bytes, size)
                                  : block + member->arguments.offsets[graph->observations[i].node];
        if (!data)
            return false;
        observed[i].data = arena_copy(arena, data, size);
    }
    int overrun = arguments_find_overrun(&member->arguments, block);
    if (overrun == NO_NODE)
        *result = (Result){RUN_OK, NULL, graph->observation_count, observed};
    else
        *result = (Result){RUN_DIED, arena_format(arena, "wrote outside an input\nnext to %s",
                                                  graph->nodes[overrun].name)};
    return true;
}

static bool read_row(Bytes *bytes, const Batch *batch, int row, const Outcome *outcome,
                     bool is_alternative, Arena *arena) {
    for (int i = 0; i < batch->job_count; i++) {
        const Job *job = &batch->jobs[i];
        Result result = outcome->failure;
        if (result.status == RUN_OK &&
            !read_result(bytes, job->member, outcome->observed[i], arena, &result))
            return false;
        result.unchecked = outcome->unchecked;
        if (is_alternative && result.status == RUN_OK && job->results[row].status == RUN_OK)
            result.alternative = arena_copy(arena, &job->results[row], sizeof result);
        if (!is_alternative || job->results[row].status == RUN_OK)
            job->results[row] = result;
    }
    return true;
}

bool results_read(const Message *reply, const Batch *batch, Arena *arena, Error *error) {
    const json_t *descriptions = json_object_get(reply->header, "outcomes");
    size_t count = json_array_size(descriptions);
    Outcome *outcomes = ARENA_ARRAY(arena, Outcome, count);
    const char *unchecked = json_string_value(json_object_get(reply->header, "unchecked"));
    for (size_t i = 0; i < count; i++) {
        outcomes[i].unchecked = unchecked && *unchecked ? arena_string(arena, unchecked) : NULL;
        if (!read_outcome(json_array_get(descriptions, i), batch, arena, &outcomes[i]))
            return worker_misspoke(error, "an outcome does not describe the graph's outputs");
    }

    const json_t *rows = json_object_get(reply->header, "rows");
    Bytes bytes = {reply->bytes, reply->size};
    for (int i = 0; i < batch->row_count; i++) {
        const json_t *row = json_array_get(rows, (size_t)i);
        for (size_t k = 0; k == 0 || k < json_array_size(row); k++) {
            const json_t *index = json_is_array(row) ? json_array_get(row, k) : row;
            if (!json_is_integer(index) || (size_t)json_integer_value(index) >= count)
                return worker_misspoke(error,
                                       "\"rows\" does not name an outcome for each input set");
            if (!read_row(&bytes, batch, batch->rows[i], &outcomes[json_integer_value(index)],
                          k > 0, arena))
                return worker_misspoke(error, "the reply has fewer bytes than its outcomes need");
        }
    }
    return bytes.left == 0 ||
           worker_misspoke(error, "the reply has more bytes than its outcomes need");
}
