// Emits each step of a cone over just the elements that are needed, with a view in front of every
// operand that picks the ones it reads.
#include "oracle/judge/cone_plan.h"

#include <string.h>

static int64_t place_in(const ConePart *part, int64_t element) {
    int64_t low = 0, high = part->count - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (part->elements[middle] < element)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Ref emit(ConeBuilder *builder, Step step) {
    step.elements = shape_elements(&step.shape);
    step.opaque = false;
    builder->graph->steps[builder->graph->step_count] = step;
    return builder->graph->step_count++;
}

static Step blank_step(StepKind kind, const Step *like, int64_t count) {
    return (Step){kind, like->dtype, SHAPE(count), .operands = {NO_REF, NO_REF, NO_REF},
                  .node = like->node};
}

// With no `data`, each element is its own index.
static void *pick_elements(const ConePart *part, DType dtype, const void *data, Arena *arena) {
    size_t width = dtype_bytes(dtype, 1);
    char *picked = arena_alloc_raw(arena, dtype_bytes(dtype, part->count));
    for (int64_t i = 0; i < part->count; i++) {
        if (data)
            memcpy(picked + i * width, (const char *)data + part->elements[i] * width, width);
        else
            dtype_store(dtype, picked, i, (Cell){.i = part->elements[i]});
    }
    return picked;
}

static Ref emit_input(ConeBuilder *builder, Ref ref, const void *data) {
    const ConePart *part = &builder->cone->parts[ref];
    Step step = blank_step(STEP_INPUT, original(builder, ref), part->count);
    Graph *graph = builder->graph;
    step.node = graph->node_count++;
    graph->nodes[step.node] =
        (Node){.input.data = pick_elements(part, step.dtype, data, builder->arena), .step = NO_REF};
    return emit(builder, step);
}

// This admits both sides, and all that lies between them.
static Ref emit_frontier(ConeBuilder *builder, Ref ref) {
    const ConePart *part = &builder->cone->parts[ref];
    Step either = blank_step(STEP_EITHER, original(builder, ref), part->count);
    either.rewrite = REWRITE_FUSION;
    either.operands[0] = emit_input(builder, ref, part->probe->eager->data);
    either.operands[1] = emit_input(builder, ref, part->probe->fused->data);
    return emit(builder, either);
}

static Ref emit_view(ConeBuilder *builder, Ref ref, int operand, Shape shape) {
    const ConePart *part = &builder->cone->parts[ref];
    Ref source = look_through(builder, original(builder, ref)->operands[operand], NULL);
    const ConePart *held = &builder->cone->parts[source];
    Step view = blank_step(STEP_VIEW, original(builder, source), 0);
    view.shape = shape;
    view.node = original(builder, ref)->node;
    view.operands[0] = held->step;
    int32_t *reads = part->reads[operand];
    int64_t count = part->read_counts[operand];
    if (count != held->count || memcmp(reads, held->elements, sizeof *reads * (size_t)count) != 0) {
        for (int64_t i = 0; i < count; i++)
            reads[i] = (int32_t)place_in(held, reads[i]);
        builder->positions[builder->graph->step_count] = reads;
    }
    return emit(builder, view);
}

static Ref emit_computed(ConeBuilder *builder, Ref ref) {
    const ConePart *part = &builder->cone->parts[ref];
    Step step = *original(builder, ref);
    int64_t count = part->count, length = part->row_length;
    bool keeps_rows = step.kind == STEP_SCAN || step.kind == STEP_SORT;
    Shape rows = SHAPE(keeps_rows && length > 0 ? count / length : count, 1, length);
    step.shape = keeps_rows ? rows : SHAPE(count, 1, 1);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        bool is_rows = i < 2 && (keeps_rows || step.kind == STEP_REDUCE || step.kind == STEP_DOT);
        step.operands[i] = part->reads[i] ? emit_view(builder, ref, i,
                                                      is_rows ? rows : SHAPE(part->read_counts[i]))
                                          : NO_REF;
    }
    return emit(builder, step);
}

static Ref emit_part(ConeBuilder *builder, Ref ref) {
    const Step *step = original(builder, ref);
    const ConePart *part = &builder->cone->parts[ref];
    if (part->probe)
        return emit_frontier(builder, ref);
    if (step->kind == STEP_INPUT)
        return emit_input(builder, ref, propagation_input(builder->judge->propagation, step->node));
    if (step->kind == STEP_IOTA)
        return emit_input(builder, ref, NULL);
    return part->only_moves ? emit_view(builder, ref, 0, SHAPE(part->count))
                            : emit_computed(builder, ref);
}

static void emit_graph(ConeBuilder *builder) {
    const Graph *whole = builder->judge->graph;
    Arena *arena = builder->arena;
    Cone *cone = builder->cone;
    Graph *graph = builder->graph = graph_new(arena);
    int capacity = builder->part_count * (1 + MAX_OPERANDS);
    graph->steps = ARENA_ARRAY(arena, Step, capacity);
    builder->positions = ARENA_ARRAY(arena, int32_t *, capacity);
    graph->nodes = ARENA_ARRAY(arena, Node, whole->node_count + builder->source_count);
    memcpy(graph->nodes, whole->nodes, sizeof(Node) * (size_t)whole->node_count);
    graph->node_count = whole->node_count;
    Ref *firsts = ARENA_ARRAY(arena, Ref, whole->step_count + 1);
    for (Ref ref = 0; ref < whole->step_count; ref++) {
        cone->parts[ref].step = cone->parts[ref].marks ? emit_part(builder, ref) : NO_REF;
        firsts[ref + 1] = graph->step_count;
    }
    for (Node *node = graph->nodes; node < graph->nodes + whole->node_count; node++) {
        node->first_step = firsts[node->first_step];
        node->step = node->step == NO_REF ? NO_REF : cone->parts[node->step].step;
    }
    cone->step = cone->parts[cone->start].step;
    cone->judge = judge_new(graph, builder->judge->profile | REWRITE_BIT(REWRITE_FUSION), arena);
    cone->judge->eager_profile = builder->judge->eager_profile | REWRITE_BIT(REWRITE_FUSION);
    cone->judge->samples = false;
    for (Ref ref = 0; ref < graph->step_count; ref++)
        if (graph->steps[ref].kind == STEP_VIEW)
            propagation_set_view_positions(cone->judge->propagation, ref, builder->positions[ref]);
}

static bool fits_step(const Probe *probe, const Step *step) {
    const Observed *sides[] = {probe->eager, probe->fused};
    for (int i = 0; i < COUNT_OF(sides); i++)
        if (!sides[i] || sides[i]->dtype != step->dtype ||
            !shape_equal(&sides[i]->layout.shape, &step->shape))
            return false;
    return true;
}

Cone *cone_new(Judge *judge, Ref start, const int64_t *elements, int count,
               const Frontier *frontier, Arena *arena) {
    const Graph *graph = judge->graph;
    Cone *cone = ARENA_ARRAY(arena, Cone, 1);
    *cone = (Cone){.start = start, .parts = ARENA_ARRAY(arena, ConePart, graph->step_count)};
    ConeBuilder builder = {judge, frontier, arena, cone};
    for (int node = 0; frontier && node < frontier->node; node++) {
        Ref ref = graph->nodes[node].step;
        if (ref != NO_REF && fits_step(&frontier->probes[node], &graph->steps[ref]))
            cone->parts[ref].probe = &frontier->probes[node];
    }
    if (!plan_cone(&builder, elements, count))
        return NULL;
    emit_graph(&builder);
    return cone;
}

Cone *cone_of_first(Judge *judge, Ref start, const int64_t *elements, int *count,
                    const Frontier *frontier, Arena *arena) {
    Cone *alone = *count > 0 ? cone_new(judge, start, elements, 1, frontier, arena) : NULL;
    if (!alone)
        return NULL;
    int most = (int)(USUAL_CONE / alone->size);
    *count = *count < most ? *count : most;
    Cone *wider = *count > 1 ? cone_new(judge, start, elements, *count, frontier, arena) : NULL;
    *count = wider ? *count : 1;
    return wider ? wider : alone;
}

Cone *cone_around(Judge *judge, Ref start, int64_t element, const Frontier *frontier,
                  Arena *arena) {
    int64_t elements[33] = {element};
    int count = COUNT_OF(elements);
    Random random = {0};
    for (int i = 1; i < count; i++)
        elements[i] = random_below(&random, judge->graph->steps[start].elements);
    return cone_of_first(judge, start, elements, &count, frontier, arena);
}

int64_t cone_place(const Cone *cone, int64_t element) {
    return place_in(&cone->parts[cone->start], element);
}

const Envelope *cone_envelope(const Cone *cone, int64_t element) {
    return &propagate(cone->judge->propagation, cone->step)[cone_place(cone, element)];
}

static const Observed *pick_observed(const ConePart *part, const Step *step, const Observed *whole,
                                     Arena *arena) {
    Observed picked = {step->dtype, layout_contiguous(&step->shape),
                       .data = pick_elements(part, step->dtype, whole->data, arena)};
    return arena_copy(arena, &picked, sizeof picked);
}

const Probe *cone_probes(const Cone *cone, const Graph *graph, const Probe *probes, Arena *arena) {
    Probe *picked = ARENA_ARRAY(arena, Probe, cone->judge->graph->node_count);
    for (int node = 0; probes && node < graph->node_count; node++) {
        Ref ref = graph->nodes[node].step;
        if (ref == NO_REF || !fits_step(&probes[node], &graph->steps[ref]))
            continue;
        picked[node] = probes[node];
        if (!cone->parts[ref].marks)
            continue;
        const ConePart *part = &cone->parts[ref];
        const Step *step = &cone->judge->graph->steps[part->step];
        picked[node] = (Probe){pick_observed(part, step, probes[node].eager, arena),
                               pick_observed(part, step, probes[node].fused, arena)};
    }
    return picked;
}
