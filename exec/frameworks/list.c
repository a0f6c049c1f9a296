#include "exec/frameworks/list.h"

#include "exec/frameworks/settings.h"

#include <glib.h>
#include <string.h>

#define EACH_FRAMEWORK(X)                                                                          \
    X(TORCH_FRAMEWORK) X(JAX_FRAMEWORK) X(TF_FRAMEWORK) X(ONNXRUNTIME_FRAMEWORK)

#define DECLARE(name) extern const Framework name;
EACH_FRAMEWORK(DECLARE)

#define ADDRESS(name) &(name),
const Framework *const FRAMEWORKS[] = {EACH_FRAMEWORK(ADDRESS) NULL};

const Framework *framework_find(const char *target) {
    const Framework *const *each = FRAMEWORKS;
    while (*each && !target_is_named(target, (*each)->dialect.name))
        each++;
    return *each;
}

const Framework *framework_for_file(const char *target, const char *path) {
    if (target)
        return framework_find(target);
    for (const Framework *const *each = FRAMEWORKS; *each; each++)
        if ((*each)->model_suffix && g_str_has_suffix(path, (*each)->model_suffix))
            return *each;
    return REFERENCE_FRAMEWORK;
}

const char *framework_names(Arena *arena) {
    const char *names = FRAMEWORKS[0]->dialect.name;
    for (const Framework *const *each = FRAMEWORKS + 1; *each; each++)
        names =
            arena_format(arena, "%s%s%s", names, each[1] ? ", " : " or ", (*each)->dialect.name);
    return names;
}

const OptionPrefix *framework_option_prefix(const char *option) {
    const OptionPrefix *best = NULL;
    for (const Framework *const *each = FRAMEWORKS; *each; each++)
        for (const OptionPrefix *prefix = (*each)->prefixes; prefix->written; prefix++)
            if (settings_after_prefix(option, prefix->written) &&
                (!best || strlen(prefix->written) > strlen(best->written)))
                best = prefix;
    return best;
}

bool framework_takes_option(const Framework *framework, const char *option) {
    const char *written = framework_option_prefix(option)->written;
    for (const OptionPrefix *prefix = framework->prefixes; prefix->written; prefix++)
        if (strcmp(prefix->written, written) == 0)
            return true;
    return false;
}
