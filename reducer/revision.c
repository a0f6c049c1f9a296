#include "reducer/revision.h"

#include "ir/edit.h"

#include <math.h>
#include <string.h>

static void *copy_array(Arena *arena, const void *items, int count, size_t size) {
    return count > 0 ? arena_copy(arena, items, (size_t)count * size) : NULL;
}

Revision *revision_new(const Graph *graph, Arena *arena) {
    Revision *revision = ARENA_ARRAY(arena, Revision, 1);
    Graph *copy = &revision->graph;
    *copy = *graph;
    copy->arena = arena;
    copy->nodes = copy_array(arena, graph->nodes, graph->node_count, sizeof(Node));
    copy->settings = copy_array(arena, graph->settings, graph->setting_count, sizeof(Setting));
    copy->earlier_calls =
        copy_array(arena, graph->earlier_calls, graph->earlier_call_count, sizeof(EarlierCall));
    for (int i = 0; i < graph->earlier_call_count; i++) {
        EarlierCall *call = &copy->earlier_calls[i];
        call->overrides = copy_array(arena, call->overrides, call->count, sizeof(Override));
    }
    revision->dropped = ARENA_ARRAY(arena, bool, graph->node_count);
    revision->output_count = graph->output_count;
    revision->outputs = ARENA_ARRAY(arena, int, graph->output_count + graph->node_count);
    for (int i = 0; i < graph->output_count; i++)
        revision->outputs[i] = graph->observations[i].node;
    return revision;
}

static bool copy_nodes(const Revision *revision, Edit *edit) {
    Error error;
    for (int i = 0; i < revision->graph.node_count; i++)
        if (!revision->dropped[i] && !edit_copy(edit, i, &error))
            return false;
    return true;
}

bool revision_is_sound(const Revision *revision, Arena *arena) {
    Edit edit = edit_start(&revision->graph, arena);
    if (!copy_nodes(revision, &edit))
        return false;
    for (int i = 0; i < revision->graph.node_count; i++) {
        if (revision->dropped[i])
            continue;
        const Node *old = &revision->graph.nodes[i], *new = &edit.graph->nodes[edit.map[i]];
        if ((new->doubtful && !old->doubtful) ||
            (shape_elements(&new->layout.shape) == 0 && shape_elements(&old->layout.shape) > 0))
            return false;
    }
    return true;
}

// An index into a tensor that has shrunk has to shrink with it.
static void keep_to_domain(Node *node, Arena *arena) {
    const Domain *domain = &node->domain;
    Input *input = &node->input;
    int64_t count = layout_extent(&input->layout);
    void *mended = NULL;
    for (int64_t i = 0; i < count && domain->bounded && domain->low <= domain->high; i++) {
        double value = dtype_as_double(input->dtype, dtype_load(input->dtype, input->data, i));
        if (domain_holds(domain, value))
            continue;
        if (!mended)
            mended = arena_copy(arena, input->data, dtype_bytes(input->dtype, count));
        Cell nearest = {.f = fmin(fmax(value, domain->low), domain->high)};
        dtype_store(input->dtype, mended, i, dtype_convert(DTYPE_F64, input->dtype, nearest));
    }
    if (mended) {
        input->data = mended;
        input->recipe = NULL;
    }
}

Graph *revision_build(const Revision *revision) {
    Arena *arena = revision->graph.arena;
    Edit edit = edit_start(&revision->graph, arena);
    if (!copy_nodes(revision, &edit))
        return NULL;
    int *outputs = ARENA_ARRAY(arena, int, revision->output_count);
    for (int i = 0; i < revision->output_count; i++)
        if ((outputs[i] = edit.map[revision->outputs[i]]) == NO_NODE)
            return NULL;
    Error error;
    Graph *graph = edit_finish(&edit, outputs, revision->output_count, &error);
    graph = graph ? graph_prune(graph, NULL, 0, arena, NULL) : NULL;
    for (int i = 0; graph && i < graph->node_count; i++)
        if (node_owns_buffer(&graph->nodes[i]))
            keep_to_domain(&graph->nodes[i], arena);
    return graph;
}

int node_named(const Graph *graph, const char *name) {
    for (int i = 0; i < graph->node_count; i++)
        if (strcmp(graph->nodes[i].name, name) == 0)
            return i;
    return NO_NODE;
}

const int32_t *positions_of(const Layout *layout, Arena *arena) {
    int32_t *positions = ARENA_ARRAY(arena, int32_t, shape_elements(&layout->shape));
    layout_positions(layout, positions);
    return positions;
}

void *elements_at(DType dtype, const void *elements, const int32_t *positions, int64_t count,
                  Arena *arena) {
    size_t width = dtype_bytes(dtype, 1);
    char *taken = arena_alloc_raw(arena, dtype_bytes(dtype, count));
    for (int64_t i = 0; i < count; i++)
        memcpy(taken + i * width, (const char *)elements + positions[i] * width, width);
    return taken;
}

void *input_elements(const Graph *graph, int node, Arena *arena) {
    const Input *input = &graph->nodes[node].input;
    Arena *scratch = arena_new();
    void *elements = elements_at(input->dtype, graph->nodes[graph->nodes[node].storage].input.data,
                                 positions_of(&input->layout, scratch),
                                 shape_elements(&input->layout.shape), arena);
    arena_free(scratch);
    return elements;
}

void *input_set_elements(Input *input, const void *elements, Arena *arena) {
    size_t width = dtype_bytes(input->dtype, 1);
    int64_t count = shape_elements(&input->layout.shape), extent = layout_extent(&input->layout);
    char *buffer = arena_alloc(arena, dtype_bytes(input->dtype, extent));
    // The gaps get a real value, so that they are in its domain and a constant stays constant.
    for (int64_t i = 0; count > 0 && i < extent; i++)
        memcpy(buffer + i * width, elements, width);
    Arena *scratch = arena_new();
    const int32_t *positions = positions_of(&input->layout, scratch);
    for (int64_t i = 0; i < count; i++)
        memcpy(buffer + positions[i] * width, (const char *)elements + i * width, width);
    arena_free(scratch);
    input->shares = false;
    input->data = buffer;
    input->recipe = NULL;
    return buffer;
}

// The dimension of the least stride among those that have one and are not done, or -1.
static int innermost(const Layout *layout, const bool *done) {
    int best = -1;
    for (int dim = layout->shape.rank - 1; dim >= 0; dim--)
        if (!done[dim] && layout->shape.dims[dim] > 1 &&
            (best < 0 || layout->strides[dim] < layout->strides[best]))
            best = dim;
    return best;
}

Layout layout_resize(const Layout *layout, const Shape *shape) {
    Layout plain = layout_contiguous(shape);
    plain.offset = layout->offset > 0;
    Layout resized = plain;
    bool done[SHAPE_CAPACITY] = {0};
    int64_t old_span = 1, new_span = 1;
    for (int dim = innermost(layout, done); dim >= 0; dim = innermost(layout, done)) {
        int64_t stride = layout->strides[dim];
        done[dim] = true;
        if (stride >= old_span)
            resized.strides[dim] = new_span + (stride > old_span);
        else
            resized.strides[dim] = stride < new_span ? stride : new_span;
        if (stride > 0) {
            old_span = stride * layout->shape.dims[dim];
            new_span = resized.strides[dim] * shape->dims[dim];
        }
    }
    return layout_is_contiguous(&resized) ? plain : resized;
}
