// A decoded kernel: one flat list of instructions, with every call inlined.
//
// All operands are registers. Constants, parameters and the special registers have slots of their
// own in the register file, which a launch fills.
#pragma once

#include "exec/ptx/ptx.h"
#include "ir/base/arena.h"

enum { WARP_SIZE = 32, MAX_INSTRUCTION_OPERANDS = 16 };

typedef enum {
    TYPE_NONE,
    TYPE_PRED,
    TYPE_B8,
    TYPE_B16,
    TYPE_B32,
    TYPE_B64,
    TYPE_U8,
    TYPE_U16,
    TYPE_U32,
    TYPE_U64,
    TYPE_S8,
    TYPE_S16,
    TYPE_S32,
    TYPE_S64,
    TYPE_F16,
    TYPE_BF16,
    TYPE_TF32,
    TYPE_F32,
    TYPE_F64,
    TYPE_F16X2,
    TYPE_BF16X2,
    TYPE_COUNT
} Type;

typedef struct {
    const char *name;
    int bits;
    int precision, exponent_bits; // of a floating type; the precision counts the hidden bit
    Type half;                    // of a type that packs two
} TypeInfo;

extern const TypeInfo PTX_TYPES[TYPE_COUNT];

#define TYPE_SET(name) (1U << TYPE_##name)
static inline bool type_is_float(Type type) { return type >= TYPE_F16; }
static inline bool type_is_signed(Type type) { return type >= TYPE_S8 && type <= TYPE_S64; }
static inline uint64_t low_bits(int count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}
// The value of a type in the low bits, extended to 64 as its signedness asks.
static inline uint64_t type_extend(Type type, uint64_t value) {
    uint64_t sign = type_is_signed(type) ? UINT64_C(1) << (PTX_TYPES[type].bits - 1) : 0;
    return ((value & low_bits(PTX_TYPES[type].bits)) ^ sign) - sign;
}

// clang-format off
typedef enum {
    // Each lane computes these by itself: first on integers and bits, then on floats.
    OP_MOV, OP_PACK, OP_UNPACK, OP_SELP, OP_AND, OP_OR, OP_XOR, OP_NOT, OP_CNOT, OP_LOP3, OP_SHL,
    OP_SHR, OP_SHF, OP_PRMT, OP_BFE, OP_BFI, OP_BREV, OP_BFIND, OP_CLZ, OP_POPC, OP_SZEXT, OP_BMSK,
    OP_ADD, OP_SUB, OP_MUL, OP_MAD, OP_DIV, OP_REM, OP_ABS, OP_NEG, OP_MIN, OP_MAX, OP_DP4A,
    OP_SETP, OP_CVT,
    OP_FADD, OP_FSUB, OP_FMUL, OP_FMA, OP_FDIV, OP_FABS, OP_FNEG, OP_FMIN, OP_FMAX, OP_COPYSIGN,
    OP_RCP, OP_SQRT, OP_RSQRT, OP_SIN, OP_COS, OP_LG2, OP_EX2, OP_TANH, OP_TESTP, OP_FSETP, OP_FSET,
    // Memory.
    OP_LD, OP_ST, OP_ATOM, OP_CP_ASYNC, OP_CP_COMMIT, OP_CP_WAIT, OP_FENCE,
    // The lanes of a warp do these together. The last source says which lanes, if there is a choice.
    OP_SHFL, OP_VOTE, OP_REDUX, OP_WARP_BARRIER, OP_LDMATRIX, OP_MMA,
    // Control.
    OP_ACTIVEMASK, OP_BRA, OP_EXIT, OP_BARRIER, OP_TRAP, OP_ASSERT,
} Opcode;

typedef enum {
    MODE_NONE,
    MODE_EQ, MODE_NE, MODE_LT, MODE_LE, MODE_GT, MODE_GE,
    MODE_EQU, MODE_NEU, MODE_LTU, MODE_LEU, MODE_GTU, MODE_GEU, MODE_NUM, MODE_NAN,
    MODE_FINITE, MODE_INFINITE, MODE_NUMBER, MODE_NOTANUMBER, MODE_NORMAL, MODE_SUBNORMAL,
    MODE_ADD, MODE_MIN, MODE_MAX, MODE_AND, MODE_OR, MODE_XOR,
    MODE_EXCH, MODE_CAS, MODE_INC, MODE_DEC,
    MODE_UP, MODE_DOWN, MODE_BFLY, MODE_IDX,
    MODE_ALL, MODE_ANY, MODE_UNI, MODE_BALLOT,
    MODE_LEFT, MODE_RIGHT,
    MODE_LO, MODE_HI, MODE_WIDE,
    MODE_M8N8K4, MODE_M16N8K4, MODE_M16N8K8, MODE_M16N8K16, MODE_M16N8K32,
} Mode;
// clang-format on

typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;

enum {
    FLAG_FTZ = 1 << 0,
    FLAG_SAT = 1 << 1,
    FLAG_APPROX = 1 << 2,
    FLAG_FULL = 1 << 3,
    FLAG_NAN = 1 << 4,
    FLAG_RELU = 1 << 5,
    FLAG_SATFINITE = 1 << 6,
    FLAG_INTEGRAL = 1 << 7, // rounds to a whole number
    FLAG_CARRY_OUT = 1 << 8,
    FLAG_CARRY_IN = 1 << 9,
    FLAG_CLAMP = 1 << 10,
    FLAG_SHIFTAMT = 1 << 11,
    FLAG_TRANS = 1 << 12,
    FLAG_STRONG = 1 << 13, // volatile or atomic: two such accesses do not race
    FLAG_ACQUIRE = 1 << 14,
    FLAG_RELEASE = 1 << 15,
};

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM } Space;

// One register of all lanes. A narrower value is extended with zeros, and a predicate is 0 or 1. A
// 64-bit register takes two slots.
typedef struct {
    _Alignas(32) uint32_t lanes[WARP_SIZE];
} Slot;

typedef struct {
    unsigned slot : 24;
    unsigned bits : 8; // 0 for no register
} Register;

// Computes an instruction in every lane, active or not.
typedef void VectorLoop(void *result, const void *a, const void *b, const void *c);

typedef struct {
    VectorLoop *loop; // NULL if it has to go lane by lane
    Register guard;
    uint8_t opcode, mode, rounding, space;
    uint8_t type, source_type;
    uint8_t result_count, source_count;
    bool is_guard_negated;
    uint8_t vector; // elements of a load or store; matrices of ldmatrix; bytes of cp.async
    uint16_t flags;
    // The results, then the sources. An address is one source.
    Register operands[MAX_INSTRUCTION_OPERANDS];
    int32_t target;     // of a branch
    int64_t offsets[2]; // added to the first address, and to the second
    int line, source_line;
    const char *text; // within the module's text
} Instruction;

static inline const Register *instruction_sources(const Instruction *instruction) {
    return instruction->operands + instruction->result_count;
}

// Each variable lies at the start of its own window, in every state space alike. An overrun then
// never lands in a neighbour, and converting an address changes nothing.
enum { WINDOW_BITS = 20, MAX_VARIABLES = (1 << (32 - WINDOW_BITS)) - 1 };

typedef struct {
    Space space;
    uint32_t size;
    bool is_dynamic; // the launch gives its size
    uint8_t *data;   // of a global one
} Variable;

// clang-format off
typedef enum {
    PRESET_CONSTANT, PRESET_PARAMETER,
    // Three of each, for x, y and z. The first two are the same in all threads of a launch.
    PRESET_NTID, PRESET_NCTAID, PRESET_CTAID, PRESET_TID,
    PRESET_LANEID, PRESET_WARPID,
} PresetKind;
// clang-format on

// A register that holds its value from the start.
typedef struct {
    Register target;
    PresetKind kind;
    uint64_t value; // the constant, the parameter's index, or the axis
} Preset;

struct PtxKernel {
    const char *name;
    const char *source; // or NULL
    uint64_t serial;    // no two kernels of a process share one
    int parameter_count;
    int instruction_count, slot_count, variable_count, preset_count;
    Instruction *instructions;
    Variable *variables;
    Preset *presets; // those that differ from warp to warp come last
    int first_warp_preset;
    // No access to global or to shared memory is narrower, in bytes.
    int global_granule, shared_granule;
    bool can_wait; // it has an access by which it could wait for another thread
};

// "kernel NAME, line 12: SOURCE" and, below, the instruction with its line in the PTX.
typedef struct {
    char text[480];
} Place;

Place ptx_place(const PtxKernel *kernel, const Instruction *instruction);
// The first instruction that every path from this branch to the end goes through.
int ptx_post_dominator(const PtxKernel *kernel, int branch);
