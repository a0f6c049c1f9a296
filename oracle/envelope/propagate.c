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

struct Propagation {
    const Graph *graph;
    Rewrites profile;
    Arena *arena;
    const void *set;
    uint64_t generation;
    StepState *states;
    Propagation *narrowed;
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

Propagation *propagation_new(const Graph *graph, Rewrites profile, Arena *arena) {
    Propagation *propagation = ARENA_ARRAY(arena, Propagation, 1);
    *propagation =
        (Propagation){.graph = graph, .profile = profile, .arena = arena, .generation = 1};
    propagation->states = ARENA_ARRAY(arena, StepState, graph->step_count);
    for (Ref ref = graph->step_count - 1; ref >= 0; ref--) {
        const Step *step = &graph->steps[ref];
        bool feeds_sum = propagation->states[ref].feeds_sum || adds(step);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (step->operands[i] != NO_REF) {
                propagation->states[step->operands[i]].feeds_sum |= feeds_sum;
            }
        }
    }
    return propagation;
}

void propagation_bind(Propagation *propagation, const void *set) {
    propagation->set = set;
    propagation->generation++;
}

Propagation *propagation_narrowed(Propagation *propagation, Rewrites profile) {
    if (profile == propagation->profile) {
        return propagation;
    }
    if (!propagation->narrowed) {
        propagation->narrowed = propagation_new(propagation->graph, profile, propagation->arena);
        for (Ref ref = 0; ref < propagation->graph->step_count; ref++) {
            if (propagation->graph->steps[ref].kind == STEP_VIEW &&
                propagation->states[ref].prepared) {
                propagation_set_view_positions(propagation->narrowed, ref,
                                               propagation->states[ref].positions);
            }
        }
    }
    propagation->narrowed->set = propagation->set;
    propagation->narrowed->generation = propagation->generation;
    return propagation->narrowed;
}

Ref propagation_operand(const Propagation *propagation, Ref ref, int index) {
    const Step *step = &propagation->graph->steps[ref];
    if (step->kind == STEP_EITHER && index == 1 &&
        !(propagation->profile & REWRITE_BIT(step->rewrite))) {
        return NO_REF;
    }
    return step->operands[index];
}

const void *propagation_input(const Propagation *propagation, int node) {
    const Node *input = &propagation->graph->nodes[node];
    return propagation->set ? (const char *)propagation->set + input->set_offset
                            : input->input.data;
}

const int32_t *propagation_view_positions(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    StepState *state = &propagation->states[ref];
    if (!state->prepared && !(step->view->offset == 0 && layout_is_contiguous(step->view))) {
        state->positions =
            arena_alloc_raw(propagation->arena, sizeof(int32_t) * (size_t)step->elements);
        layout_positions(step->view, state->positions);
    }
    state->prepared = true;
    return state->positions;
}

void propagation_set_view_positions(Propagation *propagation, Ref ref, int32_t *positions) {
    propagation->states[ref].positions = positions;
    propagation->states[ref].prepared = true;
}

static const MapPlan *plan_of(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    StepState *state = &propagation->states[ref];
    if (!state->prepared) {
        state->plan = ARENA_ARRAY(propagation->arena, MapPlan, 1);
        *state->plan = map_plan(step->formula, propagation->graph->steps[step->operands[0]].dtype,
                                propagation->profile, state->feeds_sum);
        state->prepared = true;
    }
    return state->plan;
}

static void load_input(const Propagation *propagation, const Step *step, Envelope *result) {
    enum { CHUNK = 256 };
    const char *data = propagation_input(propagation, step->node);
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

static void compute_dot(const Propagation *propagation, const Step *step,
                        const Envelope *const *operands, Arena *scratch, Envelope *result) {
    int64_t depth = step_row_length(&propagation->graph->steps[step->operands[0]]);
    Rewrites profile = propagation->profile;
    bool rounds = step->dtype == DTYPE_F32 && (profile & REWRITE_BIT(REWRITE_TF32_PRODUCTS));
    bool flushes = propagation->graph->nodes[step->node].dtype == DTYPE_BF16 &&
                   (profile & REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS));
    const Envelope *terms[] = {operands[0], operands[1], operands[2]};
    for (int i = 0; i < COUNT_OF(terms) && terms[i]; i++) {
        bool is_factor = i < 2;
        int64_t count =
            is_factor ? step->shape.dims[0] * step->shape.dims[1 + i] * depth : step->elements;
        terms[i] = rounds && is_factor ? admit_tf32(terms[i], count, scratch) : terms[i];
        terms[i] = flushes ? admit_flushed(terms[i], count, scratch) : terms[i];
    }
    dot_envelopes(step, terms[0], terms[1], terms[2], depth,
                  profile | (flushes ? REWRITE_BIT(REWRITE_FLUSH) : 0), scratch, result);
    if (step->dot.slides && dtype_is_float(step->dtype) &&
        (profile & REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS))) {
        admit_fast_convolution(step, propagation->graph->nodes[step->node].dtype, terms[0],
                               terms[1], depth, result);
    }
    if (flushes) {
        admit_flush(step->dtype, step->elements, result);
    }
}

// Follows an element back through views and roundings. Gives the step where that ends.
static const Step *origin_of(Propagation *propagation, Ref ref, int64_t *element) {
    for (;;) {
        const Step *step = &propagation->graph->steps[ref];
        if (!dtype_is_float(step->dtype) ||
            (step->kind != STEP_VIEW && step->kind != STEP_CAST && step->kind != STEP_EITHER)) {
            return step;
        }
        const int32_t *positions =
            step->kind == STEP_VIEW ? propagation_view_positions(propagation, ref) : NULL;
        *element = positions ? positions[*element] : *element;
        ref = step->operands[0];
    }
}

// Inductor turns add(mm(a, b), c) into addmm, whose accumulator may start from c.
static void admit_joined_addend(Propagation *propagation, const Step *add, Ref product,
                                const Envelope *addend, Envelope *result) {
    const Step *dot = origin_of(propagation, product, &(int64_t){0});
    if (dot->kind != STEP_DOT || dot->dtype != add->dtype || dot->operands[2] != NO_REF) {
        return;
    }
    int64_t depth = step_row_length(&propagation->graph->steps[dot->operands[0]]);
    int64_t height = dot->shape.dims[1], width = dot->shape.dims[2];
    Step single = *dot;
    single.shape = SHAPE(1, 1, 1);
    single.elements = 1;
    Arena *scratch = arena_new();
    for (int64_t i = 0; i < add->elements; i++, arena_reset(scratch)) {
        int64_t place = i;
        origin_of(propagation, product, &place);
        int64_t row = place / width, column = row / height * width + place % width;
        const Envelope *terms[] = {propagation->states[dot->operands[0]].envelopes + row * depth,
                                   propagation->states[dot->operands[1]].envelopes + column * depth,
                                   &addend[i]};
        Envelope joined;
        compute_dot(propagation, &single, terms, scratch, &joined);
        envelope_join(add->dtype, &result[i], &joined);
    }
    arena_free(scratch);
}

static void compute_scatter(const Propagation *propagation, const Step *step,
                            const Envelope *const *operands, Arena *scratch, Envelope *result) {
    int64_t count = propagation->graph->steps[step->operands[1]].elements;
    if (!(propagation->profile & REWRITE_BIT(REWRITE_FLUSH_ATOMICS)) || step->fold != FOLD_SUM ||
        step->dtype != DTYPE_F32) {
        scatter_envelopes(step, operands[0], operands[1], operands[2], count, propagation->profile,
                          scratch, result);
        return;
    }
    scatter_envelopes(step, admit_flushed(operands[0], step->elements, scratch), operands[1],
                      admit_flushed(operands[2], count, scratch), count,
                      propagation->profile | REWRITE_BIT(REWRITE_FLUSH), scratch, result);
    admit_flush(step->dtype, step->elements, result);
}

// The steps that need memory of their own while they run.
static void compute_with_scratch(const Propagation *propagation, const Step *step,
                                 const Envelope *const *operands, Envelope *result) {
    const Step *first = &propagation->graph->steps[step->operands[0]];
    Arena *scratch = arena_new();
    if (step->kind == STEP_DOT) {
        compute_dot(propagation, step, operands, scratch, result);
    } else if (step->kind == STEP_SCATTER) {
        compute_scatter(propagation, step, operands, scratch, result);
    } else {
        int64_t length = step_row_length(step);
        for (int64_t start = 0; start < step->elements; start += length) {
            sort_envelopes(step, first->dtype, operands[0] + start, length, scratch,
                           result + start);
        }
    }
    arena_free(scratch);
}

static void compute_source(const Propagation *propagation, const Step *step, Envelope *result) {
    if (step->kind == STEP_INPUT) {
        load_input(propagation, step, result);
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

static void compute_derived(Propagation *propagation, Ref ref, const Envelope *const *operands,
                            Envelope *result) {
    const Step *step = &propagation->graph->steps[ref];
    const Step *first = &propagation->graph->steps[step->operands[0]];
    const Envelope *x = operands[0];
    switch (step->kind) {
    case STEP_CAST:
        cast_envelopes(first->dtype, step->dtype, x, step->elements, result);
        break;
    case STEP_BITCAST:
        bitcast_envelopes(first->dtype, step->dtype, x, step->elements, result);
        break;
    case STEP_MAP:
        map_envelopes(plan_of(propagation, ref), x, operands[1], step->elements, result);
        if (dtype_is_float(step->dtype) &&
            (propagation->profile & REWRITE_BIT(REWRITE_IDENTITIES))) {
            admit_regrouping(propagation, propagation->graph, propagation->profile, ref, result);
            admit_identities(propagation, propagation->graph, propagation->profile, ref, result);
        }
        if ((propagation->profile & REWRITE_BIT(REWRITE_FRAMEWORK)) &&
            strcmp(step->formula->name, "tf32") == 0) {
            admit_truncated(x, step->elements, result);
        }
        if ((propagation->profile & REWRITE_BIT(REWRITE_FRAMEWORK)) &&
            strcmp(step->formula->name, "add") == 0) {
            admit_joined_addend(propagation, step, step->operands[0], operands[1], result);
            admit_joined_addend(propagation, step, step->operands[1], operands[0], result);
        }
        break;
    case STEP_SELECT:
        select_envelopes(step, operands, result);
        break;
    case STEP_VIEW: {
        const int32_t *positions = propagation_view_positions(propagation, ref);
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
        fold_envelopes(step, first, x, propagation->profile, result);
        if (step->kind == STEP_REDUCE && step->fold == FOLD_PROD && dtype_is_float(step->dtype) &&
            (propagation->profile & REWRITE_BIT(REWRITE_IDENTITIES))) {
            admit_merged_product(propagation, propagation->graph, propagation->profile, ref,
                                 result);
        }
        break;
    case STEP_EITHER:
        for (int64_t i = 0; i < step->elements; i++) {
            result[i] = x[i];
            envelope_join(step->dtype, &result[i], &operands[1][i]);
        }
        break;
    default:
        compute_with_scratch(propagation, step, operands, result);
        break;
    }
}

static bool changes_nothing(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    switch (step->kind) {
    case STEP_CAST:
        return cast_is_exact(propagation->graph->steps[step->operands[0]].dtype, step->dtype);
    case STEP_VIEW:
        return propagation_view_positions(propagation, ref) == NULL;
    case STEP_EITHER:
        return propagation_operand(propagation, ref, 1) == NO_REF;
    default:
        return step->kind == STEP_REQUIRE;
    }
}

static void compute(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    StepState *state = &propagation->states[ref];
    const Envelope *operands[MAX_OPERANDS] = {NULL};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        Ref operand = propagation_operand(propagation, ref, i);
        operands[i] = operand == NO_REF ? NULL : propagation->states[operand].envelopes;
    }
    state->generation = propagation->generation;
    if (step->elements > 0 && changes_nothing(propagation, ref)) {
        state->envelopes = operands[0];
        return;
    }
    if (!state->buffer) {
        state->buffer =
            arena_alloc_raw(propagation->arena, sizeof(Envelope) * (size_t)step->elements);
    }
    state->envelopes = state->buffer;
    if (step->elements == 0) {
        return;
    }
    if (step->operands[0] == NO_REF) {
        compute_source(propagation, step, state->buffer);
    } else {
        compute_derived(propagation, ref, operands, state->buffer);
    }
    if (dtype_is_float(step->dtype) && (propagation->profile & REWRITE_BIT(REWRITE_IDENTITIES)) &&
        adds(step)) {
        admit_unsigned_zero(step->elements, state->buffer);
    }
    if (dtype_is_float(step->dtype) && profile_flushes(propagation->profile, step->dtype)) {
        admit_flush(step->dtype, step->elements, state->buffer);
        admit_flushed_ties(propagation->graph, step, operands, state->buffer);
    }
}

static bool is_current(const Propagation *propagation, Ref ref) {
    uint64_t generation = propagation->states[ref].generation;
    return generation == propagation->generation ||
           (generation != 0 && propagation->graph->steps[ref].fixed);
}

// Two sweeps rather than recursion, since a graph may be thousands of steps deep.
const Envelope *propagate(Propagation *propagation, Ref target) {
    StepState *states = propagation->states;
    if (is_current(propagation, target)) {
        return states[target].envelopes;
    }
    states[target].needed = true;
    for (Ref ref = target; ref >= 0; ref--) {
        for (int i = 0; states[ref].needed && i < MAX_OPERANDS; i++) {
            Ref operand = propagation_operand(propagation, ref, i);
            if (operand != NO_REF && !is_current(propagation, operand)) {
                states[operand].needed = true;
            }
        }
    }
    for (Ref ref = 0; ref <= target; ref++) {
        if (states[ref].needed) {
            states[ref].needed = false;
            compute(propagation, ref);
        }
    }
    return states[target].envelopes;
}
