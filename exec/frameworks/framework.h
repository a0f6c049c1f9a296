// A framework as data: what it can run, what it costs, and what its compiler may do. Each folder
// beside this file defines one or two, and list.c lists them. No other code asks which one it has.
#pragma once

#include "exec/frameworks/python_text.h"
#include "exec/suspect.h"
#include "ir/device_kind.h"
#include "ir/dialect.h"

#include <jansson.h>

// How a --option may start, and how the key of its setting then does.
typedef struct {
    const char *written, *stored;
} OptionPrefix;

// The graphs in one compile of a campaign, and the input sets for each of them.
typedef struct {
    int pack_size, set_count;
} PackCost;

enum { MAX_PREFIXES = 8 };

typedef struct Framework Framework;
struct Framework {
    Dialect dialect;

    const char *package; // that the user's Python must have
    const char *module;  // its worker, within unfuse_worker
    // The modules behind `audit` and `import`, and how the name of a saved model ends, or NULL.
    const char *audit_module, *import_module, *model_suffix;
    const char *python_variable; // the environment variable that names that Python
    // The text that the worker runs for a graph (docs/worker-protocol.md).
    const char *(*source)(const Framework *self, const Graph *graph, PythonStyle style,
                          Arena *arena);
    bool source_names_device; // so a graph on a GPU needs a second text, for the CPU

    Setting usual_backend; // --backend sets this key
    // The backends that compile a graph op for op, each ending with a space; NULL for all. Any
    // other may put kernels of its own in their place.
    const char *stock_backends;
    const char *mode_key; // for --mode; NULL if it has none
    const char *tf32_key;
    Setting for_the_cpu, freezing, without_building; // see Target
    OptionPrefix prefixes[MAX_PREFIXES]; // an empty one takes the options that fit no framework's
    const char *option_example;
    // The names that may follow the prefix in this setting's key, each ending with a space. NULL
    // if it is harmless whatever follows, or another framework's. See allowlist.h.
    const char *(*allowed_names)(const Setting *setting);

    // What it documents that it may do, beyond what all frameworks do: on both sides, and in its
    // compiled kernels for a GPU.
    Rewrites rewrites, gpu_kernel_rewrites;

    PackCost costs[DEVICE_KIND_COUNT]; // zero for a device that it does not run on
    // Several of its passes make the same rewrite, so a fault may outlast each one's switch.
    bool has_redundant_passes;
    // Its eager side does not go through the compiler, so one op is enough for most faults.
    bool has_shallow_faults;

    // As in Target. `info` is the worker's reply to hello. The second may be NULL.
    int (*suspects)(const Framework *self, const json_t *info, const Graph *graph,
                    Suspect *suspects, const char **fallback);
    int (*draw_settings)(const json_t *info, Random *random, Setting *settings, int capacity);
};

static inline bool framework_has_device(const Framework *framework, DeviceKind device) {
    return framework->costs[device].pack_size > 0;
}
// The backend that the graph is compiled with.
const char *framework_backend(const Framework *framework, const Graph *graph);
// What its envelopes admit (docs/verdicts.md).
Profiles framework_profiles(const Framework *framework, DeviceKind device);
