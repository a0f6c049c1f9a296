#include "ir/eval/evaluate_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// With NaN above everything, and equal to itself.
static inline int compare(DType dtype, Cell a, Cell b) {
    if (!dtype_is_float(dtype))
        return (a.i > b.i) - (a.i < b.i);
    if (isnan(a.f) || isnan(b.f))
        return !!isnan(a.f) - !!isnan(b.f);
    return (a.f > b.f) - (a.f < b.f);
}

// Above 0 if `value` beats `best`, and 0 for a tie.
static inline int advantage(DType dtype, Fold fold, Cell value, Cell best) {
    bool has_nan = dtype_is_float(dtype) && (isnan(value.f) || isnan(best.f));
    int order = compare(dtype, value, best);
    return has_nan || fold == FOLD_MAX || fold == FOLD_ARGMAX ? order : -order;
}

static inline Cell combine(DType dtype, Fold fold, Cell total, Cell value) {
    if (fold == FOLD_REPLACE)
        return value;
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return advantage(dtype, fold, value, total) > 0 ? value : total;
    if (dtype_is_float(dtype))
        return (Cell){.f = dtype_round_inline(dtype, fold == FOLD_SUM ? total.f + value.f
                                                                      : total.f * value.f)};
    uint64_t a = (uint64_t)total.i, b = (uint64_t)value.i;
    return (Cell){.i = dtype_wrap(dtype, (int64_t)(fold == FOLD_SUM ? a + b : a * b))};
}

// The commonest fold. Keeping the total in a float spares two conversions in its chain of
// additions.
static Cell sum_f32(const Cell *row, int64_t length) {
    float total = 0;
    for (int64_t i = 0; i < length; i++)
        total += (float)row[i].f;
    return (Cell){.f = (double)total};
}

static Cell fold_row(DType dtype, Fold fold, const Cell *row, int64_t length) {
    if (dtype == DTYPE_F32 && fold == FOLD_SUM)
        return sum_f32(row, length);
    Cell total = fold == FOLD_MAX || fold == FOLD_MIN
                     ? row[0]
                     : dtype_convert(DTYPE_I64, dtype, (Cell){.i = fold == FOLD_PROD});
    for (int64_t i = 0; i < length; i++)
        total = combine(dtype, fold, total, row[i]);
    return total;
}

static Cell moment(DType dtype, Fold fold, const Cell *row, int64_t length) {
    double mean =
        dtype_round_inline(dtype, fold_row(dtype, FOLD_SUM, row, length).f / (double)length);
    if (fold == FOLD_MEAN)
        return (Cell){.f = mean};
    double total = 0;
    for (int64_t i = 0; i < length; i++) {
        double distance = dtype_round_inline(dtype, row[i].f - mean);
        total = dtype_round_inline(dtype, total + dtype_round_inline(dtype, distance * distance));
    }
    return (Cell){.f = total};
}

static bool gives_index(Fold fold) { return fold == FOLD_ARGMAX || fold == FOLD_ARGMIN; }

void evaluate_reduce(const Graph *graph, const Step *step, const Cell *const *in, Cell *out) {
    const Step *source = &graph->steps[step->operands[0]];
    int64_t length = step_row_length(source);
    for (int64_t r = 0; r < step->elements; r++) {
        const Cell *row = in[0] + r * length;
        if (gives_index(step->fold)) {
            out[r].i = 0;
            for (int64_t i = 1; i < length; i++)
                if (advantage(source->dtype, step->fold, row[i], row[out[r].i]) > 0)
                    out[r].i = i;
        } else if (step->fold == FOLD_MEAN || step->fold == FOLD_M2) {
            out[r] = moment(source->dtype, step->fold, row, length);
        } else {
            out[r] = fold_row(source->dtype, step->fold, row, length);
        }
    }
}

void evaluate_scan(const Graph *graph, const Step *step, const Cell *const *in, Cell *out) {
    DType dtype = graph->steps[step->operands[0]].dtype;
    int64_t length = step_row_length(step);
    for (int64_t start = 0; start < step->elements; start += length) {
        const Cell *row = in[0] + start;
        Cell total = gives_index(step->fold) ? (Cell){.i = 0} : fold_row(dtype, step->fold, row, 1);
        out[start] = total;
        for (int64_t i = 1; i < length; i++) {
            if (!gives_index(step->fold))
                total = combine(dtype, step->fold, total, row[i]);
            else if (advantage(dtype, step->fold, row[i], row[total.i]) >= 0)
                total.i = i;
            out[start + i] = total;
        }
    }
}

typedef struct {
    DType dtype;
    const Cell *row;
    bool descending;
} SortKey;

static int compare_indices(const void *a, const void *b, void *context) {
    const SortKey *key = context;
    int64_t left = ((const Cell *)a)->i, right = ((const Cell *)b)->i;
    int order = compare(key->dtype, key->row[left], key->row[right]);
    return order ? (key->descending ? -order : order) : (left > right) - (left < right);
}

void evaluate_sort(const Graph *graph, const Step *step, const Cell *const *in, Cell *out) {
    int64_t length = step_row_length(step);
    for (int64_t start = 0; start < step->elements; start += length) {
        SortKey key = {graph->steps[step->operands[0]].dtype, in[0] + start, step->sort.descending};
        for (int64_t i = 0; i < length; i++)
            out[start + i].i = i;
        qsort_r(out + start, (size_t)length, sizeof *out, compare_indices, &key);
        for (int64_t i = 0; !step->sort.indices && i < length; i++)
            out[start + i] = key.row[out[start + i].i];
    }
}

void evaluate_scatter(const Graph *graph, const Step *step, const Cell *const *in, Cell *out) {
    memcpy(out, in[0], sizeof *out * (size_t)step->elements);
    for (int64_t i = 0; i < graph->steps[step->operands[1]].elements; i++) {
        Cell *target = &out[step_clamp_position(in[1][i].i, step->elements)];
        *target = combine(step->dtype, step->fold, *target, in[2][i]);
    }
}

// Each sum of a contraction is taken left to right, so vector lanes hold neighbouring columns.
enum { LANES = 4 };
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float))));

// One column of `b` for each lane, of which `count` exist, against every row of `a`.
static void dot_lanes(const Cell *a, const Cell *b, int64_t rows, int64_t columns, int64_t length,
                      int count, Cell *out) {
    enum { BLOCK = 256 };
    Lanes block[BLOCK];
    for (int64_t start = 0; start < length; start += BLOCK) {
        int64_t depth = length - start < BLOCK ? length - start : BLOCK;
        for (int64_t k = 0; k < depth; k++)
            for (int lane = 0; lane < LANES; lane++)
                block[k][lane] = lane < count ? (float)b[lane * length + start + k].f : 0;
        for (int64_t row = 0; row < rows; row++) {
            Cell *sums = out + row * columns;
            Lanes total = {0};
            for (int lane = 0; start > 0 && lane < count; lane++)
                total[lane] = (float)sums[lane].f;
            for (int64_t k = 0; k < depth; k++)
                total += (float)a[row * length + start + k].f * block[k];
            for (int lane = 0; lane < count; lane++)
                sums[lane].f = (double)total[lane];
        }
    }
}

static Cell dot_rows(DType dtype, const Cell *a, const Cell *b, int64_t length) {
    if (dtype == DTYPE_F32) {
        float total = 0;
        for (int64_t k = 0; k < length; k++)
            total += (float)a[k].f * (float)b[k].f;
        return (Cell){.f = (double)total};
    }
    Cell total = {0};
    for (int64_t k = 0; k < length; k++)
        total = combine(dtype, FOLD_SUM, total, combine(dtype, FOLD_PROD, a[k], b[k]));
    return total;
}

static void dot_matrices(DType dtype, const Cell *a, const Cell *b, int64_t rows, int64_t columns,
                         int64_t length, Cell *out) {
    // Laying the columns side by side pays only if several rows use them.
    if (dtype == DTYPE_F32 && length > 0 && rows > 1 && columns > 1) {
        for (int64_t first = 0; first < columns; first += LANES)
            dot_lanes(a, b + first * length, rows, columns, length,
                      columns - first < LANES ? (int)(columns - first) : LANES, out + first);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            *out++ = dot_rows(dtype, a + row * length, b + column * length, length);
}

void evaluate_dot(const Graph *graph, const Step *step, const Cell *const *in, Cell *out) {
    DType dtype = step->dtype;
    int64_t rows = step->shape.dims[1], columns = step->shape.dims[2];
    int64_t length = step_row_length(&graph->steps[step->operands[0]]);
    for (int64_t batch = 0; batch < step->shape.dims[0]; batch++)
        dot_matrices(dtype, in[0] + batch * rows * length, in[1] + batch * columns * length, rows,
                     columns, length, out + batch * rows * columns);
    Cell scale = dtype_convert(DTYPE_F64, dtype, (Cell){.f = step->dot.scale});
    for (int64_t i = 0; step->dot.scale != 1 && i < step->elements; i++)
        out[i] = combine(dtype, FOLD_PROD, out[i], scale);
    for (int64_t i = 0; in[2] && i < step->elements; i++)
        out[i] = combine(dtype, FOLD_SUM, out[i], in[2][i]);
}
