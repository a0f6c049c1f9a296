#include "ir/kin.h"

#include "ir/op_table.h"

#include <fnmatch.h>

enum { MAX_PATTERNS = 12 };

// Shell patterns of op names. The first of each row is the op that stands for it.
static const char *const KINDS[][MAX_PATTERNS] = {
    {"amax", "amin", "aminmax", "argmax", "argmin", "max", "min"},
    {"cummax", "cummin"},
    {"var", "var_mean", "std", "std_mean"},
    {"sort", "argsort"},
    {"div", "floor_divide"},
    {"elu", "celu", "selu"},
    {"maximum", "minimum", "clamp", "clamp_m??", "hardtanh", "relu6"},
    {"matmul", "mm", "bmm", "mv", "dot", "linear", "inner", "tensordot", "multi_dot"},
    {"conv2d", "conv?d"},
    {"conv_transpose2d", "conv_transpose?d"},
    {"max_pool2d", "max_pool?d*"},
    {"avg_pool2d", "avg_pool?d", "lp_pool?d"},
    {"adaptive_max_pool2d", "adaptive_max_pool?d*"},
    {"adaptive_avg_pool2d", "adaptive_avg_pool?d"},
    {"interpolate", "upsample_*"},
    {"index_put", "index_add", "index_copy", "index_fill", "put"},
    {"scatter", "scatter_add", "scatter_reduce"},
    {"slice_scatter", "select_scatter", "diagonal_scatter"},
    {"index", "index_columns", "index_pairs", "index_select"},
};

const Op *op_kin(const Op *op) {
    for (int kind = 0; kind < COUNT_OF(KINDS); kind++)
        for (int i = 0; i < MAX_PATTERNS && KINDS[kind][i]; i++)
            if (fnmatch(KINDS[kind][i], op->name, 0) == 0)
                return op_find(KINDS[kind][0]);
    return NULL;
}
