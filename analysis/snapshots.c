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
    Snapshot **latest;        // by node
    const GradientFlow *flow; // or NULL
    Snapshot **gradients;     // by node, with a flow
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

const Observed *snapshots_gradient(const Snapshots *snapshots, int node) {
    return snapshots->flow && snapshots->gradients[node] ? snapshots->gradients[node]->value : NULL;
}

// NO_NODE if it is refused, or if an operand is.
static int add_call(Graph *graph, const char *op, int count, const int *operands) {
    Call call = {op_find(op)};
    op_default_args(call.op, call.args);
    for (int i = 0; i < count; i++) {
        if (operands[i] == NO_NODE)
            return NO_NODE;
        call.args[i] = TENSOR_ARG(operands[i]);
    }
    Error refused;
    return graph_add_call(graph, NULL, &call, &refused);
}

// One number, repeated over the shape of a node.
static int add_filled_input(Graph *graph, int like, double value) {
    const Node *node = &graph->nodes[like];
    void *data = arena_alloc(graph->arena, sizeof(double));
    dtype_store(node->dtype, data, 0, (Cell){.f = value});
    Error refused;
    return graph_add_input(
        graph, NULL, &(Input){.dtype = node->dtype, .layout = {node->layout.shape}, .data = data},
        &refused);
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
    int *taps; // by node: the input whose gradient is that of the node
} Exposure;

// A value that is overwritten later has to be copied first.
static void expose(Exposure *exposure, int node, int time) {
    const Graph *graph = exposure->edit.source;
    Graph *copy = exposure->edit.graph;
    int output = exposure->edit.map[node];
    if (is_written(graph, node, time, graph->node_count))
        output = add_call(copy, "clone", 1, &output);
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

// A compiled function gives gradients only for its inputs. So an input of zeros is added to the
// value.
static void add_tap(Exposure *exposure, int node) {
    const Node *nodes = exposure->edit.source->nodes;
    int *map = exposure->edit.map;
    exposure->taps[node] = node_is_input(&nodes[node])
                               ? map[node]
                               : add_filled_input(exposure->edit.graph, map[node], 0);
    if (node_is_input(&nodes[node]))
        return;
    int tapped = add_call(exposure->edit.graph, "add", 2, (int[]){map[node], exposure->taps[node]});
    for (int i = nodes[node].storage; i <= node; i++)
        if (i == node || (nodes[node].call.in_place && nodes[i].storage == nodes[node].storage))
            map[i] = tapped;
}

static void expose_gradients(Exposure *exposure) {
    Snapshots *snapshots = exposure->snapshots;
    const GradientFlow *flow = snapshots->flow;
    const int *map = exposure->edit.map;
    for (int node = 0; node <= flow->output; node++) {
        int gradient =
            flow->carries[node]
                ? add_call(exposure->edit.graph, "grad", 3,
                           (int[]){map[flow->output], exposure->taps[node], map[flow->seed]})
                : NO_NODE;
        if (gradient == NO_NODE)
            continue;
        snapshots->gradients[node] = arena_copy(
            snapshots->arena, &(Snapshot){.output = exposure->output_count}, sizeof(Snapshot));
        *ARENA_PUSH(exposure->edit.graph->arena, exposure->outputs, exposure->output_count) =
            gradient;
    }
    for (int node = flow->output; node < flow->graph->node_count; node++) {
        const Node *own = &flow->graph->nodes[node];
        const Snapshot *same =
            node_is_gradient(own) ? snapshots->gradients[node_operand(own, 1)] : NULL;
        if (same)
            add(snapshots, node, node + 1)->output = same->output;
    }
}

static const Graph *expose_all(Snapshots *snapshots, Arena *arena) {
    const Graph *graph = snapshots->graph;
    Exposure exposure = {snapshots, edit_start(graph, arena),
                         .taps = ARENA_ARRAY(arena, int, graph->node_count)};
    const GradientFlow *flow = snapshots->flow;
    Error refused;
    for (int node = 0; node < graph->node_count; node++) {
        if (flow && node_is_gradient(&graph->nodes[node]))
            continue;
        expose_changed_operands(&exposure, node);
        if (!edit_copy(&exposure.edit, node, &refused))
            return NULL;
        if (!node_is_input(&graph->nodes[node]))
            expose(&exposure, node, node + 1);
        if (flow && flow->carries[node])
            add_tap(&exposure, node);
    }
    if (flow)
        expose_gradients(&exposure);
    if (exposure.output_count == 0)
        return NULL;
    return edit_finish(&exposure.edit, exposure.outputs, exposure.output_count, &refused);
}

Snapshots *snapshots_take(Executor *side, const Graph *graph, const GradientFlow *flow,
                          Arena *arena, Error *error) {
    Snapshots *snapshots = snapshots_new(graph, arena);
    snapshots->flow = flow;
    snapshots->gradients = arena_alloc(arena, sizeof(Snapshot *) * (size_t)graph->node_count);
    Arena *scratch = arena_new();
    const Graph *exposed = expose_all(snapshots, scratch);
    Result result = {RUN_RAISED};
    bool ok = !exposed || run_one_side(side, exposed, arena, &result, error);
    arena_free(scratch);
    for (int node = 0; ok && result.status == RUN_OK && node < graph->node_count; node++) {
        for (Snapshot *snapshot = snapshots->latest[node]; snapshot; snapshot = snapshot->earlier)
            snapshot->value = &result.observed[snapshot->output];
        if (snapshots->gradients[node])
            snapshots->gradients[node]->value =
                &result.observed[snapshots->gradients[node]->output];
    }
    return ok ? snapshots : NULL;
}

static Input input_of(const Observed *value, Arena *arena) {
    Input input = {.dtype = value->dtype, .layout = value->layout, .data = value->data};
    input.layout.offset = 0;
    if (!layout_is_contiguous(&input.layout))
        input_set_elements(&input, value->data, arena);
    return input;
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
    *input = input_of(value, arena);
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

typedef struct {
    const Snapshots *snapshots;
    Edit edit;
    int *stand_ins; // by node, plus 1
    int count;
    int *results, *seeds; // of the readers
} BackwardCut;

// A leaf cannot be written to, so the copy is out of place.
static bool add_reader(BackwardCut *cut, int reader) {
    const Graph *graph = cut->snapshots->graph;
    Graph *copy = cut->edit.graph;
    Error refused;
    for (int i = 0; i < node_operand_count(&graph->nodes[reader]); i++) {
        int operand = node_operand(&graph->nodes[reader], i),
            value = value_read_by(graph, operand, reader);
        Input input;
        if (!cut->stand_ins[value] &&
            find_stand_in(cut->snapshots, operand, reader, copy->arena, &input)) {
            input.requires_grad = false;
            cut->stand_ins[value] =
                1 + graph_add_input(copy, graph->nodes[value].name, &input, &refused);
        }
        cut->edit.map[operand] = cut->stand_ins[value] - 1;
    }
    const Observed *arriving = snapshots_gradient(cut->snapshots, reader);
    Call call;
    if (!arriving || !edit_map_call(&cut->edit, reader, &call))
        return false;
    call.in_place = false;
    Input seed = input_of(arriving, copy->arena);
    cut->results[cut->count] = graph_add_call(copy, NULL, &call, &refused);
    cut->seeds[cut->count++] = graph_add_input(copy, NULL, &seed, &refused);
    return true;
}

// With several readers, the sum of each result times its gradient has the sum of their gradients.
static void join_readers(BackwardCut *cut) {
    Graph *graph = cut->edit.graph;
    int total = NO_NODE;
    for (int i = 0; i < cut->count; i++) {
        int term = add_call(graph, "mul", 2, (int[]){cut->results[i], cut->seeds[i]});
        term = add_call(graph, "sum", 1, &term);
        total = i == 0 ? term : add_call(graph, "add", 2, (int[]){total, term});
    }
    cut->results[0] = total;
    cut->seeds[0] = total == NO_NODE ? NO_NODE : add_filled_input(graph, total, 1);
}

Graph *snapshots_cut_backward(const Snapshots *snapshots, const int *values, int count,
                              Arena *arena) {
    int nodes = snapshots->graph->node_count;
    BackwardCut cut = {
        snapshots, edit_start(snapshots->graph, arena), ARENA_ARRAY(arena, int, nodes),
        0,         ARENA_ARRAY(arena, int, nodes),      ARENA_ARRAY(arena, int, nodes)};
    for (int reader = values[0] + 1; reader < nodes; reader++)
        if (gradient_flow_passes(snapshots->flow, reader, values[0]) && !add_reader(&cut, reader))
            return NULL;
    if (cut.count != 1)
        join_readers(&cut);
    int *outputs = ARENA_ARRAY(arena, int, count);
    for (int i = 0; i < count; i++) {
        outputs[i] = add_call(cut.edit.graph, "grad", 3,
                              (int[]){cut.results[0], cut.stand_ins[values[i]] - 1, cut.seeds[0]});
        if (outputs[i] == NO_NODE)
            return NULL;
    }
    Error refused;
    return graph_finish(cut.edit.graph, outputs, count, &refused) ? cut.edit.graph : NULL;
}
