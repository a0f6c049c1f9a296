// Instructions on integers and bits.
#include "exec/ptx/arithmetic.h"

typedef __int128 Wide;

static Wide as_number(Type type, uint64_t bits) {
    bits = type_extend(type, bits);
    return type_is_signed(type) ? (Wide)(int64_t)bits : (Wide)bits;
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

static uint64_t look_up_table(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

// Each nibble picks a byte, and its top bit asks for that byte's sign instead.
static uint64_t permute_bytes(uint64_t bytes, uint64_t selector) {
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        uint64_t byte = bytes >> 8 * (selector & 7) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

// Past the top of `value` there is only its sign, which `value` is already extended with.
static uint64_t extract_field(Type type, uint64_t value, uint64_t position, uint64_t length) {
    if (length == 0)
        return 0;
    uint64_t field = (uint64_t)(as_number(type, value) >> least(position, 64));
    int kept = (int)least(length, 64);
    bool is_negative = type_is_signed(type) && (field >> (kept - 1) & 1);
    return is_negative ? field | ~low_bits(kept) : field & low_bits(kept);
}

static uint64_t field_mask(uint64_t position, uint64_t length) {
    return position < 64 ? low_bits((int)least(length, 64)) << position : 0;
}

static uint64_t reverse_bits(uint64_t value, int bits) {
    uint64_t result = 0;
    for (int i = 0; i < bits; i++)
        result = result << 1 | (value >> i & 1);
    return result;
}

static uint64_t find_top_bit(const Instruction *instruction, uint64_t value) {
    int length = bit_length(as_number(instruction->type, value) < 0 ? ~value : value);
    if (length == 0)
        return UINT32_MAX;
    bool wants_shift = instruction->flags & FLAG_SHIFTAMT;
    return (uint64_t)(wants_shift ? PTX_TYPES[instruction->type].bits - length : length - 1);
}

// A count of bits in a 32-bit word, which either stops at 32 or wraps.
static uint64_t word_count(const Instruction *instruction, uint64_t count) {
    return instruction->flags & FLAG_CLAMP ? least((uint32_t)count, 32) : count & 31;
}

static uint64_t move_bits(const Instruction *instruction, const uint64_t *sources) {
    Type type = instruction->type;
    int bits = PTX_TYPES[type].bits;
    uint64_t a = type_extend(type, sources[0]), b = sources[1], c = sources[2];
    switch (instruction->opcode) {
    case OP_SELP:
        return c & 1 ? a : b;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_NOT:
        return ~a;
    case OP_CNOT:
        return a == 0;
    case OP_LOP3:
        return look_up_table(a, b, c, sources[3]);
    case OP_SHL:
        return (uint32_t)b < 64 ? a << (uint32_t)b : 0;
    case OP_SHR:
        return (uint64_t)(as_number(type, a) >> least((uint32_t)b, 64));
    case OP_SHF:
        return instruction->mode == MODE_LEFT ? (b << 32 | a) << word_count(instruction, c) >> 32
                                              : (b << 32 | a) >> word_count(instruction, c);
    case OP_PRMT:
        return permute_bytes(b << 32 | a, c);
    case OP_BFE:
        return extract_field(type, a, b & 0xff, c & 0xff);
    case OP_BFI: {
        uint64_t mask = field_mask(c & 0xff, sources[3] & 0xff);
        return (b & ~mask) | (a << (c & 63) & mask);
    }
    case OP_BREV:
        return reverse_bits(a, bits);
    case OP_BFIND:
        return find_top_bit(instruction, a);
    case OP_CLZ:
        return (uint64_t)(bits - bit_length(a));
    case OP_POPC:
        return (uint64_t)__builtin_popcountll(a);
    case OP_SZEXT:
        return extract_field(type, a, 0, word_count(instruction, b));
    case OP_BMSK:
        return field_mask(word_count(instruction, a), word_count(instruction, b));
    default:
        return a;
    }
}

static uint64_t multiply(const Instruction *instruction, Wide a, Wide b) {
    unsigned __int128 product = (unsigned __int128)a * (unsigned __int128)b;
    return (uint64_t)(product >>
                      (instruction->mode == MODE_HI ? PTX_TYPES[instruction->type].bits : 0));
}

// The carry of a subtraction is its borrow.
static void add_with_carry(const Instruction *instruction, uint64_t a, uint64_t b,
                           const uint64_t *sources, uint64_t *results) {
    int bits = PTX_TYPES[instruction->type].bits << (instruction->mode == MODE_WIDE);
    Wide carry =
        instruction->flags & FLAG_CARRY_IN ? sources[instruction->source_count - 1] & 1 : 0;
    Wide addend = (Wide)(b & low_bits(bits)) + carry;
    Wide sum = (Wide)(a & low_bits(bits)) + (instruction->opcode == OP_SUB ? -addend : addend);
    results[0] = (uint64_t)sum;
    results[1] = (uint64_t)(sum >> bits) & 1;
}

static uint64_t dot_of_bytes(const Instruction *instruction, const uint64_t *sources) {
    Type left = instruction->type == TYPE_S32 ? TYPE_S8 : TYPE_U8;
    Type right = instruction->source_type == TYPE_S32 ? TYPE_S8 : TYPE_U8;
    uint64_t sum = sources[2];
    for (int shift = 0; shift < 32; shift += 8)
        sum += type_extend(left, sources[0] >> shift) * type_extend(right, sources[1] >> shift);
    return sum;
}

static bool compare(Mode mode, Wide a, Wide b) {
    const bool answers[] = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};
    return answers[mode - MODE_EQ];
}

static uint64_t saturate_32(Wide value) {
    return (uint64_t)(value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value);
}

// The ISA leaves division by zero open. NVIDIA's GPUs give all ones.
static uint64_t calculate(const Instruction *instruction, const uint64_t *sources) {
    Wide a = as_number(instruction->type, sources[0]), b = as_number(instruction->type, sources[1]);
    switch (instruction->opcode) {
    case OP_ADD:
        return saturate_32(a + b);
    case OP_SUB:
        return saturate_32(a - b);
    case OP_MUL:
        return multiply(instruction, a, b);
    case OP_DIV:
        return b ? (uint64_t)(a / b) : UINT64_MAX;
    case OP_REM:
        return b ? (uint64_t)(a % b) : UINT64_MAX;
    case OP_ABS:
        return (uint64_t)(a < 0 ? -a : a);
    case OP_NEG:
        return (uint64_t)-a;
    case OP_MIN:
        return (uint64_t)(a < b ? a : b);
    case OP_MAX:
        return (uint64_t)(a > b ? a : b);
    case OP_DP4A:
        return dot_of_bytes(instruction, sources);
    default:
        return compare(instruction->mode, a, b);
    }
}

static void evaluate_integer(const Instruction *instruction, const uint64_t *sources,
                             uint64_t *results) {
    Opcode opcode = instruction->opcode;
    Type type = instruction->type;
    if (opcode == OP_MAD)
        add_with_carry(
            instruction,
            multiply(instruction, as_number(type, sources[0]), as_number(type, sources[1])),
            sources[2], sources, results);
    else if ((opcode == OP_ADD || opcode == OP_SUB) && !(instruction->flags & FLAG_SAT))
        add_with_carry(instruction, sources[0], sources[1], sources, results);
    else
        results[0] =
            opcode < OP_ADD ? move_bits(instruction, sources) : calculate(instruction, sources);
    results[0] = type_extend(type + (instruction->mode == MODE_WIDE), results[0]);
}

void ptx_evaluate(const Instruction *instruction, const uint64_t *sources, uint64_t *results) {
    int part = PTX_TYPES[instruction->source_type].bits;
    if (instruction->opcode > OP_CVT) {
        ptx_evaluate_float(instruction, sources, results);
    } else if (instruction->opcode == OP_CVT) {
        results[0] = ptx_convert(instruction, sources);
    } else if (instruction->opcode == OP_PACK) {
        results[0] = 0;
        for (int i = 0; i < instruction->source_count; i++)
            results[0] |= (sources[i] & low_bits(part)) << part * i;
    } else if (instruction->opcode == OP_UNPACK) {
        for (int i = 0; i < instruction->result_count; i++)
            results[i] = sources[0] >> part * i & low_bits(part);
    } else {
        evaluate_integer(instruction, sources, results);
    }
}

uint64_t ptx_combine(const Instruction *instruction, Space space, uint64_t old, uint64_t operand,
                     uint64_t swap) {
    static const Opcode OPCODES[] = {OP_ADD, OP_MIN, OP_MAX, OP_AND, OP_OR, OP_XOR};
    Type type = instruction->type;
    old = type_extend(type, old);
    operand = type_extend(type, operand);
    switch (instruction->mode) {
    case MODE_EXCH:
        return operand;
    case MODE_CAS:
        return old == operand ? swap : old;
    case MODE_INC:
        return old >= operand ? 0 : old + 1;
    case MODE_DEC:
        return old == 0 || old > operand ? operand : old - 1;
    default:
        break;
    }
    // By the ISA, adding f32 values in global memory flushes subnormals.
    Instruction step = {.opcode =
                            type_is_float(type) ? OP_FADD : OPCODES[instruction->mode - MODE_ADD],
                        .type = type,
                        .flags = type == TYPE_F32 && space == SPACE_GLOBAL ? FLAG_FTZ : 0};
    uint64_t results[2];
    ptx_evaluate(&step, (uint64_t[4]){old, operand}, results);
    return results[0];
}
