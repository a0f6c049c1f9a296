// The errors of functions that a vendor documents as less exact than ir/formulas.def has them.
#pragma once

#include "ir/rewrite.h"
#include "oracle/envelope/ulp_budget.h"

// What the rewrites add to a formula's own budget.
Budget vendor_budget(const Formula *formula, DType dtype, Rewrites rewrites);
