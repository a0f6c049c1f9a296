// Finds accesses of different threads to one place that nothing orders, of which one is a write.
//
// A racing read gives an undefined value, and so does the place of two racing writes. A read that
// came before the write cannot be told so any more. Such a write is noted as a conflict, and the
// launch is replayed with the conflicts known.
#pragma once

#include "exec/ptx/machine.h"

typedef struct {
    const Instruction *instruction;
    const Warp *warp;
    uint32_t lane, size;
    const Region *region;
    uint64_t offset;
} Access;

// Both give the mark of a race, or 0. The region has histories.
uint8_t ptx_note_read(PtxMachine *machine, const Access *access);
// A silent write leaves defined bytes as they were, so it makes no difference when it happens.
uint8_t ptx_note_write(PtxMachine *machine, const Access *access, bool is_silent);
// For an instruction with FLAG_ACQUIRE or FLAG_RELEASE.
void ptx_note_fence(PtxMachine *machine, const Instruction *instruction);
