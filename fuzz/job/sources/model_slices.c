#include "fuzz/job/sources/model_slices.h"

#include "analysis/minimize.h"
#include "ir/edit.h"
#include "reducer/shapes.h"

enum {
    KEPT_SLICES = 256, // making one costs more than compiling it on the built-in compiler
    DEEPEST_SLICE = 5,
    MOST_ELEMENTS = 1 << 15,
    MOST_WORK = 1 << 21,
};

struct ModelSlices {
    const Graph *model;
    const Snapshots *values;
    Arena *arena;
    int *ops, op_count;
    const Graph *kept[KEPT_SLICES];
};

bool graph_needs_slicing(const Graph *graph) {
    return graph_op_count(graph) > 0 && !graph_fits_database(graph);
}

ModelSlices *model_slices_new(Target *target, const Graph *model, Arena *arena, Error *error) {
    ModelSlices *slices = ARENA_ARRAY(arena, ModelSlices, 1);
    *slices = (ModelSlices){model, snapshots_take(target->eager, model, NULL, arena, error), arena};
    if (!slices->values)
        return NULL;
    for (int node = 0; node < model->node_count; node++)
        if (!node_is_input(&model->nodes[node]) && snapshots_result(slices->values, node))
            *ARENA_PUSH(arena, slices->ops, slices->op_count) = node;
    if (slices->op_count > 0)
        return slices;
    error_set(error, "eager rejects the graph of --from; `unfuse check` says why");
    return NULL;
}

static const Graph *make_slice(const ModelSlices *slices, Random *random) {
    // On both sides of the common vector widths.
    static const int SIZES[] = {65, 64, 33, 32, 17, 16, 9, 8, 5, 3, 2};
    Arena *scratch = arena_new();
    const Graph *slice =
        snapshots_cut(slices->values, slices->ops[random_below(random, slices->op_count)],
                      random_below(random, DEEPEST_SLICE + 1), scratch);
    bool is_small = false;
    for (int i = random_below(random, 8); slice && !is_small && i < COUNT_OF(SIZES); i++) {
        slice = reduce_to_size(slice, SIZES[i], random, scratch);
        is_small = slice && slice->input_elements <= MOST_ELEMENTS && slice->work <= MOST_WORK;
    }
    slice = is_small ? graph_clone(slice, slices->arena) : NULL;
    arena_free(scratch);
    return slice;
}

const Graph *model_slices_draw(ModelSlices *slices, Random *random) {
    const Graph **place = &slices->kept[random_below(random, KEPT_SLICES)];
    if (!*place)
        *place = make_slice(slices, random);
    return *place;
}
