// Private to the renderer: emits the statements that compute one element of a step.
//
// In registers, every integer and bool is an i64 that is already wrapped, and a 16-bit float is an
// f32. A value is the name of a constant, and is computed once for each scope and index.
#pragma once

#include "exec/fused/index.h"
#include "exec/fused/plan.h"

typedef struct Known Known;

typedef struct {
    const Plan *plan;
    const Step *steps;
    Ref root;
    Writer *writer;
    Indexer indexer;
    Known **known; // for each step
} Emitter;

#define EMIT_TEXT(emitter, ...) arena_format((emitter)->writer->arena, __VA_ARGS__)

// syntax.c: types, memory and formulas as C.

const char *register_type(DType dtype);
// Declares a constant, with a comment that says what it is, and gives its name.
const char *emit_constant(Emitter *emitter, DType dtype, const char *expression,
                          const char *comment);
const char *literal_text(Emitter *emitter, DType dtype, Cell value);
// An integer expression as the dtype holds it. Floats pass through.
const char *wrapped_text(Emitter *emitter, DType dtype, const char *expression);
// An element of a stored step's buffer, read as `dtype`.
const char *load_text(Emitter *emitter, Ref stored, DType dtype, const char *position);
void emit_store(Emitter *emitter, const char *position, const char *value); // to the root
// a * b + c, in one rounding if the fma pass is on.
const char *multiply_add_text(Emitter *emitter, DType dtype, const char *a, const char *b,
                              const char *c);
const char *formula_text(Emitter *emitter, const Formula *formula, DType dtype, const char *a,
                         const char *b);

// value.c

// Loads it if another kernel has stored it.
const char *emit_value(Emitter *emitter, Ref step, Index index);
// Reads an element of `positions`, and clamps it into [0, count).
Index emit_position(Emitter *emitter, Ref positions, Index index, int64_t count);

// fold.c

// An element of a reduction or dot. If it is split, every thread of the block must get here.
const char *emit_fold(Emitter *emitter, Ref step, Index index);
// Computes and stores one row of the root, which is a scan.
void emit_scan(Emitter *emitter, Index row);
// `value` folded into `total`, for the folds that keep one number.
const char *fold_text(Emitter *emitter, Fold fold, DType dtype, const char *total,
                      const char *value);
