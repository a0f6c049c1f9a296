// Every table of rows, for ir/op_table.c.
#pragma once

#include "ir/op.h"

// Ends with NULL.
extern const OpTable *const OP_TABLES[];
