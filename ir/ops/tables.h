// Every table of rows, for ir/op.c.
#pragma once

#include "ir/op.h"

// Ends with NULL.
extern const OpTable *const OP_TABLES[];
