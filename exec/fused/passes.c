#include "exec/fused/passes.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define PREFIX "native."

static char keys[PASS_COUNT][48];

static void make_keys(void) {
    for (int pass = 0; pass < PASS_COUNT; pass++)
        snprintf(keys[pass], sizeof keys[pass], PREFIX "%s", REWRITE_NAMES[pass]);
}

Setting pass_setting(Rewrite pass, bool on) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_keys);
    return (Setting){keys[pass], on ? "on" : "off"};
}

static bool find_pass(const char *name, size_t length, Rewrite *pass, Error *error) {
    char names[PASS_COUNT * 48] = "";
    size_t used = 0;
    for (int i = 0; i < PASS_COUNT; i++) {
        if (strlen(REWRITE_NAMES[i]) == length && strncmp(name, REWRITE_NAMES[i], length) == 0) {
            *pass = i;
            return true;
        }
        used +=
            snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", REWRITE_NAMES[i]);
    }
    return error_set(error, "unknown pass '%.*s': the passes are %s", (int)length, name, names);
}

bool passes_of_graph(const Graph *graph, Rewrites *passes, Error *error) {
    *passes = DEFAULT_PASSES;
    for (int i = 0; i < graph->setting_count; i++) {
        const Setting *setting = &graph->settings[i];
        if (strncmp(setting->key, PREFIX, strlen(PREFIX)) != 0)
            continue;
        const char *name = setting->key + strlen(PREFIX);
        Rewrite pass = 0;
        if (!find_pass(name, strlen(name), &pass, error))
            return error_prefix(error, "setting %s: ", setting->key);
        if (strcmp(setting->value, "on") == 0)
            *passes |= REWRITE_BIT(pass);
        else if (strcmp(setting->value, "off") == 0)
            *passes &= ~REWRITE_BIT(pass);
        else
            return error_set(error, "setting %s is '%s': write on or off", setting->key,
                             setting->value);
    }
    return true;
}

bool passes_parse(const char *text, Setting *settings, int *count, Error *error) {
    Rewrites named = 0;
    Rewrites on = 0;
    while (text && *(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ", ");
        bool has_sign = *text == '+' || *text == '-';
        Rewrite pass = 0;
        if (!find_pass(text + has_sign, length - has_sign, &pass, error))
            return error_prefix(error, "--passes: ");
        if (!has_sign)
            return error_set(error, "--passes: write +%s to switch it on, or -%s to switch it off",
                             REWRITE_NAMES[pass], REWRITE_NAMES[pass]);
        named |= REWRITE_BIT(pass);
        on = *text == '+' ? on | REWRITE_BIT(pass) : on & ~REWRITE_BIT(pass);
        text += length;
    }
    *count = 0;
    for (int pass = 0; pass < PASS_COUNT; pass++)
        if (named & REWRITE_BIT(pass))
            settings[(*count)++] = pass_setting(pass, on & REWRITE_BIT(pass));
    return true;
}
