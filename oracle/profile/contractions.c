#include "oracle/profile/contractions.h"

#include "ir/eval/dependence.h"

static double truncate_to_tf32(double value) {
    enum { FRACTION_BITS = 10, LEAST_EXPONENT = -126 };
    int exponent = value == 0 || ilogb(value) < LEAST_EXPONENT ? LEAST_EXPONENT : ilogb(value);
    return ldexp(trunc(ldexp(value, FRACTION_BITS - exponent)), exponent - FRACTION_BITS);
}

// Tensor cores ignore the low bits of an f32 factor, and Triton does not always round it first.
static void add_truncated(const Envelope *factor, int64_t count, Envelope *result) {
    for (int64_t i = 0; i < count; i++) {
        if (envelope_has_interval(&factor[i])) {
            Envelope low =
                envelope_of(DTYPE_F32, (Cell){truncate_to_tf32(envelope_finite_low(&factor[i]))});
            Envelope high =
                envelope_of(DTYPE_F32, (Cell){truncate_to_tf32(envelope_finite_high(&factor[i]))});
            envelope_join(DTYPE_F32, &result[i], &low);
            envelope_join(DTYPE_F32, &result[i], &high);
        }
    }
}

void admit_tf32_truncation(StepWork *work) {
    add_truncated(work->operands[0], work->counts[0], work->result);
}

void admit_tf32_factors(StepWork *work) {
    MapPlan plan = map_plan(formula_find("tf32", strlen("tf32")), DTYPE_F32, (Budget){0}, false);
    for (int k = 0; k < 2; k++) {
        const Envelope *factor = work->operands[k];
        Envelope *rounded = ARENA_ARRAY(work->scratch, Envelope, work->counts[k]);
        map_envelopes(&plan, factor, NULL, work->counts[k], rounded);
        for (int64_t i = 0; i < work->counts[k]; i++)
            envelope_join(DTYPE_F32, &rounded[i], &factor[i]);
        add_truncated(factor, work->counts[k], rounded);
        work->operands[k] = rounded;
    }
}

// The greatest Euclidean norm of a row. Infinite if a term may be no finite number.
static double greatest_norm(const Envelope *rows, int64_t count, int64_t depth) {
    long double greatest = 0;
    for (int64_t row = 0; row < count; row++) {
        long double squares = 0;
        for (const Envelope *x = rows + row * depth; x < rows + (row + 1) * depth; x++) {
            long double size = (long double)(x->flags & MAY_NONFINITE   ? HUGE_VAL
                                             : envelope_has_interval(x) ? greater(-x->low, x->high)
                                                                        : 0);
            squares += size * size;
        }
        greatest = fmaxl(greatest, squares);
    }
    return (double)sqrtl(greatest);
}

// Winograd's method and FFT mix the windows, so each result errs by a share of the largest, and a
// NaN or an overflow in one reaches others.
void admit_fast_convolution(StepWork *work) {
    const Step *step = work->step;
    const Envelope *windows = work->operands[0], *filters = work->operands[1];
    DType dtype = work->graph->nodes[step->node].dtype;
    int64_t depth = step_row_length(&work->graph->steps[step->operands[0]]);
    // The transforms multiply by up to 8 on the way out, and by up to 5 for each axis on the way
    // in.
    enum { ERROR_GROWTH = 8, RANGE_GROWTH = 256 };
    int64_t height = step->shape.dims[1], width = step->shape.dims[2];
    int precision =
        DTYPES[dtype == DTYPE_F32 ? DTYPE_F16 : dtype].precision; // TF32 has that of f16
    for (int64_t group = 0; group < step->shape.dims[0]; group++) {
        double input = greatest_norm(windows + group * height * depth, height, depth);
        for (int64_t j = 0; j < width; j++) {
            double filter = greatest_norm(filters + (group * width + j) * depth, 1, depth);
            double error =
                ldexp(ERROR_GROWTH * input * filter, -precision) + DTYPES[dtype].smallest_normal;
            bool may_overflow = !(RANGE_GROWTH * greater(input, filter) < DTYPES[dtype].largest &&
                                  RANGE_GROWTH * input * filter < DTYPES[step->dtype].largest);
            for (int64_t i = 0; i < height; i++) {
                Envelope *x = &work->result[(group * height + i) * width + j];
                if (may_overflow) {
                    *x = envelope_anything(step->dtype);
                } else if (envelope_has_finite(x)) {
                    envelope_add_range(x, envelope_finite_low(x) - error,
                                       envelope_finite_high(x) + error);
                }
            }
        }
    }
}

// Follows an element back through views and roundings. Gives the step where that ends.
static const Step *origin_of(const StepWork *work, Ref ref, int64_t *element) {
    for (;;) {
        const Step *step = &work->graph->steps[ref];
        if (!dtype_is_float(step->dtype) ||
            (step->kind != STEP_VIEW && step->kind != STEP_CAST && step->kind != STEP_EITHER))
            return step;
        const int32_t *positions =
            step->kind == STEP_VIEW ? propagation_view_positions(work->propagation, ref) : NULL;
        *element = positions ? positions[*element] : *element;
        ref = step->operands[0];
    }
}

// Computes each element again, as a contraction of its own with the other operand as its addend.
static void join_addend(StepWork *add, int product) {
    const Rewrites within_contractions = REWRITE_BIT(REWRITE_TF32_PRODUCTS) |
                                         REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS) |
                                         REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS);
    const Step *dot = origin_of(add, add->step->operands[product], &(int64_t){0});
    if (dot->kind != STEP_DOT || dot->dtype != add->step->dtype || dot->operands[2] != NO_REF)
        return;
    Step single = *dot;
    single.shape = SHAPE(1, 1, 1);
    single.elements = 1;
    single.operands[2] = add->step->operands[1 - product];
    Arena *scratch = arena_new();
    for (int64_t i = 0; i < add->step->elements; i++, arena_reset(scratch)) {
        int64_t place = i;
        origin_of(add, add->step->operands[product], &place);
        Envelope joined;
        StepWork work = {add->propagation,
                         add->graph,
                         add->rewrites & within_contractions,
                         NO_REF,
                         &single,
                         .flushes = add->flushes,
                         .result = &joined,
                         .scratch = scratch};
        for (int k = 0; k < MAX_OPERANDS; k++) {
            Span span = k < 2 ? step_reads(add->graph, dot, k, place) : (Span){i, 1};
            work.operands[k] = propagate(add->propagation, single.operands[k]) + span.first;
            work.counts[k] = span.count;
        }
        step_work_run(&work);
        envelope_join(dot->dtype, &add->result[i], &joined);
    }
    arena_free(scratch);
}

void admit_joined_addend(StepWork *work) {
    join_addend(work, 0);
    join_addend(work, 1);
}
