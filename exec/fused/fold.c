// Reductions, dots and scans. A fold keeps a few numbers of state, which take in one term at a
// time. When it is split, each lane folds every n-th term and a tree merges the lanes' states.
#include "exec/fused/emit.h"

#include <inttypes.h>

typedef enum {
    METHOD_PLAIN,   // total
    METHOD_DOT,     // total
    METHOD_SQUARES, // total, of squared distances from `mean`
    METHOD_ARG,     // best, and its index
    METHOD_WELFORD, // count, mean, and sum of squared distances
} Method;

enum { MAX_STATE = 3 };

typedef struct {
    const char *parts[MAX_STATE];
} State;

typedef struct {
    Emitter *emitter;
    const Step *step;
    Method method;
    Fold fold;
    DType dtype; // of the terms
    int64_t length;
    int lanes;
    Index rows[2]; // where the terms of each operand start
    const char *mean;
} Folding;

static int state_size(const Folding *folding) {
    return folding->method == METHOD_WELFORD ? 3 : folding->method == METHOD_ARG ? 2 : 1;
}

static const char *state_type(const Folding *folding, int part) {
    return folding->method == METHOD_ARG && part == 1 ? "int" : register_type(folding->dtype);
}

static const char *identity_text(const Folding *folding) {
    bool is_float = dtype_is_float(folding->dtype);
    if (folding->fold == FOLD_MAX || folding->fold == FOLD_ARGMAX)
        return is_float ? "-INF_F32" : "MIN_I64";
    if (folding->fold == FOLD_MIN || folding->fold == FOLD_ARGMIN)
        return is_float ? "INF_F32" : "MAX_I64";
    return folding->fold == FOLD_PROD ? "1" : "0";
}

static State declare_state(const Folding *folding, const char *first_term) {
    static const char *const STEMS[][MAX_STATE] = {
        [METHOD_PLAIN] = {"total"},
        [METHOD_DOT] = {"total"},
        [METHOD_SQUARES] = {"total"},
        [METHOD_ARG] = {"best", "where"},
        [METHOD_WELFORD] = {"count", "mean", "squares"},
    };
    Writer *writer = folding->emitter->writer;
    State state = {0};
    for (int part = 0; part < state_size(folding); part++) {
        bool is_index = folding->method == METHOD_ARG && part == 1;
        state.parts[part] = writer_name(writer, STEMS[folding->method][part]);
        writer_line(writer, "%s %s = %s;", state_type(folding, part), state.parts[part],
                    is_index ? first_term : identity_text(folding));
    }
    return state;
}

// Whether `a` strictly beats `b` as a maximum or minimum. NaN beats every number.
static const char *beats_text(Emitter *emitter, Fold fold, DType dtype, const char *a,
                              const char *b) {
    char sign = fold == FOLD_MAX || fold == FOLD_ARGMAX ? '>' : '<';
    if (!dtype_is_float(dtype))
        return EMIT_TEXT(emitter, "%s %c %s", a, sign, b);
    return EMIT_TEXT(emitter, "%s %c %s || (%s != %s && %s == %s)", a, sign, b, a, a, b, b);
}

const char *fold_text(Emitter *emitter, Fold fold, DType dtype, const char *total,
                      const char *value) {
    if (fold == FOLD_REPLACE)
        return value;
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return EMIT_TEXT(emitter, "%s ? %s : %s", beats_text(emitter, fold, dtype, value, total),
                         value, total);
    char sign = fold == FOLD_PROD ? '*' : '+';
    if (dtype_is_float(dtype))
        return EMIT_TEXT(emitter, "%s %c %s", total, sign, value);
    return wrapped_text(emitter, dtype,
                        EMIT_TEXT(emitter, "(i64)((u64)%s %c (u64)%s)", total, sign, value));
}

static void emit_take_if(Emitter *emitter, const char *condition, State state, State other) {
    writer_open(emitter->writer, "if (%s)", condition);
    for (int part = 0; part < 2; part++)
        writer_line(emitter->writer, "%s = %s;", state.parts[part], other.parts[part]);
    writer_close(emitter->writer);
}

static const char *emit_term(const Folding *folding, int operand, Index k) {
    Emitter *emitter = folding->emitter;
    Index index = index_combine(&emitter->indexer, k, 1, folding->rows[operand]);
    return emit_value(emitter, folding->step->operands[operand], index);
}

static const char *emit_difference(const Folding *folding, const char *a, const char *b) {
    Emitter *emitter = folding->emitter;
    return emit_constant(emitter, folding->dtype, EMIT_TEXT(emitter, "%s - %s", a, b), "distance");
}

static void emit_welford_term(const Folding *folding, State state, const char *value) {
    Emitter *emitter = folding->emitter;
    const char *count = state.parts[0], *mean = state.parts[1], *squares = state.parts[2];
    const char *before = emit_difference(folding, value, mean);
    writer_line(emitter->writer, "%s = %s + 1;", count, count);
    writer_line(emitter->writer, "%s = %s + %s / %s; // welford", mean, mean, before, count);
    const char *after = emit_difference(folding, value, mean);
    writer_line(emitter->writer, "%s = %s;", squares,
                multiply_add_text(emitter, folding->dtype, before, after, squares));
}

static void emit_add_term(const Folding *folding, State state, const char *k_name) {
    Emitter *emitter = folding->emitter;
    DType dtype = folding->dtype;
    Index k = index_variable(&emitter->indexer, k_name, folding->length);
    const char *value = emit_term(folding, 0, k);
    const char *total = state.parts[0];
    const char *next = NULL;
    switch (folding->method) {
    case METHOD_PLAIN:
        next = fold_text(emitter, folding->fold, dtype, total, value);
        break;
    case METHOD_DOT:
        next = multiply_add_text(emitter, dtype, value, emit_term(folding, 1, k), total);
        break;
    case METHOD_SQUARES:
        value = emit_difference(folding, value, folding->mean);
        next = multiply_add_text(emitter, dtype, value, value, total);
        break;
    case METHOD_ARG: {
        // A scan takes the last of equals, and a reduction the first.
        const char *condition =
            folding->step->kind == STEP_SCAN
                ? EMIT_TEXT(emitter, "!(%s)",
                            beats_text(emitter, folding->fold, dtype, total, value))
                : beats_text(emitter, folding->fold, dtype, value, total);
        emit_take_if(emitter, condition, state, (State){{value, k_name}});
        return;
    }
    case METHOD_WELFORD:
        emit_welford_term(folding, state, value);
        return;
    }
    writer_line(emitter->writer, "%s = %s; // fold", total, next);
}

// Chan's rule for joining the moments of two samples.
static void emit_welford_merge(const Folding *folding, State into, State other) {
    Emitter *emitter = folding->emitter;
    const char *count = into.parts[0], *mean = into.parts[1], *squares = into.parts[2];
    const char *distance = emit_difference(folding, other.parts[1], mean);
    const char *text = EMIT_TEXT(emitter, "%s / (%s + %s)", other.parts[0], count, other.parts[0]);
    const char *share = emit_constant(emitter, folding->dtype, text, "share");
    writer_line(emitter->writer, "%s = %s + %s + %s * %s * %s * %s;", squares, squares,
                other.parts[2], count, share, distance, distance);
    writer_line(emitter->writer, "%s = %s + %s * %s; // merge", mean, mean, distance, share);
    writer_line(emitter->writer, "%s = %s + %s;", count, count, other.parts[0]);
}

static void emit_merge(const Folding *folding, State into, State other) {
    Emitter *emitter = folding->emitter;
    const char *a = into.parts[0], *b = other.parts[0];
    if (folding->method == METHOD_WELFORD) {
        emit_welford_merge(folding, into, other);
    } else if (folding->method == METHOD_ARG) {
        const char *wins = beats_text(emitter, folding->fold, folding->dtype, b, a);
        const char *loses = beats_text(emitter, folding->fold, folding->dtype, a, b);
        const char *condition = EMIT_TEXT(emitter, "%s || (!(%s) && %s < %s)", wins, loses,
                                          other.parts[1], into.parts[1]);
        emit_take_if(emitter, condition, into, other);
    } else {
        writer_line(emitter->writer, "%s = %s; // merge", a,
                    fold_text(emitter, folding->fold, folding->dtype, a, b));
    }
}

static const char *open_terms(const Folding *folding, const char *first, int step) {
    Writer *writer = folding->emitter->writer;
    const char *k = writer_name(writer, "k");
    writer_open(writer, "for (int %s = %s; %s < %" PRId64 "; %s += %d)", k, first, k,
                folding->length, k, step);
    return k;
}

static State emit_lane(const Folding *folding, const char *first, int step) {
    State state = declare_state(folding, first);
    if (folding->length > 0) {
        emit_add_term(folding, state, open_terms(folding, first, step));
        writer_close(folding->emitter->writer);
    }
    return state;
}

static State lane_of(const Folding *folding, State arrays, const char *lane) {
    for (int part = 0; part < state_size(folding); part++)
        arrays.parts[part] = EMIT_TEXT(folding->emitter, "%s[%s]", arrays.parts[part], lane);
    return arrays;
}

// The state stays in shared memory, so the kernel needs a barrier before its next element.
static State emit_split(const Folding *folding) {
    Writer *writer = folding->emitter->writer;
    State arrays = {0};
    for (int part = 0; part < state_size(folding); part++) {
        arrays.parts[part] = writer_name(writer, "lanes");
        writer_line(writer, "SHARED %s %s[%d];", state_type(folding, part), arrays.parts[part],
                    folding->lanes);
    }
    State mine = lane_of(folding, arrays, "t");
    writer_open(writer, "EACH_THREAD(t, %d)", folding->lanes);
    State state = emit_lane(folding, "t", folding->lanes);
    for (int part = 0; part < state_size(folding); part++)
        writer_line(writer, "%s = %s;", mine.parts[part], state.parts[part]);
    writer_close(writer);
    writer_line(writer, "BARRIER;");
    writer_open(writer, "for (int width = %d; width > 0; width /= 2)", folding->lanes / 2);
    writer_open(writer, "EACH_THREAD(t, width)");
    emit_merge(folding, mine, lane_of(folding, arrays, "t + width"));
    writer_close(writer);
    writer_line(writer, "BARRIER;");
    writer_close(writer);
    return lane_of(folding, arrays, "0");
}

static State emit_state(const Folding *folding) {
    return folding->lanes > 0 ? emit_split(folding) : emit_lane(folding, "0", 1);
}

static const char *emit_moment(Folding *folding) {
    Emitter *emitter = folding->emitter;
    bool wants_mean = folding->fold == FOLD_MEAN;
    folding->fold = FOLD_SUM;
    if (plan_has(emitter->plan, REWRITE_WELFORD) && folding->length > 0) {
        folding->method = METHOD_WELFORD;
        return emit_state(folding).parts[wants_mean ? 1 : 2];
    }
    const char *count = literal_text(emitter, folding->dtype, (Cell){.f = (double)folding->length});
    const char *mean = EMIT_TEXT(emitter, "%s / %s", emit_state(folding).parts[0], count);
    if (wants_mean)
        return mean;
    folding->mean = emit_constant(emitter, folding->dtype, mean, "mean");
    folding->method = METHOD_SQUARES;
    return emit_state(folding).parts[0];
}

static const char *emit_dot(Folding *folding, Index index) {
    Emitter *emitter = folding->emitter;
    Indexer *indexer = &emitter->indexer;
    const Step *step = folding->step;
    int64_t rows = step->shape.dims[1], columns = step->shape.dims[2], length = folding->length;
    Layout starts_of_a = {step->shape, {rows * length, length, 0}};
    Layout starts_of_b = {step->shape, {columns * length, 0, length}};
    folding->rows[0] = index_through(indexer, index, &starts_of_a);
    folding->rows[1] = index_through(indexer, index, &starts_of_b);
    folding->method = METHOD_DOT;
    const char *text = emit_state(folding).parts[0];
    if (step->dot.scale != 1) {
        const char *scale = literal_text(emitter, step->dtype, (Cell){.f = step->dot.scale});
        text = emit_constant(emitter, step->dtype, EMIT_TEXT(emitter, "%s * %s", text, scale),
                             "scale");
    }
    if (step->operands[2] != NO_REF)
        text = fold_text(emitter, FOLD_SUM, step->dtype, text,
                         emit_value(emitter, step->operands[2], index));
    return emit_constant(emitter, step->dtype, wrapped_text(emitter, step->dtype, text), "dot");
}

static Folding start_folding(Emitter *emitter, Ref ref, Index row) {
    const Step *step = &emitter->steps[ref];
    Fold fold = step->kind == STEP_DOT ? FOLD_SUM : step->fold;
    Folding folding = {
        .emitter = emitter,
        .step = step,
        .method = fold == FOLD_ARGMAX || fold == FOLD_ARGMIN ? METHOD_ARG : METHOD_PLAIN,
        .fold = fold,
        .dtype = emitter->steps[step->operands[0]].dtype,
        .length = plan_fold_length(emitter->plan, ref),
        .lanes = emitter->plan->steps[ref].lanes,
    };
    folding.rows[0] = index_combine(&emitter->indexer, row, folding.length, (Index){0});
    return folding;
}

const char *emit_fold(Emitter *emitter, Ref step, Index index) {
    Folding folding = start_folding(emitter, step, index);
    if (folding.step->kind == STEP_DOT)
        return emit_dot(&folding, index);
    const char *text = folding.fold == FOLD_MEAN || folding.fold == FOLD_M2
                           ? emit_moment(&folding)
                           : emit_state(&folding).parts[folding.method == METHOD_ARG];
    return emit_constant(emitter, folding.step->dtype, text, "reduce");
}

void emit_scan(Emitter *emitter, Index row) {
    Folding folding = start_folding(emitter, emitter->root, row);
    State state = declare_state(&folding, "0");
    const char *k = open_terms(&folding, "0", 1);
    emit_add_term(&folding, state, k);
    Indexer *indexer = &emitter->indexer;
    Index index =
        index_combine(indexer, index_variable(indexer, k, folding.length), 1, folding.rows[0]);
    emit_store(emitter, index_text(indexer, &index), state.parts[folding.method == METHOD_ARG]);
    writer_close(emitter->writer);
}
