// The rows of every file under ir/ops/, as one table.
#pragma once

#include "ir/op.h"

int op_count(void);
// Ops are in the order of their names. Store names, never indices.
const Op *op_at(int index);
// NULL if there is no such row.
const Op *op_find(const char *name);
