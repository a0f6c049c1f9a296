#include "exec/open.h"

#include "exec/frameworks/list.h"
#include "exec/frameworks/worker/target.h"
#include "exec/native.h"

#include <string.h>

static bool check_device(const char *target, DeviceKind device, Error *error) {
    const Framework *framework = framework_find(target);
    if (device == DEVICE_KIND_COUNT)
        return error_set(
            error, "unknown device in target '%s': use :cuda, :ptx, :cpu, or no suffix", target);
    return device != DEVICE_PTX || target_is_named(target, "native") ||
           (framework && framework_has_device(framework, device)) ||
           error_set(error, "only native and torch have a :ptx target: use %.*s:cpu or :cuda",
                     (int)strcspn(target, ":"), target);
}

// Without a suffix, --eager-device asks for the GPU: on the CPU alone it would compare nothing new.
static bool check_eager_device(const TargetOptions *options, bool is_native, DeviceKind *device,
                               Error *error) {
    const char *asked = options->eager_device;
    if (!asked)
        return true;
    if (strcmp(asked, "cpu") != 0 && strcmp(asked, "cuda") != 0)
        return error_set(error, "--eager-device is cpu or cuda, not '%s'", asked);
    if (strcmp(asked, "cuda") == 0 && (is_native || *device == DEVICE_CPU || *device == DEVICE_PTX))
        return error_set(error, "the eager side of this target runs on the CPU: to compare two "
                                "devices, give --eager-device cpu and a :cuda target");
    *device = *device == DEVICE_ANY ? DEVICE_CUDA : *device;
    return true;
}

static const char *framework_option(const TargetOptions *options) {
    if (options->python)
        return "--python";
    if (options->worker)
        return "--worker";
    if (options->backend)
        return "--backend";
    if (options->mode)
        return "--mode";
    if (options->label)
        return "--label";
    return options->option_count > 0 ? "--option" : NULL;
}

static Target *open_native(const TargetOptions *options, DeviceKind device, Error *error) {
    const char *stray = framework_option(options);
    if (stray) {
        error_set(error, "%s does not apply to the native target: drop it, or use --target torch",
                  stray);
        return NULL;
    }
    return native_target_open(&(NativeOptions){.device = device, .passes = options->passes}, error);
}

static Target *open_framework(const TargetOptions *options, Error *error) {
    if (options->passes) {
        error_set(error, "--passes applies to the native target only: drop it, or set the "
                         "compiler's own switches with --option KEY=VALUE");
        return NULL;
    }
    return worker_target_open(options, error);
}

Target *target_open(const TargetOptions *options, Error *error) {
    const char *target = options->target ? options->target : options->worker ? "worker" : "native";
    bool is_native = target_is_named(target, "native");
    if (strchr(target, ',')) {
        error_set(error, "only `unfuse check` takes several targets: name one");
        return NULL;
    }
    if (!is_native && !framework_find(target) && !options->worker) {
        Arena *arena = arena_new();
        error_set(
            error,
            "unknown target '%s': use native, %s, with :cuda, :ptx or :cpu to choose the device",
            target, framework_names(arena));
        arena_free(arena);
        return NULL;
    }
    DeviceKind device = device_of_target(target);
    if (!check_device(target, device, error) ||
        !check_eager_device(options, is_native, &device, error))
        return NULL;
    return is_native ? open_native(options, device, error) : open_framework(options, error);
}

TargetOptions target_options_for(const TargetOptions *options, const char *target, Arena *arena) {
    const Framework *framework = framework_find(target);
    if (!framework)
        return (TargetOptions){
            .target = target, .passes = options->passes, .eager_device = options->eager_device};
    TargetOptions chosen = *options;
    const char **kept = ARENA_ARRAY(arena, const char *, options->option_count);
    chosen.target = target;
    chosen.passes = NULL;
    chosen.mode = framework->mode_key ? options->mode : NULL;
    chosen.options = kept;
    chosen.option_count = 0;
    for (int i = 0; i < options->option_count; i++)
        if (framework_takes_option(framework, options->options[i]))
            kept[chosen.option_count++] = options->options[i];
    return chosen;
}
