#include "oracle/judge/tensor_difference.h"

#include "oracle/judge/internal.h"

#include <string.h>

TensorGap gap_at(const Judge *judge, int node, const Probe *probe) {
    const Observed *eager = probe->eager, *fused = probe->fused;
    TensorGap gap = {0};
    if (!eager || !fused)
        return gap;
    DType dtype = eager->dtype;
    if (dtype != fused->dtype || !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return (TensorGap){.differs = true, .gross = true, .size = HUGE_VAL, .element = -1};
    Yardstick yardstick = judge_yardstick(judge, judge->graph->nodes[node].step, eager);
    if (yardstick.count == 0 ||
        memcmp(eager->data, fused->data, dtype_bytes(dtype, yardstick.count)) == 0)
        return gap;
    for (int64_t i = 0; i < yardstick.count; i++) {
        Cell a = dtype_load(dtype, eager->data, i), b = dtype_load(dtype, fused->data, i);
        double size = difference_relative(&yardstick, a, b);
        if (size > gap.size)
            gap = (TensorGap){true, difference_is_gross(&yardstick, a, b), size, i};
    }
    return gap;
}
