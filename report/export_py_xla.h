// The body of an exported script for JAX or TensorFlow.
#pragma once

#include "report/script.h"

void export_py_xla(const Script *script);
