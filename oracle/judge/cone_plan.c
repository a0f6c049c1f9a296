#include "oracle/judge/cone_plan.h"

#include "ir/dependence.h"

// A single op cannot be cut any smaller, so it gets what it takes.
static bool afford(ConeBuilder *builder, int64_t elements) {
    builder->cone->size += elements;
    return builder->cone->size <= LARGEST_CONE || graph_op_count(builder->judge->graph) == 1;
}

static uint64_t *marks_of(const ConeBuilder *builder, Ref ref) {
    ConePart *part = &builder->cone->parts[ref];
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
    ConePart *part = &builder->cone->parts[ref];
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
    const ConePart *part = &builder->cone->parts[ref];
    if (part->is_whole)
        return (Span){0, original(builder, step->operands[operand])->elements};
    return keeps_rows(step) ? (Span){part->elements[i], 1}
                            : step_reads(builder->judge->graph, step, operand, part->elements[i]);
}

Ref look_through(const ConeBuilder *builder, Ref ref, int64_t *element) {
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
    const ConePart *part = &builder->cone->parts[ref];
    uint64_t *marks =
        marks_of(builder, look_through(builder, original(builder, ref)->operands[operand], NULL));
    for (int64_t i = 0; i < part->read_counts[operand]; i++)
        mark(marks, part->reads[operand][i]);
}

static bool read_operand(ConeBuilder *builder, Ref ref, int operand) {
    const Step *step = original(builder, ref);
    ConePart *part = &builder->cone->parts[ref];
    int64_t runs = part->is_whole ? 1 : part->count;
    int64_t run = runs > 0 ? span_taken(builder, ref, operand, 0).count : 0;
    if (!start_reads(builder, part, operand, runs * run))
        return false;
    for (int64_t i = 0; i < runs; i++) {
        int64_t first = span_taken(builder, ref, operand, i).first;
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
    ConePart *part = &builder->cone->parts[ref];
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

static bool plan_step(ConeBuilder *builder, Ref ref) {
    const Step *step = original(builder, ref);
    ConePart *part = &builder->cone->parts[ref];
    if (part->probe || step->operands[0] == NO_REF) {
        builder->source_count += 2;
        return (part->probe || step->kind != STEP_OPAQUE) && list_elements(builder, ref, 1);
    }
    if (step->kind == STEP_GATHER) {
        if (!list_elements(builder, ref, 1))
            return false;
        part->only_moves = resolve_gather(builder, ref);
        if (part->only_moves)
            return true;
        part->count = 0;
    }
    if (keeps_rows(step) || step->kind == STEP_REDUCE || step->kind == STEP_DOT)
        part->row_length = step_row_length(original(builder, step->operands[0]));
    part->only_moves = step->kind == STEP_VIEW;
    part->is_whole =
        step->kind == STEP_GATHER || step->kind == STEP_SCATTER || step->kind == STEP_BITCAST;
    if (!list_elements(builder, ref,
                       part->is_whole ? step->elements : (keeps_rows(step) ? part->row_length : 1)))
        return false;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (propagation_operand(builder->judge->propagation, ref, i) != NO_REF &&
            !read_operand(builder, ref, i))
            return false;
    return true;
}

bool plan_cone(ConeBuilder *builder, const int64_t *elements, int count) {
    const Cone *cone = builder->cone;
    uint64_t *marks = marks_of(builder, cone->start);
    for (int i = 0; i < count; i++)
        mark(marks, elements[i]);
    for (Ref ref = cone->start; ref >= 0; ref--) {
        builder->part_count += cone->parts[ref].marks != NULL;
        if (cone->parts[ref].marks && !plan_step(builder, ref))
            return false;
    }
    return true;
}
