#include "exec/frameworks/settings.h"

#include <glib.h>
#include <string.h>
#include <strings.h>

const char *settings_after_prefix(const char *key, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(key, prefix, length) == 0 ? key + length : NULL;
}

const char *settings_value(const Graph *graph, const char *key, const char *otherwise) {
    const char *value = graph_setting(graph, key);
    return value && strcmp(value, "default") != 0 ? value : otherwise;
}

static bool is_word(const char *text, const char *word, const char *other) {
    return strcasecmp(text, word) == 0 || strcasecmp(text, other) == 0;
}

// a+b stands for {"a": {}, "b": {}}.
static json_t *parse_names(const char *text) {
    json_t *names = json_object();
    while (*text && !is_word(text, "none", "off")) {
        size_t length = strcspn(text, "+");
        json_object_setn_new(names, text, length, json_object());
        text += length + (text[length] == '+');
    }
    return names;
}

// ATEN+CPP stands for "ATEN,CPP".
static json_t *parse_comma_list(const char *text) {
    Arena *arena = arena_new();
    char *list = arena_string(arena, text);
    for (char *plus = list; (plus = strchr(plus, '+'));)
        *plus = ',';
    json_t *value = json_string(list);
    arena_free(arena);
    return value;
}

static json_t *parse_value(const Setting *setting) {
    const char *text = setting->value;
    if (g_str_has_suffix(setting->key, "_fusion_options"))
        return parse_names(text);
    if (g_str_has_suffix(setting->key, "_backends") ||
        g_str_has_suffix(setting->key, "_hlo_passes"))
        return parse_comma_list(text);
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return json_boolean(strcasecmp(text, "true") == 0);
    if (is_word(text, "none", "null"))
        return json_null();
    json_t *number = json_loads(text, JSON_DECODE_ANY, NULL);
    return number ? number : json_string(text);
}

json_t *settings_to_json(const Setting *settings, int count) {
    json_t *object = json_object();
    for (int i = 0; i < count; i++)
        if (strcmp(settings[i].key, "autocast") != 0 && strcmp(settings[i].value, "default") != 0 &&
            !settings_after_prefix(settings[i].key, "native."))
            json_object_set_new(object, settings[i].key, parse_value(&settings[i]));
    return object;
}

bool settings_cross_devices(const Graph *graph) {
    const char *device = graph_setting(graph, EAGER_DEVICE_KEY);
    return device && strcmp(device, "cpu") == 0;
}
