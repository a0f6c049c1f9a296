#include "oracle/explain/long_double.h"

#include "ir/eval/dependence.h"

#include <stdlib.h>

typedef long double Real;

typedef struct {
    const Graph *graph;
    Propagation *propagation;
    Arena *arena;
    const Step *step, *first; // the step being computed, and its first operand
    const Real *in[MAX_OPERANDS];
    Real *out;
} Work;

static Real from_cell(DType dtype, Cell cell) {
    return dtype_is_float(dtype) ? (Real)cell.f : (Real)cell.i;
}

static Cell to_cell(DType dtype, Real value) {
    return dtype_is_float(dtype) ? (Cell){.f = (double)value} : (Cell){.i = (int64_t)value};
}

static Real cast(DType from, DType to, Real value) {
    if (dtype_is_float(to))
        return value;
    if (to == DTYPE_BOOL)
        return value != 0;
    return from_cell(to, dtype_convert(from, to, to_cell(from, truncl(value))));
}

static Real apply(const Formula *formula, DType from, DType to, Real a, Real b) {
    if (dtype_is_float(from))
        return formula->in_long_double(a, b);
    return (Real)dtype_wrap(to,
                            formula->in_integers((int64_t)a, (int64_t)b, 8 * DTYPES[from].size));
}

static Real combine(Fold fold, DType dtype, Real a, Real b) {
    if (fold == FOLD_REPLACE)
        return b;
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return isnan(a) || (fold == FOLD_MAX ? a > b : a < b) ? a : b;
    if (dtype_is_float(dtype))
        return fold == FOLD_PROD ? a * b : a + b;
    uint64_t x = (uint64_t)(int64_t)a;
    uint64_t y = (uint64_t)(int64_t)b;
    return (Real)dtype_wrap(dtype, (int64_t)(fold == FOLD_PROD ? x * y : x + y));
}

// Whether `value` takes the lead from `best` in an argmax or argmin.
static bool leads(const Step *step, Real value, Real best) {
    if (value == best || (isnan(value) && isnan(best)))
        return step->kind == STEP_SCAN;
    return isnan(value) || (step->fold == FOLD_ARGMAX ? value > best : value < best);
}

// Gives the fold of the whole row. `prefixes`, unless NULL, gets that of each prefix.
static Real fold_row(const Step *step, const Real *row, int64_t count, Real *prefixes) {
    bool is_index = step->fold == FOLD_ARGMAX || step->fold == FOLD_ARGMIN;
    Real result = step->fold == FOLD_PROD ? 1 : 0;
    for (int64_t i = 0; i < count; i++) {
        if (is_index)
            result = leads(step, row[i], row[(int64_t)result]) ? (Real)i : result;
        else
            result = i == 0 ? row[0] : combine(step->fold, step->dtype, result, row[i]);
        if (prefixes)
            prefixes[i] = result;
    }
    if (step->fold != FOLD_MEAN && step->fold != FOLD_M2)
        return result;
    Real mean = result / (Real)count;
    Real squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (row[i] - mean) * (row[i] - mean);
    return step->fold == FOLD_MEAN ? mean : squares;
}

typedef struct {
    Real value;
    int64_t index;
} Ranked;

static int compare_ranked(const void *left, const void *right, void *descending) {
    const Ranked *a = left;
    const Ranked *b = right;
    int order = isnan(a->value) || isnan(b->value) ? !isnan(b->value) - !isnan(a->value)
                                                   : (a->value > b->value) - (a->value < b->value);
    order = *(const bool *)descending ? -order : order;
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static void sort_rows(const Work *work) {
    int64_t length = step_row_length(work->step);
    bool descending = work->step->sort.descending;
    Ranked *ranked = ARENA_ARRAY(work->arena, Ranked, length);
    for (int64_t start = 0; start < work->step->elements; start += length) {
        for (int64_t i = 0; i < length; i++)
            ranked[i] = (Ranked){work->in[0][start + i], i};
        qsort_r(ranked, (size_t)length, sizeof *ranked, compare_ranked, &descending);
        for (int64_t i = 0; i < length; i++) {
            work->out[start + i] =
                work->step->sort.indices ? (Real)ranked[i].index : ranked[i].value;
        }
    }
}

static void scatter(const Work *work) {
    const Step *step = work->step;
    for (int64_t i = 0; i < step->elements; i++)
        work->out[i] = work->in[0][i];
    for (int64_t i = 0; i < work->graph->steps[step->operands[1]].elements; i++) {
        Real *target = &work->out[step_clamp_position((int64_t)work->in[1][i], step->elements)];
        *target = combine(step->fold, step->dtype, *target, work->in[2][i]);
    }
}

static void bitcast(const Work *work) {
    const Step *first = work->first;
    void *bytes = arena_alloc(work->arena, dtype_bytes(first->dtype, first->elements));
    for (int64_t i = 0; i < first->elements; i++)
        dtype_store(first->dtype, bytes, i, to_cell(first->dtype, work->in[0][i]));
    for (int64_t i = 0; i < work->step->elements; i++)
        work->out[i] = from_cell(work->step->dtype, dtype_load(work->step->dtype, bytes, i));
}

static Real dot_at(const Work *work, int64_t index) {
    const Step *step = work->step;
    int64_t depth = step_row_length(work->first);
    const Real *a = work->in[0] + step_reads(work->graph, step, 0, index).first;
    const Real *b = work->in[1] + step_reads(work->graph, step, 1, index).first;
    Real sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum = combine(FOLD_SUM, step->dtype, sum, combine(FOLD_PROD, step->dtype, a[k], b[k]));
    sum *= (Real)step->dot.scale;
    return work->in[2] ? combine(FOLD_SUM, step->dtype, sum, work->in[2][index]) : sum;
}

static Real source_at(const Work *work, int64_t index) {
    const Step *step = work->step;
    if (step->kind == STEP_IOTA)
        return (Real)index;
    return from_cell(
        step->dtype,
        step->kind == STEP_INPUT
            ? dtype_load(step->dtype, propagation_input(work->propagation, step->node), index)
            : step->constant);
}

static Real derived_at(const Work *work, int64_t i) {
    const Step *step = work->step;
    const Real *x = work->in[0];
    switch (step->kind) {
    case STEP_CAST:
        return cast(work->first->dtype, step->dtype, x[i]);
    case STEP_MAP:
        return apply(step->formula, work->first->dtype, step->dtype, x[i],
                     work->in[1] ? work->in[1][i] : 0);
    case STEP_SELECT:
        return work->in[x[i] != 0 ? 1 : 2][i];
    case STEP_VIEW: {
        const int32_t *positions =
            propagation_view_positions(work->propagation, (Ref)(step - work->graph->steps));
        return x[positions ? positions[i] : i];
    }
    case STEP_GATHER:
        return x[step_clamp_position((int64_t)work->in[1][i], work->first->elements)];
    case STEP_REDUCE:
        return fold_row(step, x + i * step_row_length(work->first), step_row_length(work->first),
                        NULL);
    case STEP_DOT:
        return dot_at(work, i);
    default: // STEP_EITHER and STEP_REQUIRE
        return x[i];
    }
}

static void compute(const Work *work) {
    const Step *step = work->step;
    if (!work->first)
        for (int64_t i = 0; i < step->elements; i++)
            work->out[i] = source_at(work, i);
    else if (step->kind == STEP_SORT)
        sort_rows(work);
    else if (step->kind == STEP_SCATTER)
        scatter(work);
    else if (step->kind == STEP_BITCAST)
        bitcast(work);
    else if (step->kind == STEP_SCAN)
        for (int64_t start = 0; start < step->elements; start += step_row_length(step))
            fold_row(step, work->in[0] + start, step_row_length(step), work->out + start);
    else
        for (int64_t i = 0; i < step->elements; i++)
            work->out[i] = derived_at(work, i);
}

long double **long_double_evaluate(const Graph *graph, Propagation *propagation, Ref target,
                                   Arena *arena) {
    Real **values = ARENA_ARRAY(arena, Real *, graph->step_count);
    bool *needed = ARENA_ARRAY(arena, bool, graph->step_count);
    steps_mark_needed(graph, target, 0, needed);
    for (Ref ref = 0; ref <= target; ref++) {
        const Step *step = &graph->steps[ref];
        if (!needed[ref])
            continue;
        Work work = {.graph = graph, .propagation = propagation, .arena = arena, .step = step};
        work.first = step->operands[0] == NO_REF ? NULL : &graph->steps[step->operands[0]];
        for (int i = 0; i < MAX_OPERANDS; i++)
            work.in[i] = step->operands[i] == NO_REF ? NULL : values[step->operands[i]];
        values[ref] = work.out = ARENA_ARRAY(arena, Real, step->elements);
        if (step->elements > 0)
            compute(&work);
    }
    return values;
}
