#include "exec/frameworks/torch/switches.h"

#include "exec/frameworks/settings.h"
#include "exec/frameworks/switches.h"

#include <string.h>

const Suspect TORCH_STAGES[] = {
    {{"torch.backend", "eager"}, "dynamo", true},
    {{"torch.backend", "aot_eager"}, "aot_autograd", true},
    {{"torch.backend", "aot_eager_decomp_partition"}, "decompositions", true},
};

// From the most specific: turning off vectorisation or fusion changes much else besides.
static const Switch SWITCHES[] = {
    {{{"torch.tf32", "false"}, "tf32"}, ON_CUDA | WITH_CONTRACTION},
    {{{"inductor.emulate_precision_casts", "true"}, "emulate_precision_casts"}, WITH_HALVES},
    {{{"inductor.eager_numerics.division_rounding", "true"}, "division_rounding"}, ON_CUDA},
    {{{"inductor.eager_numerics.disable_ftz", "true"}, "flush_to_zero"}, ON_CUDA},
    {{{"inductor.layout_optimization", "false"}, "layout_optimization"}, WITH_CONTRACTION},
    {{{"inductor.joint_graph_constant_folding", "false"}, "constant_folding"}},
    {{{"inductor.pattern_matcher", "false"}, "pattern_matcher"}},
    {{{"inductor.split_reductions", "false"}, "split_reductions"}, ON_CUDA | WITH_FOLD},
    {{{"inductor.cpp.simdlen", "1"}, "vectorization"}, ON_CPU},
    {{{"inductor.max_fusion_size", "1"}, "fusion"}, WITH_SEVERAL_OPS},
};

// Settings that users turn on. None of them gives up accuracy that the default keeps.
static const struct {
    Setting setting;
    Needs needs;
    int weight;
    Setting companion;
} VARIATIONS[] = {
    {{"inductor.pre_grad_fusion_options",
      "normalization_pass+remove_split_with_size_one_pass+merge_getitem_cat_pass+merge_splits_pass+"
      "split_cat_pass+unbind_stack_pass"},
     0,
     2},
    {{"inductor.pre_grad_fusion_options",
      "batch_linear+batch_linear_lhs+batch_layernorm+batch_tanh+batch_relu+batch_sigmoid"},
     0,
     2},
    {{"inductor.post_grad_fusion_options",
      "normalization_aten_pass+batch_linear_post_grad+batch_aten_add+batch_aten_sub+batch_aten_mul+"
      "batch_aten_div+batch_aten_tanh+batch_aten_relu+batch_aten_sigmoid"},
     0,
     3},
    {{"inductor.freezing", "true"}, 0, 2},
    {{"inductor.emulate_precision_casts", "true"}, 0, 3},
    {{"inductor.force_layout_optimization", "true"}},
    {{"inductor.aggressive_fusion", "true"}},
    {{"inductor.unroll_reductions_threshold", "1"}},
    {{"inductor.force_pointwise_cat", "true"}},
    {{"inductor.cpp.simdlen", "1"}, ON_CPU},
    {{"inductor.cpp.simdlen", "256"}, WITH_AVX512, 2},
    // Or loops as short as ours would stay on one thread.
    {{"inductor.cpp.threads", "3"}, ON_CPU, 3, {"inductor.cpp.min_chunk_size", "1"}},
    {{"inductor.cpp.enable_tiling_heuristics", "false"}, ON_CPU},
    {{"inductor.cpp.enable_loop_tail_vec", "false"}, ON_CPU},
    {{"inductor.triton.persistent_reductions", "false"}, ON_CUDA, 2},
    {{"inductor.triton.prefer_nd_tiling", "true"}, ON_CUDA},
    {{"inductor.combo_kernels", "true"}, ON_CUDA},
};

static const double VARIED_SHARE = 0.2;

static bool release_has(const json_t *info, const char *key) {
    const char *name = settings_after_prefix(key, "inductor.");
    const json_t *options = json_object_get(info, "options");
    for (size_t i = 0; name && i < json_array_size(options); i++)
        if (strcmp(json_string_value(json_array_get(options, i)), name) == 0)
            return true;
    return !name;
}

// A setting that the case itself carries is the first thing to take away.
static int add_own_settings(const Graph *graph, Suspect *suspects, int count, int capacity) {
    for (int i = 0; i < graph->setting_count && count < capacity; i++) {
        const Setting *setting = &graph->settings[i];
        const char *option = settings_after_prefix(setting->key, "inductor.");
        if (option || strcmp(setting->key, "torch.mode") == 0)
            suspects[count++] =
                (Suspect){{setting->key, "default"}, option ? option : setting->value};
    }
    return count;
}

int torch_suspects(const Framework *self, const json_t *info, const Graph *graph, Suspect *suspects,
                   const char **fallback) {
    *fallback = framework_backend(self, graph);
    int count = 0;
    for (; count < COUNT_OF(TORCH_STAGES); count++) {
        if (strcmp(*fallback, TORCH_STAGES[count].setting.value) == 0) {
            *fallback = TORCH_STAGES[count].cause;
            return count;
        }
        suspects[count] = TORCH_STAGES[count];
    }
    const char *dynamic = settings_value(graph, DYNAMIC_SHAPES_KEY, NULL);
    if (dynamic ? strcmp(dynamic, "false") != 0 : graph->earlier_call_count > 0)
        suspects[count++] = (Suspect){{DYNAMIC_SHAPES_KEY, "false"}, "dynamic_shapes"};
    if (strcmp(*fallback, "inductor") != 0)
        return count;

    count = add_own_settings(graph, suspects, count, MAX_SUSPECTS - COUNT_OF(SWITCHES));
    Needs offers = machine_offers(info) | graph_offers(graph);
    for (int i = 0; i < COUNT_OF(SWITCHES); i++)
        if (switch_could_matter(&SWITCHES[i], offers, graph) &&
            release_has(info, SWITCHES[i].suspect.setting.key))
            suspects[count++] = SWITCHES[i].suspect;
    return count;
}

Setting torch_setting_against(const char *cause) {
    for (int i = 0; i < COUNT_OF(SWITCHES); i++)
        if (strcmp(SWITCHES[i].suspect.cause, cause) == 0)
            return SWITCHES[i].suspect.setting;
    if (strcmp(cause, "dynamic_shapes") == 0)
        return (Setting){DYNAMIC_SHAPES_KEY, "false"};
    // The last stage that is still right.
    for (int i = 0; i < COUNT_OF(TORCH_STAGES); i++)
        if (strcmp(i + 1 < COUNT_OF(TORCH_STAGES) ? TORCH_STAGES[i + 1].cause : "inductor",
                   cause) == 0)
            return TORCH_STAGES[i].setting;
    return (Setting){0};
}

int torch_draw_settings(const json_t *info, Random *random, Setting *settings, int capacity) {
    if (capacity < 2 || !random_chance(random, VARIED_SHARE))
        return 0;
    Needs offers = machine_offers(info);
    int total = 0;
    for (int i = 0; i < COUNT_OF(VARIATIONS); i++) {
        if ((VARIATIONS[i].needs & ~offers) || !release_has(info, VARIATIONS[i].setting.key))
            continue;
        int weight = VARIATIONS[i].weight ? VARIATIONS[i].weight : 1;
        total += weight;
        if (random_below(random, total) < weight) {
            settings[0] = VARIATIONS[i].setting;
            settings[1] = VARIATIONS[i].companion;
        }
    }
    return total == 0 ? 0 : settings[1].key ? 2 : 1;
}
