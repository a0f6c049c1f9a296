#include "exec/frameworks/options.h"

#include "exec/frameworks/settings.h"

#include <stdlib.h>
#include <string.h>

enum { FOR_TORCH = 1 << DIALECT_TORCH, FOR_JAX = 1 << DIALECT_JAX, FOR_TF = 1 << DIALECT_TF };

// How an option may start, and how its setting then does.
typedef struct {
    const char *written, *stored;
    unsigned dialects;
} Prefix;

static const Prefix PREFIXES[] = {
    {"torch.", "torch.", FOR_TORCH},    {"inductor.", "inductor.", FOR_TORCH},
    {"jax.", "jax.", FOR_JAX},          {"tf.", "tf.", FOR_TF},
    {"grappler.", "grappler.", FOR_TF}, {"xla.", "xla.", FOR_JAX | FOR_TF},
    {"xla_", "xla.", FOR_JAX | FOR_TF}, {"--xla_", "xla.", FOR_JAX | FOR_TF},
    {"", "inductor.", FOR_TORCH},
};

static const Prefix *prefix_of(const char *option) {
    const Prefix *prefix = PREFIXES;
    while (!settings_after_prefix(option, prefix->written))
        prefix++;
    return prefix;
}

bool option_belongs_to(const char *option, Dialect dialect) {
    return prefix_of(option)->dialects >> dialect & 1;
}

const char *options_interpreter(const TargetOptions *options, Dialect dialect) {
    static const char *const VARIABLES[DIALECT_COUNT] = {"UNFUSE_PYTHON", "UNFUSE_PYTHON_JAX",
                                                         "UNFUSE_PYTHON_TF"};
    const char *choices[] = {options->python, getenv(VARIABLES[dialect]), getenv("UNFUSE_PYTHON")};
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (choices[i] && *choices[i])
            return choices[i];
    return "python3";
}

bool options_use_inductor(const TargetOptions *options, Dialect dialect) {
    return !options->worker && dialect == DIALECT_TORCH &&
           (!options->backend || strcmp(options->backend, "inductor") == 0);
}

bool options_cross_devices(const TargetOptions *options) {
    return options->eager_device && strcmp(options->eager_device, "cpu") == 0 &&
           (device_of_target(options->target) == DEVICE_ANY ||
            device_of_target(options->target) == DEVICE_CUDA);
}

// Graph text has no commas in a value, so `+` stands for them.
static bool add_setting(Graph *holder, const char *flag, const char *key, const char *value,
                        Error *error) {
    if (!value)
        return true;
    char *text = arena_string(holder->arena, value);
    for (char *comma = text; (comma = strchr(comma, ','));)
        *comma = '+';
    return graph_set(holder, key, text, error) || error_prefix(error, "%s: ", flag);
}

// Refuses an option that would change nothing.
static bool check_option(const TargetOptions *options, Dialect dialect, const char *option,
                         Error *error) {
    static const char *const EXAMPLES[DIALECT_COUNT] = {
        "an option of Inductor, such as cpp.simdlen=1",
        "a flag of XLA, such as xla_disable_hlo_passes=algsimp",
        "a flag of XLA, such as xla_disable_hlo_passes=algsimp, or grappler.remapping=false"};
    if (!option_belongs_to(option, dialect))
        return error_set(error, "--option %s is not for %s: give %s", option,
                         DIALECT_NAMES[dialect], EXAMPLES[dialect]);
    const char *owner = prefix_of(option)->stored;
    const char *backend = options->backend ? options->backend : dialect ? "xla" : "inductor";
    if (settings_after_prefix(owner, DIALECT_NAMES[dialect]) ||
        settings_after_prefix(owner, backend))
        return true;
    return error_set(error, "--option %s does nothing with the backend %s: use --backend %.*s",
                     option, backend, (int)strlen(owner) - 1, owner);
}

static bool add_option(Graph *holder, const TargetOptions *options, Dialect dialect,
                       const char *option, Error *error) {
    const char *equals = strchr(option, '=');
    if (!equals || equals == option)
        return error_set(error, "--option takes KEY=VALUE, as in cpp.simdlen=1, not '%s'", option);
    if (!options->worker && !check_option(options, dialect, option, error))
        return false;
    const Prefix *prefix = prefix_of(option);
    const char *name = option + strlen(prefix->written);
    const char *owner = options->worker && name == option ? "worker." : prefix->stored;
    const char *key = arena_format(holder->arena, "%s%.*s", owner, (int)(equals - name), name);
    return add_setting(holder, "--option", key, equals + 1, error);
}

bool options_to_settings(const TargetOptions *options, Target *target, Arena *arena, Error *error) {
    Dialect dialect = target->dialect;
    if (options->mode && !options->worker && !options_use_inductor(options, dialect))
        return error_set(error, "--mode sets up Inductor: drop it, or use --target torch with "
                                "its default backend");
    Graph *holder = graph_new(arena);
    const char *backend_key = arena_format(arena, "%s.backend", DIALECT_NAMES[dialect]);
    if (!add_setting(holder, "--backend", backend_key, options->backend, error) ||
        !add_setting(holder, "--mode", "torch.mode", options->mode, error) ||
        (options_cross_devices(options) && !graph_set(holder, EAGER_DEVICE_KEY, "cpu", error)))
        return false;
    for (int i = 0; i < options->option_count; i++)
        if (!add_option(holder, options, dialect, options->options[i], error))
            return false;
    target->settings = holder->settings;
    target->setting_count = holder->setting_count;
    return true;
}
