#include "exec/frameworks/xla/switches.h"

#include "exec/frameworks/settings.h"
#include "exec/frameworks/switches.h"
#include "exec/frameworks/xla/print_function.h"

#include <string.h>

#define CPU_MIN_MAX "xla.cpu_enable_fast_min_max"
#define GPU_MIN_MAX "xla.gpu_enable_fast_min_max"
#define WITHOUT_PASSES(names) "xla.disable_hlo_passes", names

// From the most specific. XLA refuses a flag that it does not know, so these are old and stable
// ones. It ignores the name of a pass that it lacks.
static const Switch XLA_SWITCHES[] = {
    {{{CPU_MIN_MAX, "false"}, "fast_min_max", .is_one_fault = true}, ON_CPU | WITH_FAST_MIN_MAX},
    {{{GPU_MIN_MAX, "false"}, "fast_min_max", .is_one_fault = true}, ON_CUDA | WITH_FAST_MIN_MAX},
    {{{"xla.allow_excess_precision", "false"}, "excess_precision"}},
    {{{"xla.gpu_enable_triton_gemm", "false"}, "triton_gemm"}, ON_CUDA | WITH_CONTRACTION},
    {{{WITHOUT_PASSES("algsimp")}, "algsimp"}},
    {{{WITHOUT_PASSES("constant_folding")}, "constant_folding"}},
    {{{"xla.backend_optimization_level", "0"}, "llvm"}},
    {{{WITHOUT_PASSES("fusion+priority-fusion+multi_output_fusion")}, "fusion"}},
};

static const Switch GRAPPLER_SWITCHES[] = {
    {{{"grappler.remapping", "false"}, "remapping"}},
    {{{"grappler.layout_optimizer", "false"}, "layout_optimizer"}, ON_CUDA},
    {{{"grappler.arithmetic_optimization", "false"}, "arithmetic_optimization"}},
    {{{"grappler.constant_folding", "false"}, "constant_folding"}},
};

static const double STRICT_SHARE = 0.7;

int xla_suspects(const Framework *self, const json_t *info, const Graph *graph, Suspect *suspects,
                 const char **fallback) {
    *fallback = framework_backend(self, graph);
    if (strcmp(*fallback, "eager") == 0)
        return 0;
    bool uses_xla = strcmp(*fallback, "xla") == 0;
    const Switch *switches = uses_xla ? XLA_SWITCHES : GRAPPLER_SWITCHES;
    int switch_count = uses_xla ? COUNT_OF(XLA_SWITCHES) : COUNT_OF(GRAPPLER_SWITCHES);
    // A setting that the case itself carries is the first thing to take away.
    int count = 0;
    for (int i = 0; i < graph->setting_count && count < MAX_SUSPECTS - switch_count; i++) {
        const char *key = graph->settings[i].key;
        const char *name = settings_after_prefix(key, uses_xla ? "xla." : "grappler.");
        if (name)
            suspects[count++] = (Suspect){{key, "default"}, name};
    }
    Needs offers = machine_offers(info) | graph_offers(graph) |
                   (xla_is_jax(&self->dialect) ? 0 : WITH_FAST_MIN_MAX);
    for (int i = 0; i < switch_count; i++)
        if (switch_could_matter(&switches[i], offers, graph))
            suspects[count++] = switches[i].suspect;
    return count;
}

// TensorFlow lets XLA lose a NaN in any maximum or minimum, and so in relu, clamp and the pools.
// That one fault would stand in the way of all others there.
int tf_draw_settings(const json_t *info, Random *random, Setting *settings, int capacity) {
    if (capacity < 1 || !random_chance(random, STRICT_SHARE))
        return 0;
    settings[0] = (Setting){machine_offers(info) & ON_CUDA ? GPU_MIN_MAX : CPU_MIN_MAX, "false"};
    return 1;
}
