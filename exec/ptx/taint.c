#include "exec/ptx/taint.h"

#include "exec/ptx/arithmetic.h"

#include <stdio.h>

void ptx_taint_set(Warp *warp, Register reg, uint32_t lane, Taint taint) {
    taint.bits &= low_bits(reg.bits);
    if (taint.bits) {
        warp->has_taint = true;
        warp->file.tainted[reg.slot] |= 1U << lane;
        warp->file.taints[reg.slot * WARP_SIZE + lane] = taint;
    } else if (warp->has_taint) {
        warp->file.tainted[reg.slot] &= ~(1U << lane);
    }
}

Taint ptx_taint_of_marks(const uint8_t *marks, uint32_t size) {
    Taint taint = {0};
    for (uint32_t i = 0; i < size; i++)
        if (marks[i])
            taint = taint_join(taint, (Taint){UINT64_C(0xff) << 8 * i, marks[i]});
    return taint;
}

void ptx_marks_of_taint(Taint taint, uint8_t *marks, uint32_t size) {
    for (uint32_t i = 0; i < size; i++)
        marks[i] = taint.bits >> 8 * i & 0xff ? taint.mark : 0;
}

Taint ptx_control_taint(const Warp *warp, const Instruction *instruction, uint32_t lane) {
    if (warp->misled >> lane & 1)
        return (Taint){UINT64_MAX, warp->misled_mark[lane]};
    return instruction->guard.bits ? taint_spread(taint_get(warp, instruction->guard, lane))
                                   : (Taint){0};
}

// How many of the first sources an instruction only moves the bits of. Any further ones say where.
static int moved_sources(const Instruction *instruction) {
    switch (instruction->opcode) {
    case OP_MOV:
    case OP_UNPACK:
    case OP_SHL:
    case OP_SHR:
    case OP_BFE:
    case OP_BREV:
    case OP_SZEXT:
        return 1;
    case OP_SELP:
    case OP_SHF:
    case OP_PRMT:
    case OP_BFI:
        return 2;
    case OP_PACK:
        return instruction->source_count;
    case OP_CVT:
        return !type_is_float(instruction->type) && !type_is_float(instruction->source_type) &&
               !instruction->flags;
    default:
        return 0;
    }
}

// The undefined bits of each result, given the sources' values and theirs. Triton packs defined and
// undefined elements into one register, so this has to keep them apart.
static void flow(const Instruction *instruction, uint64_t *values, const uint64_t *bits,
                 uint64_t *results) {
    int moved = moved_sources(instruction);
    uint64_t steering = 0;
    for (int i = moved; i < instruction->source_count; i++)
        steering |= bits[i];
    Opcode opcode = instruction->opcode;
    if (opcode == OP_AND || opcode == OP_OR) {
        uint64_t flip = opcode == OP_OR ? UINT64_MAX : 0;
        results[0] = (bits[0] & (bits[1] | (values[1] ^ flip))) | (bits[1] & (values[0] ^ flip));
    } else if (opcode == OP_XOR || opcode == OP_NOT) {
        results[0] = steering;
    } else if (moved && !steering) {
        memcpy(values, bits, sizeof *values * (size_t)moved);
        ptx_evaluate(instruction, values, results);
    } else if (PTX_TYPES[instruction->type].half) {
        bool low = opcode == OP_CVT ? bits[1] : steering & 0xffff;
        bool high = opcode == OP_CVT ? bits[0] : steering >> 16;
        results[0] = (low ? 0xffff : 0) | (high ? 0xffff0000 : 0);
        results[1] = high;
    } else {
        memset(results, 0xff, sizeof *results * instruction->result_count);
    }
}

static void track_lane(Warp *warp, const Instruction *instruction, uint32_t lane) {
    const Register *sources = instruction_sources(instruction);
    uint64_t values[MAX_INSTRUCTION_OPERANDS] = {0}, bits[MAX_INSTRUCTION_OPERANDS] = {0};
    uint64_t results[MAX_INSTRUCTION_OPERANDS] = {0};
    Taint control = ptx_control_taint(warp, instruction, lane), any = control;
    for (int i = 0; i < instruction->source_count; i++) {
        Taint taint = taint_get(warp, sources[i], lane);
        values[i] = register_get(warp, sources[i], lane);
        bits[i] = taint.bits;
        any = taint_join(any, taint);
    }
    flow(instruction, values, bits, results);
    for (int i = 0; i < instruction->result_count; i++)
        ptx_taint_set(warp, instruction->operands[i], lane,
                      (Taint){results[i] | control.bits, any.mark});
}

static void mislead(PtxMachine *machine, Warp *warp, const Instruction *branch, uint32_t lanes) {
    int at = instruction_index(machine, branch);
    if (lanes && !machine->post_dominators[at])
        machine->post_dominators[at] = ptx_post_dominator(machine->kernel, at);
    FOR_LANES (lane, lanes) {
        warp->misled |= 1U << lane;
        warp->misled_until[lane] = machine->post_dominators[at];
        warp->misled_mark[lane] = taint_get(warp, branch->guard, lane).mark;
    }
}

void ptx_track(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t active,
               uint32_t mask) {
    uint32_t *tainted = warp->file.tainted;
    FOR_LANES (lane, warp->misled & active)
        if (warp->misled_until[lane] == instruction_index(machine, instruction))
            warp->misled &= ~(1U << lane);
    uint32_t unsure = instruction->guard.bits ? tainted[instruction->guard.slot] & active : 0;
    if (instruction->opcode == OP_BRA || instruction->opcode == OP_EXIT)
        mislead(machine, warp, instruction, unsure & ~warp->misled);
    // That a register keeps its old value can be undefined too.
    FOR_LANES (lane, unsure & ~mask)
        for (int i = 0; i < instruction->result_count; i++)
            ptx_taint_set(warp, instruction->operands[i], lane,
                          ptx_control_taint(warp, instruction, lane));
    if (instruction->opcode > OP_FSET)
        return;
    uint32_t lanes = unsure | warp->misled;
    for (int i = 0; i < instruction->source_count; i++)
        lanes |= tainted[instruction_sources(instruction)[i].slot];
    FOR_LANES (lane, lanes & mask)
        track_lane(warp, instruction, lane);
    for (int i = 0; i < instruction->result_count; i++)
        tainted[instruction->operands[i].slot] &= lanes | ~mask;
}

static void describe(Origin *origin, const PtxKernel *kernel) {
    Place place = ptx_place(kernel, &kernel->instructions[origin->instruction]);
    if (origin->status == PTX_UNWRITTEN)
        snprintf(origin->text, sizeof origin->text,
                 "a read of memory that nothing wrote reaches a result\n%s", place.text);
    else
        snprintf(
            origin->text, sizeof origin->text,
            "a race between threads reaches a result\n%s\nraces with another thread's store in %s",
            place.text, ptx_place(kernel, &kernel->instructions[origin->other]).text);
}

// Marks are given out in turn, so the oldest is reused: by then its call has long been checked.
uint8_t ptx_mark_for(PtxMachine *machine, PtxStatus status, const Instruction *instruction,
                     const Instruction *other) {
    enum { FIRST = PTX_MARK_UNWRITTEN + 1, COUNT = MARK_COUNT - FIRST };
    int at = instruction_index(machine, instruction);
    int other_at = other ? instruction_index(machine, other) : -1;
    for (int age = 0; age < COUNT; age++) {
        int mark = FIRST + (machine->last_origin + COUNT - age) % COUNT;
        const Origin *origin = &machine->origins[mark];
        if (origin->kernel == machine->kernel->serial && origin->instruction == at &&
            origin->other == other_at)
            return (uint8_t)mark;
    }
    machine->last_origin = (machine->last_origin + 1) % COUNT;
    Origin *origin = &machine->origins[FIRST + machine->last_origin];
    *origin = (Origin){machine->kernel->serial, at, other_at, status};
    describe(origin, machine->kernel);
    return (uint8_t)(FIRST + machine->last_origin);
}

PtxStatus ptx_check_result(const PtxMachine *machine, const uint8_t *marks, size_t size,
                           Error *error) {
    uint8_t mark = 0;
    for (size_t i = 0; i < size; i++)
        mark = marks[i] > mark ? marks[i] : mark;
    if (mark == 0)
        return PTX_OK;
    if (mark == PTX_MARK_UNWRITTEN) {
        error_set(error, "no kernel wrote a part of a result");
        return PTX_UNWRITTEN;
    }
    error_set(error, "%s", machine->origins[mark].text);
    return machine->origins[mark].status;
}
