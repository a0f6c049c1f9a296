// Runs kernels on the first GPU. One launch covers many input sets: the grid's y is the set.
#include "exec/fused/cuda_api.h"
#include "exec/fused/device.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    Device device;
    const CudaDriver *driver;
    Nvrtc nvrtc;
    int capability;
    CudaContext context;
    CudaPointer memory;
    size_t capacity;
    char name[128], versions[96];
} Gpu;

static Module *gpu_compile(Device *self, const char *source, Error *error) {
    Gpu *gpu = (Gpu *)self;
    char *image = nvrtc_compile(&gpu->nvrtc, source, gpu->capability, error);
    CudaModule module = NULL;
    bool loaded = image && cuda_check(gpu->driver, gpu->driver->load_module(&module, image),
                                      "load a module", error);
    free(image);
    return loaded ? (Module *)module : NULL;
}

static void release_memory(Gpu *gpu) {
    if (gpu->capacity > 0)
        gpu->driver->deallocate(gpu->memory);
    gpu->capacity = 0;
}

static bool reserve(Gpu *gpu, size_t size, Error *error) {
    if (size <= gpu->capacity)
        return true;
    release_memory(gpu);
    size = size < gpu->device.chunk_size ? gpu->device.chunk_size : size;
    if (!cuda_check(gpu->driver, gpu->driver->allocate(&gpu->memory, size), "allocate GPU memory",
                    error))
        return false;
    gpu->capacity = size;
    return true;
}

static bool launch(Gpu *gpu, Module *module, const Plan *plan, int count, Error *error) {
    const CudaDriver *driver = gpu->driver;
    unsigned long long frame_size = plan->frame_size;
    void *arguments[] = {&gpu->memory, &frame_size};
    for (int i = 0; i < plan->kernel_count; i++) {
        const Kernel *kernel = &plan->kernels[i];
        CudaFunction function = NULL;
        CudaCode code = driver->get_function(&function, (CudaModule)module, kernel->name);
        if (code == 0)
            code = driver->launch(function, kernel->blocks, kernel->once ? 1 : count, 1,
                                  kernel->threads, 1, 1, 0, NULL, arguments, NULL);
        if (!cuda_check(driver, code, "launch a kernel", error))
            return false;
    }
    return true;
}

static bool gpu_run(Device *self, Module *module, const Plan *plan, char *frames, int count,
                    Error *error) {
    Gpu *gpu = (Gpu *)self;
    const CudaDriver *driver = gpu->driver;
    size_t size = plan->frame_size * (size_t)count;
    bool launched =
        reserve(gpu, size, error) &&
        cuda_check(driver, driver->copy_in(gpu->memory, frames, size), "copy to the GPU", error) &&
        launch(gpu, module, plan, count, error);
    // A fault sticks to the context, so it shows here even if a later launch reported it first.
    if (!cuda_check(driver, driver->synchronize(), "finish the kernels", error)) {
        self->lost = true;
        return false;
    }
    return launched && cuda_check(driver, driver->copy_out(frames, gpu->memory, size),
                                  "copy from the GPU", error);
}

static void gpu_unload(Device *self, Module *module) {
    ((Gpu *)self)->driver->unload_module((CudaModule)module);
}

static void gpu_close(Device *self) {
    Gpu *gpu = (Gpu *)self;
    release_memory(gpu);
    if (gpu->context)
        gpu->driver->release_context(gpu->driver->device);
    free(gpu);
}

static bool describe(Gpu *gpu, Error *error) {
    const CudaDriver *driver = gpu->driver;
    int major = 0;
    int minor = 0;
    CudaCode code = driver->device_name(gpu->name, sizeof gpu->name, driver->device);
    if (code == 0)
        code = driver->device_attribute(&major, CUDA_ATTRIBUTE_MAJOR, driver->device);
    if (code == 0)
        code = driver->device_attribute(&minor, CUDA_ATTRIBUTE_MINOR, driver->device);
    gpu->capability = major * 10 + minor;
    snprintf(gpu->versions, sizeof gpu->versions, "NVRTC %d.%d, driver for CUDA %d.%d, sm_%d",
             gpu->nvrtc.major, gpu->nvrtc.minor, driver->major, driver->minor, gpu->capability);
    return cuda_check(driver, code, "query the GPU", error);
}

Device *cuda_device_open(Error *error) {
    const CudaDriver *driver = cuda_driver(error);
    if (!driver)
        return NULL;
    Gpu *gpu = calloc(1, sizeof *gpu);
    gpu->driver = driver;
    gpu->device = (Device){
        .name = gpu->name,
        .versions = gpu->versions,
        .kind = DEVICE_CUDA,
        .chunk_size = 32 << 20,
        .max_sets = CUDA_MAX_GRID_Y,
        .compile = gpu_compile,
        .run = gpu_run,
        .unload = gpu_unload,
        .close = gpu_close,
    };
    if (nvrtc_open(&gpu->nvrtc, driver->major, error) && describe(gpu, error) &&
        cuda_check(driver, driver->retain_context(&gpu->context, driver->device),
                   "make a CUDA context", error) &&
        cuda_check(driver, driver->set_context(gpu->context), "use the CUDA context", error) &&
        device_can_compile(&gpu->device, error))
        return &gpu->device;
    gpu_close(&gpu->device);
    return NULL;
}
