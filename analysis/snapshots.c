#include "analysis/snapshots.h"

#include "ir/edit.h"
#include "ir/graph_build.h"
#include "ir/op_table.h"
#include "reducer/revision.h"

typedef struct Snapshot {
    int time;
    int output; // of the copy that is to give it
    const Observed *value;
    struct Snapshot *earlier;
} Snapshot;

struct Snapshots {
    const Graph *graph;
    Arena *arena;
    Snapshot **latest; // by node
};

Snapshots *snapshots_new(const Graph *graph, Arena *arena) {
    Snapshots snapshots = {graph, arena, ARENA_ARRAY(arena, Snapshot *, graph->node_count)};
    return arena_copy(arena, &snapshots, sizeof snapshots);
}

static Snapshot *add(Snapshots *snapshots, int node, int time) {
    Snapshot snapshot = {time, .earlier = snapshots->latest[node]};
    return snapshots->latest[node] = arena_copy(snapshots->arena, &snapshot, sizeof snapshot);
}

void snapshots_add_result(Snapshots *snapshots, int node, const Observed *value) {
    if (value)
        add(snapshots, node, node + 1)->value = value;
}

static const Observed *value_at(const Snapshots *snapshots, int node, int time) {
    const Snapshot *snapshot = snapshots->latest[node];
    while (snapshot && snapshot->time > time)
        snapshot = snapshot->earlier;
    return snapshot ? snapshot->value : NULL;
}

const Observed *snapshots_result(const Snapshots *snapshots, int node) {
    return value_at(snapshots, node, node + 1);
}

// Whether one of the nodes from `first` to before `end` writes to the buffer of `node`.
static bool is_written(const Graph *graph, int node, int first, int end) {
    for (const Node *writer = graph->nodes + first; writer < graph->nodes + end; writer++)
        if (writer->call.in_place && writer->storage == graph->nodes[node].storage)
            return true;
    return false;
}

typedef struct {
    Snapshots *snapshots;
    Edit edit;
    int *outputs, output_count;
} Exposure;

// A value that is overwritten later has to be copied first.
static void expose(Exposure *exposure, int node, int time) {
    const Graph *graph = exposure->edit.source;
    Graph *copy = exposure->edit.graph;
    int output = exposure->edit.map[node];
    if (is_written(graph, node, time, graph->node_count)) {
        Call call = {op_find("clone")};
        op_default_args(call.op, call.args);
        call.args[0] = TENSOR_ARG(output);
        Error refused;
        output = graph_add_call(copy, NULL, &call, &refused);
    }
    if (output == NO_NODE)
        return;
    add(exposure->snapshots, node, time)->output = exposure->output_count;
    *ARENA_PUSH(copy->arena, exposure->outputs, exposure->output_count) = output;
}

static void expose_changed_operands(Exposure *exposure, int reader) {
    const Graph *graph = exposure->edit.source;
    const Node *node = &graph->nodes[reader];
    for (int i = 0; !node_is_input(node) && i < node_operand_count(node); i++) {
        int operand = node_operand(node, i);
        const Snapshot *latest = exposure->snapshots->latest[operand];
        if (is_written(graph, operand, latest ? latest->time : 0, reader))
            expose(exposure, operand, reader);
    }
}

static const Graph *expose_all(Snapshots *snapshots, Arena *arena) {
    const Graph *graph = snapshots->graph;
    Exposure exposure = {snapshots, edit_start(graph, arena)};
    Error refused;
    for (int node = 0; node < graph->node_count; node++) {
        expose_changed_operands(&exposure, node);
        if (!edit_copy(&exposure.edit, node, &refused))
            return NULL;
        if (!node_is_input(&graph->nodes[node]))
            expose(&exposure, node, node + 1);
    }
    if (exposure.output_count == 0)
        return NULL;
    return edit_finish(&exposure.edit, exposure.outputs, exposure.output_count, &refused);
}

Snapshots *snapshots_take(Executor *side, const Graph *graph, Arena *arena, Error *error) {
    Snapshots *snapshots = snapshots_new(graph, arena);
    Arena *scratch = arena_new();
    const Graph *exposed = expose_all(snapshots, scratch);
    Result result = {RUN_RAISED};
    bool ok = !exposed || run_one_side(side, exposed, arena, &result, error);
    arena_free(scratch);
    for (int node = 0; ok && result.status == RUN_OK && node < graph->node_count; node++)
        for (Snapshot *snapshot = snapshots->latest[node]; snapshot; snapshot = snapshot->earlier)
            snapshot->value = &result.observed[snapshot->output];
    return ok ? snapshots : NULL;
}

static bool find_stand_in(const Snapshots *snapshots, int index, int reader, Arena *arena,
                          Input *input) {
    const Node *node = &snapshots->graph->nodes[index];
    const Observed *value = value_at(snapshots, index, reader);
    if (!value) {
        *input = node->input;
        if (input->shares)
            input_set_elements(input, input_elements(snapshots->graph, index, arena), arena);
        return node_is_input(node);
    }
    *input = (Input){.dtype = value->dtype, .layout = value->layout, .data = value->data};
    input->layout.offset = 0;
    if (!layout_is_contiguous(&input->layout))
        input_set_elements(input, value->data, arena);
    return value->dtype == node->dtype && shape_equal(&value->layout.shape, &node->layout.shape);
}

// For each node, how many ops back from there the cut reaches, plus 1; 0 if it is outside.
static int *find_reach(const Graph *graph, int node, int depth, Arena *arena) {
    int *reach = ARENA_ARRAY(arena, int, graph->node_count);
    reach[node] = depth + 1;
    for (int n = node; n >= 0; n--) {
        for (int i = 0; reach[n] > 1 && i < node_operand_count(&graph->nodes[n]); i++) {
            int operand = node_operand(&graph->nodes[n], i);
            if (!node_is_input(&graph->nodes[operand]) && reach[operand] < reach[n])
                reach[operand] = reach[n] - 1;
        }
    }
    return reach;
}

Graph *snapshots_cut(const Snapshots *snapshots, int node, int depth, Arena *arena) {
    const Graph *graph = snapshots->graph;
    const int *reach = find_reach(graph, node, depth, arena);
    Edit edit = edit_start(graph, arena);
    Error refused;
    for (int n = 0; n <= node; n++) {
        for (int i = 0; reach[n] && i < node_operand_count(&graph->nodes[n]); i++) {
            int operand = node_operand(&graph->nodes[n], i);
            Input input;
            if (edit.map[operand] == NO_NODE && find_stand_in(snapshots, operand, n, arena, &input))
                edit.map[operand] =
                    graph_add_input(edit.graph, graph->nodes[operand].name, &input, &refused);
        }
        if (reach[n] && !edit_copy(&edit, n, &refused))
            return NULL;
    }
    return edit_finish(&edit, &edit.map[node], 1, &refused);
}
