// Runs NVRTC's kernels on the emulator, launched as cuda.c launches them on a GPU.
#include "exec/fused/cuda_api.h"
#include "exec/fused/device.h"
#include "exec/ptx/ptx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Module {
    PtxModule *ptx; // NULL if the emulator cannot read it, which is no fault of the compiler's
    Error refusal;
};

typedef struct {
    Device device;
    Nvrtc nvrtc;
    PtxMachine *machine;
    char versions[32];
} Emulator;

// The tensors of some frames. The guard bytes between them belong to no buffer.
typedef struct {
    const Plan *plan;
    int set_count;
    uint8_t *marks;     // one for each byte of the frames
    PtxBuffer *buffers; // those of the plan, for one set after another
} Memory;

static const RunStatus STATUSES[] = {
    [PTX_OK] = RUN_OK,
    [PTX_OUT_OF_BOUNDS] = RUN_OUT_OF_BOUNDS,
    [PTX_RACE] = RUN_RACED,
    [PTX_UNWRITTEN] = RUN_READ_UNWRITTEN,
    [PTX_TRAP] = RUN_DIED,
    [PTX_HANG] = RUN_TIMED_OUT,
    [PTX_UNCHECKED] = RUN_UNCHECKED,
};

static Module *emulator_compile(Device *self, const char *source, Error *error) {
    char *text = nvrtc_compile_to_ptx(&((Emulator *)self)->nvrtc, source, PTX_CAPABILITY, error);
    if (!text)
        return NULL;
    Module *module = malloc(sizeof *module);
    module->ptx = ptx_module_open(text, source, &module->refusal);
    free(text);
    return module;
}

static Memory map_frames(const Plan *plan, char *frames, int count, Arena *arena) {
    size_t size = plan->frame_size * (size_t)count;
    Memory memory = {plan, count, memset(arena_alloc_raw(arena, size), PTX_MARK_UNWRITTEN, size),
                     ARENA_ARRAY(arena, PtxBuffer, count * plan->buffer_count)};
    for (int set = 0; set < count; set++) {
        size_t start = plan->frame_size * (size_t)set;
        for (int i = 0; i < plan->buffer_count; i++) {
            size_t offset = start + plan->buffers[i].offset;
            memory.buffers[set * plan->buffer_count + i] =
                (PtxBuffer){PTX_FIRST_ADDRESS + offset, plan->buffers[i].size,
                            (uint8_t *)frames + offset, memory.marks + offset};
        }
        for (Ref ref = 0; ref < plan->graph->step_count; ref++)
            if (plan->graph->steps[ref].kind == STEP_INPUT && plan->steps[ref].stored)
                memset(memory.marks + start + plan_buffer(plan, ref).offset, 0,
                       plan_buffer(plan, ref).size);
    }
    return memory;
}

// A kernel may write only its own result, so a stray store shows even if it lands in a tensor.
static void allow_stores(const Memory *memory, const Kernel *kernel) {
    const Plan *plan = memory->plan;
    const Placement *root = &plan->steps[kernel->root];
    for (int i = 0; i < plan->buffer_count; i++) {
        bool is_own =
            plan->buffers[i].offset == root->offset || plan->buffers[i].offset == root->order;
        for (int set = 0; set < memory->set_count; set++)
            memory->buffers[set * plan->buffer_count + i].is_writable = is_own;
    }
}

static PtxStatus launch(PtxMachine *machine, PtxModule *module, const Kernel *kernel,
                        const Memory *memory, Error *error) {
    const Plan *plan = memory->plan;
    const PtxKernel *code = ptx_module_kernel(module, kernel->name, error);
    if (!code)
        return PTX_UNCHECKED;
    allow_stores(memory, kernel);
    const uint64_t arguments[] = {PTX_FIRST_ADDRESS, plan->frame_size};
    PtxLaunch shape = {
        .grid = {(uint32_t)kernel->blocks, kernel->once ? 1 : (uint32_t)memory->set_count, 1},
        .block = {(uint32_t)kernel->threads, 1, 1},
        .step_limit = ptx_step_limit(plan->frame_size + (uint64_t)plan->graph->work),
        .argument_count = COUNT_OF(arguments),
        .arguments = arguments,
        .buffer_count = memory->set_count * plan->buffer_count,
        .buffers = memory->buffers,
    };
    return ptx_launch(machine, code, &shape, error);
}

static PtxStatus check_results(const PtxMachine *machine, const Memory *memory, Error *error) {
    const Plan *plan = memory->plan;
    PtxStatus status = PTX_OK;
    for (int i = 0; i < plan->graph->observation_count; i++) {
        Buffer buffer = plan_buffer(plan, plan->graph->observations[i].step);
        for (size_t set = 0; set < (size_t)memory->set_count && status == PTX_OK; set++)
            status =
                ptx_check_result(machine, memory->marks + plan->frame_size * set + buffer.offset,
                                 buffer.size, error);
    }
    return status;
}

static bool emulator_run(Device *self, Module *module, const Plan *plan, char *frames, int count,
                         Error *error) {
    PtxMachine *machine = ((Emulator *)self)->machine;
    if (plan->kernel_count > 0 && !module->ptx) {
        self->fault = RUN_UNCHECKED;
        return error_set(error, "%s", module->refusal.message);
    }
    Arena *arena = arena_new();
    Memory memory = map_frames(plan, frames, count, arena);
    PtxStatus status = PTX_OK;
    for (int i = 0; i < plan->kernel_count && status == PTX_OK; i++)
        status = launch(machine, module->ptx, &plan->kernels[i], &memory, error);
    self->fault = STATUSES[status == PTX_OK ? check_results(machine, &memory, error) : status];
    arena_free(arena);
    return self->fault == RUN_OK;
}

static void emulator_unload(Device *self, Module *module) {
    (void)self;
    if (module->ptx)
        ptx_module_close(module->ptx);
    free(module);
}

static void emulator_close(Device *self) {
    ptx_machine_free(((Emulator *)self)->machine);
    free(self);
}

Device *emulated_device_open(Error *error) {
    Emulator *emulator = calloc(1, sizeof *emulator);
    emulator->machine = ptx_machine_new();
    emulator->device = (Device){
        .kind = DEVICE_PTX,
        .name = "emulated sm_80",
        .versions = emulator->versions,
        .chunk_size = 256 << 10, // with its marks, it stays in the cache
        .max_sets = 1024,
        .compile = emulator_compile,
        .run = emulator_run,
        .unload = emulator_unload,
        .close = emulator_close,
    };
    if (nvrtc_open(&emulator->nvrtc, 0, error) && device_can_compile(&emulator->device, error)) {
        snprintf(emulator->versions, sizeof emulator->versions, "NVRTC %d.%d",
                 emulator->nvrtc.major, emulator->nvrtc.minor);
        return &emulator->device;
    }
    emulator_close(&emulator->device);
    return NULL;
}
