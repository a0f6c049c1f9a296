#include "exec/frameworks/allowlist.h"

#include "exec/frameworks/list.h"
#include "ir/spelling.h"

#include <string.h>

static bool is_listed(const char *name, const char *list, Nearest *nearest, Arena *arena) {
    char *rest = arena_string(arena, list);
    for (const char *known; (known = strsep(&rest, " ")) && *known;) {
        if (strcmp(known, name) == 0)
            return true;
        nearest_offer(nearest, known);
    }
    return false;
}

// Sets `hint` if the key is near one that is allowed.
static bool is_harmless(const Setting *setting, const char **hint, Arena *arena) {
    const char *list = NULL;
    for (const Framework *const *each = FRAMEWORKS; *each && !list; each++)
        list = (*each)->allowed_names(setting);
    if (!list || strcmp(setting->value, "default") == 0)
        return true;
    const char *name = strchr(setting->key, '.') + 1;
    Nearest nearest = nearest_begin(name);
    if (is_listed(name, list, &nearest, arena))
        return true;
    *hint = nearest.best ? arena_format(arena, " (did you mean '%s'?)", nearest.best) : "";
    return false;
}

bool allowlist_has(const Setting *setting) {
    Arena *arena = arena_new();
    const char *hint = "";
    bool has = is_harmless(setting, &hint, arena);
    arena_free(arena);
    return has;
}

static bool is_among(const Setting *setting, const Setting *others, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(others[i].key, setting->key) == 0)
            return strcmp(others[i].value, setting->value) == 0;
    return false;
}

bool allowlist_check(const Graph *graph, const Setting *typed, int typed_count, Error *error) {
    if (graph->setting_count == 0)
        return true;
    Arena *arena = arena_new();
    const char *refused = NULL;
    for (int i = 0; i < graph->setting_count; i++) {
        const Setting *setting = &graph->settings[i];
        const char *hint = "";
        if (!is_among(setting, typed, typed_count) && !is_harmless(setting, &hint, arena))
            refused = arena_format(arena, "%s%s%s=%s%s", refused ? refused : "",
                                   refused ? ", " : "", setting->key, setting->value, hint);
    }
    bool ok = !refused || error_set(error,
                                    "a graph may hold only settings that are known to start no "
                                    "program and write no file, not %s: remove the line, or if you "
                                    "trust it, repeat it on the command line with --option",
                                    refused);
    arena_free(arena);
    return ok;
}
