#include "exec/ptx/decode.h"

#include <string.h>

enum {
    BITS = TYPE_SET(B16) | TYPE_SET(B32) | TYPE_SET(B64),
    LONG_BITS = TYPE_SET(B32) | TYPE_SET(B64),
    SIGNED = TYPE_SET(S16) | TYPE_SET(S32) | TYPE_SET(S64),
    WHOLE = SIGNED | TYPE_SET(U16) | TYPE_SET(U32) | TYPE_SET(U64),
    WHOLE_32 = TYPE_SET(U32) | TYPE_SET(S32),
    LONG_WHOLE = WHOLE_32 | TYPE_SET(U64) | TYPE_SET(S64),
    BYTES = TYPE_SET(B8) | TYPE_SET(U8) | TYPE_SET(S8),
    IEEE = TYPE_SET(F32) | TYPE_SET(F64),
    HALF = TYPE_SET(F16) | TYPE_SET(BF16) | TYPE_SET(F16X2) | TYPE_SET(BF16X2),
    REAL = IEEE | HALF,
    LOGICAL = BITS | TYPE_SET(PRED),
    STORED = BYTES | BITS | WHOLE | IEEE,
    UNTYPED = TYPE_SET(NONE),
};

// The kinds of modifier that are no flag, in one set with the flags.
enum {
    ROUNDS = 1 << 16,
    HAS_SPACE = 1 << 17,
    HAS_VECTOR = 1 << 18,
    HINTED = 1 << 19, // says nothing that changes a result here
    FLOATING = ROUNDS | FLAG_FTZ | FLAG_SAT,
    ACCESSING = HAS_SPACE | HAS_VECTOR | HINTED | FLAG_STRONG | FLAG_ACQUIRE | FLAG_RELEASE,
};

typedef struct {
    const char *name;
    Opcode opcode;
    const char *signature;
    unsigned types, modifiers;
    Mode first_mode, last_mode;
    unsigned source_types, implied_flags;
} Form;

// Of several forms with one name, the first that takes the type and modifiers is meant.
static const Form FORMS[] = {
    {"mov", OP_MOV, "T=T", LOGICAL | WHOLE | REAL},
    {"cvta", OP_MOV, "T=T", TYPE_SET(U32) | TYPE_SET(U64), HAS_SPACE | HINTED},
    {"selp", OP_SELP, "T=TTp", BITS | WHOLE | IEEE},
    {"and", OP_AND, "T=TT", LOGICAL},
    {"or", OP_OR, "T=TT", LOGICAL},
    {"xor", OP_XOR, "T=TT", LOGICAL},
    {"not", OP_NOT, "T=T", LOGICAL},
    {"cnot", OP_CNOT, "T=T", BITS},
    {"lop3", OP_LOP3, "T=TTTu", TYPE_SET(B32)},
    {"shl", OP_SHL, "T=Tu", BITS},
    {"shr", OP_SHR, "T=Tu", BITS | WHOLE},
    {"shf", OP_SHF, "T=TTu", TYPE_SET(B32), FLAG_CLAMP | HINTED, MODE_LEFT, MODE_RIGHT},
    {"prmt", OP_PRMT, "T=TTu", TYPE_SET(B32)},
    {"bfe", OP_BFE, "T=Tuu", LONG_WHOLE},
    {"bfi", OP_BFI, "T=TTuu", LONG_BITS},
    {"brev", OP_BREV, "T=T", LONG_BITS},
    {"bfind", OP_BFIND, "u=T", LONG_WHOLE, FLAG_SHIFTAMT},
    {"clz", OP_CLZ, "u=T", LONG_BITS},
    {"popc", OP_POPC, "u=T", LONG_BITS},
    {"szext", OP_SZEXT, "T=Tu", WHOLE_32, FLAG_CLAMP | HINTED},
    {"bmsk", OP_BMSK, "T=uu", TYPE_SET(B32), FLAG_CLAMP | HINTED},
    {"add", OP_ADD, "T=TT", WHOLE, FLAG_CARRY_OUT},
    {"add", OP_ADD, "T=TT", TYPE_SET(S32), FLAG_SAT},
    {"sub", OP_SUB, "T=TT", WHOLE, FLAG_CARRY_OUT},
    {"sub", OP_SUB, "T=TT", TYPE_SET(S32), FLAG_SAT},
    {"addc", OP_ADD, "T=TT", LONG_WHOLE, FLAG_CARRY_OUT, .implied_flags = FLAG_CARRY_IN},
    {"subc", OP_SUB, "T=TT", LONG_WHOLE, FLAG_CARRY_OUT, .implied_flags = FLAG_CARRY_IN},
    {"mul", OP_MUL, "W=TT", WHOLE, 0, MODE_LO, MODE_WIDE},
    {"mad", OP_MAD, "W=TTW", WHOLE, FLAG_CARRY_OUT, MODE_LO, MODE_WIDE},
    {"madc", OP_MAD, "T=TTT", LONG_WHOLE, FLAG_CARRY_OUT, MODE_LO, MODE_HI,
     .implied_flags = FLAG_CARRY_IN},
    {"div", OP_DIV, "T=TT", WHOLE},
    {"rem", OP_REM, "T=TT", WHOLE},
    {"abs", OP_ABS, "T=T", SIGNED},
    {"neg", OP_NEG, "T=T", SIGNED},
    {"min", OP_MIN, "T=TT", WHOLE},
    {"max", OP_MAX, "T=TT", WHOLE},
    {"dp4a", OP_DP4A, "u=TSu", WHOLE_32, .source_types = WHOLE_32},
    {"setp", OP_SETP, "p=TT", BITS | WHOLE, 0, MODE_EQ, MODE_GE},
    {"cvt", OP_CVT, "T=SS", TYPE_SET(F16X2) | TYPE_SET(BF16X2), ROUNDS | FLAG_RELU | FLAG_SATFINITE,
     .source_types = TYPE_SET(F32)},
    {"cvt", OP_CVT, "T=S", BYTES | WHOLE | IEEE | TYPE_SET(F16) | TYPE_SET(BF16) | TYPE_SET(TF32),
     FLOATING | FLAG_INTEGRAL | FLAG_RELU | FLAG_SATFINITE,
     .source_types = BYTES | WHOLE | IEEE | TYPE_SET(F16) | TYPE_SET(BF16)},

    {"add", OP_FADD, "T=TT", REAL, FLOATING},
    {"sub", OP_FSUB, "T=TT", REAL, FLOATING},
    {"mul", OP_FMUL, "T=TT", REAL, FLOATING},
    {"fma", OP_FMA, "T=TTT", REAL, FLOATING | FLAG_RELU},
    {"mad", OP_FMA, "T=TTT", IEEE, FLOATING},
    {"div", OP_FDIV, "T=TT", TYPE_SET(F32), ROUNDS | FLAG_FTZ | FLAG_APPROX | FLAG_FULL},
    {"div", OP_FDIV, "T=TT", TYPE_SET(F64), ROUNDS},
    {"abs", OP_FABS, "T=T", REAL, FLAG_FTZ},
    {"neg", OP_FNEG, "T=T", REAL, FLAG_FTZ},
    {"min", OP_FMIN, "T=TT", REAL, FLAG_FTZ | FLAG_NAN},
    {"max", OP_FMAX, "T=TT", REAL, FLAG_FTZ | FLAG_NAN},
    {"copysign", OP_COPYSIGN, "T=TT", IEEE},
    {"rcp", OP_RCP, "T=T", IEEE, ROUNDS | FLAG_FTZ | FLAG_APPROX},
    {"sqrt", OP_SQRT, "T=T", IEEE, ROUNDS | FLAG_FTZ | FLAG_APPROX},
    {"rsqrt", OP_RSQRT, "T=T", IEEE, FLAG_FTZ | FLAG_APPROX},
    {"sin", OP_SIN, "T=T", TYPE_SET(F32), FLAG_FTZ | FLAG_APPROX},
    {"cos", OP_COS, "T=T", TYPE_SET(F32), FLAG_FTZ | FLAG_APPROX},
    {"lg2", OP_LG2, "T=T", TYPE_SET(F32), FLAG_FTZ | FLAG_APPROX},
    {"ex2", OP_EX2, "T=T", TYPE_SET(F32) | HALF, FLAG_FTZ | FLAG_APPROX},
    {"tanh", OP_TANH, "T=T", TYPE_SET(F32) | HALF, FLAG_APPROX},
    {"testp", OP_TESTP, "p=T", IEEE, 0, MODE_FINITE, MODE_SUBNORMAL},
    {"setp", OP_FSETP, "p=TT", REAL, FLAG_FTZ, MODE_EQ, MODE_NAN},
    {"set", OP_FSET, "T=SS", WHOLE_32 | TYPE_SET(F32), FLAG_FTZ, MODE_EQ, MODE_NAN, IEEE},

    {"ld", OP_LD, "V=a*", STORED, ACCESSING},
    {"ldu", OP_LD, "V=a", STORED, ACCESSING},
    {"st", OP_ST, "=aV*", STORED, ACCESSING},
    {"atom", OP_ATOM, "T=aTT", BITS, ACCESSING & ~HAS_VECTOR, MODE_CAS, MODE_CAS,
     .implied_flags = FLAG_STRONG},
    {"atom", OP_ATOM, "T=aT*", LONG_BITS | LONG_WHOLE, ACCESSING & ~HAS_VECTOR, MODE_ADD, MODE_DEC,
     .implied_flags = FLAG_STRONG},
    {"atom", OP_ATOM, "T=aT*", REAL, ACCESSING & ~HAS_VECTOR, MODE_ADD, MODE_ADD,
     .implied_flags = FLAG_STRONG},
    {"red", OP_ATOM, "=aT*", LONG_BITS | LONG_WHOLE, ACCESSING & ~HAS_VECTOR, MODE_ADD, MODE_DEC,
     .implied_flags = FLAG_STRONG},
    {"red", OP_ATOM, "=aT*", REAL, ACCESSING & ~HAS_VECTOR, MODE_ADD, MODE_ADD,
     .implied_flags = FLAG_STRONG},
    {"cp.async.commit_group", OP_CP_COMMIT, "=", UNTYPED},
    {"cp.async.wait_group", OP_CP_WAIT, "=u", UNTYPED},
    {"cp.async.wait_all", OP_CP_WAIT, "=", UNTYPED},
    {"cp.async", OP_CP_ASYNC, "=aau?u", UNTYPED, HAS_SPACE | HINTED},
    {"membar", OP_FENCE, "=", UNTYPED, HINTED, .implied_flags = FLAG_ACQUIRE | FLAG_RELEASE},
    {"fence", OP_FENCE, "=", UNTYPED, ACCESSING, .implied_flags = FLAG_ACQUIRE | FLAG_RELEASE},
    // A cache policy is only ever passed on as a hint.
    {"createpolicy", OP_MOV, "T=*", TYPE_SET(B64), HINTED},

    {"shfl.sync", OP_SHFL, "T=Tuuu", TYPE_SET(B32), 0, MODE_UP, MODE_IDX},
    {"vote.sync", OP_VOTE, "T=pu", TYPE_SET(PRED), 0, MODE_ALL, MODE_UNI},
    {"vote.sync", OP_VOTE, "T=pu", TYPE_SET(B32), 0, MODE_BALLOT, MODE_BALLOT},
    {"redux.sync", OP_REDUX, "T=Tu", WHOLE_32 | TYPE_SET(B32), 0, MODE_ADD, MODE_XOR},
    {"bar.warp.sync", OP_WARP_BARRIER, "=u", UNTYPED},
    {"ldmatrix.sync.aligned.m8n8", OP_LDMATRIX, "F=a", TYPE_SET(B16),
     HAS_SPACE | HAS_VECTOR | FLAG_TRANS},
    {"mma.sync.aligned", OP_MMA, "F=FFF", TYPE_SET(F16) | IEEE | TYPE_SET(S32), HINTED, MODE_M8N8K4,
     MODE_M16N8K32,
     TYPE_SET(F16) | TYPE_SET(BF16) | TYPE_SET(TF32) | TYPE_SET(F64) | TYPE_SET(S8) | TYPE_SET(U8)},

    {"activemask", OP_ACTIVEMASK, "T=", TYPE_SET(B32)},
    {"bra", OP_BRA, "=l", UNTYPED},
    {"bra.uni", OP_BRA, "=l", UNTYPED},
    {"exit", OP_EXIT, "=", UNTYPED},
    {"bar.sync", OP_BARRIER, "=u?u", UNTYPED},
    {"bar.cta.sync", OP_BARRIER, "=u?u", UNTYPED},
    {"barrier.sync", OP_BARRIER, "=u?u", UNTYPED, HINTED},
    {"barrier.cta.sync", OP_BARRIER, "=u?u", UNTYPED, HINTED},
    {"trap", OP_TRAP, "=", UNTYPED},
};

typedef struct {
    const char *name;
    unsigned kind; // flags, or one of the other kinds of modifier; 0 for a mode
    int value;
} Modifier;

// clang-format off
static const Modifier MODIFIERS[] = {
    {"rn", ROUNDS, ROUND_NEAREST}, {"rz", ROUNDS, ROUND_ZERO}, {"rm", ROUNDS, ROUND_DOWN},
    {"rp", ROUNDS, ROUND_UP}, {"rna", ROUNDS, ROUND_AWAY},
    {"rni", ROUNDS | FLAG_INTEGRAL, ROUND_NEAREST}, {"rzi", ROUNDS | FLAG_INTEGRAL, ROUND_ZERO},
    {"rmi", ROUNDS | FLAG_INTEGRAL, ROUND_DOWN}, {"rpi", ROUNDS | FLAG_INTEGRAL, ROUND_UP},

    {"global", HAS_SPACE, SPACE_GLOBAL}, {"const", HAS_SPACE, SPACE_GLOBAL},
    {"shared", HAS_SPACE, SPACE_SHARED}, {"shared::cta", HAS_SPACE, SPACE_SHARED},
    {"local", HAS_SPACE, SPACE_LOCAL}, {"param", HAS_SPACE, SPACE_PARAM},
    {"param::entry", HAS_SPACE, SPACE_PARAM}, {"param::func", HAS_SPACE, SPACE_PARAM},

    {"v2", HAS_VECTOR, 2}, {"v4", HAS_VECTOR, 4},
    {"x1", HAS_VECTOR, 1}, {"x2", HAS_VECTOR, 2}, {"x4", HAS_VECTOR, 4},

    {"ftz", FLAG_FTZ}, {"sat", FLAG_SAT}, {"approx", FLAG_APPROX}, {"full", FLAG_FULL},
    {"NaN", FLAG_NAN}, {"relu", FLAG_RELU}, {"satfinite", FLAG_SATFINITE}, {"cc", FLAG_CARRY_OUT},
    {"clamp", FLAG_CLAMP}, {"shiftamt", FLAG_SHIFTAMT}, {"trans", FLAG_TRANS},
    {"volatile", FLAG_STRONG}, {"relaxed", FLAG_STRONG}, {"acquire", FLAG_STRONG | FLAG_ACQUIRE},
    {"release", FLAG_STRONG | FLAG_RELEASE}, {"acq_rel", FLAG_STRONG | FLAG_ACQUIRE | FLAG_RELEASE},

    {"eq", 0, MODE_EQ}, {"ne", 0, MODE_NE}, {"lt", 0, MODE_LT}, {"le", 0, MODE_LE},
    {"gt", 0, MODE_GT}, {"ge", 0, MODE_GE}, {"equ", 0, MODE_EQU}, {"neu", 0, MODE_NEU},
    {"ltu", 0, MODE_LTU}, {"leu", 0, MODE_LEU}, {"gtu", 0, MODE_GTU}, {"geu", 0, MODE_GEU},
    {"num", 0, MODE_NUM}, {"nan", 0, MODE_NAN},
    {"lo", 0, MODE_LT}, {"ls", 0, MODE_LE}, {"hi", 0, MODE_GT}, {"hs", 0, MODE_GE},
    {"finite", 0, MODE_FINITE}, {"infinite", 0, MODE_INFINITE}, {"number", 0, MODE_NUMBER},
    {"notanumber", 0, MODE_NOTANUMBER}, {"normal", 0, MODE_NORMAL},
    {"subnormal", 0, MODE_SUBNORMAL},
    {"add", 0, MODE_ADD}, {"min", 0, MODE_MIN}, {"max", 0, MODE_MAX}, {"and", 0, MODE_AND},
    {"or", 0, MODE_OR}, {"xor", 0, MODE_XOR}, {"exch", 0, MODE_EXCH}, {"cas", 0, MODE_CAS},
    {"inc", 0, MODE_INC}, {"dec", 0, MODE_DEC},
    {"up", 0, MODE_UP}, {"down", 0, MODE_DOWN}, {"bfly", 0, MODE_BFLY}, {"idx", 0, MODE_IDX},
    {"all", 0, MODE_ALL}, {"any", 0, MODE_ANY}, {"uni", 0, MODE_UNI}, {"ballot", 0, MODE_BALLOT},
    {"l", 0, MODE_LEFT}, {"r", 0, MODE_RIGHT},
    {"lo", 0, MODE_LO}, {"hi", 0, MODE_HI}, {"wide", 0, MODE_WIDE},
    {"m8n8k4", 0, MODE_M8N8K4}, {"m16n8k4", 0, MODE_M16N8K4}, {"m16n8k8", 0, MODE_M16N8K8},
    {"m16n8k16", 0, MODE_M16N8K16}, {"m16n8k32", 0, MODE_M16N8K32},

    {"to", HINTED}, {"wrap", HINTED}, {"aligned", HINTED}, {"row", HINTED}, {"col", HINTED},
    {"weak", HINTED}, {"cta", HINTED}, {"gpu", HINTED}, {"gl", HINTED}, {"sys", HINTED},
    {"sc", HINTED}, {"noftz", HINTED}, {"nc", HINTED}, {"ca", HINTED}, {"cg", HINTED},
    {"cs", HINTED}, {"lu", HINTED}, {"cv", HINTED}, {"wb", HINTED}, {"wt", HINTED},
    {"fractional", HINTED},
};
// clang-format on

static bool is_named(const char *text, int length, const char *name) {
    return text[0] == name[0] && strncmp(text, name, (size_t)length) == 0 && name[length] == '\0';
}

Type ptx_find_type(const char *name, int length) {
    for (Type type = TYPE_PRED; type < TYPE_COUNT; type++)
        if (is_named(name, length, PTX_TYPES[type].name))
            return type;
    return TYPE_NONE;
}

// `mma` names four types: of its result, its two factors and its addend. Only like factors, and an
// addend like the result, are emulated.
static bool add_type(Instruction *instruction, Type type, int position) {
    if (position < 2)
        *(position == 0 ? &instruction->type : &instruction->source_type) = (uint8_t)type;
    return position < 2 || (instruction->opcode == OP_MMA && position < 4 &&
                            type == (position == 2 ? instruction->source_type : instruction->type));
}

static bool fits(const Form *form, const Modifier *modifier) {
    Mode mode = (Mode)modifier->value;
    return modifier->kind ? (modifier->kind & ~form->modifiers) == 0
                          : mode >= form->first_mode && mode <= form->last_mode;
}

static bool add_modifier(const Form *form, const char *text, int length, Instruction *instruction) {
    if (strncmp(text, "L1::", 4) == 0 || strncmp(text, "L2::", 4) == 0)
        return form->modifiers & HINTED;
    const Modifier *modifier = MODIFIERS, *end = MODIFIERS + COUNT_OF(MODIFIERS);
    while (modifier < end && !(is_named(text, length, modifier->name) && fits(form, modifier)))
        modifier++;
    if (modifier == end || (!modifier->kind && instruction->mode))
        return false;
    uint8_t *field = modifier->kind & ROUNDS       ? &instruction->rounding
                     : modifier->kind & HAS_SPACE  ? &instruction->space
                     : modifier->kind & HAS_VECTOR ? &instruction->vector
                     : modifier->kind              ? NULL
                                                   : &instruction->mode;
    if (field)
        *field = (uint8_t)modifier->value;
    instruction->flags |= (uint16_t)modifier->kind;
    return true;
}

static bool decode_as(const Form *form, const char *at, const char *end, Instruction *instruction) {
    *instruction = (Instruction){
        .opcode = (uint8_t)form->opcode, .vector = 1, .flags = (uint16_t)form->implied_flags};
    for (int types = 0; at < end;) {
        if (*at++ != '.')
            return false;
        const char *dot = memchr(at, '.', (size_t)(end - at));
        int length = (int)((dot ? dot : end) - at);
        Type type = ptx_find_type(at, length);
        if (type ? !add_type(instruction, type, types++)
                 : !add_modifier(form, at, length, instruction))
            return false;
        at += length;
    }
    bool has_wide_form = instruction->mode != MODE_WIDE || PTX_TYPES[instruction->type].bits < 64;
    bool has_rounding = instruction->rounding != ROUND_AWAY || instruction->type == TYPE_TF32;
    return (form->types >> instruction->type & 1) && has_wide_form && has_rounding &&
           ((form->source_types ? form->source_types : UNTYPED) >> instruction->source_type & 1) &&
           (instruction->mode || !form->first_mode);
}

const char *ptx_decode(const Token *word, Instruction *instruction) {
    for (const Form *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++) {
        if (form->name[0] != word->text[0])
            continue;
        size_t length = strlen(form->name);
        if (strncmp(word->text, form->name, length) == 0 &&
            decode_as(form, word->text + length, word->text + word->length, instruction))
            return form->signature;
    }
    return NULL;
}
