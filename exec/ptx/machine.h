// The state of a launch, which the files that execute instructions share.
//
// Blocks run one after another. Within a block, each warp runs until it ends or waits at a barrier.
#pragma once

#include "exec/ptx/program.h"

#include <string.h>

enum { MAX_BLOCK_SIZE = 1024, MAX_WARPS = MAX_BLOCK_SIZE / WARP_SIZE, MARK_COUNT = 256 };

// Runs the statement once for each lane in the mask, with `lane` as its number.
#define FOR_LANES(lane, mask)                                                                      \
    for (uint32_t lane##s_left = (mask), lane;                                                     \
         lane##s_left && (lane = (uint32_t)__builtin_ctz(lane##s_left), true);                     \
         lane##s_left &= lane##s_left - 1)

// Which bits of a value are undefined, and the mark that says why.
typedef struct {
    uint64_t bits;
    uint8_t mark;
} Taint;

// The last accesses to one granule of writable memory: see races.c.
typedef struct {
    uint64_t write, read;
    int32_t writer; // the instruction
    int32_t first_conflict, last_conflict;
} History;

// A buffer or a variable.
typedef struct {
    uint64_t address, size;
    uint8_t *data, *marks;
    History *histories; // NULL unless several threads can write it
    int granule_bits;
    Space space;
    bool is_writable;
    bool was_scanned; // if it is not writable, `marks` is now NULL unless one of them is set
} Region;

// What is known to have happened before a thread's present access. Each is a time.
typedef struct {
    uint64_t visible;     // everything before this
    uint64_t block_start; // from here on, accesses are of this block
    uint64_t barrier, warp_barrier;
    uint64_t now;
    uint32_t thread;
} Order;

// A write that some earlier read may have raced with.
typedef struct {
    Order order;
    int32_t writer, next;
} Conflict;

// Lanes of a warp that are at the same instruction, and are not running.
typedef struct {
    int pc;
    uint32_t lanes;
    enum { LANES_READY, LANES_AT_BARRIER, LANES_AT_COLLECTIVE } state;
} LaneGroup;

// A `cp.async` of one lane that has not been waited for.
typedef struct {
    const Instruction *instruction;
    uint64_t address, group;
    uint32_t lane, size;
    uint8_t data[16], marks[16];
} PendingCopy;

typedef struct {
    Slot *registers;
    uint32_t *tainted; // for each slot, the lanes that have a taint
    Taint *taints;     // for each slot and lane; valid where `tainted` says so
} RegisterFile;

typedef struct {
    RegisterFile file;
    int index;
    uint32_t alive;
    int group_count;
    LaneGroup groups[WARP_SIZE];
    uint64_t synced; // when its lanes last waited for each other

    bool has_taint; // until then, nothing needs to be tracked
    // Lanes that have branched on an undefined value: all that they compute is undefined, until
    // they reach the instruction where the branch's two ways meet.
    uint32_t misled;
    int misled_until[WARP_SIZE];
    uint8_t misled_mark[WARP_SIZE];

    int copy_count;
    PendingCopy *copies;
    uint64_t copy_group;
} Warp;

// What a mark stands for.
typedef struct {
    uint64_t kernel;
    int instruction, other;
    PtxStatus status;
    char text[1200];
} Origin;

struct PtxMachine {
    Origin origins[MARK_COUNT];
    int last_origin;

    // All the rest belongs to one launch.
    Arena *arena;
    const PtxKernel *kernel;
    const PtxLaunch *launch;
    Error *error;
    PtxStatus status;
    int region_count;
    Region *regions;       // the variables, and then the buffers
    Region **last_regions; // for each instruction, the one that it last accessed
    ptrdiff_t last_move;   // by how many regions one of those last changed
    int *post_dominators;  // for each branch; 0 until it is needed

    uint32_t block[3], block_size;
    uint64_t steps, step_limit;
    Warp warps[MAX_WARPS];
    int spare_count;
    RegisterFile spare_files[MAX_WARPS];

    uint64_t now, block_start, barrier, released, acquired;
    bool is_replaying; // with the conflicts of the first run known
    int conflict_count;
    Conflict *conflicts;
};

static inline void *register_lanes(const Warp *warp, Register reg) {
    return &warp->file.registers[reg.slot];
}

static inline uint64_t register_get(const Warp *warp, Register reg, uint32_t lane) {
    if (reg.bits != 64)
        return warp->file.registers[reg.slot].lanes[lane];
    uint64_t value;
    memcpy(&value, (char *)register_lanes(warp, reg) + sizeof value * lane, sizeof value);
    return value;
}

static inline void register_set(Warp *warp, Register reg, uint32_t lane, uint64_t value) {
    if (reg.bits == 64)
        memcpy((char *)register_lanes(warp, reg) + sizeof value * lane, &value, sizeof value);
    else
        warp->file.registers[reg.slot].lanes[lane] =
            (uint32_t)value & UINT32_MAX >> (32 - reg.bits);
}

static inline int instruction_index(const PtxMachine *machine, const Instruction *instruction) {
    return (int)(instruction - machine->kernel->instructions);
}

// launch.c: ends the launch with "WHAT\nPLACE", and gives false.
bool ptx_fail(PtxMachine *machine, PtxStatus status, const Instruction *instruction,
              const char *format, ...) __attribute__((format(printf, 4, 5)));

// block.c: runs the block that `machine->block` names.
bool ptx_run_block(PtxMachine *machine);

// warp.c: runs a warp until all its lanes have ended or are waiting.
bool ptx_run_warp(PtxMachine *machine, Warp *warp);

// memory.c: each executes one instruction in the lanes of `mask`.
bool ptx_load(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask);
bool ptx_store(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask);
bool ptx_atomic(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask);
bool ptx_start_copy(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t mask);
bool ptx_finish_copies(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                       uint32_t mask);
bool ptx_fail_assertion(PtxMachine *machine, Warp *warp, const Instruction *instruction,
                        uint32_t mask);
// Reads up to 16 bytes from the address that is a lane's first source, with their marks.
bool ptx_read_bytes(PtxMachine *machine, Warp *warp, const Instruction *instruction, uint32_t lane,
                    uint32_t size, uint8_t *data, uint8_t *marks);

// collective.c: shuffles, votes and reductions.
void ptx_exchange(Warp *warp, const Instruction *instruction, uint32_t mask);
