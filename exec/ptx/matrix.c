#include "exec/ptx/matrix.h"

#include "exec/ptx/arithmetic.h"
#include "exec/ptx/taint.h"

enum { MAX_ROWS = 16, COLUMNS = 8, MAX_DEPTH = 32, ROW_BYTES = 16 };

typedef struct {
    int rows, depth;
} Shape;

typedef struct {
    double value; // which holds every integer that can arise, too
    Taint taint;
} Element;

static Shape shape_of(const Instruction *instruction) {
    static const Shape SHAPES[] = {{8, 4}, {16, 4}, {16, 8}, {16, 16}, {16, 32}};
    return SHAPES[instruction->mode - MODE_M8N8K4];
}

static int per_register(Type type) { return type == TYPE_F64 ? 1 : 32 / PTX_TYPES[type].bits; }

static bool is_emulated(const Instruction *instruction) {
    Type factor = instruction->source_type, sum = instruction->type;
    Shape shape = shape_of(instruction);
    if (factor == TYPE_F64 || shape.rows == 8)
        return factor == TYPE_F64 && sum == TYPE_F64 && shape.rows == 8;
    int words = shape.depth / per_register(factor);
    bool sum_fits = type_is_float(factor) ? sum == TYPE_F32 || sum == factor : sum == TYPE_S32;
    return (words == 4 || words == 8) && sum_fits;
}

int ptx_fragment_size(const Instruction *instruction, int operand) {
    if (instruction->opcode == OP_LDMATRIX)
        return instruction->vector;
    Shape shape = shape_of(instruction);
    if (!is_emulated(instruction))
        return 0;
    if (operand == 0 || operand == 3)
        return shape.rows * COLUMNS / per_register(instruction->type) / WARP_SIZE;
    int lines = operand == 1 ? shape.rows : COLUMNS;
    return lines * shape.depth / per_register(instruction->source_type) / WARP_SIZE;
}

// Eight lanes give the rows of each matrix, and four lanes then share a row.
bool ptx_load_matrices(PtxMachine *machine, Warp *warp, const Instruction *instruction) {
    uint8_t data[WARP_SIZE][ROW_BYTES], marks[WARP_SIZE][ROW_BYTES];
    for (uint32_t row = 0; row < 8U * instruction->vector; row++)
        if (!ptx_read_bytes(machine, warp, instruction, row, ROW_BYTES, data[row], marks[row]))
            return false;
    bool transposes = instruction->flags & FLAG_TRANS;
    for (uint32_t matrix = 0; matrix < instruction->vector; matrix++) {
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
            uint8_t word_marks[4];
            uint32_t word = 0;
            for (uint32_t byte = 0; byte < 4; byte++) {
                uint32_t along = lane % 4 * 2 + byte / 2, across = lane / 4;
                uint32_t row = 8 * matrix + (transposes ? along : across);
                uint32_t place = 2 * (transposes ? across : along) + byte % 2;
                word |= (uint32_t)data[row][place] << 8 * byte;
                word_marks[byte] = marks[row][place];
            }
            register_set(warp, instruction->operands[matrix], lane, word);
            ptx_taint_set(warp, instruction->operands[matrix], lane,
                          ptx_taint_of_marks(word_marks, 4));
        }
    }
    return true;
}

// Element `index` of a lane's fragment, which starts at `registers`.
static Element read_element(const Warp *warp, const Register *registers, Type type, uint32_t lane,
                            int index) {
    Register reg = registers[index / per_register(type)];
    int bits = PTX_TYPES[type].bits, shift = index % per_register(type) * bits;
    uint64_t value = register_get(warp, reg, lane) >> shift;
    Taint taint = taint_get(warp, reg, lane);
    taint.bits = taint.bits >> shift & low_bits(bits);
    return (Element){type_is_float(type) ? ptx_float_value(type, value)
                                         : (double)(int64_t)type_extend(type, value),
                     taint_spread(taint)};
}

// A factor as lines along the depth: the rows of A, or the columns of B. Its registers go first
// through the groups of eight lines, and then along the depth.
static void read_factor(const Warp *warp, const Register *registers, Type type, int count,
                        int lines, Element (*factor)[MAX_DEPTH]) {
    int packed = per_register(type), groups = lines / 8;
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
        for (int i = 0; i < count * packed; i++) {
            int reg = i / packed, depth = (reg / groups * 4 + (int)lane % 4) * packed + i % packed;
            factor[reg % groups * 8 + (int)lane / 4][depth] =
                read_element(warp, registers, type, lane, i);
        }
    }
}

// The ISA leaves the order and rounding of the sum open, except in f64, where it is a chain of fma.
// For the other types, this adds in double and rounds once.
static Element accumulate(Element sum, const Element *row, const Element *column, int depth) {
    for (int k = 0; k < depth; k++) {
        sum.value = __builtin_fma(row[k].value, column[k].value, sum.value);
        sum.taint = taint_join(sum.taint, taint_join(row[k].taint, column[k].taint));
    }
    return sum;
}

static void write_fragment(Warp *warp, const Instruction *instruction, uint32_t lane,
                           const Element *sums) {
    Type type = instruction->type;
    int packed = per_register(type), bits = PTX_TYPES[type].bits;
    for (int reg = 0; reg < instruction->result_count; reg++) {
        uint64_t word = 0;
        Taint taint = {0};
        for (int i = 0; i < packed; i++) {
            const Element *sum = &sums[reg * packed + i];
            word |= (type_is_float(type) ? ptx_float_bits(type, sum->value, ROUND_NEAREST)
                                         : (uint64_t)(int64_t)sum->value)
                    << i * bits;
            taint = taint_join(
                taint, (Taint){(sum->taint.bits & low_bits(bits)) << i * bits, sum->taint.mark});
        }
        register_set(warp, instruction->operands[reg], lane, word);
        ptx_taint_set(warp, instruction->operands[reg], lane, taint);
    }
}

void ptx_multiply_matrices(Warp *warp, const Instruction *instruction) {
    Shape shape = shape_of(instruction);
    const Register *left = instruction_sources(instruction);
    const Register *right = left + ptx_fragment_size(instruction, 1);
    const Register *addend = right + ptx_fragment_size(instruction, 2);
    Element rows[MAX_ROWS][MAX_DEPTH], columns[COLUMNS][MAX_DEPTH];
    read_factor(warp, left, instruction->source_type, (int)(right - left), shape.rows, rows);
    read_factor(warp, right, instruction->source_type, (int)(addend - right), COLUMNS, columns);
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
        Element sums[4] = {0};
        for (int i = 0; i < shape.rows * COLUMNS / WARP_SIZE; i++)
            sums[i] = accumulate(read_element(warp, addend, instruction->type, lane, i),
                                 rows[(int)lane / 4 + i / 2 * 8],
                                 columns[(int)lane % 4 * 2 + i % 2], shape.depth);
        write_fragment(warp, instruction, lane, sums);
    }
}
