// A libFuzzer harness for the emulator. Any text must give a message or kernels, and any kernel
// must end within its buffers.
#include "exec/ptx/ptx.h"

#include <stdlib.h>
#include <string.h>

enum { BUFFER_SIZE = 1024, MOST_PARAMETERS = 16, MOST_KERNELS = 3, STEP_LIMIT = 4000 };

static void launch(const PtxKernel *kernel, Error *error) {
    static PtxMachine *machine;
    machine = machine ? machine : ptx_machine_new();
    uint8_t *data = calloc(BUFFER_SIZE, 1), *marks = calloc(BUFFER_SIZE, 1);
    memset(marks + BUFFER_SIZE / 2, PTX_MARK_UNWRITTEN, BUFFER_SIZE / 2);
    uint64_t arguments[MOST_PARAMETERS];
    for (int i = 0; i < MOST_PARAMETERS; i++)
        arguments[i] = PTX_FIRST_ADDRESS + 64 * (uint64_t)i;
    int count = ptx_kernel_parameter_count(kernel);
    PtxLaunch shape = {{2, 1, 1},
                       {64, 1, 1},
                       1024,
                       false,
                       false,
                       STEP_LIMIT,
                       count < MOST_PARAMETERS ? count : MOST_PARAMETERS,
                       1,
                       arguments,
                       &(PtxBuffer){PTX_FIRST_ADDRESS, BUFFER_SIZE, data, marks, true}};
    if (ptx_launch(machine, kernel, &shape, error) == PTX_OK)
        ptx_check_result(machine, marks, BUFFER_SIZE, error);
    free(data);
    free(marks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    Error error = {""};
    PtxModule *module = ptx_module_open(text, text, &error);
    const char *name;
    for (int i = 0; module && i < MOST_KERNELS && (name = ptx_module_kernel_name(module, i)); i++) {
        const PtxKernel *kernel = ptx_module_kernel(module, name, &error);
        if (kernel)
            launch(kernel, &error);
        else if (!*error.message)
            abort();
    }
    if (module)
        ptx_module_close(module);
    else if (!*error.message)
        abort();
    free(text);
    return 0;
}
