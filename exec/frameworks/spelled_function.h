// Prints a graph as a Python function, from a dialect's spellings. The worker runs this text and
// the exported script holds it. Only table text, numbers and checked names reach it.
//
// It defines f(tensors...), which returns a tuple, and before it the helpers that f uses. Scalar
// inputs become constants. For a graph that the dialect does not accept, f raises.
#pragma once

#include "ir/dialect.h"

// How a framework writes what lies between the spellings.
typedef struct {
    const char *dtype_prefix;    // before NumPy's name for a dtype
    const char *cast;            // a function of a tensor and a dtype, or with a dot a method
    const char *constant;        // a function of a number and a dtype
    const char *negative_zero;   // NULL if -0.0 will do
    bool numbers_follow_tensors; // a number takes the dtype of the tensor that it meets
    const char *vjp;             // a function like jax.vjp, if the dialect has gradients
    const char *helpers;         // Python functions, with two empty lines between them
} Syntax;

// With `widened`, as for PythonStyle.
char *spelled_function(const Graph *graph, const Dialect *dialect, const Syntax *syntax,
                       bool widened, Arena *arena);
