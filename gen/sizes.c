// Draws sizes and shapes.
#include "gen/draft.h"

#include <math.h>

enum { RANK_COUNT = 6 };

static const double RANK_WEIGHTS[][RANK_COUNT] = {
    [SIZING_ANY] = {3, 16, 35, 22, 20, 4},  [SIZING_TAILED] = {0, 20, 55, 20, 5, 0},
    [SIZING_TILED] = {0, 0, 45, 35, 20, 0}, [SIZING_TINY] = {18, 27, 30, 15, 10, 0},
    [SIZING_LONG] = {0, 40, 50, 10, 0, 0},
};

// Vectors hold 8, 16 or 32 elements, and eager takes two at a time. Some tails fill half a vector
// or more, since a short one may be left to scalar code.
static const int64_t TAILED_SIZES[] = {17, 19, 21, 23, 29, 35, 37, 43, 47, 69};
static const int64_t TILED_SIZES[] = {8, 9, 10, 11, 12, 13, 14, 16, 17, 18, 20};
static const int64_t TINY_SIZES[] = {1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7};
static const int64_t LONG_SIZES[] = {1025, 2050, 4096, 4097, 4105, 4500, 8200};

#define DRAW_FROM(random, sizes) (sizes)[random_below(random, COUNT_OF(sizes))]

// A size that the graph already has, so that tensors meet and dimensions can be confused.
static int64_t earlier_size(Draft *draft, const Shape *shape) {
    const Graph *graph = draft->graph;
    if (graph->node_count > 0 && random_chance(draft->random, 0.5))
        shape = &graph->nodes[random_below(draft->random, graph->node_count)].layout.shape;
    return shape->rank > 0 ? shape->dims[random_below(draft->random, shape->rank)] : -1;
}

int64_t draft_draw_size(Draft *draft, double typical) {
    Random *random = draft->random;
    if (typical < 5)
        return (int64_t)fmax(2, floor(typical + random_unit(random)));
    if (random_chance(random, 0.35))
        return (int64_t)typical;
    // Vector widths, unroll limits and blocks are powers of two; tails start next to their
    // multiples.
    int64_t power = (int64_t)1 << lround(log2(typical));
    if (power >= 16 && random_chance(random, 0.2))
        power = power / 4 * 3;
    const int offsets[] = {0, 0, 0, -1, 1, 1, 2};
    return power + offsets[random_below(random, COUNT_OF(offsets))];
}

// `left` counts the open dimensions from this one on, and `known` the elements of the others.
static int64_t focused_size(Draft *draft, int left, int64_t known) {
    Random *random = draft->random;
    int64_t few = random_between(random, 2, 4);
    switch (draft->style.sizing) {
    case SIZING_TAILED:
        return left == 1 && known < 64 ? DRAW_FROM(random, TAILED_SIZES) : few;
    case SIZING_TILED:
        // The last is always long, since a short reduction is unrolled and has no loop to tile.
        if (left == 1 ? known < 256 : known < 8 && (left == 2 || random_chance(random, 0.4)))
            return DRAW_FROM(random, TILED_SIZES);
        return few;
    case SIZING_LONG:
        if (known < 8 && (left == 1 || random_chance(random, 0.3)))
            return DRAW_FROM(random, LONG_SIZES);
        return random_between(random, 1, 2);
    default:
        return random_chance(random, 0.04) ? 0 : DRAW_FROM(random, TINY_SIZES);
    }
}

void draft_complete_shape(Draft *draft, Shape *shape) {
    Random *random = draft->random;
    int open[SHAPE_CAPACITY], open_count = 0;
    int64_t known = 1;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            open[open_count++] = i;
        else if (shape->dims[i] > 0)
            known *= shape->dims[i];
    if (draft->style.sizing != SIZING_ANY) {
        for (int i = 0; i < open_count; i++)
            known *= shape->dims[open[i]] = focused_size(draft, open_count - i, known);
        return;
    }
    double room = (double)draft->style.elements / (double)known;
    // Loops are tiled only where two dimensions are long, which an even split seldom gives.
    bool two_long = random_chance(random, 0.35);
    for (; open_count > 0; open_count--) {
        int which = random_below(random, open_count);
        int dim = open[which];
        open[which] = open[open_count - 1];
        double share = open_count == 1 ? 1 : (0.4 + 1.3 * random_unit(random)) / open_count;
        if (two_long && open_count > 1)
            share = open_count == 2 ? 0.5 : 0;
        int64_t size = two_long && open_count > 2 ? -1 : earlier_size(draft, shape);
        if (random_chance(random, draft->style.empty))
            size = 0;
        else if (random_chance(random, room < 1.5 || share == 0 ? 0.55 : draft->style.size_one))
            size = 1;
        else if (size < 2 || (double)size > 1.5 * room || random_chance(random, 0.75))
            size = draft_draw_size(draft, pow(fmax(room, 1), share));
        shape->dims[dim] = size;
        room /= fmax(1, (double)size);
    }
}

Shape draft_draw_shape(Draft *draft, int rank) {
    if (rank < 0)
        rank = random_weighted(draft->random, RANK_WEIGHTS[draft->style.sizing], RANK_COUNT);
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = -1;
    draft_complete_shape(draft, &shape);
    return shape;
}

Shape draft_thin_shape(Draft *draft, const Shape *shape) {
    Shape thin = *shape;
    if (random_chance(draft->random, 0.5))
        for (int dropped = 1 + random_below(draft->random, thin.rank); dropped > 0 && thin.rank > 0;
             dropped--)
            shape_remove(&thin, 0);
    for (int i = 0; i < thin.rank; i++)
        if (random_chance(draft->random, thin.rank == shape->rank ? 0.5 : 0.15))
            thin.dims[i] = 1;
    return thin;
}
