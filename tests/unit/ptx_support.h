// What the tests of the emulator share. Where there is a GPU, they run each correct kernel on that
// too. $UNFUSE_REQUIRE_GPU makes its absence a failure.
#pragma once

#include "exec/fused/cuda_api.h"
#include "exec/ptx/ptx.h"
#include "tests/unit/native_support.h"

#define PTX_HEAD ".version 8.0\n.target sm_80\n.address_size 64\n"

// A launch of the kernel `k(in, out)`. Nothing has written `out`, unless `is_out_defined`.
typedef struct {
    const char *ptx;
    const char *source; // or NULL
    uint32_t blocks, threads, shared_bytes;
    const void *in;
    size_t in_size, out_size;
    bool is_out_defined, stores_may_collide, has_replicas;
} Experiment;

// Gives the status of the launch, or else that of all of `out` as a result.
static inline PtxStatus emulate_kernel(const PtxKernel *kernel, const Experiment *experiment,
                                       void *out, Error *error) {
    uint8_t *marks = malloc(experiment->out_size);
    memset(marks, experiment->is_out_defined ? 0 : PTX_MARK_UNWRITTEN, experiment->out_size);
    const PtxBuffer buffers[] = {
        {PTX_FIRST_ADDRESS, experiment->in_size, (uint8_t *)experiment->in},
        {2 * PTX_FIRST_ADDRESS, experiment->out_size, out, marks, true}};
    const uint64_t arguments[] = {buffers[0].address, buffers[1].address};
    PtxLaunch launch = {{experiment->blocks, 1, 1},
                        {experiment->threads, 1, 1},
                        experiment->shared_bytes,
                        experiment->stores_may_collide,
                        experiment->has_replicas,
                        1 << 20,
                        2,
                        2,
                        arguments,
                        buffers};
    PtxMachine *machine = ptx_machine_new();
    PtxStatus status = ptx_launch(machine, kernel, &launch, error);
    status = status ? status : ptx_check_result(machine, marks, experiment->out_size, error);
    ptx_machine_free(machine);
    free(marks);
    return status;
}

static inline PtxStatus emulate(const Experiment *experiment, void *out, Error *error) {
    PtxModule *module = ptx_module_open(experiment->ptx, experiment->source, error);
    const PtxKernel *kernel = module ? ptx_module_kernel(module, "k", error) : NULL;
    PtxStatus status = kernel ? emulate_kernel(kernel, experiment, out, error) : PTX_UNCHECKED;
    if (module)
        ptx_module_close(module);
    return status;
}

// NULL if there is no GPU.
static inline const CudaDriver *gpu_if_any(void) {
    static const CudaDriver *driver;
    static bool has_asked;
    Error error = {"no GPU"};
    CudaContext context;
    if (!has_asked && (driver = cuda_driver(&error)))
        assert_true(driver->retain_context(&context, driver->device) == 0 &&
                    driver->set_context(context) == 0);
    has_asked = true;
    ASSERT_OK(driver || !getenv("UNFUSE_REQUIRE_GPU"), error);
    return driver;
}

// False if there is no GPU.
static inline bool run_on_gpu(const Experiment *experiment, void *out) {
    const CudaDriver *driver = gpu_if_any();
    if (!driver)
        return false;
    Error error;
    CudaModule module;
    CudaFunction function;
    CudaPointer input, output;
    void *arguments[] = {&input, &output};
    if (!cuda_check(driver, driver->load_module(&module, experiment->ptx), "load", &error))
        fail_msg("%s\n%s", error.message, experiment->ptx);
    CudaCode code = driver->get_function(&function, module, "k");
    code = code ? code : driver->allocate(&input, experiment->in_size + 1);
    code = code ? code : driver->allocate(&output, experiment->out_size);
    code = code ? code : driver->copy_in(input, experiment->in, experiment->in_size);
    code = code ? code : driver->copy_in(output, out, experiment->out_size);
    code = code ? code
                : driver->launch(function, experiment->blocks, 1, 1, experiment->threads, 1, 1,
                                 experiment->shared_bytes, NULL, arguments, NULL);
    code = code ? code : driver->copy_out(out, output, experiment->out_size);
    ASSERT_OK(cuda_check(driver, code, "run the kernel", &error), error);
    driver->deallocate(input);
    driver->deallocate(output);
    driver->unload_module(module);
    return true;
}

// Has NVRTC compile the body of `k(const u32 *in, u32 *out)`, in which `t` is the thread's number.
// The body starts on line 2.
static inline void compile_body(const char *body, Experiment *experiment, Arena *arena) {
    Nvrtc nvrtc;
    Error error;
    ASSERT_OK(nvrtc_open(&nvrtc, 0, &error), error);
    experiment->source = arena_format(arena,
                                      "extern \"C\" __global__ void k(const u32 *in, u32 *out) { "
                                      "const int t = threadIdx.x;\n%s\n}\n",
                                      body);
    char *ptx = nvrtc_compile_to_ptx(&nvrtc, experiment->source, PTX_CAPABILITY, &error);
    ASSERT_OK(ptx, error);
    experiment->ptx = arena_string(arena, ptx);
    free(ptx);
}
