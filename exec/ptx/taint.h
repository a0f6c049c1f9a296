// Follows undefined bits through registers, so that only those which reach a result count.
#pragma once

#include "exec/ptx/machine.h"

static inline Taint taint_get(const Warp *warp, Register reg, uint32_t lane) {
    bool is_set = warp->has_taint && (warp->file.tainted[reg.slot] >> lane & 1);
    return is_set ? warp->file.taints[reg.slot * WARP_SIZE + lane] : (Taint){0};
}

static inline Taint taint_join(Taint a, Taint b) {
    return (Taint){a.bits | b.bits, a.bits ? a.mark : b.mark};
}

// For a value that is undefined throughout if any bit of another is.
static inline Taint taint_spread(Taint taint) {
    return (Taint){taint.bits ? UINT64_MAX : 0, taint.mark};
}

void ptx_taint_set(Warp *warp, Register reg, uint32_t lane, Taint taint);
// Between the taint of a value and the marks of its bytes.
Taint ptx_taint_of_marks(const uint8_t *marks, uint32_t size);
void ptx_marks_of_taint(Taint taint, uint8_t *marks, uint32_t size);

// What is undefined about whether a lane executes the instruction at all.
Taint ptx_control_taint(const Warp *warp, const Instruction *instruction, uint32_t lane);
// Called before each instruction of a warp that has a taint, with the lanes that have reached it
// and those that its guard leaves. For arithmetic, it sets the taints of the results.
void ptx_track(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t active,
               uint32_t mask);

// The mark for what `instruction` reads or writes: PTX_UNWRITTEN, or a PTX_RACE with `other`.
uint8_t ptx_mark_for(PtxMachine *machine, PtxStatus status, const Instruction *instruction,
                     const Instruction *other);
