// JAX and TensorFlow, which both compile with XLA.
#include "exec/frameworks/settings.h"
#include "exec/frameworks/xla/print_function.h"
#include "exec/frameworks/xla/switches.h"

static const char XLA_FLAGS[] =
    "allow_excess_precision backend_optimization_level cpu_enable_concurrency_optimized_scheduler "
    "cpu_enable_fast_math cpu_enable_fast_min_max cpu_enable_platform_dependent_math "
    "cpu_fast_math_honor_division cpu_fast_math_honor_functions cpu_fast_math_honor_infs "
    "cpu_fast_math_honor_nans cpu_max_isa cpu_multi_thread_eigen cpu_prefer_vector_width "
    "cpu_strict_dot_conv_math cpu_use_fusion_emitters cpu_use_onednn cpu_use_thunk_runtime "
    "cpu_use_xnnpack disable_all_hlo_passes disable_hlo_passes enable_fast_math "
    "gpu_autotune_level gpu_deterministic_ops gpu_enable_cublaslt gpu_enable_fast_min_max "
    "gpu_enable_triton_gemm gpu_exclude_nondeterministic_ops gpu_ftz gpu_triton_gemm_any "
    "llvm_disable_expensive_passes ";

static const char *allowed_names(const Setting *setting) {
    return settings_after_prefix(setting->key, "xla.") ? XLA_FLAGS : NULL;
}

static const char *source(const Framework *self, const Graph *graph, PythonStyle style,
                          Arena *arena) {
    return arena_format(arena, XLA_PYTHON_FIRST_IMPORT "%s\n%s", xla_python_imports(&self->dialect),
                        xla_python_functions(graph, &self->dialect, style.widened, arena));
}

// The printer itself writes a gradient.
static Spelling jax_spelling(const Op *op) { return op->outside ? (Spelling){"jax.vjp"} : op->jax; }

static Spelling tf_spelling(const Op *op) { return op->tf; }

// XLA compiles each graph alone, and its frameworks take long over each op of a case.
#define XLA_FIELDS                                                                                 \
    .source = source, .allowed_names = allowed_names, .suspects = xla_suspects,                    \
    .costs = {[DEVICE_CPU] = {8, 128}, [DEVICE_CUDA] = {8, 128}}
#define XLA_PREFIXES {"xla.", "xla."}, {"xla_", "xla."}, {"--xla_", "xla."},
#define XLA_EXAMPLE "a flag of XLA, such as xla_disable_hlo_passes=algsimp"
#define XLA_REWRITES                                                                               \
    (REWRITE_BIT(REWRITE_FLUSH) | REWRITE_BIT(REWRITE_ALGEBRA) | REWRITE_BIT(REWRITE_IDENTITIES) | \
     REWRITE_BIT(REWRITE_XLA_FUNCTIONS) | REWRITE_BIT(REWRITE_TF32_PRODUCTS))

// It compiles an op that runs alone too, so its faults mostly take several.
const Framework JAX_FRAMEWORK = {
    .dialect = {"jax", CAN_OPAQUE | CAN_GRADIENTS, jax_spelling},
    .package = "jax",
    .module = "xla.jax_main",
    .audit_module = "xla.audit.jax_calls",
    .import_module = "xla.audit.jax_calls",
    .python_variable = "UNFUSE_PYTHON_JAX",
    .usual_backend = {"jax.backend", "xla"},
    .tf32_key = "jax.tf32",
    .prefixes = {{"jax.", "jax."}, XLA_PREFIXES},
    .option_example = XLA_EXAMPLE,
    .rewrites = XLA_REWRITES | REWRITE_BIT(REWRITE_OWN_DERIVATIVES),
    XLA_FIELDS,
};

const Framework TF_FRAMEWORK = {
    .dialect = {"tf", CAN_OPAQUE, tf_spelling},
    .package = "tensorflow",
    .module = "xla.tf_main",
    .audit_module = "xla.audit.tf_calls",
    .import_module = "xla.audit.tf_calls",
    .python_variable = "UNFUSE_PYTHON_TF",
    .usual_backend = {"tf.backend", "xla"},
    .tf32_key = "tf.tf32",
    .prefixes = {{"tf.", "tf."}, {"grappler.", "grappler."}, XLA_PREFIXES},
    .option_example = XLA_EXAMPLE ", or grappler.remapping=false",
    // Its CPU kernels come from Eigen, which approximates reciprocals and square roots.
    .rewrites = XLA_REWRITES | REWRITE_BIT(REWRITE_APPROXIMATE),
    .has_shallow_faults = true,
    .draw_settings = tf_draw_settings,
    XLA_FIELDS,
};
