// Runs one block: starts its warps, and lets them through each barrier.
#include "exec/ptx/machine.h"

enum { BARRIER_COUNT = 16 };

static void fill_register(Warp *warp, Register reg, uint64_t value) {
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
        register_set(warp, reg, lane, value);
}

// Registers that nothing wrote hold zeros, or what an earlier warp of the launch left.
static void make_file(PtxMachine *machine, Warp *warp) {
    const PtxKernel *kernel = machine->kernel;
    const PtxLaunch *launch = machine->launch;
    size_t slots = (size_t)kernel->slot_count;
    uintptr_t memory = (uintptr_t)arena_alloc(machine->arena, sizeof(Slot) * (slots + 1));
    warp->file = (RegisterFile){(Slot *)(memory + sizeof(Slot) - memory % sizeof(Slot)),
                                ARENA_ARRAY(machine->arena, uint32_t, slots),
                                arena_alloc_raw(machine->arena, sizeof(Taint) * WARP_SIZE * slots)};
    for (const Preset *preset = kernel->presets;
         preset < kernel->presets + kernel->first_warp_preset; preset++)
        fill_register(warp, preset->target,
                      preset->kind == PRESET_PARAMETER ? launch->arguments[preset->value]
                      : preset->kind == PRESET_NTID    ? launch->block[preset->value]
                      : preset->kind == PRESET_NCTAID  ? launch->grid[preset->value]
                                                       : preset->value);
}

static void fill_position(const PtxMachine *machine, Warp *warp, const Preset *preset) {
    const uint32_t *size = machine->launch->block;
    uint32_t *lanes = register_lanes(warp, preset->target);
    uint32_t first = (uint32_t)warp->index * WARP_SIZE, step = 1;
    if (preset->kind == PRESET_TID && (preset->value > 0 || size[0] < machine->block_size)) {
        uint32_t stride = preset->value == 0 ? 1 : preset->value == 1 ? size[0] : size[0] * size[1];
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
            lanes[lane] = (first + lane) / stride % size[preset->value];
        return;
    }
    if (preset->kind != PRESET_TID) {
        first = preset->kind == PRESET_CTAID    ? machine->block[preset->value]
                : preset->kind == PRESET_WARPID ? (uint32_t)warp->index
                                                : 0;
        step = preset->kind == PRESET_LANEID;
    }
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
        lanes[lane] = first + lane * step;
}

// Without barriers every warp uses the same registers in turn, which then stay in the cache.
static void start_warp(PtxMachine *machine, Warp *warp, int index) {
    const PtxKernel *kernel = machine->kernel;
    uint32_t count = machine->block_size - (uint32_t)index * WARP_SIZE;
    warp->index = index;
    warp->alive = (uint32_t)low_bits(count < WARP_SIZE ? (int)count : WARP_SIZE);
    warp->groups[0] = (LaneGroup){0, warp->alive, LANES_READY};
    warp->group_count = 1;
    warp->synced = warp->copy_group = 0;
    warp->misled = 0;
    warp->copy_count = 0;
    warp->has_taint = false;
    if (machine->spare_count > 0)
        warp->file = machine->spare_files[--machine->spare_count];
    else
        make_file(machine, warp);
    for (int i = kernel->first_warp_preset; i < kernel->preset_count; i++)
        fill_position(machine, warp, &kernel->presets[i]);
}

static bool continue_warp(PtxMachine *machine, Warp *warp) {
    if (!ptx_run_warp(machine, warp))
        return false;
    if (warp->alive)
        return true;
    if (warp->has_taint)
        memset(warp->file.tainted, 0, sizeof(uint32_t) * (size_t)machine->kernel->slot_count);
    machine->spare_files[machine->spare_count++] = warp->file;
    return true;
}

// The barrier at which all lanes of a warp wait, or -1. `expected` gets how many threads that
// barrier is for, or 0 for all.
static int barrier_of(const PtxMachine *machine, const Warp *warp, uint64_t *expected) {
    int number = -1;
    for (const LaneGroup *group = warp->groups; group < warp->groups + warp->group_count; group++) {
        const Instruction *barrier = &machine->kernel->instructions[group->pc];
        uint32_t lane = (uint32_t)__builtin_ctz(group->lanes);
        if (group->state != LANES_AT_BARRIER)
            return -1;
        int own = (int)(register_get(warp, barrier->operands[0], lane) % BARRIER_COUNT);
        if (number >= 0 && own != number)
            return -1;
        number = own;
        *expected = barrier->source_count > 1 ? register_get(warp, barrier->operands[1], lane) : 0;
    }
    return number;
}

// Threads that have ended count as having arrived. Gives whether any warp may go on.
static bool open_barriers(PtxMachine *machine, int warp_count) {
    int numbers[MAX_WARPS];
    uint64_t expected[MAX_WARPS], arrived[BARRIER_COUNT] = {0}, living = 0;
    for (int i = 0; i < warp_count; i++) {
        numbers[i] = barrier_of(machine, &machine->warps[i], &expected[i]);
        living += machine->warps[i].alive ? WARP_SIZE : 0;
        if (numbers[i] >= 0)
            arrived[numbers[i]] += WARP_SIZE;
    }
    bool has_opened = false;
    for (int i = 0; i < warp_count; i++) {
        Warp *warp = &machine->warps[i];
        if (numbers[i] < 0 || arrived[numbers[i]] < (expected[i] ? expected[i] : living))
            continue;
        for (LaneGroup *group = warp->groups; group < warp->groups + warp->group_count; group++)
            *group = (LaneGroup){group->pc + 1, group->lanes, LANES_READY};
        has_opened = true;
    }
    machine->barrier = ++machine->now;
    return has_opened;
}

static void clear_variables(PtxMachine *machine) {
    for (Region *region = machine->regions;
         region < machine->regions + machine->kernel->variable_count; region++)
        if (region->is_writable)
            memset(region->marks, PTX_MARK_UNWRITTEN,
                   region->size * (region->space == SPACE_LOCAL ? machine->block_size : 1));
}

bool ptx_run_block(PtxMachine *machine) {
    int count = (int)((machine->block_size + WARP_SIZE - 1) / WARP_SIZE);
    machine->block_start = machine->barrier = ++machine->now;
    machine->acquired = 1;
    machine->step_limit = machine->steps + machine->launch->step_limit;
    clear_variables(machine);
    for (bool is_first = true;; is_first = false) {
        const Warp *waiting = NULL;
        for (int i = 0; i < count; i++) {
            Warp *warp = &machine->warps[i];
            if (is_first)
                start_warp(machine, warp, i);
            if (warp->alive && !continue_warp(machine, warp))
                return false;
            waiting = warp->alive && !waiting ? warp : waiting;
        }
        if (!waiting)
            return true;
        if (!open_barriers(machine, count))
            return ptx_fail(machine, PTX_HANG,
                            &machine->kernel->instructions[waiting->groups[0].pc],
                            "a kernel is deadlocked: threads wait for others that never come");
    }
}
