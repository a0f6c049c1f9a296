// Runs kernels in this process, from shared libraries that the C compiler makes.
#include "exec/fused/device.h"
#include "exec/fused/host_compiler.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct Module {
    // The loader knows a library by its path, so the number in that path must stay taken.
    int descriptor;
    void *library;
};

typedef struct {
    Device device;
    Arena *arena;
} Host;

typedef void HostKernel(char *frames, char *frame);

static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

// A kernel takes no lock and allocates nothing, so a handler can jump out of it.
static sigjmp_buf outside_kernels;
static volatile sig_atomic_t last_fault;

static Module *host_build(Device *self, const char *source, Error *error) {
    (void)self;
    int descriptor = host_compile(source, error);
    if (descriptor < 0)
        return NULL;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        error_set(error, "cannot load what the C compiler made: %s", dlerror());
        close(descriptor);
        return NULL;
    }
    Module *module = malloc(sizeof *module);
    *module = (Module){descriptor, library};
    return module;
}

static bool run_kernels(Module *module, const Plan *plan, char *frames, int count, Error *error) {
    for (int i = 0; i < plan->kernel_count; i++) {
        const Kernel *kernel = &plan->kernels[i];
        HostKernel *function = (HostKernel *)dlsym(module->library, kernel->name);
        if (!function)
            return error_set(error, "the module has no kernel %s", kernel->name);
        for (int set = 0; set < (kernel->once ? 1 : count); set++)
            function(frames, frames + plan->frame_size * (size_t)set);
    }
    return true;
}

static void leave_kernel(int number) {
    last_fault = number;
    siglongjmp(outside_kernels, 1);
}

static bool run_until_fault(Module *module, const Plan *plan, char *frames, int count,
                            Error *error) {
    if (sigsetjmp(outside_kernels, true))
        return error_set(error, "a kernel was ended by a signal: %s", strsignal(last_fault));
    return run_kernels(module, plan, frames, count, error);
}

// The handlers are in place only meanwhile: any other fault is our own, and must not be hidden.
static bool host_run(Device *self, Module *module, const Plan *plan, char *frames, int count,
                     Error *error) {
    struct sigaction before[COUNT_OF(FAULTS)];
    for (int i = 0; i < COUNT_OF(FAULTS); i++)
        sigaction(FAULTS[i], &(struct sigaction){.sa_handler = leave_kernel}, &before[i]);
    last_fault = 0;
    bool ran = run_until_fault(module, plan, frames, count, error);
    self->fault = last_fault ? RUN_DIED : RUN_OK;
    for (int i = 0; i < COUNT_OF(FAULTS); i++)
        sigaction(FAULTS[i], &before[i], NULL);
    return ran;
}

static void host_unload(Device *self, Module *module) {
    (void)self;
    dlclose(module->library);
    close(module->descriptor);
    free(module);
}

static void host_close(Device *self) { arena_free(((Host *)self)->arena); }

static const char *processor_name(Arena *arena) {
    char name[128] = "CPU";
    char line[256];
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "model name : %127[^\n]", name) == 1)
            break;
    if (file)
        fclose(file);
    return arena_string(arena, name);
}

// Kernels are compiled for this processor.
static const char *vector_isa(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512f") ? ", AVX512F"
           : __builtin_cpu_supports("avx2")  ? ", AVX2"
                                             : ", SSE";
#else
    return "";
#endif
}

Device *host_device_open(Error *error) {
    Arena *arena = arena_new();
    Host *host = ARENA_ARRAY(arena, Host, 1);
    host->arena = arena;
    host->device = (Device){
        .kind = DEVICE_CPU,
        .name = processor_name(arena),
        .versions = arena_format(arena, "%s, glibc %s%s", host_compiler_version().text,
                                 gnu_get_libc_version(), vector_isa()),
        .chunk_size = 512 << 10, // stays in the cache from one kernel to the next
        .max_sets = 1024,
        .compile = host_build,
        .run = host_run,
        .unload = host_unload,
        .close = host_close,
    };
    if (device_can_compile(&host->device, error))
        return &host->device;
    error_prefix(error, "running kernels on the CPU needs a C compiler: install gcc, or set CC to "
                        "one that works\n");
    arena_free(arena);
    return NULL;
}
