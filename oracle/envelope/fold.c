#include "oracle/envelope/fold.h"

#include "oracle/envelope/map.h"
#include "oracle/envelope/sum.h"

#include <string.h>

// Folds envelopes one at a time, by FOLD_SUM, FOLD_PROD, FOLD_MAX or FOLD_MIN.
typedef struct {
    Fold fold;
    DType dtype;
    Arithmetic arithmetic;
    const Formula *formula; // for integers, which fold exactly, pair by pair
    Sum sum;
    Product product;
    Envelope running;
} Folder;

static Folder folder_new(Fold fold, DType dtype, bool flushes) {
    static const char *const FORMULA_NAMES[] = {
        [FOLD_SUM] = "add", [FOLD_PROD] = "mul", [FOLD_MAX] = "maximum", [FOLD_MIN] = "minimum"};
    Folder folder = {.fold = fold, .dtype = dtype};
    if (dtype_is_float(dtype))
        folder.arithmetic = arithmetic_for(dtype, flushes);
    else if (fold <= FOLD_MIN)
        folder.formula = formula_find(FORMULA_NAMES[fold], strlen(FORMULA_NAMES[fold]));
    return folder;
}

// The value that changes no result.
static Envelope folder_identity(const Folder *folder) {
    static const double REALS[] = {
        [FOLD_SUM] = -0.0, [FOLD_PROD] = 1, [FOLD_MAX] = -HUGE_VAL, [FOLD_MIN] = HUGE_VAL};
    if (dtype_is_float(folder->dtype))
        return envelope_of_real(REALS[folder->fold]);
    const DTypeInfo *info = &DTYPES[folder->dtype];
    const int64_t integers[] = {
        [FOLD_SUM] = 0, [FOLD_PROD] = 1, [FOLD_MAX] = info->min, [FOLD_MIN] = info->max};
    return envelope_integers(integers[folder->fold], integers[folder->fold]);
}

static void folder_start(Folder *folder) {
    folder->running = folder_identity(folder);
    if (folder->fold == FOLD_SUM)
        folder->sum = SUM_EMPTY;
    else if (folder->fold == FOLD_PROD)
        folder->product = PRODUCT_EMPTY;
}

static inline void folder_add(Folder *folder, const Envelope *x) {
    if (folder->formula)
        folder->running = map_integers(folder->formula, folder->dtype, &folder->running, x);
    else if (folder->fold == FOLD_SUM)
        sum_add(&folder->sum, x);
    else if (folder->fold == FOLD_PROD)
        product_add(&folder->product, x);
    else
        folder->running = map_extreme(folder->fold == FOLD_MAX, &folder->running, x);
}

static Envelope folder_result(const Folder *folder) {
    if (folder->formula || folder->fold == FOLD_MAX || folder->fold == FOLD_MIN)
        return folder->running;
    return folder->fold == FOLD_SUM ? sum_result(&folder->sum, &folder->arithmetic)
                                    : product_result(&folder->product, &folder->arithmetic);
}

static Envelope reduce_row(Folder *folder, const Envelope *row, int64_t count) {
    switch (folder->fold) {
    case FOLD_ARGMAX:
    case FOLD_ARGMIN:
        return sort_arg_extreme(folder->dtype, folder->fold == FOLD_ARGMAX, row, count);
    case FOLD_MEAN:
        return moment_mean(row, count, &folder->arithmetic);
    case FOLD_M2:
        return moment_m2(row, count, &folder->arithmetic);
    default:
        break;
    }
    if (count == 0 && folder->fold == FOLD_SUM)
        return envelope_of(folder->dtype, (Cell){.i = 0});
    folder_start(folder);
    for (int64_t i = 0; i < count; i++)
        folder_add(folder, &row[i]);
    return folder_result(folder);
}

static void scan_row(Folder *folder, const Envelope *row, int64_t count, Envelope *result) {
    if (folder->fold == FOLD_ARGMAX || folder->fold == FOLD_ARGMIN) {
        sort_scan_arg_extreme(folder->dtype, folder->fold == FOLD_ARGMAX, row, count, result);
        return;
    }
    folder_start(folder);
    for (int64_t i = 0; i < count; i++) {
        folder_add(folder, &row[i]);
        result[i] = folder_result(folder);
    }
}

void fold_envelopes(const Step *step, const Step *operand, const Envelope *x, bool flushes,
                    Envelope *result) {
    Folder folder = folder_new(step->fold, operand->dtype, flushes);
    int64_t length = step_row_length(operand);
    if (step->kind == STEP_REDUCE)
        for (int64_t i = 0; i < step->elements; i++)
            result[i] = reduce_row(&folder, x + i * length, length);
    else
        for (int64_t start = 0; start < step->elements; start += length)
            scan_row(&folder, x + start, length, result + start);
}

static Envelope clamp_positions(const Envelope *position, int64_t elements) {
    return envelope_integers(step_clamp_position(position->min, elements),
                             step_clamp_position(position->max, elements));
}

static Envelope join_all(DType dtype, const Envelope *x, int64_t count) {
    Envelope result = x[0];
    for (int64_t i = 1; i < count; i++)
        envelope_join(dtype, &result, &x[i]);
    return result;
}

void gather_envelopes(const Step *step, const Envelope *x, int64_t x_count,
                      const Envelope *positions, Envelope *result) {
    // A position that may be more than this many stands for all, which keeps the work linear.
    enum { MOST_CANDIDATES = 256 };
    Envelope all = envelope_anything(step->dtype);
    bool knows_all = x_count == 0;
    for (int64_t i = 0; i < step->elements; i++) {
        Envelope range = clamp_positions(&positions[i], x_count);
        if (x_count > 0 && range.max - range.min < MOST_CANDIDATES) {
            result[i] = join_all(step->dtype, x + range.min, range.max - range.min + 1);
            continue;
        }
        if (!knows_all) {
            all = join_all(step->dtype, x, x_count);
            knows_all = true;
        }
        result[i] = all;
    }
}

// The values of a scatter, as linked lists: one for each position, and one for those whose position
// is uncertain. Links are indices plus one.
typedef struct {
    const Envelope *positions, *values;
    int64_t elements;
    int32_t *first, *next;
    int32_t first_uncertain;
    int64_t uncertain_count;
} Writers;

static void list_writers(Writers *writers, int64_t value_count, Arena *scratch) {
    writers->first = ARENA_ARRAY(scratch, int32_t, writers->elements);
    writers->next = ARENA_ARRAY(scratch, int32_t, value_count);
    for (int64_t i = 0; i < value_count; i++) {
        Envelope range = clamp_positions(&writers->positions[i], writers->elements);
        bool certain = range.min == range.max;
        int32_t *head = certain ? &writers->first[range.min] : &writers->first_uncertain;
        writers->uncertain_count += !certain;
        writers->next[i] = *head;
        *head = (int32_t)i + 1;
    }
}

static bool may_write(const Writers *writers, int32_t link, int64_t position) {
    Envelope range = clamp_positions(&writers->positions[link - 1], writers->elements);
    return range.min <= position && position <= range.max;
}

static Envelope replace_element(DType dtype, const Writers *writers, int64_t position,
                                const Envelope *old) {
    int32_t link = writers->first[position];
    Envelope result = link ? writers->values[link - 1] : *old;
    for (; link; link = writers->next[link - 1])
        envelope_join(dtype, &result, &writers->values[link - 1]);
    for (link = writers->first_uncertain; link; link = writers->next[link - 1])
        if (may_write(writers, link, position))
            envelope_join(dtype, &result, &writers->values[link - 1]);
    return result;
}

static Envelope fold_element(Folder *folder, const Writers *writers, int64_t position,
                             const Envelope *old) {
    folder_start(folder);
    folder_add(folder, old);
    for (int32_t link = writers->first[position]; link; link = writers->next[link - 1])
        folder_add(folder, &writers->values[link - 1]);
    for (int32_t link = writers->first_uncertain; link; link = writers->next[link - 1]) {
        if (may_write(writers, link, position)) {
            Envelope value_or_nothing = folder_identity(folder);
            envelope_join(folder->dtype, &value_or_nothing, &writers->values[link - 1]);
            folder_add(folder, &value_or_nothing);
        }
    }
    return folder_result(folder);
}

void scatter_envelopes(const Step *step, const Envelope *x, const Envelope *positions,
                       const Envelope *values, int64_t value_count, bool flushes, Arena *scratch,
                       Envelope *result) {
    // Each uncertain writer is tried at each element. Past this much work, anything is admitted.
    enum { MOST_TRIES = 1 << 24 };
    Writers writers = {.positions = positions, .values = values, .elements = step->elements};
    list_writers(&writers, value_count, scratch);
    Folder folder = folder_new(step->fold, step->dtype, flushes);
    for (int64_t i = 0; i < step->elements; i++)
        if (writers.first[i] == 0 && writers.uncertain_count == 0)
            result[i] = x[i];
        else if (writers.uncertain_count * step->elements > MOST_TRIES)
            result[i] = envelope_anything(step->dtype);
        else if (step->fold == FOLD_REPLACE)
            result[i] = replace_element(step->dtype, &writers, i, &x[i]);
        else
            result[i] = fold_element(&folder, &writers, i, &x[i]);
}
