#include "reducer/gate.h"

#include "ir/edit.h"
#include "reducer/order.h"

#include <glib.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_BATCH = 256 };
// A batch ends once its inputs pass this, or twice the subject's if that is more.
static const size_t BATCH_BYTES = (size_t)64 << 20;
static const Outcome UNTESTED = {.fails = true, .observation = -1, .element = -1};

typedef struct {
    const Graph *graph;
    Arena *arena;
    Change change; // has no `apply` for a combination
    uint64_t key;
} Candidate;

struct Gate {
    const Predicate *predicate;
    GHashTable *tried_graphs, *lost_changes; // sets of hashes

    const Graph *best;
    Outcome outcome;
    Arena *best_arena;

    Arena *round_arena;
    Subject *subject;
    int hope; // the candidate that is the subject, or -1
    int count, capacity;
    size_t bytes;
    Candidate batch[MAX_BATCH];
};

Gate *gate_new(const Graph *graph, Outcome outcome, const Predicate *predicate) {
    Gate *gate = g_new(Gate, 1);
    *gate = (Gate){.predicate = predicate,
                   .tried_graphs = g_hash_table_new(NULL, NULL),
                   .lost_changes = g_hash_table_new(NULL, NULL),
                   .best = graph,
                   .outcome = outcome,
                   .best_arena = arena_new(),
                   .round_arena = arena_new()};
    return gate;
}

void gate_discard(Gate *gate) {
    for (int i = 0; i < gate->count; i++)
        arena_free(gate->batch[i].arena);
    gate->count = 0;
    gate->bytes = 0;
}

void gate_free(Gate *gate) {
    gate_discard(gate);
    arena_free(gate->round_arena);
    arena_free(gate->best_arena);
    g_hash_table_unref(gate->tried_graphs);
    g_hash_table_unref(gate->lost_changes);
    g_free(gate);
}

const Graph *gate_best(const Gate *gate, Outcome *outcome) {
    if (outcome)
        *outcome = gate->outcome;
    return gate->best;
}

void gate_forget_changes(Gate *gate) { g_hash_table_remove_all(gate->lost_changes); }
int gate_count(const Gate *gate) { return gate->count; }
int gate_room(const Gate *gate) { return gate->capacity - gate->count; }
void gate_close(Gate *gate) { gate->capacity = gate->count; }

Subject *gate_open(Gate *gate, int capacity, bool hopeful) {
    arena_reset(gate->round_arena);
    capacity = capacity < MAX_BATCH ? capacity : MAX_BATCH;
    gate->capacity = capacity > gate->count ? capacity : gate->count;
    gate->hope = hopeful ? gate->count - 1 : -1;
    gate->subject = gate->hope < 0
                        ? subject_new(gate->best, gate->outcome, gate->predicate, gate->round_arena)
                        : subject_new(gate->batch[gate->hope].graph, UNTESTED, gate->predicate,
                                      gate->round_arena);
    return gate->subject;
}

static int doubtful_count(const Graph *graph) {
    int count = 0;
    for (int i = 0; i < graph->node_count; i++)
        count += graph->nodes[i].doubtful;
    return count;
}

static bool improves(const Graph *graph, const Graph *present) {
    if (!graph || graph_op_count(graph) == 0 || doubtful_count(graph) > doubtful_count(present) ||
        order_compare(graph, present) >= 0)
        return false;
    Arena *scratch = arena_new();
    bool accepted = evaluation_accepts(evaluation_new(graph, scratch));
    arena_free(scratch);
    return accepted;
}

static uint64_t change_key(const Change *change, const Graph *graph) {
    const char *name = change->name ? change->name : "";
    uint64_t fields[] = {(uintptr_t)change->apply, (uint64_t)change->index, (uint64_t)change->value,
                         change->fingerprint, (uint64_t)graph_op_count(graph)};
    return XXH3_64bits_withSeed(fields, sizeof fields, XXH3_64bits(name, strlen(name)));
}

static uint64_t shapes_key(const Graph *graph) {
    uint64_t key = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        const Shape *shape = &node->layout.shape;
        key = XXH3_64bits_withSeed(node->name, strlen(node->name), key);
        key = XXH3_64bits_withSeed(shape->dims, sizeof(int64_t) * (size_t)shape->rank, key);
    }
    return key;
}

// Takes the candidate's arena over either way.
static bool admit(Gate *gate, Candidate candidate) {
    if (!g_hash_table_add(gate->tried_graphs, GSIZE_TO_POINTER(graph_hash(candidate.graph)))) {
        arena_free(candidate.arena);
        return false;
    }
    gate->batch[gate->count++] = candidate;
    gate->bytes += candidate.graph->set_size;
    return true;
}

bool gate_offer(Gate *gate, Change change) {
    const Graph *present = gate->subject->graph;
    uint64_t key = change_key(&change, present);
    if (gate_room(gate) <= 0 || g_hash_table_contains(gate->lost_changes, GSIZE_TO_POINTER(key)))
        return false;
    Arena *arena = arena_new();
    const Graph *graph = change.apply(gate->subject, &change, arena);
    if (graph && change.known_by_shapes)
        key = shapes_key(graph);
    if (g_hash_table_contains(gate->lost_changes, GSIZE_TO_POINTER(key)) ||
        !improves(graph, present)) {
        arena_free(arena);
        return false;
    }
    bool admitted = admit(gate, (Candidate){graph, arena, change, key});
    if (gate->bytes > BATCH_BYTES && gate->bytes > 2 * present->set_size)
        gate_close(gate);
    return admitted;
}

static void admit_combination(Gate *gate, const Graph *graph) {
    Arena *arena = arena_new();
    admit(gate, (Candidate){.graph = graph_clone(graph, arena), .arena = arena});
}

// Lest one of them spoil the rest, the first 2, 4, 8, ... are tried as well as all of them.
static void combine(Gate *gate, const Candidate *wins, int count, int most) {
    const Graph *graph = wins[0].graph, *admitted = graph;
    Arena *arena = NULL;
    for (int i = 1, applied = 1; i < count; i++) {
        const Change *change = &wins[i].change;
        if (!change->apply || change->stands_alone)
            continue;
        Arena *scratch = arena_new();
        Subject *subject = subject_new(graph, UNTESTED, gate->predicate, scratch);
        const Graph *changed = change->apply(subject, change, scratch);
        if (improves(changed, graph)) {
            if (applied > 1 && (applied & (applied - 1)) == 0 && gate->count + 1 < most)
                admit_combination(gate, graph);
            Arena *previous = arena;
            arena = arena_new();
            graph = graph_clone(changed, arena);
            arena_free(previous);
            applied++;
        }
        arena_free(scratch);
    }
    if (graph != admitted)
        admit_combination(gate, graph);
    arena_free(arena);
}

// Simplest first, and in the order of the batch among equals.
static int sort_wins(const Gate *gate, const Outcome *outcomes, Candidate *wins, Outcome *first) {
    int count = 0;
    for (int i = 0; i < gate->count; i++) {
        if (!outcomes[i].fails)
            continue;
        int place = count++;
        for (; place > 0 && order_compare(gate->batch[i].graph, wins[place - 1].graph) < 0; place--)
            wins[place] = wins[place - 1];
        wins[place] = gate->batch[i];
        if (place == 0)
            *first = outcomes[i];
    }
    return count;
}

static RoundEnd settle(Gate *gate, const Outcome *outcomes) {
    Arena *arena = gate->round_arena;
    int tested = gate->count;
    // If the hope was false, the changes that were made to it are not to blame.
    bool fair = gate->hope < 0 || outcomes[gate->hope].fails;
    for (int i = 0; i < tested && fair; i++)
        if (!outcomes[i].fails && gate->batch[i].change.apply)
            g_hash_table_add(gate->lost_changes, GSIZE_TO_POINTER(gate->batch[i].key));

    Candidate *wins = ARENA_ARRAY(arena, Candidate, tested);
    int win_count = sort_wins(gate, outcomes, wins, &gate->outcome);
    Candidate *old = arena_copy(arena, gate->batch, sizeof(Candidate) * (size_t)tested);
    gate->count = 0;
    gate->bytes = 0;
    if (win_count > 0) {
        Arena *previous = gate->best_arena;
        gate->best_arena = arena_new();
        gate->best = graph_clone(wins[0].graph, gate->best_arena);
        combine(gate, wins, win_count, tested / 2);
        arena_free(previous);
    }
    for (int i = 0; i < tested; i++)
        arena_free(old[i].arena);
    return win_count > 0 ? ROUND_WON : ROUND_LOST;
}

RoundEnd gate_test(Gate *gate) {
    if (gate->count == 0)
        return ROUND_EMPTY;
    const Graph **graphs = ARENA_ARRAY(gate->round_arena, const Graph *, gate->count);
    Outcome *outcomes = ARENA_ARRAY(gate->round_arena, Outcome, gate->count);
    for (int i = 0; i < gate->count; i++)
        graphs[i] = gate->batch[i].graph;
    if (!gate->predicate->test(gate->predicate->context, graphs, gate->count, outcomes))
        return ROUND_STOPPED;
    return settle(gate, outcomes);
}
