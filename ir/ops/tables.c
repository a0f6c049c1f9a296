#include "ir/ops/tables.h"

// clang-format off
#define TABLES(TABLE) \
    /* one line for each file of rows, as: TABLE(POINTWISE_OPS) */

// clang-format on

#define DECLARE(name) extern const OpTable name;
TABLES(DECLARE)

#define ADDRESS(name) &(name),
const OpTable *const OP_TABLES[] = {TABLES(ADDRESS) NULL};
