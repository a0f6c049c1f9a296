// A graph as a JAX or TensorFlow function. See exec/frameworks/spelled_function.h.
#pragma once

#include "ir/dialect.h"

// Otherwise it is TensorFlow's.
bool xla_is_jax(const Dialect *dialect);

// The imports that the text relies on. The first is for the annotations of those functions.
#define XLA_PYTHON_FIRST_IMPORT "from __future__ import annotations\n"
const char *xla_python_imports(const Dialect *dialect);
// With `widened`, as for PythonStyle.
char *xla_python_functions(const Graph *graph, const Dialect *dialect, bool widened, Arena *arena);
