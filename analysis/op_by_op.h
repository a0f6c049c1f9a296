// Judges a deep or large graph op by op, since the envelope of its result is too wide to rule
// anything out (docs/models.md).
//
// One more compile returns every value. Eager then repeats each op on the operands that it had on
// the fused side, so that no difference is handed down. That only raises suspicion, because a fused
// kernel may keep its operands wider than it returns them. A verdict comes from compiling the
// suspect alone, or with its producers, and judging that as any small graph.
#pragma once

#include "analysis/prefix_probe.h"

// What op_by_op_judge has seen of a graph that diverges with no op at fault.
struct OpByOp {
    const Probe *probes;
    const Snapshots *eager;
};

// Whether it is too long or too large for probe_case.
bool graph_is_model(const Graph *graph);

// All of these give NULL if the target is unusable.

// As runner_run for one graph, which is judged op by op if it has enough ops or elements to need
// that.
const Trial *op_by_op_run(Runner *runner, const Graph *graph, Arena *arena, Error *error);
// For a trial that has been judged. Gives a subgraph that shows a fault, with `context`
// set; or else the same case, with `op_by_op` set if values differ grossly.
Trial *op_by_op_judge(Runner *runner, const Trial *trial, Arena *arena, Error *error);
// For a trial that has its `op_by_op`: the shortest run of ops up to `node` that diverges when fed
// with real values, or else the trial itself.
const Trial *op_by_op_narrow(Runner *runner, const Trial *trial, int node, Arena *arena,
                             Error *error);
