// The tensor cores: `ldmatrix` and `mma`. Each lane holds a *fragment* of each matrix.
#pragma once

#include "exec/ptx/machine.h"

// How many registers an operand has, counting the result as operand 0. 0 if the emulator lacks this
// combination of shape and types.
int ptx_fragment_size(const Instruction *instruction, int operand);

// For a whole warp.
bool ptx_load_matrices(PtxMachine *machine, Warp *warp, const Instruction *instruction);
void ptx_multiply_matrices(Warp *warp, const Instruction *instruction);
