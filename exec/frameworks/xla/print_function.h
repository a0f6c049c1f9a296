// Prints a graph as a JAX or TensorFlow function, from the spellings in the op table. The worker
// runs this text and the exported script holds it. Only table text, numbers and checked names reach
// it.
//
// It defines f(tensors...), which returns a tuple, and before it the functions of spellings/ that f
// uses. Scalar inputs become constants. For a graph that the dialect does not accept, f raises.
#pragma once

#include "ir/dialect.h"

// Otherwise it is TensorFlow's.
bool xla_is_jax(const Dialect *dialect);

// The imports that the text relies on. The first is for the annotations of those functions.
#define XLA_PYTHON_FIRST_IMPORT "from __future__ import annotations\n"
const char *xla_python_imports(const Dialect *dialect);
// With `widened`, as for PythonStyle.
char *xla_python_functions(const Graph *graph, const Dialect *dialect, bool widened, Arena *arena);
