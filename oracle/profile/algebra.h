// The allowances of a compiler that puts another formula in the place of a chain of floating ops.
#pragma once

#include "oracle/envelope/propagate.h"

// After a STEP_MAP: each identity whose left side ends in that step.
void admit_identities(StepWork *work);
// After a STEP_REDUCE by FOLD_PROD. If its elements are products themselves, LLVM may multiply all
// their factors in any order.
void admit_merged_product(StepWork *work);
// After any step that adds.
void admit_unsigned_zero(StepWork *work);
// For a form such as "div(1,add(1,exp(a)))", in which a letter is any value.
bool step_has_form(const StepWork *work, const char *form);
void admit_absolute_erf(StepWork *work);
