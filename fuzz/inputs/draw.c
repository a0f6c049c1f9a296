#include "fuzz/inputs/draw.h"

#include "gen/values/values.h"
#include "ir/eval/evaluate.h"

#include <math.h>

// One input's values while they are changed. They are doubles whatever its dtype.
typedef struct {
    const Node *node;
    const InputRange *range;
    Arena *arena;
    Cell *cells;
    int64_t count;
} Draft;

static double clamp(const InputRange *range, double value) {
    return fmin(fmax(value, range->low), range->high);
}

static Draft draft_open(const InputDrawer *drawer, int index, const void *set) {
    const InputRange *range = &drawer->ranges->items[index];
    const Node *node = &drawer->graph->nodes[range->node];
    Draft draft = {node, range, arena_new(), .count = layout_extent(&node->layout)};
    draft.cells = arena_alloc_raw(draft.arena, sizeof(Cell) * (size_t)draft.count);
    dtype_load_all(node->dtype, (const char *)set + node->set_offset, draft.count, draft.cells);
    for (int64_t i = 0; i < draft.count; i++)
        draft.cells[i].f = dtype_as_double(node->dtype, draft.cells[i]);
    return draft;
}

static void draft_store(const InputDrawer *drawer, Draft *draft, void *set) {
    const Node *node = draft->node;
    for (Cell *cell = draft->cells; cell < draft->cells + draft->count; cell++) {
        cell->f = clamp(draft->range, dtype_is_float(node->dtype) ? cell->f : round(cell->f));
        *cell = dtype_convert(DTYPE_F64, node->dtype, *cell);
    }
    Fill fill = {drawer->random, node->dtype, &node->layout, draft->cells, draft->count};
    values_keep_domain(&fill, &node->domain);
    dtype_store_all(node->dtype, (char *)set + node->set_offset, draft->count, draft->cells);
    arena_free(draft->arena);
}

typedef struct {
    Random *random;
    double low, high;
    double shared; // from 0 to 1, and the same for every element
} Span;

// Their difference may overflow.
static double within(const Span *span, double share) {
    return span->low * (1 - share) + span->high * share;
}

static double uniform(const Span *span) { return within(span, random_unit(span->random)); }

static double normal(const Span *span) {
    return within(span, fmin(fmax(0.5 + random_normal(span->random) / 8, 0), 1));
}

static double ends(const Span *span) {
    return random_chance(span->random, span->shared) ? span->low : span->high;
}

// These two leave a norm nothing but rounding.
static double constant(const Span *span) { return within(span, span->shared); }

static double nearly_constant(const Span *span) {
    return constant(span) * (1 - 1e-4 * random_unit(span->random));
}

static double spikes(const Span *span) {
    return random_chance(span->random, pow(span->shared, 8) + 1e-3)
               ? ends(span)
               : fmin(fmax(random_normal(span->random), span->low), span->high);
}

static double every_scale(const Span *span) {
    return ldexp(uniform(span), -random_below(span->random, 30));
}

static double ties(const Span *span) { return within(span, random_below(span->random, 4) / 3.0); }

void inputs_draw(const InputDrawer *drawer, double peak, void *set) {
    static double (*const ARRANGEMENTS[])(const Span *) = {
        uniform,  uniform,         uniform, normal,      ends,
        constant, nearly_constant, spikes,  every_scale, ties};
    for (int index = 0; index < drawer->ranges->count; index++) {
        Draft draft = draft_open(drawer, index, set);
        double reach = dtype_is_float(draft.node->dtype) ? peak : HUGE_VAL;
        Span span = {drawer->random, clamp(draft.range, -reach), clamp(draft.range, reach),
                     random_unit(drawer->random)};
        int arrangement = random_below(drawer->random, COUNT_OF(ARRANGEMENTS));
        for (int64_t i = 0; i < draft.count; i++)
            draft.cells[i].f = ARRANGEMENTS[arrangement](&span);
        draft_store(drawer, &draft, set);
    }
}

void inputs_scale(const InputDrawer *drawer, const void *source, double factor, void *set) {
    for (int index = 0; index < drawer->ranges->count; index++) {
        Draft draft = draft_open(drawer, index, source);
        for (int64_t i = 0; dtype_is_float(draft.node->dtype) && i < draft.count; i++)
            draft.cells[i].f *= factor;
        draft_store(drawer, &draft, set);
    }
}

void inputs_nudge(const InputDrawer *drawer, const void *source, void *set) {
    Random *random = drawer->random;
    double peak = inputs_peak(drawer, source);
    for (int index = 0; index < drawer->ranges->count; index++) {
        Draft draft = draft_open(drawer, index, source);
        double reach = dtype_is_float(draft.node->dtype) ? ldexp(peak, -random_below(random, 20))
                                                         : draft.range->high - draft.range->low;
        for (int moves = 1 + random_below(random, draft.count / 8 + 1); moves > 0; moves--)
            draft.cells[random_below(random, draft.count)].f +=
                reach * (2 * random_unit(random) - 1);
        draft_store(drawer, &draft, set);
    }
}

// Of one element, or of its whole row, as a mask has it.
static void overwrite_some(const Node *node, Cell value, Random *random, void *set) {
    const Shape *shape = &node->layout.shape;
    int64_t length = shape->rank && random_chance(random, 0.5) ? shape->dims[shape->rank - 1] : 1;
    int64_t first = random_below(random, shape_elements(shape) / length) * length;
    for (int64_t i = first; i < first + length; i++)
        dtype_store(node->dtype, (char *)set + node->set_offset, layout_position(&node->layout, i),
                    value);
}

void inputs_add_special(const InputDrawer *drawer, void *set) {
    static const double SPECIAL[] = {(double)NAN, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
    Random *random = drawer->random;
    const InputRange *range = &drawer->ranges->items[random_below(random, drawer->ranges->count)];
    const Node *node = &drawer->graph->nodes[range->node];
    double largest = DTYPES[node->dtype].largest, sentinel = node->domain.sentinel;
    if (shape_elements(&node->layout.shape) == 0)
        return;
    if (dtype_is_float(node->dtype) && range->low == -largest && range->high == largest)
        overwrite_some(node, (Cell){.f = SPECIAL[random_below(random, COUNT_OF(SPECIAL))]}, random,
                       set);
    else if (node->domain.has_sentinel && clamp(range, sentinel) == sentinel)
        overwrite_some(node, (Cell){.i = (int64_t)sentinel}, random, set);
}

double inputs_peak(const InputDrawer *drawer, const void *set) {
    double peak = 0;
    for (int index = 0; index < drawer->ranges->count; index++) {
        Draft draft = draft_open(drawer, index, set);
        for (int64_t i = 0; dtype_is_float(draft.node->dtype) && i < draft.count; i++)
            peak = isfinite(draft.cells[i].f) ? fmax(peak, fabs(draft.cells[i].f)) : SPECIAL_PEAK;
        arena_free(draft.arena);
    }
    return peak;
}
