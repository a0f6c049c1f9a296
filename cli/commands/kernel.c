// unfuse kernel: judges an answer to a problem in KernelBench's form.
#include "cli/script_results.h"

static const struct argp_option OPTIONS[] = {
    {"target", KEY_FOR(ScriptOptions, target), "T", 0,
     "torch:cpu, torch:cuda, or torch:ptx to emulate the answer's Triton kernels (default: the "
     "GPU, or else the emulator if the answer uses Triton)"},
    {"python", KEY_FOR(ScriptOptions, python), "PATH", 0,
     "The interpreter that has torch (default: $UNFUSE_PYTHON, or python3)"},
    {"json", KEY_FOR(ScriptOptions, json), NULL, 0,
     "Print an array with one object, as `check --json` does"},
    {0},
};

static const char *const TARGETS[] = {"torch", "torch:cpu", "torch:cuda", "torch:ptx"};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    ScriptOptions *options = state->input;
    switch (key) {
    case ARGP_KEY_ARGS:
        options->path = state->argv[state->next];
        options->arguments = state->argv + state->next + 1;
        options->argument_count = state->argc - state->next - 1;
        return 0;
    case ARGP_KEY_SUCCESS:
        if (options->argument_count != 1)
            argp_error(state, "name two files: the problem and the answer");
        if (options->target)
            cli_require_choice("--target", options->target, TARGETS, COUNT_OF(TARGETS), state);
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    OPTIONS, parse_option, "PROBLEM.py ANSWER.py",
    "Judge a kernel in KernelBench's form. The problem defines Model, get_inputs and "
    "get_init_inputs, and the answer ModelNew.\v"
    "This RUNS both files: give it only what you would run yourself.\n\n"
    "Exit status: 0 if the answer is right, 1 if it diverges, 2 if it could not be run, 3 if "
    "something was left unchecked.\n\n"
    "Examples:\n"
    "  unfuse kernel rms_norm.py answer.py\n"
    "  unfuse kernel --target torch:ptx --json rms_norm.py answer.py"};

int command_kernel(int argc, char **argv) {
    ScriptOptions options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Error error;
    return script_check_file(options.arguments[0], &error)
               ? script_run_and_print("kernels.main", &options, json_object())
               : cli_fail(&error);
}
