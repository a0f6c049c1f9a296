#include "oracle/profile/allowances.h"

#include "oracle/profile/algebra.h"
#include "oracle/profile/contractions.h"
#include "oracle/profile/flush.h"
#include "oracle/profile/onnx.h"
#include "oracle/profile/own_algorithm.h"
#include "oracle/profile/regrouping.h"
#include "oracle/profile/vendor_budgets.h"

static bool is_float(const StepWork *work, StepKind kind) {
    return work->step->kind == kind && dtype_is_float(work->step->dtype);
}

static bool is_f32_dot(const StepWork *work) {
    return work->step->kind == STEP_DOT && work->step->dtype == DTYPE_F32;
}

static bool is_bf16_dot(const StepWork *work) {
    return is_float(work, STEP_DOT) && work->graph->nodes[work->step->node].dtype == DTYPE_BF16;
}

static bool is_sliding_dot(const StepWork *work) {
    return is_float(work, STEP_DOT) && work->step->dot.slides;
}

static bool is_f32_scatter_add(const StepWork *work) {
    const Step *step = work->step;
    return step->kind == STEP_SCATTER && step->fold == FOLD_SUM && step->dtype == DTYPE_F32;
}

static bool is_any_float(const StepWork *work) { return dtype_is_float(work->step->dtype); }
static bool is_float_dot(const StepWork *work) { return is_float(work, STEP_DOT); }
static bool is_float_map(const StepWork *work) { return is_float(work, STEP_MAP); }
static bool is_tf32_map(const StepWork *work) { return step_is_map(work->step, "tf32"); }
static bool is_add_map(const StepWork *work) { return step_is_map(work->step, "add"); }

static bool is_float_product(const StepWork *work) {
    return is_float(work, STEP_REDUCE) && work->step->fold == FOLD_PROD;
}

static bool is_float_sum(const StepWork *work) {
    return dtype_is_float(work->step->dtype) && step_adds(work->step);
}

static bool is_flushed(const StepWork *work) {
    return dtype_is_float(work->step->dtype) && rewrites_flush(work->rewrites, work->step->dtype);
}

// Each row widens what those above it give, so flushing comes last.
static const Allowance ALLOWANCES[] = {
    {REWRITE_BIT(REWRITE_OWN_ALGORITHM), step_rounds, .before = admit_nearby_operands},
    // Factors that have taken a scale in are rounded, and their sums exact no more.
    {REWRITE_BIT(REWRITE_MOVED_SCALES), is_float_dot, .before = admit_nearby_operands},
    // XLA's default precision on an NVIDIA GPU.
    {REWRITE_BIT(REWRITE_TF32_PRODUCTS), is_f32_dot, .before = admit_tf32_factors},
    // cuDNN picks its algorithm by the sizes and the layout.
    {REWRITE_BIT(REWRITE_FAST_CONVOLUTIONS), is_sliding_dot, .after = admit_fast_convolution},
    // The bf16 instructions of AVX-512 and AMX.
    {REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS), is_bf16_dot, flush_operands, flush_result},
    // The PTX ISA, on atom.add.f32.
    {REWRITE_BIT(REWRITE_FLUSH_ATOMICS), is_f32_scatter_add, flush_operands, flush_result},
    // The laws of real numbers, as XLA, Grappler and LLVM apply them.
    {REWRITE_BIT(REWRITE_IDENTITIES), is_float_map, .after = admit_regrouping},
    {REWRITE_BIT(REWRITE_IDENTITIES), is_float_map, .after = admit_identities},
    {REWRITE_BIT(REWRITE_IDENTITIES), is_float_product, .after = admit_merged_product},
    // Triton's factors for tensor cores.
    {REWRITE_BIT(REWRITE_FRAMEWORK), is_tf32_map, .after = admit_tf32_truncation},
    // ATen's vector erf has an absolute error, which is harmless once 1 is added, as in GELU.
    {REWRITE_BIT(REWRITE_FRAMEWORK), is_add_map, .after = admit_absolute_erf},
    // Inductor turns add(mm(a, b), c) into addmm, whose accumulator may start from c.
    {REWRITE_BIT(REWRITE_FRAMEWORK), is_add_map, .after = admit_joined_addend},
    // The laws of real numbers know one zero, so no sum keeps its sign.
    {REWRITE_BIT(REWRITE_IDENTITIES), is_float_sum, .after = admit_unsigned_zero},
    {REWRITE_BIT(REWRITE_ONNX), step_picks, .after = admit_any_pick_of_nan},
    {REWRITE_BIT(REWRITE_ONNX), is_float_map, .after = admit_absolute_sigmoids},
    // No ONNX operator gives the sign of a zero, and Where loses it.
    {REWRITE_BIT(REWRITE_ONNX), is_any_float, .after = admit_unsigned_zero},
    {REWRITE_BIT(REWRITE_MOVED_SCALES), is_any_float, .after = admit_moved_scales},
    {REWRITE_BIT(REWRITE_MOVED_SCALES), is_float_map, .after = admit_moved_biases},
    // XLA's code, CUDA's fast math, and libdevice as Triton links it.
    {ALL_FLUSHING | REWRITE_BIT(REWRITE_FAST_MATH), is_flushed, flush_partial_results,
     flush_result},
};

Profile profile_of(Rewrites rewrites) {
    return (Profile){rewrites, ALLOWANCES, COUNT_OF(ALLOWANCES), vendor_budget};
}
