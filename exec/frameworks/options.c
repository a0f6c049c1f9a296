#include "exec/frameworks/options.h"

#include "exec/frameworks/list.h"
#include "exec/frameworks/settings.h"

#include <stdlib.h>
#include <string.h>

const char *options_interpreter(const TargetOptions *options, const Framework *framework) {
    const char *choices[] = {options->python, getenv(framework->python_variable),
                             getenv("UNFUSE_PYTHON")};
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (choices[i] && *choices[i])
            return choices[i];
    return "python3";
}

bool options_use_usual_backend(const TargetOptions *options, const Framework *framework) {
    return !options->worker &&
           (!options->backend || strcmp(options->backend, framework->usual_backend.value) == 0);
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
static bool check_option(const TargetOptions *options, const Framework *framework,
                         const char *option, Error *error) {
    if (!framework_takes_option(framework, option))
        return error_set(error, "--option %s is not for %s: give %s", option,
                         framework->dialect.name, framework->option_example);
    const char *owner = framework_option_prefix(option)->stored;
    const char *backend = options->backend ? options->backend : framework->usual_backend.value;
    if (settings_after_prefix(owner, framework->dialect.name) ||
        settings_after_prefix(owner, backend))
        return true;
    return error_set(error, "--option %s does nothing with the backend %s: use --backend %.*s",
                     option, backend, (int)strlen(owner) - 1, owner);
}

static bool add_option(Graph *holder, const TargetOptions *options, const Framework *framework,
                       const char *option, Error *error) {
    const char *equals = strchr(option, '=');
    if (!equals || equals == option)
        return error_set(error, "--option takes KEY=VALUE, as in cpp.simdlen=1, not '%s'", option);
    if (!options->worker && !check_option(options, framework, option, error))
        return false;
    const OptionPrefix *prefix = framework_option_prefix(option);
    const char *name = option + strlen(prefix->written);
    const char *owner = options->worker && name == option ? "worker." : prefix->stored;
    const char *key = arena_format(holder->arena, "%s%.*s", owner, (int)(equals - name), name);
    return add_setting(holder, "--option", key, equals + 1, error);
}

bool options_to_settings(const TargetOptions *options, const Framework *framework, Target *target,
                         Arena *arena, Error *error) {
    if (options->mode && !options->worker &&
        !(framework->mode_key && options_use_usual_backend(options, framework)))
        return error_set(error, "--mode sets up Inductor: drop it, or use --target torch with "
                                "its default backend");
    Graph *holder = graph_new(arena);
    if (!add_setting(holder, "--backend", framework->usual_backend.key, options->backend, error) ||
        !add_setting(holder, "--mode", framework->mode_key, options->mode, error) ||
        (options_cross_devices(options) && !graph_set(holder, EAGER_DEVICE_KEY, "cpu", error)))
        return false;
    for (int i = 0; i < options->option_count; i++)
        if (!add_option(holder, options, framework, options->options[i], error))
            return false;
    target->settings = holder->settings;
    target->setting_count = holder->setting_count;
    return true;
}
