// unfuse doctor: tries each thing that a target needs, and says how to get what is missing.
#include "cli/cli.h"
#include "exec/frameworks/list.h"
#include "exec/fused/cuda_api.h"

#include <stdio.h>
#include <stdlib.h>

// Any capability will do to prove that NVRTC compiles, and every release has this one.
enum { PROBE_CAPABILITY = 80 };

static void print_row(const char *status, const char *subject, const char *text) {
    printf("%-8s %-13s ", status, subject);
    for (; *text; text++)
        if (*text != '\n')
            putchar(*text);
        else if (text[1])
            printf("\n%23s", "");
    putchar('\n');
    fflush(stdout);
}

static bool check_target(const TargetOptions *options, Arena *arena) {
    Error error;
    Target *target = target_open(options, &error);
    if (!target) {
        print_row("missing", options->target ? options->target : "target", error.message);
        return false;
    }
    print_row("ok", target->name, arena_format(arena, "%s; %s", target->device, target->versions));
    if (target->warning)
        print_row("warning", target->name, target->warning);
    target->close(target);
    return true;
}

static bool check_nvrtc(const CudaDriver *driver, Arena *arena) {
    Error error;
    Nvrtc nvrtc;
    char *image = NULL;
    if (nvrtc_open(&nvrtc, driver ? driver->major : 0, &error))
        image = nvrtc_compile(&nvrtc, "KERNEL(probe) {}\n", PROBE_CAPABILITY, &error);
    bool works = image != NULL;
    free(image);
    if (works)
        print_row("ok", "NVRTC", arena_format(arena, "%d.%d", nvrtc.major, nvrtc.minor));
    else
        print_row("missing", "NVRTC", error.message);
    return works;
}

static bool check_cuda(Arena *arena) {
    Error error;
    const CudaDriver *driver = cuda_driver(&error);
    if (driver)
        print_row("ok", "GPU driver",
                  arena_format(arena, "for CUDA %d.%d", driver->major, driver->minor));
    else
        print_row("missing", "GPU driver", error.message);
    bool has_nvrtc = check_nvrtc(driver, arena);
    if (has_nvrtc && driver)
        check_target(&(TargetOptions){.target = "native:cuda"}, arena);
    else
        print_row("missing", "native:cuda", "it needs both the GPU driver and NVRTC");
    return check_target(&(TargetOptions){.target = "native:ptx"}, arena);
}

static bool check_everything(TargetOptions options, Arena *arena) {
    bool has_host =
        check_target(&(TargetOptions){.target = "native:cpu", .passes = options.passes}, arena);
    bool runs_kernels = check_cuda(arena);
    for (const Framework *const *each = FRAMEWORKS; *each; each++) {
        TargetOptions own = target_options_for(&options, (*each)->dialect.name, arena);
        check_target(&own, arena);
    }
    for (const Framework *const *each = FRAMEWORKS; *each; each++) {
        const char *name = arena_format(arena, "%s:ptx", (*each)->dialect.name);
        TargetOptions emulated = target_options_for(&options, name, arena);
        if (framework_has_device(*each, DEVICE_PTX))
            check_target(&emulated, arena);
    }
    return has_host || runs_kernels;
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->input;
    else if (key == ARGP_KEY_ARG)
        argp_error(state, "unexpected argument '%s'; to check one target, use --target", text);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int command_doctor(int argc, char **argv) {
    static const struct argp_child CHILDREN[] = {{&TARGET_ARGP}, {0}};
    static const struct argp PARSER = {
        .parser = parse_option,
        .children = CHILDREN,
        .doc = "Check this machine's set-up: the C compiler, NVRTC, the GPU, and each framework."
               "\vThe exit status is 0 if the native target works, and 2 if not. With --target or "
               "--worker, only that target is checked, and decides the status.\n\n"
               "Examples:\n"
               "  unfuse doctor\n"
               "  unfuse doctor --target torch:cuda --python ~/venv/bin/python",
    };
    TargetOptions options = {0};
    argp_parse(&PARSER, argc, argv, 0, NULL, &options);
    Arena *arena = arena_new();
    bool works = options.target || options.worker ? check_target(&options, arena)
                                                  : check_everything(options, arena);
    arena_free(arena);
    return works ? STATUS_DONE : STATUS_ERROR;
}
