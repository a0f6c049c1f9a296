#include "reducer/sizes.h"

#include <stdlib.h>
#include <string.h>

enum {
    NODES_PER_SEARCH = 20000, // lowered, in all the trials of one call
    MOST_FOR_SUBSETS = 6,     // of equal slots
    LARGEST_ARGUMENT = 1 << 30,
};

typedef struct {
    const Slots *slots;
    int64_t *sizes, *trial;
    const int64_t *floors;
    int *equals;
    Arena *arena, *scratch;
    int nodes_left;
} Search;

static void add_slot(Slots *slots, int node, int param, int item, int64_t value) {
    // -1 means "whatever fits", or the last.
    if (value == 0 || value == -1 || value < -LARGEST_ARGUMENT || value > LARGEST_ARGUMENT ||
        (param == DIMENSION && value == 1))
        return;
    *ARENA_PUSH(slots->arena, slots->slots, slots->count) =
        (Slot){slots->graph->nodes[node].name, node, param, item, llabs(value)};
}

static void add_arguments(Slots *slots, int index) {
    const Node *node = &slots->graph->nodes[index];
    for (int i = 0; i < node->call.op->param_count; i++) {
        const Param *param = &node->call.op->params[i];
        const Arg *arg = &node->call.args[i];
        bool is_size = param->kind == PARAM_INT || param->kind == PARAM_INTS ||
                       (param->kind == PARAM_NUMBER && node_operand_count(node) == 0);
        if (!is_size || arg->from_input ||
            (param->has_default && arg_equal(arg, &param->default_value)))
            continue;
        if (arg->kind == ARG_INT)
            add_slot(slots, index, i, 0, arg->integer);
        for (int item = 0; arg->kind == ARG_INTS && item < arg->count; item++)
            add_slot(slots, index, i, item, arg->items[item]);
    }
}

Slots slots_of(const Graph *graph, Arena *arena) {
    Slots slots = {.graph = graph, .arena = arena};
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (!node_is_input(node))
            add_arguments(&slots, i);
        for (int dim = 0; node_is_tensor_input(node) && dim < node->layout.shape.rank; dim++)
            add_slot(&slots, i, DIMENSION, dim, node->layout.shape.dims[dim]);
    }
    return slots;
}

int64_t *slots_sizes(const Slots *slots) {
    int64_t *sizes = ARENA_ARRAY(slots->arena, int64_t, slots->count);
    for (int i = 0; i < slots->count; i++)
        sizes[i] = slots->slots[i].size;
    return sizes;
}

static void set_dimension(Input *input, const Slot *slot, int rank, int64_t size) {
    Shape shape = input->layout.shape;
    if (input->is_scalar || shape.rank != rank || shape.dims[slot->item] != slot->size)
        return;
    shape.dims[slot->item] = size;
    input->layout = layout_resize(&input->layout, &shape);
}

static void set_argument(Arg *arg, const Slot *slot, int64_t size, Arena *arena) {
    if (arg->kind == ARG_INT && llabs(arg->integer) == slot->size)
        arg->integer = arg->integer < 0 ? -size : size;
    if (arg->kind == ARG_INTS && slot->item < arg->count &&
        llabs(arg->items[slot->item]) == slot->size) {
        int64_t *items = arena_copy(arena, arg->items, sizeof(int64_t) * (size_t)arg->count);
        items[slot->item] = items[slot->item] < 0 ? -size : size;
        arg->items = items;
    }
}

void slots_apply(const Slots *slots, const int64_t *sizes, Revision *revision) {
    Graph *graph = &revision->graph;
    for (int i = 0; i < slots->count; i++) {
        const Slot *slot = &slots->slots[i];
        int node = sizes[i] == slot->size ? NO_NODE : node_named(graph, slot->name);
        if (node == NO_NODE || node_is_input(&graph->nodes[node]) != (slot->param == DIMENSION))
            continue;
        if (slot->param != DIMENSION) {
            set_argument(&graph->nodes[node].call.args[slot->param], slot, sizes[i], graph->arena);
            continue;
        }
        int rank = slots->graph->nodes[slot->node].layout.shape.rank;
        set_dimension(&graph->nodes[node].input, slot, rank, sizes[i]);
        // What did not vary between the calls still must not.
        for (int call = 0; call < graph->earlier_call_count; call++)
            for (int k = 0; k < graph->earlier_calls[call].count; k++)
                if (graph->earlier_calls[call].overrides[k].node == node)
                    set_dimension(&graph->earlier_calls[call].overrides[k].input, slot, rank,
                                  sizes[i]);
    }
}

static bool trial_is_sound(Search *search) {
    const Slots *slots = search->slots;
    if (search->nodes_left <= 0)
        return false;
    search->nodes_left -= slots->graph->node_count;
    arena_reset(search->scratch);
    Revision *revision = revision_new(slots->graph, search->scratch);
    slots_apply(slots, search->trial, revision);
    return revision_is_sound(revision, search->scratch);
}

static void start_trial(Search *search) {
    memcpy(search->trial, search->sizes, sizeof(int64_t) * (size_t)search->slots->count);
}

static bool accept_trial(Search *search) {
    for (int i = 0; i < search->slots->count; i++)
        if (search->trial[i] < search->sizes[i] && search->trial[i] < search->floors[i])
            return false;
    if (!trial_is_sound(search))
        return false;
    memcpy(search->sizes, search->trial, sizeof(int64_t) * (size_t)search->slots->count);
    return true;
}

// `chosen` has a bit for each of the equal slots; those past the last bit go by that one.
static void set_group(Search *search, int slot, int equal_count, unsigned chosen, int64_t size) {
    start_trial(search);
    search->trial[slot] = size;
    for (int i = 0; i < equal_count; i++)
        if (chosen >> (i < MOST_FOR_SUBSETS ? i : MOST_FOR_SUBSETS - 1) & 1)
            search->trial[search->equals[i]] = size;
}

// A size of 1 broadcasts, so it is valid even for a dimension that is tied to others. To go down
// alone would make another program of it.
static bool group_is_free(Search *search, int slot, int equal_count, unsigned chosen) {
    int64_t size = search->sizes[slot];
    set_group(search, slot, equal_count, chosen, size > 2 ? size - 1 : 2 * size);
    if (trial_is_sound(search))
        return true;
    set_group(search, slot, equal_count, chosen, size > 2 ? 2 * size : size + 1);
    return trial_is_sound(search);
}

static bool lower_with_equals(Search *search, int slot, int64_t size, int *equal_count) {
    const Slots *slots = search->slots;
    int count = 0;
    bool has_equals = false;
    for (int i = 0; i < slots->count; i++) {
        bool equal = i != slot && search->sizes[i] == search->sizes[slot];
        has_equals = has_equals || equal;
        if (equal && search->floors[i] <= size)
            search->equals[count++] = i;
    }
    *equal_count = count;
    int bits = count < MOST_FOR_SUBSETS ? count : MOST_FOR_SUBSETS;
    bool may_broadcast = size == 1 && has_equals && slots->slots[slot].param == DIMENSION;
    for (int taken = 0; taken <= bits; taken++) {
        for (unsigned chosen = 0; chosen < 1U << bits; chosen++) {
            if (__builtin_popcount(chosen) != taken ||
                (count > bits && taken > 1 && taken < bits - 1))
                continue;
            if (may_broadcast && !group_is_free(search, slot, count, chosen))
                continue;
            set_group(search, slot, count, chosen, size);
            if (accept_trial(search))
                return true;
        }
    }
    return false;
}

// What another size may have to become when `from` becomes `to`, or -1.
static int64_t follower_size(int relation, int64_t other, int64_t from, int64_t to) {
    if (relation == 0)
        return other * to % from == 0 ? other * to / from : -1;
    return relation == 1 ? other - (from - to) : other < from ? to - 1 : -1;
}

// One more slot, or all of its size, in proportion, at a fixed distance, or as an index.
static bool lower_with_follower(Search *search, int slot, int64_t size, int equal_count,
                                unsigned chosen) {
    const Slots *slots = search->slots;
    const int64_t *sizes = search->sizes;
    for (int relation = 0; relation < 3; relation++) {
        for (int other = 0; other < slots->count; other++) {
            int64_t target = follower_size(relation, sizes[other], sizes[slot], size);
            if (sizes[other] == sizes[slot] || target >= sizes[other] ||
                target < search->floors[other] ||
                (relation == 2 && slots->slots[other].param == DIMENSION))
                continue;
            set_group(search, slot, equal_count, chosen, size);
            search->trial[other] = target;
            if (accept_trial(search))
                return true;
            int more = 0;
            for (int i = other + 1; i < slots->count; i++) {
                if (sizes[i] == sizes[other]) {
                    search->trial[i] = target;
                    more++;
                }
            }
            if (more > 0 && accept_trial(search))
                return true;
        }
    }
    return false;
}

static bool lower(Search *search, int slot, int64_t size, bool with_followers) {
    int equal_count = 0;
    if (size >= search->sizes[slot] || size < search->floors[slot])
        return false;
    if (lower_with_equals(search, slot, size, &equal_count))
        return true;
    return with_followers &&
           ((equal_count > 0 && lower_with_follower(search, slot, size, equal_count, ~0U)) ||
            ((size > 1 || equal_count == 0) && lower_with_follower(search, slot, size, 0, 0)));
}

static Search search_start(const Slots *slots, int64_t *sizes, const int64_t *floors) {
    Arena *arena = arena_new();
    return (Search){.slots = slots,
                    .sizes = sizes,
                    .trial = ARENA_ARRAY(arena, int64_t, slots->count),
                    .floors = floors,
                    .equals = ARENA_ARRAY(arena, int, slots->count),
                    .arena = arena,
                    .scratch = arena_new(),
                    .nodes_left = NODES_PER_SEARCH};
}

static void search_end(Search *search) {
    arena_free(search->scratch);
    arena_free(search->arena);
}

bool slots_lower(const Slots *slots, int64_t *sizes, const int64_t *floors, int slot,
                 int64_t size) {
    Search search = search_start(slots, sizes, floors);
    search.nodes_left /= 8;
    bool lowered = lower(&search, slot, size, true);
    search_end(&search);
    return lowered;
}

static bool lower_far(Search *search, int slot, bool with_followers) {
    int64_t size = search->sizes[slot], least = search->floors[slot];
    int64_t factor = 2;
    while (factor < 32 && size % factor != 0)
        factor++;
    const int64_t targets[] = {least,     least + 1,     least + 2,
                               least + 3, size / factor, size - size / 4};
    for (int i = 0; i < COUNT_OF(targets); i++)
        if ((i < 4 || targets[i] > least + 3) && lower(search, slot, targets[i], with_followers))
            return true;
    return false;
}

void slots_descend(const Slots *slots, int64_t *sizes, const int64_t *floors, bool with_arguments) {
    Search search = search_start(slots, sizes, floors);
    // Followers take many trials, so they are left until nothing else moves.
    for (int idle = 0; idle < 2;) {
        bool moved = false;
        for (int i = 0; i < slots->count; i++)
            if (with_arguments || slots->slots[i].param == DIMENSION)
                moved = lower_far(&search, i, idle > 0) || moved;
        idle = moved ? 0 : idle + 1;
    }
    search_end(&search);
}
