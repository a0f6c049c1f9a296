// A sweep back from the start finds the elements that are needed of each step. A sweep forward then
// emits each step over just those, with a view in front of every operand that picks the ones it
// reads.
#include "oracle/judge/cone.h"

#include "ir/eval/dependence.h"

#include <string.h>

// What the cone holds of one step of the original.
struct ConePart {
    uint64_t *marks; // a bit for each element that a later step reads; NULL if none does
    int64_t count;
    int32_t *elements;            // in ascending order
    const Probe *probe;           // if it lies on the frontier
    bool only_moves;              // each element is one of its first operand's
    bool is_whole;                // it cannot be computed in part
    int32_t *reads[MAX_OPERANDS]; // the operand's elements, in the order that the step takes them
    int64_t read_counts[MAX_OPERANDS];
    int64_t block[3]; // of a contraction that is taken as one; else zeros
    int64_t *targets; // of a scatter that is not whole: the place in the part of each value
    Ref step;         // in the cone's graph
};

typedef struct {
    Judge *judge;
    const Frontier *frontier;
    Arena *arena;
    Cone *cone;
    int64_t most;     // elements of all its steps
    int part_count;   // the steps that it reaches
    int source_count; // of the inputs that the cone's graph will need
    Graph *graph;
    int32_t **positions; // for each view among its steps
} ConeBuilder;

static const Step *original(const ConeBuilder *builder, Ref ref) {
    return &builder->judge->graph->steps[ref];
}

// Most cones reach few of a model's steps.
static ConePart *part_of(const ConeBuilder *builder, Ref ref) {
    ConePart **part = &builder->cone->parts[ref];
    return *part ? *part : (*part = ARENA_ARRAY(builder->arena, ConePart, 1));
}

static bool reaches(const Cone *cone, Ref ref) {
    return cone->parts[ref] && cone->parts[ref]->marks;
}

// A single op cannot be cut any smaller, so it gets what it takes. Its gradient can take far more.
// A graph with a result that is too deep is judged op by op in any case, and a backward pass has
// hundreds of such results, so those after the first are given up sooner.
static int64_t most_elements(const Judge *judge, const Frontier *frontier) {
    const Graph *graph = judge->graph;
    int forward = 0;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        forward += node->call.op && !node->call.op->outside;
    if (forward == 1)
        return graph_op_count(graph) == 1 ? INT64_MAX : 8 * (int64_t)LARGEST_CONE;
    return judge->has_deep_step && !frontier ? USUAL_CONE : LARGEST_CONE;
}

static bool afford(ConeBuilder *builder, int64_t elements) {
    builder->cone->size += elements;
    return builder->cone->size <= builder->most;
}

static uint64_t *marks_of(const ConeBuilder *builder, Ref ref) {
    ConePart *part = part_of(builder, ref);
    if (!part->marks)
        part->marks =
            ARENA_ARRAY(builder->arena, uint64_t, original(builder, ref)->elements / 64 + 1);
    return part->marks;
}

static void mark(uint64_t *marks, int64_t element) {
    marks[element / 64] |= UINT64_C(1) << element % 64;
}

// Each marked element takes along the whole run of `run` elements that it lies in.
static bool list_elements(ConeBuilder *builder, Ref ref, int64_t run) {
    ConePart *part = part_of(builder, ref);
    int64_t words = original(builder, ref)->elements / 64 + 1, marked = 0;
    for (int64_t word = 0; word < words; word++)
        marked += __builtin_popcountll(part->marks[word]);
    int64_t most = original(builder, ref)->elements;
    most = marked * run < most ? marked * run : most;
    if (!afford(builder, most))
        return false;
    part->elements = arena_alloc_raw(builder->arena, sizeof(int32_t) * (size_t)most);
    for (int64_t word = 0, next = 0; word < words; word++) {
        for (uint64_t bits = part->marks[word]; bits; bits &= bits - 1) {
            int64_t element = word * 64 + __builtin_ctzll(bits);
            if (element < next)
                continue;
            next = element - element % run + run;
            for (int64_t i = next - run; i < next; i++)
                part->elements[part->count++] = (int32_t)i;
        }
    }
    return true;
}

static bool keeps_rows(const Step *step) {
    return step->kind == STEP_SCAN || step->kind == STEP_SORT;
}

// What the cone takes of an operand for element number `i` of a part. A part that is whole takes
// all of it at once, and one that holds whole rows takes them element for element.
static Span span_taken(const ConeBuilder *builder, Ref ref, int operand, int64_t i) {
    const Step *step = original(builder, ref);
    const ConePart *part = part_of(builder, ref);
    if (part->is_whole)
        return (Span){0, original(builder, step->operands[operand])->elements};
    return keeps_rows(step) ? (Span){part->elements[i], 1}
                            : step_reads(builder->judge->graph, step, operand, part->elements[i]);
}

// A view with more elements than any cone, such as the windows of a convolution, is looked through
// rather than marked. Gives the step behind it, and moves `element`, unless NULL, to its place
// there.
static Ref look_through(const ConeBuilder *builder, Ref ref, int64_t *element) {
    for (const Step *step = original(builder, ref);
         step->kind == STEP_VIEW && step->elements > LARGEST_CONE; step = original(builder, ref)) {
        if (element)
            *element = layout_position(step->view, *element);
        ref = step->operands[0];
    }
    return ref;
}

static bool start_reads(ConeBuilder *builder, ConePart *part, int operand, int64_t count) {
    if (!afford(builder, count))
        return false;
    part->read_counts[operand] = count;
    part->reads[operand] = arena_alloc_raw(builder->arena, sizeof(int32_t) * (size_t)count);
    return true;
}

static void mark_reads(const ConeBuilder *builder, Ref ref, int operand) {
    const ConePart *part = part_of(builder, ref);
    uint64_t *marks =
        marks_of(builder, look_through(builder, original(builder, ref)->operands[operand], NULL));
    for (int64_t i = 0; i < part->read_counts[operand]; i++)
        mark(marks, part->reads[operand][i]);
}

static bool read_operand(ConeBuilder *builder, Ref ref, int operand) {
    const Step *step = original(builder, ref);
    ConePart *part = part_of(builder, ref);
    int64_t runs = part->is_whole ? 1 : part->count;
    const int64_t *block = part->block;
    bool is_factor = part->block[0] && operand < 2;
    runs = is_factor ? block[0] * block[1 + operand] : runs;
    int64_t run = runs > 0 ? span_taken(builder, ref, operand, 0).count : 0;
    if (!start_reads(builder, part, operand, runs * run))
        return false;
    for (int64_t i = 0; i < runs; i++) {
        // Of a block, the first element of each row or column stands for it.
        int64_t at = !is_factor     ? i
                     : operand == 0 ? i * block[2]
                                    : i / block[2] * block[1] * block[2] + i % block[2];
        int64_t first = span_taken(builder, ref, operand, at).first;
        for (int64_t k = 0; k < run; k++) {
            int64_t element = first + k;
            look_through(builder, step->operands[operand], &element);
            part->reads[operand][i * run + k] = (int32_t)element;
        }
    }
    mark_reads(builder, ref, operand);
    return true;
}

// A gather whose positions are certain, as those of padding and of an embedding are, is a view.
static bool resolve_gather(ConeBuilder *builder, Ref ref) {
    const Step *step = original(builder, ref);
    ConePart *part = part_of(builder, ref);
    int64_t length = original(builder, step->operands[0])->elements;
    Arena *scratch = arena_new();
    int64_t *wanted = ARENA_ARRAY(scratch, int64_t, part->count);
    for (int64_t i = 0; i < part->count; i++)
        wanted[i] = part->elements[i];
    const Cone *positions = cone_new(builder->judge, step->operands[1], wanted, (int)part->count,
                                     builder->frontier, scratch);
    bool is_certain = positions && length > 0 && start_reads(builder, part, 0, part->count);
    for (int64_t i = 0; is_certain && i < part->count; i++) {
        const Envelope *position = cone_envelope(positions, wanted[i]);
        is_certain = position->min == position->max;
        int64_t element = step_clamp_position(position->min, length);
        look_through(builder, step->operands[0], &element);
        part->reads[0][i] = (int32_t)element;
    }
    arena_free(scratch);
    if (is_certain)
        mark_reads(builder, ref, 0);
    return is_certain;
}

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

// A scatter of few values at certain positions needs only those that land in the part.
static bool resolve_scatter(ConeBuilder *builder, Ref ref) {
    const Step *step = original(builder, ref);
    ConePart *part = part_of(builder, ref);
    int64_t count = original(builder, step->operands[1])->elements, kept = 0;
    if (count == 0 || count > LARGEST_CONE / 8)
        return false;
    Arena *scratch = arena_new();
    int64_t *all = ARENA_ARRAY(scratch, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        all[i] = i;
    const Cone *cone =
        cone_new(builder->judge, step->operands[1], all, (int)count, builder->frontier, scratch);
    const Envelope *positions = cone ? cone_envelope(cone, 0) : NULL;
    int64_t *targets = ARENA_ARRAY(builder->arena, int64_t, count);
    for (int64_t i = 0; positions && i < count; i++) {
        int64_t element = step_clamp_position(positions[i].min, step->elements);
        if (part->marks[element / 64] >> element % 64 & 1) {
            all[kept] = i;
            targets[kept++] = place_in(part, element);
        }
        positions = positions[i].min == positions[i].max ? positions : NULL;
    }
    bool is_certain =
        positions && start_reads(builder, part, 2, kept) && read_operand(builder, ref, 0);
    for (int64_t i = 0; is_certain && i < kept; i++) {
        look_through(builder, step->operands[2], &all[i]);
        part->reads[2][i] = (int32_t)all[i];
    }
    arena_free(scratch);
    if (is_certain)
        mark_reads(builder, ref, 2);
    part->targets = is_certain ? targets : NULL;
    return is_certain;
}

// Where the elements of a contraction share their rows and columns, it takes all that those span as
// one block. Otherwise each element would hold a copy of both.
static void widen_to_block(ConeBuilder *builder, Ref ref) {
    const int64_t *dims = original(builder, ref)->shape.dims;
    ConePart *part = part_of(builder, ref);
    Arena *scratch = arena_new();
    Shape block = {.rank = 3};
    int64_t *used[3], marked = 0;
    for (int d = 0; d < 3; d++)
        used[d] = ARENA_ARRAY(scratch, int64_t, dims[d]);
    for (int64_t word = 0; word <= original(builder, ref)->elements / 64; word++) {
        for (uint64_t bits = part->marks[word]; bits; bits &= bits - 1, marked++) {
            int64_t element = word * 64 + __builtin_ctzll(bits);
            used[0][element / dims[2] / dims[1]] = used[1][element / dims[2] % dims[1]] =
                used[2][element % dims[2]] = 1;
        }
    }
    for (int d = 0; d < 3; d++)
        for (int64_t i = 0; i < dims[d]; i++)
            if (used[d][i])
                used[d][block.dims[d]++] = i;
    if (block.dims[0] * (block.dims[1] + block.dims[2]) < 2 * marked &&
        shape_elements(&block) <= 4 * marked) {
        memcpy(part->block, block.dims, sizeof part->block);
        for (int64_t i = 0; i < shape_elements(&block); i++) {
            int64_t row = i / block.dims[2];
            mark(part->marks,
                 (used[0][row / block.dims[1]] * dims[1] + used[1][row % block.dims[1]]) * dims[2] +
                     used[2][i % block.dims[2]]);
        }
    }
    arena_free(scratch);
}

static bool plan_step(ConeBuilder *builder, Ref ref) {
    const Step *step = original(builder, ref);
    ConePart *part = part_of(builder, ref);
    if (part->probe || step->operands[0] == NO_REF) {
        builder->source_count += 2;
        return (part->probe || step->kind != STEP_OPAQUE) && list_elements(builder, ref, 1);
    }
    if (step->kind == STEP_GATHER || step->kind == STEP_SCATTER) {
        if (!list_elements(builder, ref, 1))
            return false;
        part->only_moves = step->kind == STEP_GATHER && resolve_gather(builder, ref);
        builder->source_count++;
        if (part->only_moves || (step->kind == STEP_SCATTER && resolve_scatter(builder, ref)))
            return true;
        part->count = 0;
    }
    if (step->kind == STEP_DOT)
        widen_to_block(builder, ref);
    part->only_moves = step->kind == STEP_VIEW;
    part->is_whole =
        step->kind == STEP_GATHER || step->kind == STEP_SCATTER || step->kind == STEP_BITCAST;
    if (!list_elements(builder, ref,
                       part->is_whole ? step->elements
                                      : (keeps_rows(step) ? step_row_length(step) : 1)))
        return false;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (propagation_operand(builder->judge->propagation, ref, i) != NO_REF &&
            !read_operand(builder, ref, i))
            return false;
    return true;
}

// Sweeps back from the cone's start, filling in its parts. False if there can be no cone.
static bool plan_cone(ConeBuilder *builder, const int64_t *elements, int count) {
    const Cone *cone = builder->cone;
    uint64_t *marks = marks_of(builder, cone->start);
    for (int i = 0; i < count; i++)
        mark(marks, elements[i]);
    for (Ref ref = cone->start; ref >= 0; ref--) {
        builder->part_count += reaches(cone, ref);
        if (reaches(cone, ref) && !plan_step(builder, ref))
            return false;
    }
    return true;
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
    for (int64_t i = 0; i < part->count; i++)
        if (data)
            memcpy(picked + i * width, (const char *)data + part->elements[i] * width, width);
        else
            dtype_store(dtype, picked, i, (Cell){.i = part->elements[i]});
    return picked;
}

static Ref emit_values(ConeBuilder *builder, Ref like, const void *values, int64_t count) {
    Step step = blank_step(STEP_INPUT, original(builder, like), count);
    step.node = builder->graph->node_count++;
    builder->graph->nodes[step.node] = (Node){.input.data = values, .step = NO_REF};
    return emit(builder, step);
}

static Ref emit_input(ConeBuilder *builder, Ref ref, const void *data) {
    const ConePart *part = part_of(builder, ref);
    return emit_values(builder, ref,
                       pick_elements(part, original(builder, ref)->dtype, data, builder->arena),
                       part->count);
}

// This admits both sides, and all that lies between them.
static Ref emit_frontier(ConeBuilder *builder, Ref ref) {
    const ConePart *part = part_of(builder, ref);
    Step either = blank_step(STEP_EITHER, original(builder, ref), part->count);
    either.rewrite = REWRITE_FUSION;
    either.operands[0] = emit_input(builder, ref, part->probe->eager->data);
    either.operands[1] = emit_input(builder, ref, part->probe->fused->data);
    return emit(builder, either);
}

static Ref emit_view(ConeBuilder *builder, Ref ref, int operand, Shape shape) {
    const ConePart *part = part_of(builder, ref);
    Ref source = look_through(builder, original(builder, ref)->operands[operand], NULL);
    const ConePart *held = part_of(builder, source);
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
    const ConePart *part = part_of(builder, ref);
    Step step = *original(builder, ref);
    bool folds = keeps_rows(&step) || step.kind == STEP_REDUCE || step.kind == STEP_DOT;
    int64_t count = part->count;
    int64_t length = folds ? step_row_length(original(builder, step.operands[0])) : 0;
    Shape rows = SHAPE(keeps_rows(&step) && length > 0 ? count / length : count, 1, length);
    step.shape = part->block[0]      ? SHAPE(part->block[0], part->block[1], part->block[2])
                 : keeps_rows(&step) ? rows
                                     : SHAPE(count, 1, 1);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (part->targets && i == 1) {
            step.operands[i] =
                emit_values(builder, step.operands[i], part->targets, part->read_counts[2]);
            continue;
        }
        if (part->block[0] && i < 2)
            rows = SHAPE(part->block[0], part->block[1 + i], length);
        bool is_rows = folds && i < 2;
        step.operands[i] = part->reads[i] ? emit_view(builder, ref, i,
                                                      is_rows ? rows : SHAPE(part->read_counts[i]))
                                          : NO_REF;
    }
    return emit(builder, step);
}

static Ref emit_part(ConeBuilder *builder, Ref ref) {
    const Step *step = original(builder, ref);
    const ConePart *part = part_of(builder, ref);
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
        if (reaches(cone, ref))
            cone->parts[ref]->step = emit_part(builder, ref);
        firsts[ref + 1] = graph->step_count;
    }
    for (Node *node = graph->nodes; node < graph->nodes + whole->node_count; node++) {
        node->first_step = firsts[node->first_step];
        node->step = node->step != NO_REF && reaches(cone, node->step)
                         ? cone->parts[node->step]->step
                         : NO_REF;
    }
    cone->step = cone->parts[cone->start]->step;
    Profiles profiles = builder->judge->profiles;
    profiles.eager |= REWRITE_BIT(REWRITE_FUSION); // for emit_frontier
    cone->judge = judge_state_new(graph, profiles, arena);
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
    *cone = (Cone){.start = start, .parts = ARENA_ARRAY(arena, ConePart *, graph->step_count)};
    ConeBuilder builder = {judge, frontier, arena, cone, most_elements(judge, frontier)};
    for (int node = 0; frontier && node < frontier->node; node++) {
        Ref ref = graph->nodes[node].step;
        if (ref != NO_REF && fits_step(&frontier->probes[node], &graph->steps[ref]))
            part_of(&builder, ref)->probe = &frontier->probes[node];
    }
    if (!plan_cone(&builder, elements, count))
        return NULL;
    emit_graph(&builder);
    return cone;
}

Cone *cone_of_first(Judge *judge, Ref start, const int64_t *elements, int *count,
                    const Frontier *frontier, Arena *arena) {
    // Finding that out costs as much as the largest cone, and a case is judged several times.
    if (*count == 0 || (!frontier && judge->is_too_deep[start]))
        return NULL;
    Cone *alone = cone_new(judge, start, elements, 1, frontier, arena);
    judge->is_too_deep[start] |= !alone && !frontier;
    judge->has_deep_step |= judge->is_too_deep[start];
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
    return place_in(cone->parts[cone->start], element);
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
        if (!reaches(cone, ref))
            continue;
        const ConePart *part = cone->parts[ref];
        const Step *step = &cone->judge->graph->steps[part->step];
        picked[node] = (Probe){pick_observed(part, step, probes[node].eager, arena),
                               pick_observed(part, step, probes[node].fused, arena)};
    }
    return picked;
}
