// The options that choose a target, for every command that runs graphs.
#include "cli/cli.h"

#include <string.h>

// Far from the keys of any command.
enum {
    KEY_TARGET = 0x7000,
    KEY_PASSES,
    KEY_PYTHON,
    KEY_WORKER,
    KEY_BACKEND,
    KEY_MODE,
    KEY_OPTION,
    KEY_EAGER_DEVICE,
    KEY_LABEL,
};
enum { MAX_COMPILER_OPTIONS = 64, MAX_PYTHONS = 64 };

static const struct argp_option OPTIONS[] = {
    {"target", KEY_TARGET, "TARGET", 0,
     "What to compare: native (the default), torch, jax, tf or onnxruntime. Add :cpu or :cuda to "
     "choose the device, or :ptx to emulate a GPU (native and torch). Otherwise a GPU is used if "
     "there is "
     "one"},
    {"passes", KEY_PASSES, "LIST", 0, "Switch passes of the native compiler: +algebra,-fma"},
    {"python", KEY_PYTHON, "PATH", 0,
     "The interpreter that has the framework (default: $UNFUSE_PYTHON, or python3)"},
    {"worker", KEY_WORKER, "COMMAND", 0, "A shell command that speaks the worker protocol"},
    {"backend", KEY_BACKEND, "NAME", 0,
     "For torch, a backend of torch.compile (default: inductor). For jax and tf, xla (the default) "
     "or eager, and for tf also grappler"},
    {"eager-device", KEY_EAGER_DEVICE, "cpu", 0,
     "Run the eager side on the CPU, and the other on the GPU. Add --backend eager to leave the "
     "compiler out"},
    {"mode", KEY_MODE, "MODE", 0, "The mode for torch.compile, such as max-autotune"},
    {"option", KEY_OPTION, "KEY=VALUE", 0,
     "An option of Inductor or a flag of XLA; may be repeated"},
    {"label", KEY_LABEL, "NAME", 0,
     "A name for this line of builds of the framework, kept with its versions"},
    {0},
};

static void add_compiler_option(TargetOptions *options, const char *text,
                                struct argp_state *state) {
    static const char *given[MAX_COMPILER_OPTIONS];
    if (!strchr(text, '=') || text[0] == '=')
        argp_error(state, "--option takes KEY=VALUE, not '%s'", text);
    else if (options->option_count == MAX_COMPILER_OPTIONS)
        argp_error(state, "--option can be given at most %d times", MAX_COMPILER_OPTIONS);
    else
        given[options->option_count++] = text;
    options->options = given;
}

static void add_python(TargetOptions *options, const char *text, struct argp_state *state) {
    static const char *given[MAX_PYTHONS];
    if (options->python_count == MAX_PYTHONS)
        argp_error(state, "--python can be given at most %d times", MAX_PYTHONS);
    else
        given[options->python_count++] = options->python = text;
    options->pythons = given;
}

// A repeated option adds to its list, which lasts as long as the arguments do.
static const char *extend_list(const char *list, const char *more) {
    static Arena *lists;
    if (!list || strcmp(list, more) == 0)
        return more;
    lists = lists ? lists : arena_new();
    return arena_format(lists, "%s,%s", list, more);
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    TargetOptions *options = state->input;
    switch (key) {
    case KEY_TARGET:
        options->target = extend_list(options->target, text);
        return 0;
    case KEY_PASSES:
        options->passes = extend_list(options->passes, text);
        return 0;
    case KEY_PYTHON:
        add_python(options, text, state);
        return 0;
    case KEY_WORKER:
        options->worker = text;
        return 0;
    case KEY_BACKEND:
        options->backend = text;
        return 0;
    case KEY_EAGER_DEVICE:
        options->eager_device = text;
        return 0;
    case KEY_MODE:
        options->mode = text;
        return 0;
    case KEY_LABEL:
        if (!*text || strpbrk(text, ",="))
            argp_error(state, "--label takes a name without ',' or '=', not '%s'", text);
        options->label = text;
        return 0;
    case KEY_OPTION:
        add_compiler_option(options, text, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp TARGET_ARGP = {OPTIONS, parse_option};
