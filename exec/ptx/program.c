#include "exec/ptx/program.h"

#include <stdio.h>
#include <string.h>

const TypeInfo PTX_TYPES[TYPE_COUNT] = {
    [TYPE_NONE] = {"", 0},
    [TYPE_PRED] = {"pred", 1},
    [TYPE_B8] = {"b8", 8},
    [TYPE_B16] = {"b16", 16},
    [TYPE_B32] = {"b32", 32},
    [TYPE_B64] = {"b64", 64},
    [TYPE_U8] = {"u8", 8},
    [TYPE_U16] = {"u16", 16},
    [TYPE_U32] = {"u32", 32},
    [TYPE_U64] = {"u64", 64},
    [TYPE_S8] = {"s8", 8},
    [TYPE_S16] = {"s16", 16},
    [TYPE_S32] = {"s32", 32},
    [TYPE_S64] = {"s64", 64},
    [TYPE_F16] = {"f16", 16, 11, 5},
    [TYPE_BF16] = {"bf16", 16, 8, 8},
    [TYPE_TF32] = {"tf32", 32, 11, 8},
    [TYPE_F32] = {"f32", 32, 24, 8},
    [TYPE_F64] = {"f64", 64, 53, 11},
    [TYPE_F16X2] = {"f16x2", 32, .half = TYPE_F16},
    [TYPE_BF16X2] = {"bf16x2", 32, .half = TYPE_BF16},
};

int ptx_kernel_parameter_count(const PtxKernel *kernel) { return kernel->parameter_count; }

typedef struct {
    char text[140];
} Quote;

// Up to the first of `ends`, with each run of blanks as one space.
static Quote quote(const char *text, const char *ends) {
    Quote result = {""};
    size_t length = 0;
    for (text += strspn(text, " \t"); *text && !strchr(ends, *text); text++) {
        bool is_blank = (unsigned char)*text <= ' ';
        if (length + 1 < sizeof result.text && !(is_blank && (unsigned char)text[1] <= ' '))
            result.text[length++] = is_blank ? ' ' : (unsigned char)*text < 127 ? *text : '?';
    }
    return result;
}

static const char *find_line(const char *text, int number) {
    for (; text && number > 1; number--)
        text = (text = strchr(text, '\n')) ? text + 1 : NULL;
    return number == 1 ? text : NULL;
}

Place ptx_place(const PtxKernel *kernel, const Instruction *instruction) {
    Place place;
    const char *line = find_line(kernel->source, instruction->source_line);
    if (line)
        snprintf(place.text, sizeof place.text, "kernel %.100s, line %d: %s\n  PTX line %d: %s",
                 kernel->name, instruction->source_line, quote(line, "\n").text, instruction->line,
                 quote(instruction->text, ";").text);
    else
        snprintf(place.text, sizeof place.text, "kernel %.100s, PTX line %d: %s", kernel->name,
                 instruction->line, quote(instruction->text, ";").text);
    return place;
}

// The end of the kernel is one more instruction, after the last. A trap leads nowhere.
static int successors(const PtxKernel *kernel, int at, int *next) {
    const Instruction *instruction = &kernel->instructions[at];
    Opcode opcode = instruction->opcode;
    int count = 0;
    if (opcode == OP_BRA || opcode == OP_EXIT)
        next[count++] = opcode == OP_BRA ? instruction->target : kernel->instruction_count;
    if (instruction->guard.bits || (count == 0 && opcode != OP_TRAP && opcode != OP_ASSERT))
        next[count++] = at + 1;
    return count;
}

// Gives each instruction of one path to the end its distance from that end, counting from 1.
static void number_a_path(const PtxKernel *kernel, int start, int *distances, Arena *arena) {
    int end = kernel->instruction_count, count = 0;
    int *parents = ARENA_ARRAY(arena, int, end + 1), *queue = ARENA_ARRAY(arena, int, end + 1);
    memset(parents, -1, sizeof *parents * (size_t)(end + 1));
    parents[start] = queue[count++] = start;
    for (int i = 0; i < count && queue[i] != end; i++) {
        int next[2];
        for (int k = successors(kernel, queue[i], next) - 1; k >= 0; k--) {
            if (parents[next[k]] < 0) {
                parents[next[k]] = queue[i];
                queue[count++] = next[k];
            }
        }
    }
    for (int at = end, distance = 1; parents[at] >= 0 && !distances[at]; at = parents[at])
        distances[at] = distance++;
}

// Walks one path to the end, and follows every way off it to where that comes back. The answer is
// the first instruction on the path that none of those ways has skipped.
int ptx_post_dominator(const PtxKernel *kernel, int branch) {
    int end = kernel->instruction_count, count = 0, furthest = end;
    Arena *arena = arena_new();
    int *distances = ARENA_ARRAY(arena, int, end + 1), *stack = ARENA_ARRAY(arena, int, end + 1);
    bool *seen = ARENA_ARRAY(arena, bool, end + 1);
    number_a_path(kernel, branch, distances, arena);
    if (distances[branch])
        seen[furthest = stack[count++] = branch] = true;
    while (count > 0) {
        int next[2];
        for (int k = successors(kernel, stack[--count], next) - 1; k >= 0; k--) {
            int at = next[k];
            if (seen[at])
                continue;
            seen[at] = true;
            bool is_further = distances[at] && distances[at] < distances[furthest];
            int passed = is_further ? furthest : at;
            furthest = is_further ? at : furthest;
            if (passed != branch)
                stack[count++] = passed;
        }
    }
    arena_free(arena);
    return furthest;
}
