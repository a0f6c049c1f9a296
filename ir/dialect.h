// What a graph is in each framework. Ops have PyTorch's meaning, so PyTorch can run every graph.
// JAX and TensorFlow run those whose calls have a spelling in their rows, and that need neither
// autocast, earlier calls, nor a write in place that another tensor would see.
//
// A spelling is a list of clauses (ir/guard.h), of which the first that counts is taken. With none,
// or with LEFT_OUT, the framework has nothing that means the same. A clause is Python, and either
//
//     a callee, such as jnp.add, which gets the op's tensor parameters in order; or
//     an expression in the op's parameters, `result_shape`, `result_dtype` and `pick`.
//
// Operands arrive in the dtype that the op works in, so a framework's own promotion never decides.
// Dimensions arrive counted from the front, and lists as tuples. PyTorch computes 16-bit floats as
// f32 and rounds once, so that is done around an expression, unless the op only moves data or the
// clause starts with AS_STORED. Names that start with `_` are in unfuse_worker/xla/spellings/.
#pragma once

#include "ir/guard.h"

typedef enum { DIALECT_TORCH, DIALECT_JAX, DIALECT_TF, DIALECT_COUNT } Dialect;

// As targets are named: "torch", "jax", "tf".
extern const char *const DIALECT_NAMES[DIALECT_COUNT];
// By a target's name, with or without its device.
bool dialect_find(const char *target, Dialect *dialect);

#define JAX(...) .jax = {__VA_ARGS__} // a field of a row: the text, and perhaps `.without`
#define TF(...) .tf = {__VA_ARGS__}
#define JAX_AND_TF(...) JAX(__VA_ARGS__), TF(__VA_ARGS__)
#define LEFT_OUT "-"
#define AS_STORED "="

// Those of the op's dtypes that the dialect has it in, for some arguments at least.
DTypeSet dialect_dtypes(Dialect dialect, const Op *op);
// The clause for a node that is no input, without its marks. Not for DIALECT_TORCH.
typedef struct {
    Clause clause;
    bool is_callee;
    bool widens; // 16-bit floats to f32
} Wording;
// False, with the reason, if the call has no spelling.
bool dialect_spell(Dialect dialect, const Graph *graph, int node, Wording *wording, Error *error);
// For a finished graph.
bool dialect_accepts(Dialect dialect, const Graph *graph, Error *error);
