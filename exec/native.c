#include "exec/native.h"

#include "exec/eager/eager.h"
#include "exec/fused/cuda_api.h"
#include "exec/fused/passes.h"

typedef struct {
    Target target;
    Arena *arena;
    Device *device;
    Setting settings[PASS_COUNT];
} Native;

static int native_suspects(Target *self, const Graph *graph, Suspect *suspects,
                           const char **fallback) {
    (void)self;
    // A pass that makes room for others comes after them: without fusion there is little to
    // contract or widen.
    static const Rewrite ORDER[PASS_COUNT] = {
        REWRITE_ALGEBRA,          REWRITE_FAST_MATH, REWRITE_TF32,
        REWRITE_NORM_FOLDING,     REWRITE_WELFORD,   REWRITE_RECIPROCAL,
        REWRITE_SPLIT_REDUCTIONS, REWRITE_FMA,       REWRITE_WIDE,
        REWRITE_FUSION,
    };
    *fallback = "compiler";
    Rewrites passes = 0;
    Error ignored;
    if (!passes_of_graph(graph, &passes, &ignored))
        return 0;
    int count = 0;
    for (int i = 0; i < PASS_COUNT; i++)
        if (passes & REWRITE_BIT(ORDER[i]))
            suspects[count++] = (Suspect){pass_setting(ORDER[i], false), REWRITE_NAMES[ORDER[i]]};
    return count;
}

static void native_close(Target *self) {
    Native *native = (Native *)self;
    if (native->device)
        native->device->close(native->device);
    arena_free(native->arena);
}

// The best that this machine has, with a warning if something is passed over that may be wanted.
static Device *open_any_device(Native *native, Error *error) {
    Error reason, other;
    bool has_gpu = cuda_driver(&reason);
    Device *device = has_gpu ? cuda_device_open(&reason) : NULL;
    if (device)
        return device;
    device = emulated_device_open(has_gpu ? &other : &reason);
    if (has_gpu || !device)
        native->target.warning = arena_format(
            native->arena, "running native:%s, because %s cannot be used: %s",
            device ? "ptx" : "cpu", has_gpu ? "the GPU" : "native:ptx", reason.message);
    return device ? device : host_device_open(error);
}

static Device *open_device(Native *native, DeviceKind kind, Error *error) {
    if (kind == DEVICE_ANY)
        return open_any_device(native, error);
    if (kind == DEVICE_CPU)
        return host_device_open(error);
    Device *device = kind == DEVICE_CUDA ? cuda_device_open(error) : emulated_device_open(error);
    if (!device)
        error_prefix(error, "cannot use native:%s (native:cpu needs no %s): ", DEVICE_NAMES[kind],
                     kind == DEVICE_CUDA ? "GPU" : "NVRTC");
    return device;
}

Target *native_target_open(const NativeOptions *options, Error *error) {
    Arena *arena = arena_new();
    Native *native = ARENA_ARRAY(arena, Native, 1);
    native->arena = arena;
    Target *target = &native->target;
    target->settings = native->settings;
    if (!passes_parse(options->passes, target->settings, &target->setting_count, error) ||
        !(native->device = open_device(native, options->device, error))) {
        native_close(target);
        return NULL;
    }
    target->name = arena_format(arena, "native:%s", DEVICE_NAMES[native->device->kind]);
    target->device = native->device->name;
    target->versions = native->device->versions;
    target->profiles = (Profiles){DEFAULT_PASSES, DEFAULT_PASSES};
    target->eager = eager_executor();
    target->fused = fused_executor(native->device, options->filter, target, arena);
    target->pack_size = 32;
    // On the host, compiling a graph costs as much as running and judging some 250 cases.
    target->set_count = 1024;
    target->suspects = native_suspects;
    target->close = native_close;
    return target;
}
