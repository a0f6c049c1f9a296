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

static Device *open_device(Native *native, DeviceChoice choice, Error *error) {
    if (choice == DEVICE_CUDA) {
        Device *device = cuda_device_open(error);
        if (!device)
            error_prefix(error, "cannot use native:cuda (native:cpu needs no GPU): ");
        return device;
    }
    Error reason;
    if (choice == DEVICE_ANY && cuda_driver(&reason)) {
        Device *device = cuda_device_open(&reason);
        if (device)
            return device;
        native->target.warning =
            arena_format(native->arena, "running on the CPU, because the GPU cannot be used: %s",
                         reason.message);
    }
    return host_device_open(error);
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
    target->name = native->device->is_gpu ? "native:cuda" : "native:cpu";
    target->device = native->device->name;
    target->versions = native->device->versions;
    target->profile = DEFAULT_PASSES;
    target->eager = eager_executor();
    target->fused = fused_executor(native->device, options->filter, target, arena);
    target->pack_size = 32;
    // On the host, compiling a graph costs as much as running and judging some 250 cases.
    target->set_count = 1024;
    target->suspects = native_suspects;
    target->close = native_close;
    return target;
}
