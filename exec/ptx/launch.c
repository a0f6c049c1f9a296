// Checks a launch against the limits, lays out its memory, and runs its grid.
#include "exec/ptx/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SHARED_BYTES = 163 << 10, // of an sm_80 block
    MAX_LOCAL_BYTES = 64 << 10,   // for each thread
    MAX_THREADS = 1 << 28,
    MAX_GRANULES = 1 << 25,       // each has a History
    MAX_REGISTER_SLOTS = 1 << 20, // of all warps of a block
    MAX_STEPS = 2000000000,       // which take about half a minute
    UNWRITTEN_BYTE = 0xcd,
};

PtxMachine *ptx_machine_new(void) {
    PtxMachine *machine = calloc(1, sizeof *machine);
    if (!machine)
        abort();
    machine->arena = arena_new();
    return machine;
}

void ptx_machine_free(PtxMachine *machine) {
    arena_free(machine->arena);
    free(machine);
}

// The base takes about a second. The rest allows for one thread that sorts everything.
uint64_t ptx_step_limit(uint64_t bytes) { return (UINT64_C(1) << 25) + 512 * bytes; }

bool ptx_fail(PtxMachine *machine, PtxStatus status, const Instruction *instruction,
              const char *format, ...) {
    char what[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    machine->status = status;
    if (!instruction)
        return error_set(machine->error, "%s\nkernel %.100s", what, machine->kernel->name);
    return error_set(machine->error, "%s\n%s", what, ptx_place(machine->kernel, instruction).text);
}

static uint32_t variable_size(const PtxMachine *machine, const Variable *variable) {
    return variable->is_dynamic ? machine->launch->shared_bytes : variable->size;
}

static bool check_limit(PtxMachine *machine, double amount, int most, const char *what) {
    return amount <= most || ptx_fail(machine, PTX_UNCHECKED, NULL,
                                      "a launch is past the emulator's limit of %d %s", most, what);
}

static bool check_limits(PtxMachine *machine) {
    const PtxKernel *kernel = machine->kernel;
    const PtxLaunch *launch = machine->launch;
    double threads = 1, blocks = 1, granules = 0, bytes[SPACE_PARAM] = {0};
    for (int axis = 0; axis < 3; axis++) {
        threads *= launch->block[axis];
        blocks *= launch->grid[axis];
    }
    for (const Variable *variable = kernel->variables;
         variable < kernel->variables + kernel->variable_count; variable++)
        bytes[variable->space] += variable_size(machine, variable);
    for (const PtxBuffer *buffer = launch->buffers; buffer < launch->buffers + launch->buffer_count;
         buffer++)
        granules += buffer->is_writable ? (double)buffer->size / kernel->global_granule : 0;
    if (launch->argument_count != kernel->parameter_count || threads == 0)
        return ptx_fail(machine, PTX_UNCHECKED, NULL,
                        "a launch has %d arguments for %d parameters, and %g threads in a block",
                        launch->argument_count, kernel->parameter_count, threads);
    return check_limit(machine, threads, MAX_BLOCK_SIZE, "threads in a block") &&
           check_limit(machine, threads * blocks, MAX_THREADS, "threads") &&
           check_limit(machine, bytes[SPACE_SHARED], MAX_SHARED_BYTES, "bytes of shared memory") &&
           check_limit(machine, bytes[SPACE_LOCAL], MAX_LOCAL_BYTES, "bytes of local memory") &&
           check_limit(machine, granules, MAX_GRANULES, "writable elements") &&
           check_limit(machine, threads / WARP_SIZE * kernel->slot_count, MAX_REGISTER_SLOTS,
                       "registers times warps");
}

static size_t history_count(const Region *region) {
    return (region->size >> region->granule_bits) + 1;
}

static void add_histories(PtxMachine *machine, Region *region, int granule) {
    region->granule_bits = __builtin_ctz((unsigned)granule);
    region->histories = ARENA_ARRAY(machine->arena, History, history_count(region));
}

static Region variable_region(PtxMachine *machine, int index) {
    const Variable *variable = &machine->kernel->variables[index];
    Region region = {(uint64_t)(index + 1) << WINDOW_BITS, variable_size(machine, variable),
                     variable->data, .space = variable->space,
                     .is_writable = variable->space != SPACE_GLOBAL};
    if (!region.is_writable)
        return region;
    size_t size = region.size * (region.space == SPACE_LOCAL ? machine->block_size : 1);
    region.data = memset(arena_alloc_raw(machine->arena, size), UNWRITTEN_BYTE, size);
    region.marks = arena_alloc_raw(machine->arena, size);
    if (region.space == SPACE_SHARED)
        add_histories(machine, &region, machine->kernel->shared_granule);
    return region;
}

static void lay_out(PtxMachine *machine) {
    const PtxKernel *kernel = machine->kernel;
    const PtxLaunch *launch = machine->launch;
    Arena *arena = machine->arena;
    machine->block_size = launch->block[0] * launch->block[1] * launch->block[2];
    machine->region_count = kernel->variable_count + launch->buffer_count;
    Region *region = machine->regions =
        arena_alloc_raw(arena, sizeof(Region) * (size_t)machine->region_count);
    for (int i = 0; i < kernel->variable_count; i++)
        *region++ = variable_region(machine, i);
    for (const PtxBuffer *buffer = launch->buffers; buffer < launch->buffers + launch->buffer_count;
         buffer++, region++) {
        *region =
            (Region){buffer->address, buffer->size,          buffer->data,
                     buffer->marks,   .space = SPACE_GLOBAL, .is_writable = buffer->is_writable};
        if (buffer->is_writable)
            add_histories(machine, region, kernel->global_granule);
    }
    machine->last_regions =
        arena_alloc(arena, sizeof(Region *) * (size_t)kernel->instruction_count);
    machine->post_dominators = ARENA_ARRAY(arena, int, kernel->instruction_count);
    for (int i = 0; i < MAX_WARPS; i++)
        machine->warps[i].copies = NULL;
    machine->conflict_count = 0;
    machine->conflicts = NULL;
}

static bool run_grid(PtxMachine *machine, bool is_replaying) {
    const uint32_t *grid = machine->launch->grid;
    uint32_t *block = machine->block;
    machine->is_replaying = is_replaying;
    machine->now = machine->released = 1;
    machine->steps = 0;
    machine->spare_count = 0;
    if (grid[0] == 0 || grid[1] == 0)
        return true;
    for (block[2] = 0; block[2] < grid[2]; block[2]++)
        for (block[1] = 0; block[1] < grid[1]; block[1]++)
            for (block[0] = 0; block[0] < grid[0]; block[0]++)
                if (!ptx_run_block(machine) ||
                    !check_limit(machine, (double)machine->steps, MAX_STEPS, "steps"))
                    return false;
    return true;
}

// The data and then the marks of each writable buffer.
static uint8_t *save_buffers(PtxMachine *machine) {
    const PtxBuffer *buffers = machine->launch->buffers,
                    *end = buffers + machine->launch->buffer_count;
    size_t size = 0;
    for (const PtxBuffer *buffer = buffers; buffer < end; buffer++)
        size += buffer->is_writable ? 2 * buffer->size : 0;
    uint8_t *saved = arena_alloc_raw(machine->arena, size), *at = saved;
    for (const PtxBuffer *buffer = buffers; buffer < end; buffer++)
        if (buffer->is_writable && buffer->size)
            at = mempcpy(mempcpy(at, buffer->data, buffer->size), buffer->marks, buffer->size);
    return saved;
}

// Puts all back as it was, but for the conflicts.
static void rewind_launch(PtxMachine *machine, const uint8_t *saved) {
    for (Region *region = machine->regions; region < machine->regions + machine->region_count;
         region++) {
        for (size_t i = 0; region->histories && i < history_count(region); i++)
            region->histories[i].write = region->histories[i].read = 0;
        if (region->is_writable && region->space == SPACE_GLOBAL && region->size) {
            memcpy(region->data, saved, region->size);
            memcpy(region->marks, saved + region->size, region->size);
            saved += 2 * region->size;
        }
    }
}

PtxStatus ptx_launch(PtxMachine *machine, const PtxKernel *kernel, const PtxLaunch *launch,
                     Error *error) {
    arena_reset(machine->arena);
    machine->kernel = kernel;
    machine->launch = launch;
    machine->error = error;
    machine->status = PTX_OK;
    if (!check_limits(machine))
        return machine->status;
    lay_out(machine);
    const uint8_t *saved = save_buffers(machine);
    if (run_grid(machine, false) && machine->conflict_count > 0) {
        rewind_launch(machine, saved);
        run_grid(machine, true);
    }
    return machine->status;
}
