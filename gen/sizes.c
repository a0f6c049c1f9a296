// Draws sizes and shapes.
#include "gen/draft.h"

#include <math.h>

static const double RANK_WEIGHTS[] = {3, 16, 35, 22, 20, 4};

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

void draft_complete_shape(Draft *draft, Shape *shape) {
    Random *random = draft->random;
    int open[SHAPE_CAPACITY], open_count = 0;
    double room = (double)draft->style.elements;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            open[open_count++] = i;
        else
            room /= fmax(1, (double)shape->dims[i]);
    }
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
        rank = draw_weighted(draft->random, RANK_WEIGHTS, COUNT_OF(RANK_WEIGHTS));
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
