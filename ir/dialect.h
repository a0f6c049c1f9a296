// Which graphs a target can run: all that the generator and the reducer may ask of it. Ops have
// PyTorch's meaning, so PyTorch can run every graph. Another framework runs those whose calls it
// has a spelling for, and that need no capability which it lacks.
//
// A spelling is a list of clauses (ir/guard.h), of which the first that counts is taken. With none,
// or with LEFT_OUT, the framework has nothing that means the same. A clause is Python, and either
//
//     a callee, such as jnp.add, which gets the op's tensor parameters in order; or
//     an expression in the op's parameters, `result_shape`, `result_dtype`, `pick`, and the first
//     operand's `first_shape`.
//
// Operands arrive in the dtype that the op works in, so a framework's own promotion never decides.
// Dimensions arrive counted from the front, and lists as tuples. PyTorch computes 16-bit floats as
// f32 and rounds once, so that is done around an expression, unless the op only moves data or the
// clause starts with AS_STORED. Names that start with `_` are the framework's helpers.
#pragma once

#include "ir/guard.h"

typedef enum {
    CAN_STRIDES = 1 << 0,  // inputs that are strided, or share a buffer
    CAN_IN_PLACE = 1 << 1, // writes that another tensor sees
    CAN_OPAQUE = 1 << 2,   // what the steps do not compute: framework-only ops, and scalar inputs
    CAN_GRADIENTS = 1 << 3,
    CAN_AUTOCAST = 1 << 4,
    CAN_DYNAMIC_SHAPES = 1 << 5, // by the setting DYNAMIC_SHAPES_KEY
    CAN_EARLIER_CALLS = 1 << 6,
} Capabilities;

#define DYNAMIC_SHAPES_KEY "torch.dynamic"

// A NULL dialect is the built-in compiler's: whatever the steps compute, with strides and writes.
typedef struct {
    const char *name; // as targets are named, without the device
    Capabilities can;
    // From a field of the row, or from a table of its own. NULL if it takes every row as it is.
    Spelling (*spelling)(const Op *op);
    DTypeSet without; // dtypes that no tensor may have
    // What its compiler looks for, in the language of gen/templates.h. NULL, or ends with NULL.
    const char *const *templates;
} Dialect;

// Whether it has all of them.
bool dialect_can(const Dialect *dialect, Capabilities wanted);

#define JAX(...) .jax = {__VA_ARGS__} // a field of a row: the text, and perhaps `.without`
#define TF(...) .tf = {__VA_ARGS__}
#define JAX_AND_TF(...) JAX(__VA_ARGS__), TF(__VA_ARGS__)
#define LEFT_OUT "-"
#define AS_STORED "="

// Those of the op's dtypes that the dialect has it in, for some arguments at least.
DTypeSet dialect_dtypes(const Dialect *dialect, const Op *op);
// The clause for a node that is no input, without its marks.
typedef struct {
    Clause clause;
    bool is_callee;
    bool widens; // 16-bit floats to f32
} Wording;
// False, with the reason, if the call has no spelling. Only for a dialect that has spellings.
bool dialect_spell(const Dialect *dialect, const Graph *graph, int node, Wording *wording,
                   Error *error);
// For a finished graph, and a framework's dialect.
bool dialect_accepts(const Dialect *dialect, const Graph *graph, Error *error);
