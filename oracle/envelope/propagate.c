#include "oracle/envelope/propagate.h"

#include "oracle/envelope/fold.h"
#include "oracle/envelope/map.h"
#include "oracle/envelope/sum.h"
#include "oracle/profile/allowances.h"

#include <string.h>

typedef struct {
    const Envelope *envelopes; // `buffer`, or an operand's if the step changes nothing
    Envelope *buffer;
    uint64_t generation; // of the input set that `envelopes` belongs to; 0 if there are none
    bool needed;
    bool feeds_sum;
    bool prepared; // of `plan` or `positions`
    MapPlan *plan;
    int32_t *positions;
} StepState;

struct Bounds {
    const Graph *graph;
    Rewrites profile;
    Arena *arena;
    const void *set;
    uint64_t generation;
    StepState *states;
    Bounds *narrowed;
};

static bool adds(const Step *step) {
    switch (step->kind) {
    case STEP_MAP:
        return strcmp(step->formula->name, "add") == 0 || strcmp(step->formula->name, "sub") == 0;
    case STEP_REDUCE:
    case STEP_SCAN:
    case STEP_SCATTER:
        return step->fold == FOLD_SUM || step->fold == FOLD_MEAN || step->fold == FOLD_M2;
    default:
        return step->kind == STEP_DOT;
    }
}

Bounds *bounds_new(const Graph *graph, Rewrites profile, Arena *arena) {
    Bounds *bounds = ARENA_ARRAY(arena, Bounds, 1);
    *bounds = (Bounds){.graph = graph, .profile = profile, .arena = arena, .generation = 1};
    bounds->states = ARENA_ARRAY(arena, StepState, graph->step_count);
    for (Ref ref = graph->step_count - 1; ref >= 0; ref--) {
        const Step *step = &graph->steps[ref];
        bool feeds_sum = bounds->states[ref].feeds_sum || adds(step);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (step->operands[i] != NO_REF) {
                bounds->states[step->operands[i]].feeds_sum |= feeds_sum;
            }
        }
    }
    return bounds;
}

void bounds_bind(Bounds *bounds, const void *set) {
    bounds->set = set;
    bounds->generation++;
}

Bounds *bounds_narrowed(Bounds *bounds, Rewrites profile) {
    if (profile == bounds->profile) {
        return bounds;
    }
    if (!bounds->narrowed) {
        bounds->narrowed = bounds_new(bounds->graph, profile, bounds->arena);
        for (Ref ref = 0; ref < bounds->graph->step_count; ref++) {
            if (bounds->graph->steps[ref].kind == STEP_VIEW && bounds->states[ref].prepared) {
                bounds_set_view_positions(bounds->narrowed, ref, bounds->states[ref].positions);
            }
        }
    }
    bounds->narrowed->set = bounds->set;
    bounds->narrowed->generation = bounds->generation;
    return bounds->narrowed;
}

Ref bounds_operand(const Bounds *bounds, Ref ref, int index) {
    const Step *step = &bounds->graph->steps[ref];
    if (step->kind == STEP_EITHER && index == 1 &&
        !(bounds->profile & REWRITE_BIT(step->rewrite))) {
        return NO_REF;
    }
    return step->operands[index];
}

const void *bounds_input(const Bounds *bounds, int node) {
    const Node *input = &bounds->graph->nodes[node];
    return bounds->set ? (const char *)bounds->set + input->set_offset : input->input.data;
}

const int32_t *bounds_view_positions(Bounds *bounds, Ref ref) {
    const Step *step = &bounds->graph->steps[ref];
    StepState *state = &bounds->states[ref];
    if (!state->prepared && !(step->view->offset == 0 && layout_is_contiguous(step->view))) {
        state->positions = arena_alloc_raw(bounds->arena, sizeof(int32_t) * (size_t)step->elements);
        layout_positions(step->view, state->positions);
    }
    state->prepared = true;
    return state->positions;
}

void bounds_set_view_positions(Bounds *bounds, Ref ref, int32_t *positions) {
    bounds->states[ref].positions = positions;
    bounds->states[ref].prepared = true;
}

static const MapPlan *plan_of(Bounds *bounds, Ref ref) {
    const Step *step = &bounds->graph->steps[ref];
    StepState *state = &bounds->states[ref];
    if (!state->prepared) {
        state->plan = ARENA_ARRAY(bounds->arena, MapPlan, 1);
        *state->plan = map_plan(step->formula, bounds->graph->steps[step->operands[0]].dtype,
                                bounds->profile, state->feeds_sum);
        state->prepared = true;
    }
    return state->plan;
}

static void load_input(const Bounds *bounds, const Step *step, Envelope *result) {
    enum { CHUNK = 256 };
    const char *data = bounds_input(bounds, step->node);
    for (int64_t start = 0; start < step->elements; start += CHUNK) {
        Cell cells[CHUNK];
        int64_t count = step->elements - start < CHUNK ? step->elements - start : CHUNK;
        dtype_load_all(step->dtype, data + dtype_bytes(step->dtype, start), count, cells);
        for (int64_t i = 0; i < count; i++) {
            result[start + i] = envelope_of(step->dtype, cells[i]);
        }
    }
}

static void fill(const Step *step, Envelope value, Envelope *result) {
    for (int64_t i = 0; i < step->elements; i++) {
        result[i] = value;
    }
}

static Envelope constant_envelope(const Step *step) {
    Envelope written = envelope_of(step->dtype, step->constant);
    Envelope result = written;
    if (dtype_is_float(step->dtype)) {
        cast_envelopes(DTYPE_F64, step->dtype, &written, 1, &result);
    }
    return result;
}

static void select_envelopes(const Step *step, const Envelope *const *operands, Envelope *result) {
    for (int64_t i = 0; i < step->elements; i++) {
        const Envelope *condition = &operands[0][i];
        result[i] = operands[condition->min != 0 ? 1 : 2][i];
        if (condition->min != condition->max) {
            envelope_join(step->dtype, &result[i], &operands[1][i]);
        }
    }
}

static void compute_dot(const Bounds *bounds, const Step *step, const Envelope *const *operands,
                        Arena *scratch, Envelope *result) {
    int64_t depth = step_row_length(&bounds->graph->steps[step->operands[0]]);
    Rewrites profile = bounds->profile;
    bool rounds = step->dtype == DTYPE_F32 && (profile & REWRITE_BIT(REWRITE_TF32_PRODUCTS));
    bool flushes = bounds->graph->nodes[step->node].dtype == DTYPE_BF16 &&
                   (profile & REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS));
    const Envelope *terms[] = {operands[0], operands[1], operands[2]};
    for (int i = 0; i < COUNT_OF(terms) && terms[i]; i++) {
        bool is_factor = i < 2;
        int64_t count =
            is_factor ? step->shape.dims[0] * step->shape.dims[1 + i] * depth : step->elements;
        terms[i] = rounds && is_factor ? liberties_tf32(terms[i], count, scratch) : terms[i];
        terms[i] = flushes ? liberties_flushed(terms[i], count, scratch) : terms[i];
    }
    dot_envelopes(step, terms[0], terms[1], terms[2], depth,
                  profile | (flushes ? REWRITE_BIT(REWRITE_FLUSH) : 0), scratch, result);
    if (step->dot.slides && dtype_is_float(step->dtype) &&
        (profile & REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS))) {
        liberties_fast_convolution(step, bounds->graph->nodes[step->node].dtype, terms[0], terms[1],
                                   depth, result);
    }
    if (flushes) {
        liberties_flush(step->dtype, step->elements, result);
    }
}

// Follows an element back through views and roundings. Gives the step where that ends.
static const Step *origin_of(Bounds *bounds, Ref ref, int64_t *element) {
    for (;;) {
        const Step *step = &bounds->graph->steps[ref];
        if (!dtype_is_float(step->dtype) ||
            (step->kind != STEP_VIEW && step->kind != STEP_CAST && step->kind != STEP_EITHER)) {
            return step;
        }
        const int32_t *positions =
            step->kind == STEP_VIEW ? bounds_view_positions(bounds, ref) : NULL;
        *element = positions ? positions[*element] : *element;
        ref = step->operands[0];
    }
}

// Inductor turns add(mm(a, b), c) into addmm, whose accumulator may start from c.
static void admit_joined_addend(Bounds *bounds, const Step *add, Ref product,
                                const Envelope *addend, Envelope *result) {
    const Step *dot = origin_of(bounds, product, &(int64_t){0});
    if (dot->kind != STEP_DOT || dot->dtype != add->dtype || dot->operands[2] != NO_REF) {
        return;
    }
    int64_t depth = step_row_length(&bounds->graph->steps[dot->operands[0]]);
    int64_t height = dot->shape.dims[1], width = dot->shape.dims[2];
    Step single = *dot;
    single.shape = SHAPE(1, 1, 1);
    single.elements = 1;
    Arena *scratch = arena_new();
    for (int64_t i = 0; i < add->elements; i++, arena_reset(scratch)) {
        int64_t place = i;
        origin_of(bounds, product, &place);
        int64_t row = place / width, column = row / height * width + place % width;
        const Envelope *terms[] = {bounds->states[dot->operands[0]].envelopes + row * depth,
                                   bounds->states[dot->operands[1]].envelopes + column * depth,
                                   &addend[i]};
        Envelope joined;
        compute_dot(bounds, &single, terms, scratch, &joined);
        envelope_join(add->dtype, &result[i], &joined);
    }
    arena_free(scratch);
}

static void compute_scatter(const Bounds *bounds, const Step *step, const Envelope *const *operands,
                            Arena *scratch, Envelope *result) {
    int64_t count = bounds->graph->steps[step->operands[1]].elements;
    if (!(bounds->profile & REWRITE_BIT(REWRITE_FLUSH_ATOMICS)) || step->fold != FOLD_SUM ||
        step->dtype != DTYPE_F32) {
        scatter_envelopes(step, operands[0], operands[1], operands[2], count, bounds->profile,
                          scratch, result);
        return;
    }
    scatter_envelopes(step, liberties_flushed(operands[0], step->elements, scratch), operands[1],
                      liberties_flushed(operands[2], count, scratch), count,
                      bounds->profile | REWRITE_BIT(REWRITE_FLUSH), scratch, result);
    liberties_flush(step->dtype, step->elements, result);
}

// The steps that need memory of their own while they run.
static void compute_with_scratch(const Bounds *bounds, const Step *step,
                                 const Envelope *const *operands, Envelope *result) {
    const Step *first = &bounds->graph->steps[step->operands[0]];
    Arena *scratch = arena_new();
    if (step->kind == STEP_DOT) {
        compute_dot(bounds, step, operands, scratch, result);
    } else if (step->kind == STEP_SCATTER) {
        compute_scatter(bounds, step, operands, scratch, result);
    } else {
        int64_t length = step_row_length(step);
        for (int64_t start = 0; start < step->elements; start += length) {
            order_sort(step, first->dtype, operands[0] + start, length, scratch, result + start);
        }
    }
    arena_free(scratch);
}

static void compute_source(const Bounds *bounds, const Step *step, Envelope *result) {
    if (step->kind == STEP_INPUT) {
        load_input(bounds, step, result);
    } else if (step->kind == STEP_IOTA) {
        for (int64_t i = 0; i < step->elements; i++) {
            result[i] = envelope_integers(i, i);
        }
    } else {
        fill(step,
             step->kind == STEP_CONSTANT ? constant_envelope(step) : envelope_anything(step->dtype),
             result);
    }
}

static void compute_derived(Bounds *bounds, Ref ref, const Envelope *const *operands,
                            Envelope *result) {
    const Step *step = &bounds->graph->steps[ref];
    const Step *first = &bounds->graph->steps[step->operands[0]];
    const Envelope *x = operands[0];
    switch (step->kind) {
    case STEP_CAST:
        cast_envelopes(first->dtype, step->dtype, x, step->elements, result);
        break;
    case STEP_BITCAST:
        bitcast_envelopes(first->dtype, step->dtype, x, step->elements, result);
        break;
    case STEP_MAP:
        map_envelopes(plan_of(bounds, ref), x, operands[1], step->elements, result);
        if (dtype_is_float(step->dtype) && (bounds->profile & REWRITE_BIT(REWRITE_IDENTITIES))) {
            liberties_regrouping(bounds, bounds->graph, bounds->profile, ref, result);
            liberties_identities(bounds, bounds->graph, bounds->profile, ref, result);
        }
        if ((bounds->profile & REWRITE_BIT(REWRITE_FRAMEWORK)) &&
            strcmp(step->formula->name, "tf32") == 0) {
            liberties_truncated(x, step->elements, result);
        }
        if ((bounds->profile & REWRITE_BIT(REWRITE_FRAMEWORK)) &&
            strcmp(step->formula->name, "add") == 0) {
            admit_joined_addend(bounds, step, step->operands[0], operands[1], result);
            admit_joined_addend(bounds, step, step->operands[1], operands[0], result);
        }
        break;
    case STEP_SELECT:
        select_envelopes(step, operands, result);
        break;
    case STEP_VIEW: {
        const int32_t *positions = bounds_view_positions(bounds, ref);
        for (int64_t i = 0; i < step->elements; i++) {
            result[i] = x[positions[i]];
        }
        break;
    }
    case STEP_GATHER:
        gather_envelopes(step, x, first->elements, operands[1], result);
        break;
    case STEP_REDUCE:
    case STEP_SCAN:
        fold_envelopes(step, first, x, bounds->profile, result);
        if (step->kind == STEP_REDUCE && step->fold == FOLD_PROD && dtype_is_float(step->dtype) &&
            (bounds->profile & REWRITE_BIT(REWRITE_IDENTITIES))) {
            liberties_merged_product(bounds, bounds->graph, bounds->profile, ref, result);
        }
        break;
    case STEP_EITHER:
        for (int64_t i = 0; i < step->elements; i++) {
            result[i] = x[i];
            envelope_join(step->dtype, &result[i], &operands[1][i]);
        }
        break;
    default:
        compute_with_scratch(bounds, step, operands, result);
        break;
    }
}

static bool changes_nothing(Bounds *bounds, Ref ref) {
    const Step *step = &bounds->graph->steps[ref];
    switch (step->kind) {
    case STEP_CAST:
        return cast_is_exact(bounds->graph->steps[step->operands[0]].dtype, step->dtype);
    case STEP_VIEW:
        return bounds_view_positions(bounds, ref) == NULL;
    case STEP_EITHER:
        return bounds_operand(bounds, ref, 1) == NO_REF;
    default:
        return step->kind == STEP_REQUIRE;
    }
}

static void compute(Bounds *bounds, Ref ref) {
    const Step *step = &bounds->graph->steps[ref];
    StepState *state = &bounds->states[ref];
    const Envelope *operands[MAX_OPERANDS] = {NULL};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        Ref operand = bounds_operand(bounds, ref, i);
        operands[i] = operand == NO_REF ? NULL : bounds->states[operand].envelopes;
    }
    state->generation = bounds->generation;
    if (step->elements > 0 && changes_nothing(bounds, ref)) {
        state->envelopes = operands[0];
        return;
    }
    if (!state->buffer) {
        state->buffer = arena_alloc_raw(bounds->arena, sizeof(Envelope) * (size_t)step->elements);
    }
    state->envelopes = state->buffer;
    if (step->elements == 0) {
        return;
    }
    if (step->operands[0] == NO_REF) {
        compute_source(bounds, step, state->buffer);
    } else {
        compute_derived(bounds, ref, operands, state->buffer);
    }
    if (dtype_is_float(step->dtype) && (bounds->profile & REWRITE_BIT(REWRITE_IDENTITIES)) &&
        adds(step)) {
        liberties_unsigned_zero(step->elements, state->buffer);
    }
    if (dtype_is_float(step->dtype) && profile_flushes(bounds->profile, step->dtype)) {
        liberties_flush(step->dtype, step->elements, state->buffer);
        liberties_flushed_ties(bounds->graph, step, operands, state->buffer);
    }
}

static bool is_current(const Bounds *bounds, Ref ref) {
    uint64_t generation = bounds->states[ref].generation;
    return generation == bounds->generation || (generation != 0 && bounds->graph->steps[ref].fixed);
}

// Two sweeps rather than recursion, since a graph may be thousands of steps deep.
const Envelope *bounds_of(Bounds *bounds, Ref target) {
    StepState *states = bounds->states;
    if (is_current(bounds, target)) {
        return states[target].envelopes;
    }
    states[target].needed = true;
    for (Ref ref = target; ref >= 0; ref--) {
        for (int i = 0; states[ref].needed && i < MAX_OPERANDS; i++) {
            Ref operand = bounds_operand(bounds, ref, i);
            if (operand != NO_REF && !is_current(bounds, operand)) {
                states[operand].needed = true;
            }
        }
    }
    for (Ref ref = 0; ref <= target; ref++) {
        if (states[ref].needed) {
            states[ref].needed = false;
            compute(bounds, ref);
        }
    }
    return states[target].envelopes;
}
