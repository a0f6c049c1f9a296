// Runs the lanes of a warp together. Where they have parted, those at the earliest instruction run
// first, so that they catch up with the others.
#include "exec/ptx/arithmetic.h"
#include "exec/ptx/matrix.h"
#include "exec/ptx/races.h"
#include "exec/ptx/taint.h"
#include "exec/ptx/vector_loops.h"

#include <limits.h>

// Kept out of line, so that the usual instruction does not pay for its frame.
__attribute__((noinline)) static void compute_by_lane(Warp *warp, const Instruction *instruction,
                                                      uint32_t mask) {
    const Register *sources = instruction_sources(instruction);
    uint64_t values[MAX_INSTRUCTION_OPERANDS] = {0}, results[MAX_INSTRUCTION_OPERANDS];
    FOR_LANES (lane, mask) {
        for (int i = 0; i < instruction->source_count; i++)
            values[i] = register_get(warp, sources[i], lane);
        ptx_evaluate(instruction, values, results);
        for (int i = 0; i < instruction->result_count; i++)
            register_set(warp, instruction->operands[i], lane, results[i]);
    }
}

// Lanes that have ended never read their registers again, so they may be written over.
__attribute__((always_inline)) static inline void
compute(Warp *warp, const Instruction *instruction, uint32_t mask) {
    if (instruction->rounding != ROUND_NEAREST)
        ptx_set_rounding(instruction->rounding);
    if (instruction->loop) {
        const Register *operands = instruction->operands;
        Slot apart[2];
        void *result = register_lanes(warp, operands[0]);
        instruction->loop(mask == warp->alive ? result : apart, register_lanes(warp, operands[1]),
                          register_lanes(warp, operands[2]), register_lanes(warp, operands[3]));
        if (mask != warp->alive)
            ptx_copy_lanes(result, apart, operands[0].bits, mask);
    } else {
        compute_by_lane(warp, instruction, mask);
    }
    if (instruction->rounding != ROUND_NEAREST)
        ptx_set_rounding(ROUND_NEAREST);
}

// Lanes that come to the same instruction as others join them, and all try it again.
static void park(Warp *warp, LaneGroup group) {
    for (LaneGroup *other = warp->groups; other < warp->groups + warp->group_count; other++) {
        bool is_at_barrier = other->state == LANES_AT_BARRIER;
        if (other->pc == group.pc && is_at_barrier == (group.state == LANES_AT_BARRIER)) {
            other->lanes |= group.lanes;
            other->state = is_at_barrier ? LANES_AT_BARRIER : LANES_READY;
            return;
        }
    }
    warp->groups[warp->group_count++] = group;
}

// NULL if all wait.
static LaneGroup *earliest_ready(Warp *warp) {
    LaneGroup *earliest = NULL;
    for (LaneGroup *group = warp->groups; group < warp->groups + warp->group_count; group++)
        if (group->state == LANES_READY && (!earliest || group->pc < earliest->pc))
            earliest = group;
    return earliest;
}

// Nobody waits for lanes that have ended.
static void end_lanes(Warp *warp, uint32_t lanes) {
    warp->alive &= ~lanes;
    for (LaneGroup *group = warp->groups; group < warp->groups + warp->group_count; group++)
        if (group->state == LANES_AT_COLLECTIVE)
            group->state = LANES_READY;
}

static bool is_collective(Opcode opcode) { return opcode >= OP_SHFL && opcode <= OP_MMA; }

static bool lacks_members(const Warp *warp, const Instruction *instruction, uint32_t active,
                          uint32_t mask) {
    uint32_t absent = warp->alive & ~active, members = 0;
    if (!absent || instruction->opcode >= OP_LDMATRIX)
        return absent != 0;
    FOR_LANES (lane, mask)
        members |= (uint32_t)register_get(
            warp, instruction_sources(instruction)[instruction->source_count - 1], lane);
    return (members & absent) != 0;
}

static bool work_together(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                          uint32_t mask) {
    Opcode opcode = instruction->opcode;
    warp->synced = ++machine->now;
    if (opcode >= OP_LDMATRIX && mask != UINT32_MAX)
        return ptx_fail(machine, PTX_TRAP, instruction,
                        "only a part of a warp executes a matrix instruction");
    if (opcode == OP_LDMATRIX)
        return ptx_load_matrices(machine, warp, instruction);
    if (opcode == OP_MMA)
        ptx_multiply_matrices(warp, instruction);
    else if (opcode != OP_WARP_BARRIER)
        ptx_exchange(warp, instruction, mask);
    return true;
}

// For the instructions that neither compute in one lane nor change where lanes are.
static bool execute(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                    uint32_t mask) {
    if (instruction->flags & (FLAG_ACQUIRE | FLAG_RELEASE))
        ptx_note_fence(machine, instruction);
    switch (instruction->opcode) {
    case OP_LD:
        return ptx_load(machine, warp, instruction, mask);
    case OP_ST:
        return ptx_store(machine, warp, instruction, mask);
    case OP_ATOM:
        return ptx_atomic(machine, warp, instruction, mask);
    case OP_CP_ASYNC:
        return ptx_start_copy(machine, warp, instruction, mask);
    case OP_CP_WAIT:
        return ptx_finish_copies(machine, warp, instruction, mask);
    case OP_CP_COMMIT:
        warp->copy_group++;
        return true;
    case OP_FENCE:
        return true;
    case OP_ACTIVEMASK:
        FOR_LANES (lane, mask) {
            register_set(warp, instruction->operands[0], lane, mask);
            ptx_taint_set(warp, instruction->operands[0], lane, (Taint){0});
        }
        return true;
    case OP_TRAP:
        return ptx_fail(machine, PTX_TRAP, instruction, "a kernel trapped");
    case OP_ASSERT:
        return ptx_fail_assertion(machine, warp, instruction, mask);
    default:
        return work_together(machine, warp, instruction, mask);
    }
}

// A thread that waits for one which has not had its turn looks the same as one that never ends.
static bool fail_past_limit(PtxMachine *machine, const Instruction *instruction) {
    if (machine->kernel->can_wait)
        return ptx_fail(machine, PTX_UNCHECKED, instruction,
                        "the emulator lacks threads that wait for each other in a loop");
    return ptx_fail(machine, PTX_HANG, instruction,
                    "a kernel does not end: a block is past %llu steps",
                    (unsigned long long)machine->launch->step_limit);
}

// Such lanes may as well end now. While they wait, each result must be blended with their values.
static bool branches_to_exit(const Warp *warp, const Instruction *code, const Instruction *branch) {
    return branch->opcode == OP_BRA && !warp->has_taint && code[branch->target].opcode == OP_EXIT &&
           !code[branch->target].guard.bits;
}

// Takes the lanes of `mask` elsewhere: to a branch's target, to a barrier or to their end.
static void divert(Warp *warp, const Instruction *code, int pc, uint32_t mask) {
    const Instruction *instruction = &code[pc];
    if (instruction->opcode == OP_EXIT || branches_to_exit(warp, code, instruction))
        end_lanes(warp, mask);
    else if (instruction->opcode == OP_BRA)
        park(warp, (LaneGroup){instruction->target, mask, LANES_READY});
    else
        park(warp, (LaneGroup){pc, mask, LANES_AT_BARRIER});
}

// Runs some lanes until they part, wait, or reach `until`, where others are ready.
static bool run_lanes(PtxMachine *machine, Warp *warp, int pc, uint32_t active, int until) {
    const Instruction *code = machine->kernel->instructions;
    for (uint64_t steps = 1; pc < until; steps++) {
        const Instruction *instruction = &code[pc++];
        Opcode opcode = instruction->opcode;
        uint32_t mask = active;
        if (instruction->guard.bits)
            mask &= ptx_lanes_set(register_lanes(warp, instruction->guard)) ^
                    -(uint32_t)instruction->is_guard_negated;
        if (warp->has_taint)
            ptx_track(machine, warp, instruction, active, mask);
        if (!mask)
            continue;
        if (opcode <= OP_FSET) {
            compute(warp, instruction, mask);
        } else if (opcode >= OP_BRA && opcode <= OP_BARRIER) {
            machine->steps += steps;
            steps = 0;
            if (machine->steps > machine->step_limit)
                return fail_past_limit(machine, instruction);
            if (opcode == OP_BRA && mask == active) {
                pc = instruction->target;
                continue;
            }
            divert(warp, code, pc - 1, mask);
            active &= ~mask;
            break;
        } else if (is_collective(opcode) && lacks_members(warp, instruction, active, mask)) {
            park(warp, (LaneGroup){pc - 1, active, LANES_AT_COLLECTIVE});
            return true;
        } else if (!execute(machine, warp, instruction, mask)) {
            return false;
        }
    }
    if (active)
        park(warp, (LaneGroup){pc, active, LANES_READY});
    return true;
}

bool ptx_run_warp(PtxMachine *machine, Warp *warp) {
    for (LaneGroup *ready; (ready = earliest_ready(warp));) {
        LaneGroup group = *ready;
        *ready = warp->groups[--warp->group_count];
        const LaneGroup *next = earliest_ready(warp);
        int until = !next ? INT_MAX : next->pc > group.pc ? next->pc : group.pc + 1;
        if (!run_lanes(machine, warp, group.pc, group.lanes, until))
            return false;
    }
    return true;
}
