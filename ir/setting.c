// A graph's settings.
#include "ir/graph.h"

#include <string.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum { MAX_SETTINGS = 64, MAX_SETTING_LENGTH = 200 };

static bool is_made_of(const char *text, const char *characters) {
    size_t length = strspn(text, characters);
    return length > 0 && length <= MAX_SETTING_LENGTH && !text[length];
}

// Into a new array, since graphs may share the old one.
static void put_setting(Graph *graph, const char *key, const char *value) {
    Setting *settings = ARENA_ARRAY(graph->arena, Setting, graph->setting_count + 1);
    int count = 0, old = 0;
    while (old < graph->setting_count && strcmp(graph->settings[old].key, key) < 0)
        settings[count++] = graph->settings[old++];
    settings[count++] =
        (Setting){arena_string(graph->arena, key), arena_string(graph->arena, value)};
    for (; old < graph->setting_count; old++)
        if (strcmp(graph->settings[old].key, key) != 0)
            settings[count++] = graph->settings[old];
    graph->settings = settings;
    graph->setting_count = count;
}

bool graph_set(Graph *graph, const char *key, const char *value, Error *error) {
    if (!is_made_of(key, KEY_CHARACTERS) || !is_made_of(value, KEY_CHARACTERS "+"))
        return error_set(error,
                         "a setting's key and value hold 1 to %d letters, digits and `_.-` each",
                         MAX_SETTING_LENGTH);
    if (graph->setting_count >= MAX_SETTINGS)
        return error_set(error, "a graph has at most %d settings", MAX_SETTINGS);
    if (strcmp(key, "autocast") == 0) {
        DType dtype;
        if (!dtype_find(value, &dtype) || !dtype_is_half(dtype))
            return error_set(error, "autocast is f16 or bf16");
        if (graph_op_count(graph) > 0)
            return error_set(error, "autocast must be set before the first op");
        value = DTYPES[dtype].name;
    } else if (!strchr(key, '.')) {
        return error_set(error,
                         "`%s` is no setting: write autocast, or a key with its target's "
                         "prefix, such as native.fma or torch.backend",
                         key);
    }
    put_setting(graph, key, value);
    return true;
}

const char *graph_setting(const Graph *graph, const char *key) {
    for (int i = 0; i < graph->setting_count; i++)
        if (strcmp(graph->settings[i].key, key) == 0)
            return graph->settings[i].value;
    return NULL;
}

Graph *graph_with_setting(const Graph *graph, const char *key, const char *value, Arena *arena) {
    Graph *copy = arena_copy(arena, graph, sizeof *graph);
    copy->arena = arena;
    put_setting(copy, key, value);
    return copy;
}
