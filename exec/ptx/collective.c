// Instructions by which the lanes of a warp see each other's registers.
#include "exec/ptx/arithmetic.h"
#include "exec/ptx/taint.h"

typedef struct {
    uint64_t value;
    Taint taint;
    bool is_in_range; // of a shuffle
} Exchanged;

static Exchanged shuffle(const Warp *warp, const Instruction *instruction, uint32_t lane) {
    const Register *sources = instruction_sources(instruction);
    int operand = (int)(register_get(warp, sources[1], lane) & 31), own = (int)lane;
    uint64_t limits = register_get(warp, sources[2], lane);
    int segment = (int)(limits >> 8 & 31), first = own & segment;
    int last = first | ((int)(limits & 31) & ~segment);
    Mode mode = instruction->mode;
    int other = mode == MODE_UP     ? own - operand
                : mode == MODE_DOWN ? own + operand
                : mode == MODE_BFLY ? own ^ operand
                                    : first | (operand & ~segment);
    bool is_in_range = mode == MODE_UP ? other >= last : other <= last;
    uint32_t from = is_in_range ? (uint32_t)other : lane;
    return (Exchanged){register_get(warp, sources[0], from),
                       taint_join(taint_get(warp, sources[0], from),
                                  taint_spread(taint_get(warp, sources[1], lane))),
                       is_in_range};
}

// A vote or a reduction, over the lanes that this one names.
static Exchanged gather(const Warp *warp, const Instruction *instruction, uint32_t lane,
                        uint32_t mask) {
    const Register *sources = instruction_sources(instruction);
    uint32_t members = ((uint32_t)register_get(warp, sources[1], lane) & mask) | 1U << lane;
    uint64_t ballot = 0, total = 0;
    Taint taint = {0};
    FOR_LANES (member, members) {
        uint64_t value = register_get(warp, sources[0], member);
        Taint own = taint_get(warp, sources[0], member);
        bool is_first = member == (uint32_t)__builtin_ctz(members);
        if (instruction->opcode == OP_REDUX)
            total = is_first ? value : ptx_combine(instruction, SPACE_GENERIC, total, value, 0);
        ballot |= (value & 1) << member;
        own.bits <<= instruction->mode == MODE_BALLOT ? member : 0;
        taint = taint_join(taint, instruction->mode == MODE_BALLOT ? own : taint_spread(own));
    }
    if (instruction->opcode == OP_REDUX)
        return (Exchanged){total, taint};
    const uint64_t votes[] = {ballot == members, ballot != 0, ballot == members || !ballot, ballot};
    return (Exchanged){votes[instruction->mode - MODE_ALL], taint};
}

void ptx_exchange(Warp *warp, const Instruction *instruction, uint32_t mask) {
    Exchanged results[WARP_SIZE];
    FOR_LANES (lane, mask)
        results[lane] = instruction->opcode == OP_SHFL ? shuffle(warp, instruction, lane)
                                                       : gather(warp, instruction, lane, mask);
    FOR_LANES (lane, mask) {
        register_set(warp, instruction->operands[0], lane, results[lane].value);
        if (warp->has_taint)
            ptx_taint_set(
                warp, instruction->operands[0], lane,
                taint_join(results[lane].taint, ptx_control_taint(warp, instruction, lane)));
        if (instruction->result_count == 2) {
            register_set(warp, instruction->operands[1], lane, results[lane].is_in_range);
            ptx_taint_set(warp, instruction->operands[1], lane, (Taint){0});
        }
    }
}
