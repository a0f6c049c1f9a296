#include "exec/ptx/races.h"

#include "exec/ptx/taint.h"

// A stamp is a time, whether the access was strong, and its thread. 0 stands for no access.
enum {
    SEVERAL = MAX_BLOCK_SIZE, // threads of one block
    STRONG = 2 * SEVERAL,
    TIME_SHIFT = 12,
    MAX_CONFLICTS = 1 << 20,
};

static uint32_t stamp_thread(uint64_t stamp) { return stamp % STRONG; }

// Each block has shared memory of its own, so there nothing before its start counts.
static Order order_of(const PtxMachine *machine, const Access *access) {
    return (Order){access->region->space == SPACE_SHARED ? machine->block_start : machine->acquired,
                   machine->block_start,
                   machine->barrier,
                   access->warp->synced,
                   machine->now,
                   (uint32_t)access->warp->index * WARP_SIZE + access->lane};
}

static uint64_t stamp_of(const Order *order, const Instruction *instruction) {
    return order->now << TIME_SHIFT | (instruction->flags & FLAG_STRONG ? STRONG : 0) |
           order->thread;
}

static bool is_ordered(uint64_t stamp, const Order *order) {
    uint64_t time = stamp >> TIME_SHIFT;
    uint32_t thread = stamp_thread(stamp);
    if (time < order->visible || time < order->block_start)
        return time < order->visible;
    return time < order->barrier || thread == order->thread ||
           (thread / WARP_SIZE == order->thread / WARP_SIZE && time < order->warp_barrier);
}

static bool races(uint64_t earlier, uint64_t stamp, const Order *order) {
    return !is_ordered(earlier, order) && !(earlier & stamp & STRONG);
}

// One stamp for two accesses that nothing orders. It races with all that either does, and may with
// more. One from an earlier block races with everything already.
static uint64_t merge(uint64_t earlier, uint64_t stamp, const Order *order) {
    uint64_t kept = earlier >> TIME_SHIFT < order->block_start ? earlier : stamp;
    return kept >> TIME_SHIFT << TIME_SHIFT | (earlier & stamp & STRONG) | SEVERAL;
}

// The instruction of a later write that this read races with, or NULL.
static const Instruction *find_later_write(PtxMachine *machine, History *history, uint64_t stamp) {
    const Conflict *conflicts = machine->conflicts;
    while (history->first_conflict && conflicts[history->first_conflict].order.now < machine->now)
        history->first_conflict = conflicts[history->first_conflict].next;
    for (int i = history->first_conflict; i && machine->now >= conflicts[i].order.visible;
         i = conflicts[i].next) {
        const Instruction *writer = &machine->kernel->instructions[conflicts[i].writer];
        if (races(stamp, stamp_of(&conflicts[i].order, writer), &conflicts[i].order))
            return writer;
    }
    return NULL;
}

static History *first_history(const Access *access) {
    return access->region->histories + (access->offset >> access->region->granule_bits);
}

static History *last_history(const Access *access) {
    return access->region->histories +
           ((access->offset + access->size - 1) >> access->region->granule_bits);
}

uint8_t ptx_note_read(PtxMachine *machine, const Access *access) {
    Order order = order_of(machine, access);
    uint64_t stamp = stamp_of(&order, access->instruction);
    const Instruction *writer = NULL;
    for (History *at = first_history(access), *last = last_history(access); at <= last; at++) {
        // Where several threads stored one value, this may be one of them.
        if (races(at->write, stamp, &order) && stamp_thread(at->write) != SEVERAL)
            writer = &machine->kernel->instructions[at->writer];
        else if (machine->is_replaying && !writer)
            writer = find_later_write(machine, at, stamp);
        at->read = is_ordered(at->read, &order) ? stamp : merge(at->read, stamp, &order);
    }
    return writer ? ptx_mark_for(machine, PTX_RACE, access->instruction, writer) : 0;
}

// Conflicts are numbered from 1.
static void add_conflict(PtxMachine *machine, History *history, const Order *order, int writer) {
    if (machine->conflict_count > MAX_CONFLICTS) {
        ptx_fail(machine, PTX_UNCHECKED, &machine->kernel->instructions[writer],
                 "the emulator follows at most %d possible races in a launch", MAX_CONFLICTS);
        return;
    }
    if (machine->conflict_count == 0)
        *ARENA_PUSH(machine->arena, machine->conflicts, machine->conflict_count) = (Conflict){0};
    int number = machine->conflict_count;
    *ARENA_PUSH(machine->arena, machine->conflicts, machine->conflict_count) =
        (Conflict){*order, writer};
    *(history->last_conflict ? &machine->conflicts[history->last_conflict].next
                             : &history->first_conflict) = number;
    history->last_conflict = number;
}

uint8_t ptx_note_write(PtxMachine *machine, const Access *access, bool is_silent) {
    Order order = order_of(machine, access);
    uint64_t stamp = stamp_of(&order, access->instruction);
    int writer = instruction_index(machine, access->instruction);
    bool is_shared = access->region->space == SPACE_SHARED;
    bool may_collide = machine->launch->stores_may_collide && !is_shared;
    const Instruction *other = NULL;
    for (History *at = first_history(access), *last = last_history(access); at <= last; at++) {
        bool collides = races(at->write, stamp, &order);
        if (is_silent ||
            (collides && is_shared && machine->launch->has_replicas && at->writer == writer)) {
            at->write = collides ? merge(at->write, stamp, &order) : at->write;
            continue;
        }
        if (collides && !may_collide)
            other = &machine->kernel->instructions[at->writer];
        if (!machine->is_replaying && races(at->read, stamp, &order))
            add_conflict(machine, at, &order, writer);
        at->write = stamp;
        at->writer = writer;
    }
    return other ? ptx_mark_for(machine, PTX_RACE, access->instruction, other) : 0;
}

// Which release an acquire pairs with is not followed: it sees all that came before the last one.
void ptx_note_fence(PtxMachine *machine, const Instruction *instruction) {
    if (instruction->flags & FLAG_ACQUIRE)
        machine->acquired = machine->released;
    if (instruction->flags & FLAG_RELEASE)
        machine->released = ++machine->now;
}
