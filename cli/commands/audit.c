// unfuse audit: runs a user's script with its real compiler, and judges each compiled call.
#include "cli/script_results.h"
#include "exec/frameworks/list.h"

#include <string.h>

enum { KEY_TIME = 0x100 };

typedef struct {
    ScriptOptions script;
    const char *database, *eager_device;
    double seconds;
} Options;

static const struct argp_option OPTIONS[] = {
    {"target", KEY_FOR(Options, script.target), "T", 0,
     "torch (the default) judges what the script compiles here. torch:ptx emulates the Triton "
     "kernels that it would get on a GPU. Also jax, tf, and onnxruntime (the default for a .onnx "
     "file)"},
    {"eager-device", KEY_FOR(Options, eager_device), "cpu", 0,
     "Compare the GPU with the CPU. Not for torch"},
    {"time", KEY_TIME, "T", 0,
     "Stop the script at its first compiled call after this long: 90s, 10m"},
    {"db", KEY_FOR(Options, database), "FILE", 0,
     "Store any divergence as a finding here (default: " DEFAULT_DATABASE ")"},
    {"python", KEY_FOR(Options, script.python), "PATH", 0,
     "The interpreter that has the framework (default: $UNFUSE_PYTHON, or python3)"},
    {"json", KEY_FOR(Options, script.json), NULL, 0,
     "Print an array with an object for each judged call"},
    {0},
};

static const Framework *framework_of(const Options *options) {
    return framework_for_file(options->script.target, options->script.path);
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case KEY_TIME:
        options->seconds = cli_parse_duration("--time", text, state);
        return 0;
    case ARGP_KEY_ARG:
        if (options->script.path && !state->quoted)
            argp_error(state, "it takes one script; put `--` before the script's own arguments");
        if (options->script.path)
            return ARGP_ERR_UNKNOWN;
        options->script.path = text;
        return 0;
    case ARGP_KEY_ARGS:
        options->script.arguments = state->argv + state->next;
        options->script.argument_count = state->argc - state->next;
        return 0;
    case ARGP_KEY_SUCCESS:
        if (!options->script.path)
            argp_error(state, "name a Python script");
        script_check_target(options->script.target, state);
        if (options->eager_device && (strcmp(options->eager_device, "cpu") != 0 ||
                                      framework_of(options) == REFERENCE_FRAMEWORK))
            argp_error(state, "--eager-device takes cpu, and is not for torch: import the script, "
                              "and give it to check");
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    OPTIONS, parse_option,
    "SCRIPT [-- ARGUMENT...]\nMODEL.onnx [-- INPUT=FILE.npy | FILE.npz | DIMENSION=SIZE...]",
    "Run a script or an ONNX model as it is, and judge what it compiles: is the compiled model "
    "right, and "
    "if not, in which layer?\v"
    "This RUNS the script, with all that it does. What it prints goes to standard error.\n\n"
    "Exit status: 0 if no call diverges, 1 if one does, 2 if the script could not be audited, 3 if "
    "none diverges but something was left unchecked.\n\n"
    "Examples:\n"
    "  unfuse audit train.py -- --steps 2\n"
    "  unfuse audit --time 10m --json train.py\n"
    "  unfuse audit --target torch:ptx model.py\n"
    "  unfuse audit --target jax train.py\n"
    "  unfuse audit model.onnx -- batch_size=8"};

int command_audit(int argc, char **argv) {
    Options options = {.database = DEFAULT_DATABASE};
    argp_parse(&ARGP, argc, argv, ARGP_IN_ORDER, NULL, &options);
    return script_run_and_print(framework_of(&options)->audit_module, &options.script,
                                json_pack("{sf so sb}", "seconds", options.seconds, "db",
                                          json_text(options.database), "crosses_devices",
                                          options.eager_device != NULL));
}
