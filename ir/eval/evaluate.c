#include "ir/eval/evaluate.h"

#include "ir/base/multiversion.h"
#include "ir/eval/evaluate_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Cell *value; // `room`, or an operand's value where the step changes nothing
    Cell *room;
    uint64_t binding; // the input set that `value` belongs to; 0 for none yet
    bool has_positions;
    int32_t *positions;
} Slot;

struct Evaluation {
    const Graph *graph;
    Arena *arena;
    const void *set;
    uint64_t binding;
    int capacity;
    Slot *slots;
    Ref *stack;
};

Evaluation *evaluation_new(const Graph *graph, Arena *arena) {
    Evaluation *evaluation = ARENA_ARRAY(arena, Evaluation, 1);
    *evaluation = (Evaluation){.graph = graph, .arena = arena, .binding = 1};
    return evaluation;
}

void evaluation_bind(Evaluation *evaluation, const void *set) {
    evaluation->set = set;
    evaluation->binding++;
}

void evaluation_truncate(Evaluation *evaluation) {
    for (int i = evaluation->graph->step_count; i < evaluation->capacity; i++)
        evaluation->slots[i] = (Slot){0};
}

static void follow_growth(Evaluation *evaluation) {
    int needed = evaluation->graph->step_count;
    if (needed <= evaluation->capacity)
        return;
    int capacity = needed + evaluation->capacity;
    Slot *slots = ARENA_ARRAY(evaluation->arena, Slot, capacity);
    for (int i = 0; i < evaluation->capacity; i++)
        slots[i] = evaluation->slots[i];
    evaluation->slots = slots;
    evaluation->stack = ARENA_ARRAY(evaluation->arena, Ref, capacity);
    evaluation->capacity = capacity;
}

const int32_t *evaluation_view_positions(Evaluation *evaluation, Ref ref) {
    follow_growth(evaluation);
    const Step *step = &evaluation->graph->steps[ref];
    Slot *slot = &evaluation->slots[ref];
    if (!slot->has_positions && !layout_is_plain(step->view)) {
        slot->positions =
            arena_alloc_raw(evaluation->arena, sizeof(int32_t) * (size_t)step->elements);
        layout_positions(step->view, slot->positions);
    }
    slot->has_positions = true;
    return slot->positions;
}

static void fill(const Step *step, Cell value, Cell *out) {
    for (int64_t i = 0; i < step->elements; i++)
        out[i] = value;
}

static void load_input(const Evaluation *evaluation, const Step *step, Cell *out) {
    const Node *node = &evaluation->graph->nodes[step->node];
    const void *data =
        evaluation->set ? (const char *)evaluation->set + node->set_offset : node->input.data;
    if (data)
        dtype_load_all(step->dtype, data, step->elements, out);
    else
        fill(step, (Cell){0}, out);
}

static void map(const Step *step, DType from, const Cell *const *in, Cell *out) {
    const Formula *formula = step->formula;
    if (dtype_is_float(from)) {
        (from == DTYPE_F32 ? formula->map_f32 : formula->map_f64)(out, in[0], in[1],
                                                                  step->elements);
        return;
    }
    formula->map_integers(out, in[0], in[1], 8 * DTYPES[from].size, step->elements);
    dtype_convert_all(DTYPE_I64, step->dtype, out, step->elements, out);
}

// No dtype is wider than a cell, so the result's own room can hold the bytes. They are read from
// the back, where a cell covers only bytes that were read already.
static void bitcast(const Step *step, const Step *source, const Cell *in, Cell *out) {
    dtype_store_all(source->dtype, out, source->elements, in);
    for (int64_t i = step->elements - 1; i >= 0; i--)
        out[i] = dtype_load(step->dtype, out, i);
}

// Both are read whatever the condition is, which a vector loop needs.
IN_LOOP int64_t choose(int64_t condition, int64_t a, int64_t b) { return condition ? a : b; }

MULTIVERSIONED static void compute_elementwise(Evaluation *evaluation, Ref ref,
                                               const Cell *const *in, Cell *out) {
    const Step *step = &evaluation->graph->steps[ref];
    const Step *source = &evaluation->graph->steps[step->operands[0]];
    int64_t count = step->elements;
    if (step->kind == STEP_CAST) {
        dtype_convert_all(source->dtype, step->dtype, in[0], count, out);
    } else if (step->kind == STEP_SELECT) {
        for (int64_t i = 0; i < count; i++)
            out[i].i = choose(in[0][i].i, in[1][i].i, in[2][i].i);
    } else if (step->kind == STEP_GATHER) {
        for (int64_t i = 0; i < count; i++)
            out[i] = in[0][step_clamp_position(in[1][i].i, source->elements)];
    } else if (step->kind == STEP_VIEW) {
        const int32_t *positions = evaluation_view_positions(evaluation, ref);
        for (int64_t i = 0; i < count; i++)
            out[i] = in[0][positions[i]];
    } else if (step->kind == STEP_BITCAST) {
        bitcast(step, source, in[0], out);
    } else {
        map(step, source->dtype, in, out);
    }
}

static void compute(Evaluation *evaluation, Ref ref, const Cell *const *in, Cell *out) {
    const Graph *graph = evaluation->graph;
    const Step *step = &graph->steps[ref];
    switch (step->kind) {
    case STEP_INPUT:
        load_input(evaluation, step, out);
        break;
    case STEP_CONSTANT:
        fill(step, dtype_convert(step->dtype, step->dtype, step->constant), out);
        break;
    case STEP_OPAQUE:
        fill(step, dtype_convert(DTYPE_I64, step->dtype, (Cell){.i = 1}), out);
        break;
    case STEP_IOTA:
        for (int64_t i = 0; i < step->elements; i++)
            out[i].i = i;
        break;
    case STEP_SCATTER:
        evaluate_scatter(graph, step, in, out);
        break;
    case STEP_REDUCE:
        evaluate_reduce(graph, step, in, out);
        break;
    case STEP_SCAN:
        evaluate_scan(graph, step, in, out);
        break;
    case STEP_SORT:
        evaluate_sort(graph, step, in, out);
        break;
    case STEP_DOT:
        evaluate_dot(graph, step, in, out);
        break;
    default:
        compute_elementwise(evaluation, ref, in, out);
    }
}

static bool changes_nothing(Evaluation *evaluation, Ref ref) {
    const Step *step = &evaluation->graph->steps[ref];
    if (step->kind == STEP_CAST) {
        DType from = evaluation->graph->steps[step->operands[0]].dtype;
        return dtype_is_float(from) == dtype_is_float(step->dtype) &&
               dtype_promote(from, step->dtype) == step->dtype;
    }
    return step->kind == STEP_EITHER || step->kind == STEP_REQUIRE ||
           (step->kind == STEP_VIEW && !evaluation_view_positions(evaluation, ref));
}

static int plain_operand_count(const Step *step) {
    int count = 0;
    while (count < MAX_OPERANDS && step->operands[count] != NO_REF)
        count++;
    return step->kind == STEP_EITHER ? 1 : count;
}

static bool is_ready(const Evaluation *evaluation, Ref ref) {
    uint64_t binding = evaluation->slots[ref].binding;
    return binding == evaluation->binding || (binding && evaluation->graph->steps[ref].fixed);
}

// Gives an operand that has to be computed first, or NO_REF once the step is done.
static Ref try_step(Evaluation *evaluation, Ref ref) {
    const Step *step = &evaluation->graph->steps[ref];
    const Cell *in[MAX_OPERANDS] = {0};
    for (int i = 0; i < plain_operand_count(step); i++) {
        if (!is_ready(evaluation, step->operands[i]))
            return step->operands[i];
        in[i] = evaluation->slots[step->operands[i]].value;
    }
    Slot *slot = &evaluation->slots[ref];
    if (changes_nothing(evaluation, ref)) {
        slot->value = in[0];
    } else {
        if (!slot->room)
            slot->room = arena_alloc_raw(evaluation->arena, sizeof(Cell) * (size_t)step->elements);
        compute(evaluation, ref, in, slot->room);
        slot->value = slot->room;
    }
    slot->binding = evaluation->binding;
    return NO_REF;
}

// With a stack of its own, since a real model is deeper than the C stack.
const Cell *evaluate(Evaluation *evaluation, Ref step) {
    follow_growth(evaluation);
    int depth = 0;
    if (!is_ready(evaluation, step))
        evaluation->stack[depth++] = step;
    while (depth > 0) {
        Ref missing = try_step(evaluation, evaluation->stack[depth - 1]);
        if (missing == NO_REF)
            depth--;
        else
            evaluation->stack[depth++] = missing;
    }
    return evaluation->slots[step].value;
}

// The first element that is outside the step's domain, or -1.
static int64_t find_outsider(const Step *step, const Cell *values) {
    int64_t length = step->shape.rank ? step_row_length(step) : 1;
    for (int64_t i = 0; i < step->elements; i++) {
        double value = dtype_as_double(step->dtype, values[i]);
        if (!domain_holds(&step->domain, value))
            return i;
        if (!step->domain.sorted)
            continue;
        Cell before = values[i % length ? i - 1 : i];
        if (!(dtype_is_float(step->dtype) ? before.f <= value : before.i <= values[i].i))
            return i;
    }
    return -1;
}

static Ref find_unmet_requirement(Evaluation *evaluation) {
    for (Ref ref = 0; ref < evaluation->graph->step_count; ref++) {
        const Step *step = &evaluation->graph->steps[ref];
        if (step->kind == STEP_REQUIRE && !step->opaque &&
            find_outsider(step, evaluate(evaluation, ref)) >= 0)
            return ref;
    }
    return NO_REF;
}

bool evaluation_accepts(Evaluation *evaluation) {
    return find_unmet_requirement(evaluation) == NO_REF;
}

static const char *domain_text(const Domain *domain, Arena *arena) {
    if (domain->bounded)
        return arena_format(arena, "values from %.15g to %.15g", domain->low, domain->high);
    return domain->sorted ? "values in ascending order" : "values other than 0";
}

const char *evaluation_refusal(Evaluation *evaluation, Arena *arena) {
    Ref ref = find_unmet_requirement(evaluation);
    if (ref == NO_REF)
        return NULL;
    const Step *step = &evaluation->graph->steps[ref];
    const Node *node = &evaluation->graph->nodes[step->node];
    const Cell *values = evaluate(evaluation, ref);
    return arena_format(arena, "%s (`%s`) needs %s, and is given %.15g", node->call.op->name,
                        node->name, domain_text(&step->domain, arena),
                        dtype_as_double(step->dtype, values[find_outsider(step, values)]));
}

void steps_mark_needed(const Graph *graph, Ref step, Rewrites rewrites, bool *needed) {
    needed[step] = true;
    for (Ref ref = step; ref >= 0; ref--) {
        if (!needed[ref])
            continue;
        const Step *at = &graph->steps[ref];
        for (int i = 0; i < plain_operand_count(at); i++)
            needed[at->operands[i]] = true;
        if (at->kind == STEP_EITHER && (rewrites & REWRITE_BIT(at->rewrite)))
            needed[at->operands[1]] = true;
    }
}

bool graph_is_large(const Graph *graph) {
    enum { MANY_ELEMENTS = 1 << 22, MUCH_WORK = 1 << 27 };
    int64_t elements = 0;
    for (Ref ref = 0; graph->work > MANY_ELEMENTS && ref < graph->step_count; ref++)
        elements += graph->steps[ref].elements;
    return elements > MANY_ELEMENTS || graph->work > MUCH_WORK;
}

int64_t layout_position(const Layout *layout, int64_t element) {
    int64_t position = layout->offset;
    for (int dim = layout->shape.rank - 1; dim >= 0; dim--) {
        position += element % layout->shape.dims[dim] * layout->strides[dim];
        element /= layout->shape.dims[dim];
    }
    return position;
}
