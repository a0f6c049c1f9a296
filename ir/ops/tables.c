#include "ir/ops/tables.h"

// One line for each file of rows.
// clang-format off
#define TABLES(TABLE) \
    TABLE(ACTIVATION_OPS) \
    TABLE(ALGEBRA_OPS) \
    TABLE(ARITHMETIC_OPS) \
    TABLE(CONVERSION_OPS) \
    TABLE(CONVOLUTION_OPS) \
    TABLE(CREATION_OPS) \
    TABLE(ELEMENTARY_OPS) \
    TABLE(INDEXING_OPS) \
    TABLE(JOIN_OPS) \
    TABLE(LOGIC_OPS) \
    TABLE(LOSS_OPS) \
    TABLE(NORMALIZATION_OPS) \
    TABLE(ORDERING_OPS) \
    TABLE(POOL_OPS) \
    TABLE(PRODUCT_OPS) \
    TABLE(REARRANGE_OPS) \
    TABLE(REDUCTION_OPS) \
    TABLE(RESAMPLING_OPS) \
    TABLE(RESHAPE_OPS) \
    TABLE(SCATTER_OPS) \
    TABLE(SPECIAL_OPS) \
    TABLE(SPLIT_OPS) \
    TABLE(STATISTICS_OPS) \
    TABLE(VIEW_OPS)
// clang-format on

#define DECLARE(name) extern const OpTable name;
TABLES(DECLARE)

#define ADDRESS(name) &(name),
const OpTable *const OP_TABLES[] = {TABLES(ADDRESS) NULL};
