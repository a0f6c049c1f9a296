#include "oracle/judge/tensor_difference.h"

#include "oracle/judge/state.h"

#include <string.h>

TensorDifference tensor_difference_at(const Judge *judge, int node, const Probe *probe) {
    const Observed *eager = probe->eager, *fused = probe->fused;
    TensorDifference difference = {0};
    if (!eager || !fused)
        return difference;
    DType dtype = eager->dtype;
    if (dtype != fused->dtype || !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return (TensorDifference){.differs = true, .gross = true, .size = HUGE_VAL, .element = -1};
    Scale scale = judge_scale(judge, judge->graph->nodes[node].step, eager);
    if (scale.count == 0 || memcmp(eager->data, fused->data, dtype_bytes(dtype, scale.count)) == 0)
        return difference;
    for (int64_t i = 0; i < scale.count; i++) {
        Cell a = dtype_load(dtype, eager->data, i), b = dtype_load(dtype, fused->data, i);
        double size = difference_relative(&scale, a, b);
        if (size > difference.size)
            difference = (TensorDifference){true, difference_is_gross(&scale, a, b), size, i};
    }
    return difference;
}
