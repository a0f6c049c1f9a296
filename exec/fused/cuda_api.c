#include "exec/fused/cuda_api.h"

#include "exec/fused/render.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// For use where `api`, `library` and `missing` are in scope.
#define RESOLVE(field, symbol, parameters)                                                         \
    if (!(api->field = (CudaCode(*) parameters)dlsym(library, #symbol)))                           \
        missing = #symbol;

bool cuda_check(const CudaDriver *driver, CudaCode code, const char *what, Error *error) {
    if (code == 0)
        return true;
    const char *name = NULL;
    driver->error_name(code, &name);
    return error_set(error, "cannot %s: %s (%u)", what, name ? name : "unknown CUDA error", code);
}

static bool start_driver(CudaDriver *api, Error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, "no NVIDIA driver was found (libcuda.so.1): install one, or start "
                                "the container with --gpus all");
    const char *missing = NULL;
    CUDA_DRIVER_FUNCTIONS(RESOLVE)
    if (missing)
        return error_set(error, "the NVIDIA driver lacks %s: install one for CUDA 11.2 or later",
                         missing);
    int version = 0;
    if (!cuda_check(api, api->init(0), "start CUDA", error) ||
        !cuda_check(api, api->get_version(&version), "read the driver's version", error) ||
        !cuda_check(api, api->get_device(&api->device, 0), "find a GPU", error))
        return error_prefix(error, "no usable GPU (check nvidia-smi and CUDA_VISIBLE_DEVICES): ");
    api->major = version / 1000;
    api->minor = version % 1000 / 10;
    return true;
}

const CudaDriver *cuda_driver(Error *error) {
    static CudaDriver driver;
    static bool started;
    started = started || start_driver(&driver, error);
    return started ? &driver : NULL;
}

int cuda_device_count(void) {
    pid_t child = fork();
    if (child == 0) {
        Error ignored;
        const CudaDriver *driver = cuda_driver(&ignored);
        int count = 0;
        _exit(driver && driver->count_devices(&count) == 0 ? count : 0);
    }
    int status = 0;
    bool answered = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    return answered && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

// Looks where the loader does, and then in each toolkit. /usr/local/cuda is only the newest of
// them.
static void *open_toolkit_library(const char *name) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    glob_t installed = {0};
    glob("/usr/local/cuda*", 0, NULL, &installed);
    const char *named[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("UNFUSE_NVRTC")};
    const char *folders[] = {"lib64", "lib"};
    for (int i = 0; i < COUNT_OF(named) + (int)installed.gl_pathc && !library; i++) {
        const char *root = i < COUNT_OF(named) ? named[i] : installed.gl_pathv[i - COUNT_OF(named)];
        for (int folder = 0; folder < COUNT_OF(folders) && root && !library; folder++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%s/%s", root, folders[folder], name);
            library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        }
    }
    globfree(&installed);
    return library;
}

bool nvrtc_open(Nvrtc *nvrtc, int driver_major, Error *error) {
    static const struct {
        int major;
        const char *name;
    } RELEASES[] = {{13, "libnvrtc.so.13"}, {12, "libnvrtc.so.12"}, {11, "libnvrtc.so.11.2"}};
    void *library = NULL;
    for (int i = 0; i < COUNT_OF(RELEASES) && !library; i++)
        if (driver_major == 0 || RELEASES[i].major <= driver_major)
            library = open_toolkit_library(RELEASES[i].name);
    if (!library)
        return error_set(error,
                         "no NVRTC for CUDA 11.2 to %d was found (libnvrtc.so): install the CUDA "
                         "toolkit, or name its folder in CUDA_HOME",
                         driver_major ? driver_major : RELEASES[0].major);
    Nvrtc *api = nvrtc;
    const char *missing = NULL;
    NVRTC_FUNCTIONS(RESOLVE)
    if (missing)
        return error_set(error, "NVRTC lacks %s: install CUDA 11.2 or later", missing);
    nvrtc->get_version(&nvrtc->major, &nvrtc->minor);
    // NVRTC opens this by its bare name, which fails outside the loader's path unless it is loaded.
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", nvrtc->major, nvrtc->minor);
    open_toolkit_library(builtins);
    return true;
}

// The newest architecture of this NVRTC that is not newer than the GPU, or 0.
static int nearest_architecture(const Nvrtc *nvrtc, int capability) {
    int count = 0;
    nvrtc->architecture_count(&count);
    int *architectures = calloc((size_t)count + 1, sizeof *architectures);
    nvrtc->architectures(architectures);
    int nearest = 0;
    for (int i = 0; i < count; i++)
        if (architectures[i] <= capability && architectures[i] > nearest)
            nearest = architectures[i];
    free(architectures);
    return nearest;
}

// NULL if there is nothing to get.
static char *fetch(NvrtcProgram program, CudaCode (*get_size)(NvrtcProgram, size_t *),
                   CudaCode (*get)(NvrtcProgram, char *)) {
    size_t size = 0;
    if (get_size(program, &size) != 0 || size == 0)
        return NULL;
    char *bytes = malloc(size);
    get(program, bytes);
    return bytes;
}

static char *compile_program(const Nvrtc *nvrtc, NvrtcProgram program, int architecture,
                             bool is_exact, Error *error) {
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", is_exact ? "sm" : "compute",
             architecture);
    // Contraction is the fuser's decision. No source comes twice, so NVRTC's cache on disk, which
    // came with 12.9, would only grow.
    const char *options[] = {target, "--fmad=false", "--disable-warnings", "--generate-line-info",
                             "--no-cache"};
    bool has_cache = nvrtc->major * 100 + nvrtc->minor >= 1209;
    CudaCode code = nvrtc->compile(program, COUNT_OF(options) - !has_cache, options);
    char *image = NULL;
    if (code == 0)
        image = is_exact ? fetch(program, nvrtc->cubin_size, nvrtc->get_cubin)
                         : fetch(program, nvrtc->ptx_size, nvrtc->get_ptx);
    if (!image) {
        char *log = fetch(program, nvrtc->log_size, nvrtc->get_log);
        error_set(error, "NVRTC failed (%u): %s", code, log ? log : "");
        free(log);
    }
    return image;
}

static char *compile(const Nvrtc *nvrtc, const char *source, int capability, bool wants_ptx,
                     Error *error) {
    int architecture = nearest_architecture(nvrtc, capability);
    if (architecture == 0) {
        error_set(error,
                  "NVRTC %d.%d no longer supports compute capability %d.%d: install an older CUDA "
                  "toolkit",
                  nvrtc->major, nvrtc->minor, capability / 10, capability % 10);
        return NULL;
    }
    Arena *arena = arena_new();
    const char *text = arena_format(arena, "%s#line 1\n%s", EMBEDDED_PRELUDE_CUH, source);
    NvrtcProgram program = NULL;
    CudaCode code = nvrtc->create(&program, text, "kernels.cu", 0, NULL, NULL);
    char *image = NULL;
    if (code == 0) {
        // For a GPU that is newer than NVRTC, the driver translates PTX.
        image = compile_program(nvrtc, program, architecture,
                                architecture == capability && !wants_ptx, error);
        nvrtc->destroy(&program);
    } else {
        error_set(error, "NVRTC cannot create a program (%u)", code);
    }
    arena_free(arena);
    return image;
}

char *nvrtc_compile(const Nvrtc *nvrtc, const char *source, int capability, Error *error) {
    return compile(nvrtc, source, capability, false, error);
}

char *nvrtc_compile_to_ptx(const Nvrtc *nvrtc, const char *source, int capability, Error *error) {
    return compile(nvrtc, source, capability, true, error);
}
