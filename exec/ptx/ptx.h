// Executes PTX, NVIDIA's virtual instruction set, as an sm_80 GPU would (docs/emulator.md).
//
// Open a module, ask it for a kernel, and launch that on a machine. Besides the values, a launch
// keeps a *mark* for each byte of its buffers, which is nonzero while the byte is undefined:
// nothing wrote it, or it was computed from such a byte or from a race. That is a fault only if it
// reaches a result, and the caller knows what the results are: see ptx_check_result.
#pragma once

#include "ir/base/error.h"

#include <stddef.h>
#include <stdint.h>

// The torch worker knows these numbers, and the layout of the two structs below.
typedef enum {
    PTX_OK,
    PTX_OUT_OF_BOUNDS, // or misaligned
    PTX_UNWRITTEN,
    PTX_RACE,
    PTX_TRAP,      // `trap`, or a failed assertion
    PTX_HANG,      // a deadlock, or a block that is past its step limit
    PTX_UNCHECKED, // past what the emulator can do, so it says nothing about the kernel
} PtxStatus;

enum { PTX_CAPABILITY = 80, PTX_MARK_UNWRITTEN = 1 };
// Lower addresses belong to the module's own variables.
#define PTX_FIRST_ADDRESS (UINT64_C(1) << 32)

typedef struct {
    uint64_t address, size; // as the kernel sees it
    uint8_t *data;
    uint8_t *marks; // NULL if the buffer is wholly defined and not writable
    bool is_writable;
} PtxBuffer;

typedef struct {
    uint32_t grid[3], block[3];
    uint32_t shared_bytes; // dynamic shared memory
    // In a scatter with repeated indices, any of the stores to one place may win.
    bool stores_may_collide;
    // Triton keeps copies of a value in several threads, which may round it differently. They store
    // it to one place in shared memory by one instruction, and any may win.
    bool has_replicas;
    uint64_t step_limit; // warp instructions for one block; see ptx_step_limit
    int argument_count, buffer_count;
    const uint64_t *arguments; // the bits of each parameter
    const PtxBuffer *buffers;  // in the order of their addresses
} PtxLaunch;

typedef struct PtxModule PtxModule;
typedef struct PtxKernel PtxKernel;
typedef struct PtxMachine PtxMachine;

// `source` is what the PTX was compiled from, for messages to quote, or NULL. Both are copied.
PtxModule *ptx_module_open(const char *text, const char *source, Error *error);
void ptx_module_close(PtxModule *module);
// Decodes a kernel on first use. NULL if it is malformed, or needs what the emulator lacks.
const PtxKernel *ptx_module_kernel(PtxModule *module, const char *name, Error *error);
// The name of the module's kernel number `index`, or NULL past the last.
const char *ptx_module_kernel_name(const PtxModule *module, int index);
int ptx_kernel_parameter_count(const PtxKernel *kernel);

// A machine holds working memory, and remembers what each mark stands for.
PtxMachine *ptx_machine_new(void);
void ptx_machine_free(PtxMachine *machine);

// A limit that no block of a kernel which ends comes near, for so many bytes of tensors.
uint64_t ptx_step_limit(uint64_t bytes);
// Unless it gives PTX_OK, the buffers are left partly written. The first line of a message says
// what happened, and the others where.
PtxStatus ptx_launch(PtxMachine *machine, const PtxKernel *kernel, const PtxLaunch *launch,
                     Error *error);
// Gives PTX_UNWRITTEN or PTX_RACE if any of a result's marks is set, and says where that began.
PtxStatus ptx_check_result(const PtxMachine *machine, const uint8_t *marks, size_t size,
                           Error *error);
