// Draws input sets. What suits a graph is read off the graph itself: the range of its own values,
// which the generator has steered, the constants in its steps, and how far a NaN would spread.
#include "gen/gen.h"
#include "gen/values/sharp.h"
#include "gen/values/specials.h"
#include "gen/values/values.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_THRESHOLDS = 64, REDRAWS = 4 };

typedef struct {
    const Node *node;
    Fill fill;
    Range range;
    int64_t crossed; // positions that values_crossed has been through
} Buffer;

typedef struct {
    Random *random;
    int buffer_count;
    Buffer *buffers; // those that are not empty
    int threshold_count;
    double thresholds[MAX_THRESHOLDS];
} Plan;

// What the inputs of one set have in common.
typedef enum { MOOD_CALM, MOOD_ONE_WILD, MOOD_WILD, MOOD_ALIKE, MOOD_CROSSED } Mood;

static void add_threshold(Plan *plan, double value) {
    bool known = !isfinite(value);
    for (int i = 0; i < plan->threshold_count; i++)
        known |= plan->thresholds[i] == value;
    if (!known && plan->threshold_count < MAX_THRESHOLDS)
        plan->thresholds[plan->threshold_count++] = value;
}

static void collect_thresholds(Plan *plan, const Graph *graph) {
    for (const Step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->kind == STEP_CONSTANT)
            add_threshold(plan, dtype_as_double(step->dtype, step->constant));
    // The numbers of a framework-only op are in no step.
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; node->call.op && i < node->call.op->param_count; i++)
            if (node->call.op->framework_only && node->call.args[i].kind == ARG_FLOAT)
                add_threshold(plan, node->call.args[i].real);
}

// For each step, the most of its elements that one element of a later step depends on.
static double *measure_fan_in(const Graph *graph, Arena *arena) {
    double *fan_in = ARENA_ARRAY(arena, double, graph->step_count);
    for (int i = graph->step_count - 1; i >= 0; i--) {
        const Step *step = &graph->steps[i];
        fan_in[i] = fmax(1, fmin(fan_in[i], (double)step->elements));
        bool folds = step->kind == STEP_REDUCE || step->kind == STEP_SCAN || step->kind == STEP_DOT;
        for (int j = 0; j < MAX_OPERANDS; j++) {
            Ref operand = step->operands[j];
            if (operand == NO_REF)
                continue;
            double width = folds && j < 2 ? (double)step_row_length(&graph->steps[operand]) : 1;
            fan_in[operand] = fmax(fan_in[operand], fan_in[i] * width);
        }
    }
    return fan_in;
}

static bool wanted_positive(const Graph *graph, int input) {
    for (int i = input + 1; i < graph->node_count; i++) {
        const Call *call = &graph->nodes[i].call;
        for (int j = 0; call->op && j < call->op->param_count; j++)
            if (call->args[j].kind == ARG_TENSOR && param_wants_positive(&call->op->params[j]) &&
                graph->nodes[call->args[j].node].storage == input)
                return true;
    }
    return false;
}

static void plan_sets(Plan *plan, const Graph *graph, Arena *arena) {
    collect_thresholds(plan, graph);
    const double *fan_in = measure_fan_in(graph, arena);
    int64_t start = random_below(plan->random, (int64_t)CORE_SPECIAL_COUNT * CORE_SPECIAL_COUNT);
    plan->buffers = ARENA_ARRAY(arena, Buffer, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        int64_t count = node_owns_buffer(node) ? layout_extent(&node->input.layout) : 0;
        if (count == 0)
            continue;
        Buffer *buffer = &plan->buffers[plan->buffer_count++];
        *buffer = (Buffer){.node = node, .crossed = start};
        buffer->fill = (Fill){
            .random = plan->random,
            .dtype = node->dtype,
            .layout = &node->input.layout,
            .cells = arena_alloc_raw(arena, (size_t)count * sizeof(Cell)),
            .count = count,
            .fan_in = 1,
            .thresholds = plan->thresholds,
            .threshold_count = plan->threshold_count,
        };
        for (int j = 0; j < graph->step_count; j++)
            if (graph->steps[j].kind == STEP_INPUT && graph->steps[j].node == i)
                buffer->fill.fan_in = fan_in[j];
        dtype_load_all(node->dtype, node->input.data, count, buffer->fill.cells);
        buffer->range = values_range(&buffer->fill);
        if (buffer->range == RANGE_ANY && wanted_positive(graph, i))
            buffer->range = RANGE_POSITIVE;
    }
}

static Mood draw_mood(Random *random) {
    int share = random_below(random, 100);
    if (share < 22)
        return MOOD_CALM;
    return share < 57   ? MOOD_ONE_WILD
           : share < 74 ? MOOD_WILD
           : share < 86 ? MOOD_ALIKE
                        : MOOD_CROSSED;
}

// Copies the values of an earlier buffer of this set, so that differences cancel and ties occur.
static bool echo_earlier(const Plan *plan, int index) {
    const Fill *fill = &plan->buffers[index].fill;
    const Fill *earlier = &plan->buffers[random_below(plan->random, index)].fill;
    if (earlier == fill || earlier->dtype != fill->dtype || earlier->count < fill->count)
        return false;
    memcpy(fill->cells, earlier->cells, (size_t)fill->count * sizeof(Cell));
    values_echo(fill);
    return true;
}

// Gives whether the values are to be moved into the buffer's range.
static bool fill_buffer(Plan *plan, int index, Mood mood, bool chosen, uint64_t shared_seed) {
    Buffer *buffer = &plan->buffers[index];
    Fill fill = buffer->fill;
    Random *random = plan->random;
    // Dense special values would leave nothing but NaN after a long sum.
    if (mood == MOOD_CROSSED && random_chance(random, 0.1 + 2 / fill.fan_in)) {
        values_crossed(&fill, index, buffer->crossed);
        buffer->crossed += fill.count;
        return false;
    }
    if (mood == MOOD_ALIKE) {
        // The same strategy at the same scale, which products need in order to overflow.
        Random shared = {shared_seed};
        fill.random = &shared;
        if (random_chance(&shared, 0.5))
            values_calm(&fill);
        else
            values_wild(&fill);
        for (int64_t i = fill.count - 1; i > 0; i--) {
            Cell *other = &fill.cells[random_below(random, i + 1)], kept = fill.cells[i];
            fill.cells[i] = *other;
            *other = kept;
        }
    } else if (mood != MOOD_CALM && (chosen || (mood == MOOD_WILD && random_chance(random, 0.6)))) {
        values_wild(&fill);
    } else if (!random_chance(random, 0.08) || !echo_earlier(plan, index)) {
        values_calm(&fill);
    }
    return true;
}

static void draw_set(Plan *plan, char *set) {
    Random *random = plan->random;
    Mood mood = draw_mood(random);
    int chosen = random_below(random, plan->buffer_count);
    bool strays = random_chance(random, 0.4);
    uint64_t shared_seed = random_bits(random);
    for (int i = 0; i < plan->buffer_count; i++) {
        const Buffer *buffer = &plan->buffers[i];
        const Fill *fill = &buffer->fill;
        if (!values_indices(fill, &buffer->node->domain) &&
            fill_buffer(plan, i, mood, i == chosen, shared_seed) && !(strays && i == chosen))
            values_keep_range(fill, buffer->range);
        values_keep_domain(fill, &buffer->node->domain);
        dtype_store_all(fill->dtype, set + buffer->node->set_offset, fill->count, fill->cells);
    }
}

// Adds a set to an open-addressed table of hashes that is never full. False if it was there.
static bool remember(uint64_t *table, size_t slots, const void *set, size_t size) {
    uint64_t hash = XXH3_64bits(set, size) | 1;
    size_t slot = (hash >> 1) % slots;
    while (table[slot] != 0 && table[slot] != hash)
        slot = (slot + 1) % slots;
    bool is_new = table[slot] == 0;
    table[slot] = hash;
    return is_new;
}

void gen_input_sets(const Graph *graph, Random *random, int count, void *sets) {
    size_t size = graph->set_size;
    if (count <= 0 || size == 0)
        return;
    memset(sets, 0, size * (size_t)count);
    graph_pack_inputs(graph, sets);
    Arena *arena = arena_new();
    Plan plan = {.random = random};
    plan_sets(&plan, graph, arena);
    size_t slots = 2 * (size_t)count;
    uint64_t *seen = ARENA_ARRAY(arena, uint64_t, slots);
    remember(seen, slots, sets, size);
    int sharp_count = graph_has_long_sums(graph) ? sharp_set_count(graph) : 0;
    for (int i = 1; i < count; i++) {
        char *set = (char *)sets + (size_t)i * size;
        int draws = 0;
        do {
            if (sharp_count && random_chance(random, 0.1))
                sharp_set_fill(graph, random_below(random, sharp_count), random_bits(random), set,
                               arena);
            else
                draw_set(&plan, set);
        } while (!remember(seen, slots, set, size) && ++draws < REDRAWS);
    }
    arena_free(arena);
}
