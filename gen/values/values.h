// Ways to fill one input buffer. They write cells, which dtype_store_all then rounds or wraps.
// Filling is on a campaign's hot path, so anything slow is done once for a small palette.
#pragma once

#include "ir/graph.h"

// Where a tensor's values have to lie for the graph to give numbers rather than NaN.
typedef enum {
    RANGE_ANY,
    RANGE_POSITIVE,
    RANGE_UNIT,
    RANGE_POSITIVE_UNIT,
    RANGE_ABOVE_ONE,
    RANGE_COUNT
} Range;

typedef struct {
    Random *random;
    DType dtype;
    const Layout *layout;
    Cell *cells;
    int64_t count; // the layout's extent
    // About how many of these elements one output element depends on. A NaN spoils that many.
    double fan_in;
    // The numbers that the graph compares with or computes with.
    const double *thresholds;
    int threshold_count;
} Fill;

// Normal noise, small integers or even odds, by the dtype.
void values_plain(const Fill *fill);
// Ordinary magnitudes in some arrangement: noise, ties, constant rows, cancelling pairs.
void values_calm(const Fill *fill);
// Limits, thresholds, extreme scales, or a few special values among ordinary ones.
void values_wild(const Fill *fill);
// Special values in an order that depends on `lane`. Two tensors in different lanes meet in every
// pair of them within CORE_SPECIAL_COUNT squared positions, which count on from `start`.
void values_crossed(const Fill *fill, int lane, int64_t start);
// Cells that hold another tensor's values become equal to them, opposite, or one ULP apart.
void values_echo(const Fill *fill);

static inline bool param_wants_positive(const Param *param) {
    return param_has_word(param, "positive");
}
void values_keep_range(const Fill *fill, Range range);
// The narrowest range that the finite cells lie in.
Range values_range(const Fill *fill);
// Draws indices, where the domain is a short run of integers. Otherwise gives false.
bool values_indices(const Fill *fill, const Domain *domain);
// Changes only the cells that are outside the domain, and their order if it is sorted.
void values_keep_domain(const Fill *fill, const Domain *domain);
