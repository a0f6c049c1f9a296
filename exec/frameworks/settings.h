// A graph's settings as typed values, for the worker and for the exported script alike.
#pragma once

#include "ir/graph.h"

#include <jansson.h>

// An object that the caller owns. true, false, none and numbers are read as such and all else is a
// string, except under the keys for lists, where `+` parts the items. Nothing is evaluated.
// Leaves out keys set to "default", the built-in fuser's, and "autocast", which the function holds.
json_t *settings_to_json(const Setting *settings, int count);
// The graph's value for a key, or `otherwise` if it has none or "default".
const char *settings_value(const Graph *graph, const char *key, const char *otherwise);
// The rest of `key`, or NULL if it does not start with `prefix`.
const char *settings_after_prefix(const char *key, const char *prefix);

// Set to "cpu", it keeps the eager side there while the other runs on the target's device.
#define EAGER_DEVICE_KEY "eager.device"
bool settings_cross_devices(const Graph *graph);
