// The three ways in which indices name elements of "input", for the ops that read them and those
// that write them. Each gives flat positions, in the shape of the elements named.
#pragma once

#include "ir/ops/movement/movement.h"

// As gather: "index" gives each element's coordinate along "dim". The rank is at least 1.
Ref indexing_elements(Builder *builder);
// As index_select: "index" lists whole slices along "dim". The rank is at least 1.
Ref indexing_slices(Builder *builder, bool wraps);
// As x[indices] from dimension `dim` on, with "second" for the next one if the row has it.
Ref indexing_subscript(Builder *builder, int dim);

// A shape for the indices of each.
Shape indexing_fit_elements(Fitting *fitting, int dim_param);
Shape indexing_fit_slices(Fitting *fitting, int dim_param);
Shape indexing_fit_indices(Fitting *fitting);
