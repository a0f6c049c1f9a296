#include "exec/frameworks/torch/torch.h"

#include "exec/frameworks/settings.h"
#include "exec/frameworks/torch/print_function.h"
#include "exec/frameworks/torch/switches.h"

#include <string.h>

static const char INDUCTOR_OPTIONS[] =
    "aggressive_fusion align_random_eager alignment_asserts allow_buffer_reuse "
    "always_keep_tensor_constants apply_gumbel_max_trick assert_indirect_indexing "
    "assume_32bit_indexing assume_aligned_inputs assume_unaligned_fallback_output "
    "autotune_fallback_to_aten b2b_gemm_pass batch_fusion batch_invariant benchmark_combo_kernel "
    "benchmark_epilogue_fusion benchmark_fusion bw_outputs_user_visible "
    "can_inplace_pad_graph_input combo_kernel_allow_mixed_sizes "
    "combo_kernel_foreach_dynamic_shapes combo_kernel_max_num_args "
    "combo_kernel_per_subkernel_blocks combo_kernels combo_kernels_autotune "
    "combo_kernels_pointwise_only comprehensive_padding compute_all_bounds "
    "constant_and_index_propagation conv_1x1_as_mm coordinate_descent_check_all_directions "
    "coordinate_descent_search_radius coordinate_descent_tuning cpp_cache_precompile_headers "
    "cpp_wrapper dce debug_index_asserts decompose_mem_bound_mm deterministic disable_padding_cpu "
    "disabled_passes do_not_emit_runtime_assertions dynamic_scale_rblock "
    "efficient_conv_bn_eval_fx_passes emulate_precision_casts "
    "emulate_precision_casts_on_saved_tensors enable_auto_functionalized_v2 "
    "enable_linear_binary_folding epilogue_fusion epilogue_fusion_first "
    "expand_dimension_for_pointwise_nodes fallback_by_default fallback_random "
    "force_fuse_int_mm_with_mul force_layout_optimization force_pointwise_cat force_shape_pad "
    "freezing freezing_discard_parameters fx_wrapper graph_partition group_fusion "
    "implicit_fallbacks inplace_buffers inplace_padding joint_graph_constant_folding "
    "keep_addmm_fused_for_half_dtypes keep_output_stride layout_optimization "
    "loop_index_inversion_in_fusion loop_ordering_after_fusion loop_reindexing_after_fusion "
    "max_autotune max_autotune_conv_backends max_autotune_gemm max_autotune_gemm_backends "
    "max_autotune_gemm_search_space max_autotune_pointwise max_fusion_size "
    "max_pointwise_cat_inputs memory_planning memory_pool min_num_split mixed_mm_choice "
    "nan_asserts numerics online_softmax optimize_scatter_upon_const_tensor pad_channels_last "
    "pad_dynamic_shapes pad_outputs padding_alignment_bytes padding_stride_threshold "
    "pattern_matcher permute_fusion pick_loop_orders post_grad_fusion_options "
    "pre_grad_fusion_options prologue_fusion realize_acc_reads_threshold "
    "realize_opcount_threshold realize_reads_threshold reorder_for_locality "
    "reorder_for_peak_memory scalar_asserts score_fusion_memory_threshold shape_padding "
    "size_asserts split_cat_fx_passes split_reductions static_weight_shapes strict_output_strides "
    "strict_signed_zero unroll_reductions_threshold use_fast_math use_joint_graph_passes "
    "use_mixed_mm use_post_grad_passes use_pre_grad_passes ";

static const char INDUCTOR_SECTIONS[] =
    "cpp.dynamic_threads cpp.enable_concat_linear cpp.enable_floating_point_contract_flag "
    "cpp.enable_grouped_gemm_template cpp.enable_loop_tail_vec cpp.enable_tiling_heuristics "
    "cpp.enable_unsafe_math_opt_flag cpp.fallback_scatter_reduce_sum cpp.force_inline_kernel "
    "cpp.gemm_max_k_slices cpp.inject_log1p_bug_TESTING_ONLY cpp.inject_relu_bug_TESTING_ONLY "
    "cpp.max_horizontal_fusion_size cpp.min_chunk_size cpp.no_redundant_loops cpp.simdlen "
    "cpp.threads cpp.use_decompose_tanh cpp.use_two_step_variance_threshold cpp.weight_prepack "
    "eager_numerics.disable_ftz eager_numerics.division_rounding "
    "eager_numerics.use_pytorch_libdevice triton.autotune_at_compile_time "
    "triton.autotune_cublasLt triton.autotune_pointwise triton.coalesce_tiling_analysis "
    "triton.codegen_upcast_to_fp32 triton.cooperative_reductions "
    "triton.cudagraph_skip_dynamic_graphs triton.cudagraph_support_input_mutation "
    "triton.cudagraph_trees triton.cudagraphs triton.decompose_sort_ops triton.dense_indexing "
    "triton.divisible_by_16 triton.enable_persistent_tma_matmul "
    "triton.force_cooperative_reductions triton.inject_relu_bug_TESTING_ONLY triton.max_tiles "
    "triton.min_split_scan_rblock triton.mix_order_reduction triton.multi_kernel "
    "triton.native_matmul triton.nested_reduction triton.persistent_reductions "
    "triton.prefer_nd_tiling triton.tile_reductions triton.tiling_prevents_pointwise_fusion "
    "triton.tiling_prevents_reduction_fusion triton.unique_kernel_names triton.use_block_ptr "
    "triton.use_tensor_descriptor ";

static const char *allowed_names(const Setting *setting) {
    // Any other backend is one of torch's that write nothing, or one that the user has installed.
    if (strcmp(setting->key, "torch.backend") == 0)
        return strstr(setting->value, "minifier") || strcmp(setting->value, "tvm") == 0 ? "" : NULL;
    const char *name = settings_after_prefix(setting->key, "inductor.");
    return !name ? NULL : strchr(name, '.') ? INDUCTOR_SECTIONS : INDUCTOR_OPTIONS;
}

static const char *source(const Framework *self, const Graph *graph, PythonStyle style,
                          Arena *arena) {
    (void)self;
    return python_functions(graph, style, arena);
}

const Framework TORCH_FRAMEWORK = {
    .dialect = {"torch", CAN_STRIDES | CAN_IN_PLACE | CAN_OPAQUE | CAN_GRADIENTS | CAN_AUTOCAST |
                             CAN_DYNAMIC_SHAPES | CAN_EARLIER_CALLS},
    .package = "torch",
    .module = "pytorch.main",
    .audit_module = "audit.main",
    .import_module = "importer.main",
    .python_variable = "UNFUSE_PYTHON",
    .source = source,
    .source_names_device = true,
    .usual_backend = {"torch.backend", "inductor"},
    .stock_backends = "inductor eager aot_eager aot_eager_decomp_partition cudagraphs ",
    .mode_key = "torch.mode",
    .tf32_key = "torch.tf32",
    .for_the_cpu = {"torch.emulate", "false"},
    .freezing = {"inductor.freezing", "true"},
    .without_building = {"torch.build", "false"},
    .prefixes = {{"torch.", "torch."}, {"inductor.", "inductor."}, {"", "inductor."}},
    .option_example = "an option of Inductor, such as cpp.simdlen=1",
    .allowed_names = allowed_names,
    // Triton links libdevice with subnormals flushed (its option `enable_reflect_ftz`), and
    // Inductor calls libdevice even for some products and sums.
    .gpu_kernel_rewrites = REWRITE_BIT(REWRITE_FLUSH_F32),
    // On a GPU a pack saves little compile time, and a device fault costs all of it. The emulator
    // takes long over each op of a case.
    .costs = {[DEVICE_CPU] = {32, 384}, [DEVICE_CUDA] = {8, 384}, [DEVICE_PTX] = {32, 128}},
    .has_shallow_faults = true,
    .suspects = torch_suspects,
    .draw_settings = torch_draw_settings,
};
