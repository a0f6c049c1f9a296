// The passes. Each offers changes of one kind to the gate, the most promising first, and names no
// op. None checks its own work: the gate does.
#pragma once

#include "reducer/gate.h"

typedef void Pass(Gate *gate, Subject *subject);

// cuts.c: small subgraphs, fed with the real intermediate values.
Pass pass_cut_subgraphs;
// cuts.c: one op or output at a time goes, with whatever only it needed.
Pass pass_remove_ops;

// shapes.c: nearly every size at its least at once.
Pass pass_leap_to_small_shapes;
// shapes.c: one size at a time.
Pass pass_step_sizes_down;
// shapes.c: keeps the slices that hold the least ordinary values, wherever they lie.
Pass pass_gather_odd_values;

// ranks.c
Pass pass_flatten, pass_drop_dimensions;

// features.c
Pass pass_simplify_inputs, pass_drop_routes_and_settings, pass_simplify_calls, pass_drop_settings;

// values.c. These keep the structure, so they cost no compile.
Pass pass_fill_with_focus, pass_simplify_values;
