// Ops that frameworks lower to the same code, so that one fault shows in all of them: the ranks of
// a pooling, or a variance and its root.
#pragma once

#include "ir/op.h"

// The op that stands for this one's kin, or NULL if it has none. Findings' ids depend on it.
const Op *op_kin(const Op *op);
static inline bool ops_are_kin(const Op *a, const Op *b) {
    return op_kin(a) && op_kin(a) == op_kin(b);
}
