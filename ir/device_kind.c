#include "ir/device_kind.h"

#include <stdio.h>
#include <string.h>

const char *const DEVICE_NAMES[DEVICE_KIND_COUNT] = {
    [DEVICE_ANY] = "any", [DEVICE_CUDA] = "cuda", [DEVICE_CPU] = "cpu", [DEVICE_PTX] = "ptx"};

bool target_is_named(const char *target, const char *name) {
    return strcspn(target, ":") == strlen(name) && strncmp(target, name, strlen(name)) == 0;
}

DeviceKind device_of_target(const char *target) {
    const char *colon = target ? strchr(target, ':') : NULL;
    if (!colon)
        return DEVICE_ANY;
    DeviceKind device = DEVICE_CUDA;
    while (device < DEVICE_KIND_COUNT && strcmp(colon + 1, DEVICE_NAMES[device]) != 0)
        device++;
    return device;
}

TargetName target_on_hardware(const char *target) {
    TargetName name;
    if (device_of_target(target) == DEVICE_PTX)
        snprintf(name.text, sizeof name.text, "%.*s:cuda", (int)strcspn(target, ":"), target);
    else
        snprintf(name.text, sizeof name.text, "%s", target);
    return name;
}
