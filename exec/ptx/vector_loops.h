// The common instructions as loops over a whole warp, which the host's compiler vectorizes.
#pragma once

#include "exec/ptx/program.h"

// NULL if the instruction has none, or this processor cannot run it.
VectorLoop *ptx_find_vector_loop(const Instruction *instruction);

// A bit for each lane in which the predicate is true.
uint32_t ptx_lanes_set(const Slot *predicate);
// Copies the lanes of `mask`, of a register of so many bits.
void ptx_copy_lanes(void *to, const void *from, int bits, uint32_t mask);
