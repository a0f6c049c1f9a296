#include "fuzz/job/model_slices.h"

#include "analysis/minimize.h"
#include "ir/edit.h"
#include "reducer/reducer.h"

enum {
    KEPT_PIECES = 256, // making one costs more than compiling it on the built-in compiler
    DEEPEST_PIECE = 5,
    MOST_ELEMENTS = 1 << 15,
    MOST_WORK = 1 << 21,
};

struct Pieces {
    const Graph *model;
    const Snapshots *values;
    Arena *arena;
    int *ops, op_count;
    const Graph *kept[KEPT_PIECES];
};

bool graph_needs_pieces(const Graph *graph) {
    return graph_op_count(graph) > 0 && !graph_fits_database(graph);
}

Pieces *pieces_new(Target *target, const Graph *model, Arena *arena, Error *error) {
    Pieces *pieces = ARENA_ARRAY(arena, Pieces, 1);
    *pieces = (Pieces){model, snapshots_take(target->eager, model, arena, error), arena};
    if (!pieces->values)
        return NULL;
    for (int node = 0; node < model->node_count; node++)
        if (!node_is_input(&model->nodes[node]) && snapshots_result(pieces->values, node))
            *ARENA_PUSH(arena, pieces->ops, pieces->op_count) = node;
    if (pieces->op_count > 0)
        return pieces;
    error_set(error, "eager rejects the graph of --from; `unfuse check` says why");
    return NULL;
}

static const Graph *make_piece(const Pieces *pieces, Random *random) {
    // On both sides of the common vector widths.
    static const int SIZES[] = {65, 64, 33, 32, 17, 16, 9, 8, 5, 3, 2};
    Arena *scratch = arena_new();
    const Graph *piece =
        snapshots_cut(pieces->values, pieces->ops[random_below(random, pieces->op_count)],
                      random_below(random, DEEPEST_PIECE + 1), scratch);
    bool is_small = false;
    for (int i = random_below(random, 8); piece && !is_small && i < COUNT_OF(SIZES); i++) {
        piece = reduce_to_size(piece, SIZES[i], random, scratch);
        is_small = piece && piece->input_elements <= MOST_ELEMENTS && piece->work <= MOST_WORK;
    }
    piece = is_small ? graph_clone(piece, pieces->arena) : NULL;
    arena_free(scratch);
    return piece;
}

const Graph *pieces_draw(Pieces *pieces, Random *random) {
    const Graph **place = &pieces->kept[random_below(random, KEPT_PIECES)];
    if (!*place)
        *place = make_piece(pieces, random);
    return *place;
}
