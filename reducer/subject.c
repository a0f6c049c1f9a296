#include "reducer/subject.h"

#include "reducer/revision.h"

Subject *subject_new(const Graph *graph, Outcome outcome, const Predicate *predicate,
                     Arena *arena) {
    Subject *subject = ARENA_ARRAY(arena, Subject, 1);
    *subject =
        (Subject){.graph = graph, .outcome = outcome, .predicate = predicate, .arena = arena};
    subject->stand_ins = ARENA_ARRAY(arena, const Input *, graph->node_count);
    return subject;
}

const Cell *subject_evaluate(Subject *subject, Ref step) {
    if (!subject->evaluation)
        subject->evaluation = evaluation_new(subject->graph, subject->arena);
    return evaluate(subject->evaluation, step);
}

// Dense, as they are just after the node ran. NULL if they are not known.
static const void *elements_of(Subject *subject, int index, Arena *arena) {
    const Graph *graph = subject->graph;
    const Node *node = &graph->nodes[index];
    const Predicate *predicate = subject->predicate;
    if (node_is_input(node))
        return input_elements(graph, index, arena);
    bool is_opaque = graph->steps[node->step].opaque;
    if (predicate->opaque_value && (is_opaque || graph_is_large(graph)))
        return predicate->opaque_value(predicate->context, graph, index, arena);
    if (is_opaque)
        return NULL;
    int64_t count = shape_elements(&node->layout.shape);
    void *elements = arena_alloc_raw(arena, dtype_bytes(node->dtype, count));
    dtype_store_all(node->dtype, elements, count, subject_evaluate(subject, node->step));
    return elements;
}

static bool writes_to(const Graph *graph, int writer, int node) {
    const Node *write = &graph->nodes[writer];
    return write->call.in_place && write->storage == graph->nodes[node].storage;
}

// `buffer` holds `size` bytes of the storage from byte `start` on. A write may have another dtype.
static bool replay_write(Subject *subject, int writer, char *buffer, size_t start, size_t size,
                         Arena *scratch) {
    const Node *write = &subject->graph->nodes[writer];
    const char *elements = elements_of(subject, writer, scratch);
    if (!elements)
        return false;
    const int32_t *positions = positions_of(&write->layout, scratch);
    size_t width = dtype_bytes(write->dtype, 1);
    size_t bytes = dtype_bytes(write->dtype, shape_elements(&write->layout.shape));
    for (size_t i = 0; i < bytes; i++) {
        size_t target = (size_t)positions[i / width] * width + i % width;
        if (target >= start && target < start + size)
            buffer[target - start] = elements[i];
    }
    return true;
}

static bool make_stand_in(Subject *subject, int index, int reader, Input *input, Arena *scratch) {
    enum { ALIGNMENT = 16 }; // all of an offset that a kernel is likely to notice
    const Node *node = &subject->graph->nodes[index];
    const void *elements = elements_of(subject, index, scratch);
    if (!elements)
        return false;
    *input = (Input){.dtype = node->dtype, .layout = node->layout};
    input->layout.offset %= ALIGNMENT;
    char *buffer = input_set_elements(input, elements, subject->arena);
    size_t start = dtype_bytes(node->dtype, node->layout.offset - input->layout.offset);
    size_t size = dtype_bytes(node->dtype, layout_extent(&input->layout));
    for (int writer = index + 1; writer < reader; writer++)
        if (writes_to(subject->graph, writer, index) &&
            !replay_write(subject, writer, buffer, start, size, scratch))
            return false;
    return true;
}

bool subject_stand_in(Subject *subject, int node, int reader, Input *input) {
    bool written = false;
    for (int writer = node + 1; writer < reader; writer++)
        written = written || writes_to(subject->graph, writer, node);
    const Node *original = &subject->graph->nodes[node];
    if (!written && (node_is_input(original) || subject->stand_ins[node])) {
        *input = node_is_input(original) ? original->input : *subject->stand_ins[node];
        return true;
    }
    Arena *scratch = arena_new();
    bool known = make_stand_in(subject, node, reader, input, scratch);
    arena_free(scratch);
    if (known && !written)
        subject->stand_ins[node] = arena_copy(subject->arena, input, sizeof *input);
    return known;
}
