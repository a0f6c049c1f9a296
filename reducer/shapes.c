// Chooses sizes to try, and slices the inputs to fit them.
#include "reducer/shapes.h"

#include "reducer/order.h"
#include "reducer/passes.h"
#include "reducer/sizes.h"

#include <string.h>

enum { MOST_SLOTS_TRIED = 8 };

typedef struct {
    Slots slots;
    const int64_t *sizes;
    const int32_t **picks; // for each dimension that shrinks, the indices that stay
} Resize;

// How unusual each slice of a dimension is. Dimensions that shrink alike are taken to be tied, so
// they add up and keep the same indices.
static int64_t *score_slices(Subject *subject, const Resize *resize, int slot, Arena *arena) {
    const Slot *slots = resize->slots.slots;
    int64_t length = slots[slot].size;
    int64_t *scores = ARENA_ARRAY(arena, int64_t, length);
    for (int i = 0; i < resize->slots.count; i++) {
        if (slots[i].param != DIMENSION || slots[i].size != length ||
            resize->sizes[i] != resize->sizes[slot] ||
            (i != slot && slots[i].node == slots[slot].node))
            continue;
        const Node *node = &subject->graph->nodes[slots[i].node];
        const Cell *values = subject_evaluate(subject, node->step);
        int64_t stride = layout_contiguous(&node->layout.shape).strides[slots[i].item];
        int64_t count = shape_elements(&node->layout.shape);
        for (int64_t k = 0; k < count; k++)
            scores[k / stride % length] += order_value_cost(node->dtype, values[k], false);
    }
    return scores;
}

static const int32_t *pick_odd_slices(Subject *subject, const Resize *resize, int slot) {
    Arena *scratch = arena_new();
    int64_t length = resize->slots.slots[slot].size, count = resize->sizes[slot];
    int64_t *scores = score_slices(subject, resize, slot, scratch);
    // The greatest score that at least `count` slices reach.
    int64_t threshold = 0, above = 0;
    for (int64_t bit = INT64_C(1) << 62; bit > 0; bit >>= 1) {
        int64_t reached = 0;
        for (int64_t i = 0; i < length; i++)
            reached += scores[i] >= (threshold | bit);
        threshold |= reached >= count ? bit : 0;
    }
    for (int64_t i = 0; i < length; i++)
        above += scores[i] > threshold;
    int32_t *picks = ARENA_ARRAY(subject->arena, int32_t, count);
    for (int64_t i = 0, taken = 0, ties = count - above; i < length; i++)
        if (scores[i] > threshold || (scores[i] == threshold && ties-- > 0))
            picks[taken++] = (int32_t)i;
    arena_free(scratch);
    return picks;
}

static const int32_t *pick_run(int64_t start, int64_t count, Arena *arena) {
    int32_t *picks = ARENA_ARRAY(arena, int32_t, count);
    for (int64_t i = 0; i < count; i++)
        picks[i] = (int32_t)(start + i);
    return picks;
}

static const int32_t *pick_window(Subject *subject, const Slot *slot, int64_t count) {
    const Shape *shape = &subject->graph->nodes[slot->node].layout.shape;
    int64_t focus = shape_elements(shape) > 0 ? subject_focus(subject, slot->node) : 0;
    int64_t start = focus / layout_contiguous(shape).strides[slot->item] % slot->size - count / 2;
    start = start < 0 ? 0 : start + count > slot->size ? slot->size - count : start;
    return pick_run(start, count, subject->arena);
}

static void slice_input(const Resize *resize, const Node *old, Input *input, Arena *arena) {
    const Shape *shape = &input->layout.shape;
    const int32_t *picks[MAX_RANK] = {0};
    for (int i = 0; i < resize->slots.count; i++) {
        const Slot *slot = &resize->slots.slots[i];
        if (slot->param == DIMENSION && strcmp(slot->name, old->name) == 0 &&
            slot->item < shape->rank &&
            shape->dims[slot->item] != old->layout.shape.dims[slot->item])
            picks[slot->item] = resize->picks[i];
    }
    Arena *scratch = arena_new();
    int64_t count = shape_elements(shape);
    int32_t *positions = ARENA_ARRAY(scratch, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = old->layout.offset, rest = i;
        for (int dim = shape->rank - 1; dim >= 0; dim--) {
            int64_t index = rest % shape->dims[dim];
            position += (picks[dim] ? picks[dim][index] : index) * old->layout.strides[dim];
            rest /= shape->dims[dim];
        }
        positions[i] = (int32_t)position;
    }
    input_set_elements(input, elements_at(old->dtype, old->input.data, positions, count, scratch),
                       arena);
    arena_free(scratch);
}

static Graph *resize_graph(const Graph *graph, const Resize *resize, Arena *arena) {
    Revision *revision = revision_new(graph, arena);
    slots_apply(&resize->slots, resize->sizes, revision);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *old = &graph->nodes[i];
        Input *input = &revision->graph.nodes[i].input;
        if (node_owns_buffer(old) && !shape_equal(&old->layout.shape, &input->layout.shape))
            slice_input(resize, old, input, arena);
    }
    return revision_build(revision);
}

static Graph *apply_resize(Subject *subject, const Change *change, Arena *arena) {
    return resize_graph(subject->graph, change->data, arena);
}

typedef struct {
    Gate *gate;
    Subject *subject;
    Slots slots;
    bool by_oddity; // otherwise the slices around the failing element stay
} Resizer;

static Resizer resizer_start(Gate *gate, Subject *subject) {
    return (Resizer){gate, subject, slots_of(subject->graph, subject->arena)};
}

static void offer_sizes(const Resizer *resizer, const int64_t *sizes) {
    const Slots *slots = &resizer->slots;
    Subject *subject = resizer->subject;
    Resize *resize = ARENA_ARRAY(subject->arena, Resize, 1);
    *resize = (Resize){*slots, sizes, ARENA_ARRAY(subject->arena, const int32_t *, slots->count)};
    for (int i = 0; i < slots->count; i++)
        if (slots->slots[i].param == DIMENSION && sizes[i] != slots->slots[i].size)
            resize->picks[i] = resizer->by_oddity
                                   ? pick_odd_slices(subject, resize, i)
                                   : pick_window(subject, &slots->slots[i], sizes[i]);
    gate_offer(resizer->gate,
               (Change){.apply = apply_resize, .data = resize, .known_by_shapes = true});
}

static int64_t *floors_at(const Slots *slots, int64_t least) {
    int64_t *floors = slots_sizes(slots);
    for (int i = 0; i < slots->count; i++)
        floors[i] = slots->slots[i].param == DIMENSION ? least : least - 1;
    return floors;
}

static const int64_t *offer_descent(const Resizer *resizer, const int64_t *floors,
                                    bool with_arguments) {
    int64_t *sizes = slots_sizes(&resizer->slots);
    if (gate_room(resizer->gate) > 0) {
        slots_descend(&resizer->slots, sizes, floors, with_arguments);
        offer_sizes(resizer, sizes);
    }
    return sizes;
}

// The longest dimension that is not done, the innermost among equals; or -1.
static int longest(const Slots *slots, const bool *done) {
    int best = -1;
    for (int i = 0; i < slots->count; i++)
        if (!done[i] && slots->slots[i].param == DIMENSION &&
            (best < 0 || slots->slots[i].size >= slots->slots[best].size))
            best = i;
    return best;
}

// For each dimension in turn: it has `size` (0: what it has now), and the others `least`.
static void offer_one_long(const Resizer *resizer, int64_t size, int64_t least, int most_tried) {
    const Slots *slots = &resizer->slots;
    bool *done = ARENA_ARRAY(slots->arena, bool, slots->count);
    for (int tried = 0, slot = longest(slots, done); slot >= 0 && tried < most_tried;
         tried++, slot = longest(slots, done)) {
        int64_t *floors = floors_at(slots, least);
        floors[slot] = size ? size : slots->slots[slot].size;
        if (floors[slot] > slots->slots[slot].size || floors[slot] <= least)
            return;
        const int64_t *sizes = offer_descent(resizer, floors, false);
        for (int i = 0; i < slots->count; i++)
            done[i] = done[i] ||
                      (slots->slots[i].size == slots->slots[slot].size && sizes[i] == sizes[slot]);
    }
}

static void offer_leaps(const Resizer *resizer) {
    offer_descent(resizer, floors_at(&resizer->slots, 1), true);
    offer_descent(resizer, floors_at(&resizer->slots, 1), false);
    offer_descent(resizer, floors_at(&resizer->slots, 2), false);
    offer_descent(resizer, floors_at(&resizer->slots, 3), false);
    offer_one_long(resizer, 2, 1, 2);
    offer_one_long(resizer, 0, 1, 4);
    // One vector, and one with a tail, for the common widths.
    static const int64_t WIDTHS[] = {8, 16, 17};
    for (int i = 0; i < COUNT_OF(WIDTHS); i++)
        offer_one_long(resizer, WIDTHS[i], 1, 1);
    offer_one_long(resizer, 0, 2, 2);
}

void pass_leap_to_small_shapes(Gate *gate, Subject *subject) {
    Resizer resizer = resizer_start(gate, subject);
    offer_leaps(&resizer);
}

// Marks the slots that went along, since lowering them would give the same graph.
static void offer_step(const Resizer *resizer, int slot, int64_t size, bool *done) {
    const Slots *slots = &resizer->slots;
    int64_t *sizes = slots_sizes(slots);
    if (gate_room(resizer->gate) == 0 ||
        !slots_lower(slots, sizes, floors_at(slots, 1), slot, size))
        return;
    offer_sizes(resizer, sizes);
    for (int i = 0; i < slots->count; i++)
        done[i] = done[i] || (sizes[i] == size && slots->slots[i].size == slots->slots[slot].size);
}

// Sizes on both sides of powers of two, sizes with the same tail, and fractions of the present one.
static void offer_steps(const Resizer *resizer, int slot, bool *done) {
    int64_t size = resizer->slots.slots[slot].size;
    int64_t half = 1;
    while (2 * half < size)
        half *= 2;
    const int64_t targets[] = {
        1,
        2,
        size / 2,
        half,
        half + 1,
        4,
        8,
        9,
        16,
        17,
        33,
        8 + size % 8,
        size - size / 4,
        size - (size > 8 ? size / 8 : 1),
    };
    for (int i = 0; i < COUNT_OF(targets); i++)
        offer_step(resizer, slot, targets[i], done);
}

static void offer_all_steps(const Resizer *resizer) {
    const Slots *slots = &resizer->slots;
    bool *done = ARENA_ARRAY(slots->arena, bool, slots->count);
    for (int tried = 0, slot = longest(slots, done); slot >= 0 && tried < MOST_SLOTS_TRIED;
         tried++, slot = longest(slots, done)) {
        offer_steps(resizer, slot, done);
        done[slot] = true;
    }
    for (int i = 0; i < slots->count; i++) {
        int64_t size = slots->slots[i].size;
        if (!done[i] && slots->slots[i].param != DIMENSION && size > 2) {
            offer_step(resizer, i, 2, done);
            offer_step(resizer, i, size / 2, done);
        }
    }
}

void pass_step_sizes_down(Gate *gate, Subject *subject) {
    Resizer resizer = resizer_start(gate, subject);
    offer_all_steps(&resizer);
}

void pass_gather_odd_values(Gate *gate, Subject *subject) {
    Resizer resizer = resizer_start(gate, subject);
    resizer.by_oddity = true;
    offer_leaps(&resizer);
    offer_all_steps(&resizer);
}

Graph *reduce_to_size(const Graph *graph, int64_t size, Random *random, Arena *arena) {
    Slots slots = slots_of(graph, arena);
    int64_t *sizes = slots_sizes(&slots), *floors = slots_sizes(&slots);
    // An argument that follows a dimension, such as a number of groups, may need to go far lower.
    for (int i = 0; i < slots.count; i++)
        floors[i] = slots.slots[i].param == DIMENSION ? size : 1;
    slots_descend(&slots, sizes, floors, false);
    Resize resize = {slots, sizes, ARENA_ARRAY(arena, const int32_t *, slots.count)};
    // One place for all, so that a channel keeps its own weights and statistics.
    double place = random_unit(random);
    for (int i = 0; i < slots.count; i++)
        if (slots.slots[i].param == DIMENSION)
            resize.picks[i] = pick_run((int64_t)(place * (double)(slots.slots[i].size - sizes[i])),
                                       sizes[i], arena);
    return resize_graph(graph, &resize, arena);
}
