// Takes ops away: keeps small subgraphs, or removes one op or output at a time.
#include "reducer/passes.h"

#include "ir/edit.h"
#include "ir/op_table.h"
#include "reducer/revision.h"

#include <string.h>
#include <xxhash.h>

typedef enum { LEFT_OUT, KEPT, KEPT_AND_RETURNED } Role;

typedef struct {
    int count;
    int *nodes;
} OpList;

static bool stand_in_for(Subject *subject, Revision *revision, int node, int reader) {
    Node *replaced = &revision->graph.nodes[node];
    if (!subject_stand_in(subject, node, reader, &replaced->input))
        return false;
    replaced->call = (Call){0};
    revision->dropped[node] = false;
    for (const Input *input = &replaced->input; input->shares;
         input = &revision->graph.nodes[input->base].input)
        revision->dropped[input->base] = false;
    return true;
}

// `data` has a Role for each node. A kept op that no kept op reads is returned in any case.
static Graph *apply_cut(Subject *subject, const Change *change, Arena *arena) {
    const Graph *graph = subject->graph;
    const char *roles = change->data;
    Revision *revision = revision_new(graph, arena);
    bool *read = ARENA_ARRAY(arena, bool, graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        revision->dropped[i] = roles[i] == LEFT_OUT;
    for (int i = 0; i < graph->node_count; i++) {
        for (int k = 0; roles[i] != LEFT_OUT && k < node_operand_count(&graph->nodes[i]); k++) {
            int operand = node_operand(&graph->nodes[i], k);
            read[operand] = true;
            if (revision->dropped[operand] && !stand_in_for(subject, revision, operand, i))
                return NULL;
        }
    }
    revision->output_count = 0;
    for (int i = 0; i < graph->node_count; i++)
        if (roles[i] == KEPT_AND_RETURNED || (roles[i] == KEPT && !read[i]))
            revision->outputs[revision->output_count++] = i;
    return revision_build(revision);
}

static char *no_roles(Subject *subject) {
    return ARENA_ARRAY(subject->arena, char, subject->graph->node_count);
}

static void offer_cut(Gate *gate, Subject *subject, const char *roles) {
    uint64_t fingerprint = 0;
    for (int i = 0; i < subject->graph->node_count; i++) {
        const char *name = subject->graph->nodes[i].name;
        if (roles[i] != LEFT_OUT)
            fingerprint =
                XXH3_64bits_withSeed(name, strlen(name), fingerprint + (uint64_t)roles[i]);
    }
    gate_offer(gate, (Change){.apply = apply_cut,
                              .data = roles,
                              .fingerprint = fingerprint,
                              .stands_alone = true});
}

static void offer_pair(Gate *gate, Subject *subject, int producer, int consumer) {
    if (gate_room(gate) == 0)
        return;
    char *roles = no_roles(subject);
    roles[producer] = roles[consumer] = KEPT;
    offer_cut(gate, subject, roles);
}

static void keep_producers(const Graph *graph, int consumer, char *roles) {
    for (int k = 0; k < node_operand_count(&graph->nodes[consumer]); k++) {
        int operand = node_operand(&graph->nodes[consumer], k);
        if (!node_is_input(&graph->nodes[operand]) && roles[operand] == LEFT_OUT)
            roles[operand] = KEPT;
    }
}

// A run of ops with their producers, so that no pair is split between two windows. What the rest of
// the graph reads from the run is returned, since a fault may show only there.
static void offer_window(Gate *gate, Subject *subject, OpList ops, int begin, int end) {
    const Graph *graph = subject->graph;
    char *roles = no_roles(subject);
    for (int i = begin; i < end; i++)
        roles[ops.nodes[i]] = KEPT;
    for (int i = end; i < ops.count; i++)
        for (int k = 0; k < node_operand_count(&graph->nodes[ops.nodes[i]]); k++)
            if (roles[node_operand(&graph->nodes[ops.nodes[i]], k)] != LEFT_OUT)
                roles[node_operand(&graph->nodes[ops.nodes[i]], k)] = KEPT_AND_RETURNED;
    for (int i = 0; i < graph->output_count; i++)
        if (roles[graph->observations[i].node] != LEFT_OUT)
            roles[graph->observations[i].node] = KEPT_AND_RETURNED;
    for (int i = begin; i < end; i++)
        keep_producers(graph, ops.nodes[i], roles);
    offer_cut(gate, subject, roles);
}

static void offer_windows(Gate *gate, Subject *subject, OpList ops, int parts) {
    for (int i = 0; i < parts && parts <= ops.count && gate_room(gate) > 0; i++)
        offer_window(gate, subject, ops, i * ops.count / parts, (i + 1) * ops.count / parts);
}

// The ops that the failing output needs, or all of them if it is not known which that is.
static OpList suspects(Subject *subject) {
    const Graph *graph = subject->graph;
    int failing = subject->outcome.observation;
    int *map = ARENA_ARRAY(subject->arena, int, graph->node_count);
    if (failing >= 0 && failing < graph->output_count)
        graph_prune(graph, &graph->observations[failing].node, 1, subject->arena, map);
    OpList ops = {.nodes = ARENA_ARRAY(subject->arena, int, graph->node_count)};
    for (int i = 0; i < graph->node_count; i++)
        if (!node_is_input(&graph->nodes[i]) && map[i] != NO_NODE)
            ops.nodes[ops.count++] = i;
    return ops;
}

static OpList first_of_each_kind(Subject *subject, OpList ops) {
    const Node *nodes = subject->graph->nodes;
    DTypeSet *seen = ARENA_ARRAY(subject->arena, DTypeSet, op_count());
    OpList firsts = {.nodes = ARENA_ARRAY(subject->arena, int, ops.count)};
    for (int i = 0; i < ops.count; i++) {
        const Node *node = &nodes[ops.nodes[i]];
        if (!(seen[node->call.op->index] & DTYPE_BIT(node->dtype)))
            firsts.nodes[firsts.count++] = ops.nodes[i];
        seen[node->call.op->index] |= DTYPE_BIT(node->dtype);
    }
    return firsts;
}

static void offer_alone(Gate *gate, Subject *subject, OpList ops, int room_to_leave) {
    for (int i = 0; i < ops.count && gate_room(gate) > room_to_leave; i++)
        offer_pair(gate, subject, ops.nodes[i], ops.nodes[i]);
}

static void offer_pairs(Gate *gate, Subject *subject, OpList ops) {
    const Node *nodes = subject->graph->nodes;
    for (int i = ops.count - 1; i >= 0; i--) {
        for (int k = 0; k < node_operand_count(&nodes[ops.nodes[i]]); k++) {
            int operand = node_operand(&nodes[ops.nodes[i]], k);
            if (!node_is_input(&nodes[operand]))
                offer_pair(gate, subject, operand, ops.nodes[i]);
        }
    }
}

void pass_cut_subgraphs(Gate *gate, Subject *subject) {
    enum { FEWEST_WINDOWS = 3 };
    OpList ops = suspects(subject), firsts = first_of_each_kind(subject, ops);
    int room = gate_room(gate);
    bool all_pairs_fit = 2 * ops.count <= room;
    int windows = room / 5 > FEWEST_WINDOWS ? room / 5 : FEWEST_WINDOWS;
    offer_alone(gate, subject, firsts, all_pairs_fit || room <= windows ? 0 : windows);
    if (!all_pairs_fit) {
        // A model repeats a few ops many times, and one of each is likely to be enough.
        if (ops.count > room && 4 * firsts.count <= ops.count && gate_room(gate) < room) {
            gate_close(gate);
            return;
        }
        offer_alone(gate, subject, ops, ops.count <= room ? windows : room);
        offer_windows(gate, subject, ops, windows);
        offer_windows(gate, subject, ops, FEWEST_WINDOWS);
        offer_windows(gate, subject, ops, 2);
    }
    // Of a long graph, pass_remove_ops takes more away in a round than these could hope to find.
    if (ops.count <= room) {
        offer_alone(gate, subject, ops, 0);
        offer_pairs(gate, subject, ops);
    }
}

static Graph *apply_prefix(Subject *subject, const Change *change, Arena *arena) {
    int node = node_named(subject->graph, change->name);
    return node == NO_NODE ? NULL : graph_prefix(subject->graph, node, arena);
}

static void remove_output(Revision *revision, int node) {
    int count = 0;
    for (int i = 0; i < revision->output_count; i++)
        if (revision->outputs[i] != node)
            revision->outputs[count++] = revision->outputs[i];
    revision->output_count = count;
}

// With a `value`, returns nothing else; without, everything else.
static Graph *apply_output(Subject *subject, const Change *change, Arena *arena) {
    int node = node_named(subject->graph, change->name);
    if (node == NO_NODE)
        return NULL;
    Revision *revision = revision_new(subject->graph, arena);
    remove_output(revision, node);
    if (change->value) {
        revision->outputs[0] = node;
        revision->output_count = 1;
    }
    return revision->output_count > 0 ? revision_build(revision) : NULL;
}

static int op_named(const Graph *graph, const char *name) {
    int node = node_named(graph, name);
    return node == NO_NODE || node_is_input(&graph->nodes[node]) ? NO_NODE : node;
}

static Graph *apply_replacement(Subject *subject, const Change *change, Arena *arena) {
    int node = op_named(subject->graph, change->name);
    if (node == NO_NODE)
        return NULL;
    Revision *revision = revision_new(subject->graph, arena);
    remove_output(revision, node);
    bool replaced = revision->output_count > 0 && stand_in_for(subject, revision, node, node + 1);
    return replaced ? revision_build(revision) : NULL;
}

static void redirect(Call *call, int from, int to, Arena *arena) {
    for (int i = 0; i < call->op->param_count; i++) {
        Arg *arg = &call->args[i];
        if (arg->kind == ARG_TENSOR && arg->node == from)
            arg->node = to;
        if (arg->kind != ARG_TENSORS)
            continue;
        int64_t *items = ARENA_ARRAY(arena, int64_t, arg->count);
        for (int k = 0; k < arg->count; k++)
            items[k] = arg->items[k] == from ? to : arg->items[k];
        arg->items = items;
    }
}

// Whatever read the op reads its operand number `index` instead.
static Graph *apply_bypass(Subject *subject, const Change *change, Arena *arena) {
    const Graph *graph = subject->graph;
    int node = op_named(graph, change->name);
    if (node == NO_NODE || change->index >= node_operand_count(&graph->nodes[node]))
        return NULL;
    int operand = node_operand(&graph->nodes[node], change->index);
    Revision *revision = revision_new(graph, arena);
    revision->dropped[node] = true;
    for (int i = node + 1; i < graph->node_count; i++)
        if (!node_is_input(&graph->nodes[i]))
            redirect(&revision->graph.nodes[i].call, node, operand, arena);
    for (int i = 0; i < revision->output_count; i++)
        if (revision->outputs[i] == node)
            revision->outputs[i] = operand;
    return revision_build(revision);
}

static void offer_single_outputs(Gate *gate, const Subject *subject) {
    const Graph *graph = subject->graph;
    int failing = subject->outcome.observation;
    bool known = failing >= 0 && failing < graph->output_count;
    for (int i = 0; i < graph->output_count; i++) {
        const char *name = graph->nodes[graph->observations[i].node].name;
        if (!known || i == failing)
            gate_offer(gate, (Change){apply_output, name, .value = true, .stands_alone = true});
    }
}

static void offer_removals(Gate *gate, const Graph *graph, int index) {
    const Node *node = &graph->nodes[index];
    if (node_is_input(node))
        return;
    gate_offer(gate, (Change){apply_prefix, node->name, .stands_alone = true});
    gate_offer(gate, (Change){apply_replacement, node->name});
    for (int k = 0; k < node_operand_count(node); k++)
        gate_offer(gate, (Change){apply_bypass, node->name, .index = k});
}

void pass_remove_ops(Gate *gate, Subject *subject) {
    const Graph *graph = subject->graph;
    offer_single_outputs(gate, subject);
    // The middle first, then the quarters and so on: a full batch is then a many-way bisection.
    int stride = 1;
    while (2 * stride <= graph->node_count)
        stride *= 2;
    for (; stride > 0; stride /= 2)
        for (int i = stride - 1; i < graph->node_count && gate_room(gate) > 0; i += 2 * stride)
            offer_removals(gate, graph, i);
    for (int i = 0; i < graph->output_count; i++)
        gate_offer(gate, (Change){apply_output, graph->nodes[graph->observations[i].node].name});
}
