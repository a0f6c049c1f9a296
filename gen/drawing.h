// One call while it is being drawn: what calls.c, which orders the work, shares with tensors.c,
// which brings the call's tensors.
#pragma once

#include "gen/pattern.h"

typedef struct {
    Draft *draft;
    const Op *op;
    Call call;
    bool pinned[MAX_PARAMS];
    Bindings bindings;
    Fitting fitting;
    DType dtype;
    bool has_dtype;     // some operand has settled it
    bool has_reference; // what tensors without a pattern broadcast with
    Shape reference;
    // The tensor being brought: its parameter, and its shape if that is settled.
    const Param *param;
    const Shape *exact;
} Drawing;

static inline bool is_tensor_arg(const Arg *arg) {
    return arg->kind == ARG_TENSOR || arg->kind == ARG_TENSORS;
}

static inline DTypeSet param_dtypes(const Op *op, const Param *param) {
    if (param->kind == PARAM_MASK)
        return BOOLS;
    return param->kind == PARAM_INDEX ? DTYPE_BIT(DTYPE_I64) : op->dtypes;
}

// Binds the letters of the tensors that the call has so far. False if one does not suit its
// pattern.
bool drawing_note_tensors(Drawing *drawing);
// A tensor for the parameter, of the `exact` shape unless that is NULL; or NO_NODE.
int drawing_bring(Drawing *drawing, const Param *param, const Shape *exact);
// Brings every tensor that the call still lacks.
bool drawing_bring_others(Drawing *drawing);
