#include "gen/values/sharp.h"

#include "gen/values/values.h"
#include "ir/eval/evaluate.h"

#include <math.h>

enum { LONG_SUM = 16, MOST_AXES = 8 };

typedef struct {
    const char *text;
    double (*draw)(Random *random);
    // If set, it gives a few elements of each line along an axis, and `draw` the others.
    double (*draw_few)(Random *random);
} Style;

// All the bits of the significand count, and the magnitudes are alike.
static double noise(Random *random) {
    double centred = 3 * random_unit(random) - 1.5;
    return centred + copysign(0.5, centred);
}
static double power_of_two(Random *random) {
    static const double POWERS[] = {0.5, 1, 2, -0.5, -1, -2};
    return POWERS[random_below(random, COUNT_OF(POWERS))];
}
static double small_integer(Random *random) { return (double)random_between(random, -2, 2); }
// Their sum soon passes what a 16-bit accumulator holds exactly.
static double positive_integer(Random *random) { return (double)random_between(random, 1, 3); }
static double zero(Random *random) {
    (void)random;
    return 0;
}
// Its square is of the size of a usual epsilon.
static double tiny(Random *random) { return 0x1p-10 * noise(random); }
// Its exponential overflows.
static double large(Random *random) { return 64 * noise(random); }
// Beside ordinary values, its exponential is lost in a sum.
static double plateau(Random *random) { return -32 + noise(random); }
// A lane that is padded with 0, and not with -Inf, becomes the maximum.
static double negative(Random *random) { return -24 + noise(random); }
// The mean of squares less the square of the mean cancels.
static double offset(Random *random) { return 4096 + noise(random); }

static const Style NOISE = {"noise", noise}, POWERS = {"powers of two", power_of_two},
                   INTEGERS_ONLY = {"small integers", small_integer},
                   POSITIVE = {"positive integers", positive_integer}, TINY = {"tiny values", tiny},
                   LARGE = {"large values", large}, NEGATIVE = {"negative values", negative},
                   OFFSET = {"a large offset", offset}, SPARSE = {"mostly zeros", zero, noise},
                   PEAKS = {"a few peaks", plateau, noise},
                   SPARSE_POWERS = {"a few powers of two", zero, power_of_two};

static const Style *const FOR_ALL[] = {&INTEGERS_ONLY, &POSITIVE, &TINY, &LARGE, &SPARSE};

// One input has a style of its own along one long dimension. The most telling come first.
static const struct {
    const Style *chosen, *others;
} FOR_ONE[] = {{&SPARSE, &NOISE},  {&PEAKS, &POWERS},         {&NEGATIVE, &POWERS},
               {&OFFSET, &POWERS}, {&SPARSE_POWERS, &POWERS}, {&SPARSE, &TINY},
               {&TINY, &POWERS}};
// In a norm, those after the first show nothing new on a second dimension, and the last three
// nothing at all: they are for a softmax or a product of matrices.
enum { FOR_A_NORM = 4 };

typedef struct {
    int node, dim;
} Axis;

bool graph_has_long_sums(const Graph *graph) {
    for (const Step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        bool folds = step->kind == STEP_REDUCE || step->kind == STEP_SCAN;
        bool sums =
            step->kind == STEP_DOT ||
            (folds && (step->fold == FOLD_SUM || step->fold == FOLD_MEAN || step->fold == FOLD_M2));
        if (sums && dtype_is_float(step->dtype) && !step->fixed && !step->opaque &&
            step_row_length(&graph->steps[step->operands[0]]) >= LONG_SUM)
            return true;
    }
    return false;
}

static bool is_redrawn(const Node *node) {
    return node_owns_buffer(node) && dtype_is_float(node->dtype) &&
           shape_elements(&node->layout.shape) > 0;
}

// Last dimensions come first, as most sums run along one.
static int list_axes(const Graph *graph, Axis axes[MOST_AXES]) {
    int count = 0;
    for (int from_end = 1; from_end <= MAX_RANK; from_end++) {
        for (int i = 0; i < graph->node_count && count < MOST_AXES; i++) {
            const Shape *shape = &graph->nodes[i].layout.shape;
            int dim = shape->rank - from_end;
            if (is_redrawn(&graph->nodes[i]) && dim >= 0 && shape->dims[dim] >= LONG_SUM)
                axes[count++] = (Axis){i, dim};
        }
    }
    return count;
}

static bool has_only_sums(const Graph *graph) {
    for (const Step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->kind == STEP_DOT || (step->kind == STEP_REDUCE && step->fold == FOLD_MAX))
            return false;
    return true;
}

int sharp_set_count(const Graph *graph) {
    Axis axes[MOST_AXES];
    int axis_count = list_axes(graph, axes);
    return COUNT_OF(FOR_ALL) + (axis_count && has_only_sums(graph)
                                    ? axis_count + FOR_A_NORM - 1
                                    : axis_count * COUNT_OF(FOR_ONE));
}

// Kernels go wrong at the ends of a line, and at the edges of their blocks.
static int64_t telling_place(Random *random, int64_t length) {
    int64_t block = (int64_t)8 << random_below(random, 8);
    switch (random_below(random, 5)) {
    case 0:
        return length - 1 - random_below(random, 2);
    case 1:
        return 0;
    case 2:
        return (block * random_between(random, 1, 4) - random_below(random, 2)) % length;
    default:
        return random_below(random, length);
    }
}

static void scatter_few(const Fill *fill, const Style *style, int dim) {
    enum { FEW = 3 };
    Layout starts = *fill->layout;
    int64_t length = starts.shape.dims[dim];
    starts.shape.dims[dim] = 1;
    for (int64_t line = 0; line < shape_elements(&starts.shape); line++) {
        Cell *first = fill->cells + layout_position(&starts, line);
        for (int i = 0; i < FEW; i++)
            first[telling_place(fill->random, length) * starts.strides[dim]].f =
                style->draw_few(fill->random);
        // With one line, chance would mostly miss its ends.
        if (line == 0) {
            first[0].f = style->draw_few(fill->random);
            first[(length - 1) * starts.strides[dim]].f = style->draw_few(fill->random);
        }
    }
}

// An additive mask holds -Inf, or a number that stands for it.
static bool is_mask_value(double value) { return isinf(value) || value <= -1e4; }

static void fill_input(const Node *node, const Style *style, int dim, Random *random, char *set) {
    Arena *scratch = arena_new();
    int64_t count = layout_extent(&node->layout);
    Cell *own = arena_alloc_raw(scratch, sizeof(Cell) * (size_t)count);
    dtype_load_all(node->dtype, set + node->set_offset, count, own);
    Fill fill = {random, node->dtype, &node->layout, own, count};
    Range range = values_range(&fill);
    fill.cells = arena_alloc_raw(scratch, sizeof(Cell) * (size_t)count);
    bool is_long = dim >= 0 && node->layout.shape.dims[dim] >= LONG_SUM;
    style = (style->draw_few && !is_long) || count == 1 ? &POWERS : style;
    for (int64_t i = 0; i < count; i++)
        fill.cells[i].f = style->draw(random);
    if (style->draw_few)
        scatter_few(&fill, style, dim);
    // A variance must stay positive. A narrower range is more often chance, and would spoil the
    // style.
    for (int64_t i = 0; i < count; i++)
        fill.cells[i].f = is_mask_value(own[i].f)                     ? own[i].f
                          : range == RANGE_ANY || range == RANGE_UNIT ? fill.cells[i].f
                                                                      : fabs(fill.cells[i].f);
    values_keep_domain(&fill, &node->domain);
    dtype_store_all(node->dtype, set + node->set_offset, count, fill.cells);
    arena_free(scratch);
}

// All but a few, so that the sum of their losses is short.
static void ignore_labels(const Node *node, Random *random, char *set) {
    int64_t count = layout_extent(&node->layout), kept = telling_place(random, count + 1) % count;
    for (int64_t i = 0; i < count; i++)
        if (i != kept && !random_chance(random, 2.0 / (double)count))
            dtype_store(node->dtype, set + node->set_offset, i,
                        (Cell){.i = (int64_t)node->domain.sentinel});
}

const char *sharp_set_fill(const Graph *graph, int index, uint64_t seed, void *set, Arena *arena) {
    Axis axes[MOST_AXES], axis = {NO_NODE};
    int axis_count = list_axes(graph, axes), place = index - COUNT_OF(FOR_ALL);
    const Style *chosen = NULL, *others = place < 0 ? FOR_ALL[index] : NULL;
    if (place >= 0) {
        bool stays_on_first = place >= axis_count && has_only_sums(graph);
        int style = stays_on_first ? place - axis_count + 1 : place / axis_count;
        axis = axes[stays_on_first ? 0 : place % axis_count];
        chosen = FOR_ONE[style].chosen;
        others = FOR_ONE[style].others;
    }
    Random random = {seed + (uint64_t)index};
    graph_pack_inputs(graph, set);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (is_redrawn(node))
            fill_input(node, i == axis.node ? chosen : others,
                       i == axis.node ? axis.dim : node->layout.shape.rank - 1, &random, set);
        else if (node_owns_buffer(node) && node->domain.has_sentinel && index % 2 &&
                 layout_extent(&node->layout) > 0)
            ignore_labels(node, &random, set);
    }
    return chosen ? arena_format(arena, "%s in `%s`, and %s elsewhere", chosen->text,
                                 graph->nodes[axis.node].name, others->text)
                  : others->text;
}
