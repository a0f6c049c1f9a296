"""Changes to torch 2.14.1 for bench/gate.py and bench/blind_search.py.

Each is a file, the start of a definition in it, and a text after that with its replacement.
"""

Change = tuple[str, str, str, str]

LOWERINGS, SCHEDULER = "_inductor/lowering.py", "_inductor/scheduler.py"
DECOMPOSITIONS, REFERENCES = "_decomp/decompositions.py", "_refs/__init__.py"
JOINT, POST_GRAD = "_inductor/fx_passes/joint_graph.py", "_inductor/fx_passes/post_grad.py"
INDUCTOR_DECOMPOSITIONS = "_inductor/decomposition.py"
REINPLACE = "_inductor/fx_passes/reinplace.py"

# fmt: off
# The search was written with these in view.
TUNING: dict[str, Change] = {
    "slope": (DECOMPOSITIONS, "def leaky_relu_backward(",
        "* negative_slope", "* abs(negative_slope)"),
    "flip": (LOWERINGS, "def rev(", "for dim in dims:", "for dim in dims[:2]:"),
    "variance": (LOWERINGS, "def var_mean_sum_(", "denom - correction", "denom - int(correction)"),
    "diagonal": (LOWERINGS, "def diagonal(input", "sympy.Lt(offset, 0)", "sympy.Lt(offset, -1)"),
    "permute": (JOINT, "def pointless_permute_pair(",
        "perm1[perm2[i]] != i", "perm1[i] != perm2[i]"),
    "power": (POST_GRAD, "def pow_noop(", "b == 1", "abs(b) == 1"),
    "sigmoid": ("_inductor/codegen/cpp.py", "def sigmoid(x)",
        "std::exp(-{x})", "std::exp(-std::max<decltype({x})>({x}, -30))"),
    "repeat": (LOWERINGS, "def repeat(", "index[i], 1, old", "index[i], 1 + (repeats[i] > 2), old"),
    "unfold": (LOWERINGS, "def unfold(", "idx[dim] * step", "idx[dim] * Min(step, size)"),
    "select_scatter": (LOWERINGS, "def select_scatter(",
        "index + x.get_size()[dim]", "x.get_size()[dim] - 1"),
    "slice_scatter": (LOWERINGS, "def slice_scatter(", "dim] - start, 1, step", "dim], 1, step"),
    "pad": (LOWERINGS, "def constant_pad_nd(", "if high != 0:", "if high > 1 or not low:"),
    "avg_pool": (LOWERINGS, "def _avg_poolnd(",
        "Min(hend, h[i])", "Min(hend, h[i] + padding[i] // 2)"),
    "root": (LOWERINGS, "def pow(a, b)", "and b == 0.5", "and b in (0.5, -0.5)"),
    "softplus": (DECOMPOSITIONS, "def softplus_backward(", "(x * beta) > thr", "x > thr"),
    "hardtanh": (DECOMPOSITIONS, "def hardtanh_backward(", "self >= max_val", "self > max_val"),
    "huber": (DECOMPOSITIONS, "def huber_loss_backward(", "-norm * grad_output * delta",
        "-norm * grad_output"),
    "embedding": (DECOMPOSITIONS, "def embedding_dense_backward(",
        "torch.ones_like(indices)", "indices.clamp(1, 2)"),
    "nan_to_num": (REFERENCES, "def nan_to_num(", "torch.finfo(a.dtype).min", "-posinf"),
    "clamp": (INDUCTOR_DECOMPOSITIONS, "def clamp(", "x.clamp_max(max)",
        "x.clamp_max(max) if min is None else x.clamp_max(max).clamp_min(min)"),
    "view_pair": (JOINT, "def pointless_view_pair(", "definitely_equal(arg_size, size2)",
        "sorted(map(str, arg_size)) == sorted(map(str, size2))"),
    "softmax": (JOINT, "def div_softmax_pattern(", "/ (sign * other)", "/ other"),
    "split_cat": (POST_GRAD, "def is_valid_splitwithsizes_cat(",
        "if cat_items_args_order !=", "if sorted(cat_items_args_order) !="),
    "reuse": (SCHEDULER, "def decide_inplace_update(",
        "len(remaining_uses) == 1", "len(remaining_uses) >= 1"),
    "adaptive_pool": (LOWERINGS, "def _adaptive_avg_pool2d(", "(w_in + w_out - 1)", "w_in"),
    "pool_indices": (LOWERINGS, "def _low_memory_max_pool_offsets_to_indices(",
        " * dilation[i]", ""),
    "truncate": (LOWERINGS, "def div_mode(", "truncdiv(a, b)", "floordiv(a, b)"),
    "arange": (LOWERINGS, "def iota(", "index[0] + start", "(index[0] + start)"),
    "pool_gradient": (LOWERINGS, "def avg_pool2d_backward(",
        "stride_w), pad_w", "stride_w), pad_h"),
    "accumulate": (LOWERINGS, "def index_put_as_masked_fill(",
        "if accumulate:", "if accumulate and value.get_size():"),
    "split_index": (LOWERINGS, "def index_output_size_and_inner_fn(",
        "0 if non_consecutive_tensors else ", ""),
    "celu": (DECOMPOSITIONS, "def elu_backward(", "self_or_result * negiptcoef", "self_or_result"),
    "ignore_index": (DECOMPOSITIONS, "def _nll_loss_backward(",
        "!= ignore_index, grad_output", ">= 0, grad_output"),
    "interpolate": (DECOMPOSITIONS, "def _compute_scale(", "scale > 0", "scale > 1"),
    "logsumexp": (REFERENCES, "def logsumexp(", "maxes.abs()", "maxes"),
    "roll": (REFERENCES, "def roll(", "shifts[1:]", "shifts[:-1]"),
    "addmm": (INDUCTOR_DECOMPOSITIONS, "def addmm(",
        "True)\n            return alpha * out + beta * self",
        "True)\n            return alpha * (out + beta * self)"),
    "add_zero": (JOINT, "def remove_no_ops(", '"alpha", 1) != 1', '"alpha", 1) == 0'),
    "convert": (JOINT, "def pointless_convert(", " and dtype1 in allowed", ""),
    "shift": (POST_GRAD, "def constant_pad_nd(",
        "all(p == 0 for p in padding)", "not sum(padding)"),
    "live_view": (REINPLACE, "def can_inplace(",
        "shared_view_nodes, copy_node=None", "[mutated_arg], copy_node=None"),
    "weak_dep": (SCHEDULER, "def fusable_weak_dep(", "if not all(", "if not any("),
    "loop_order": (SCHEDULER, "def fusable_read_and_write(",
        "read.normalize()", 'read.normalize_with_stride_order("c")'),
    "last_reader": (SCHEDULER, "def compute_dependencies(",
        "[alt_name].items:", "[alt_name].items[-2:]:"),
}

# A model that had not seen the search wrote these and the harmless ones, and ran a program that
# shows each fault. Once the search is changed for one of them, it belongs in TUNING.
FAULTS: dict[str, Change] = {
    "dilation": (LOWERINGS, "def _max_pool_with_offsets(", "* dilation[i]", "* dilation[0]"),
    "flat_index": (LOWERINGS, "def _make_reduction_inner(",
        "reduced_sizes[i]", "reduced_sizes[i - 1]"),
    "max_fill": (LOWERINGS, "def adaptive_max_pool2d(", '(x, float("-inf"))', "(x)"),
    "fmod": (LOWERINGS, "def fmod(", "ops.mod(", "ops.remainder("),
    "view_offset": (LOWERINGS, "def as_strided(", "x.get_layout().offset", "0"),
    "last_window": (LOWERINGS, "def pooling_size(", "- x - padding[i]", "- x"),
    "pool3d_pad": (LOWERINGS, "def avg_pool3d_backward(", "any(padding)", "all(padding)"),
    "smooth_l1": (DECOMPOSITIONS, "def smooth_l1_loss_backward(", "x / beta", "x"),
    "reflect": (DECOMPOSITIONS, "def _reflection_pad_backward(",
        "- padding_right[i]", "- padding_left[i]"),
    "nll_weight": (DECOMPOSITIONS, "def _nll_loss_forward(", "!= ignore_index, wsum", ">= 0, wsum"),
    "odd_norm": ("_refs/linalg/__init__.py", "def vector_norm(", "is_ord_even and", "ord > 1 and"),
    "index_mean": (INDUCTOR_DECOMPOSITIONS, "def index_reduce(",
        "torch.zeros_like(self)", "torch.ones_like(self)"),
    "cat_same": (INDUCTOR_DECOMPOSITIONS, "def cat(",
        "dim + len(inp.shape) if", "len(inp.shape) - 1 if"),
    "cat_slice": (POST_GRAD, "def cat_slice_cat(", "size >= 0 and ", ""),
    "scale_dim": (JOINT, "def _other_is_broadcasted_in_dim(",
        "[1] * (inp_ndim - len(other_shape)) + list(other_shape)",
        "list(other_shape) + [1] * (inp_ndim - len(other_shape))"),
    "cumsum": (POST_GRAD, "def pointless_cumsum_replacement(",
        "if integral_out:", "if not bool_out:"),
    "cat_split": (POST_GRAD, "def is_valid_cat_splitwithsizes(",
        "zip(cat_inputs,", "zip(cat_inputs[:1],"),
    "any_read": (SCHEDULER, "def can_fuse_vertical(", "remove(rd)", "clear()"),
    "prune": (SCHEDULER, "def _prune_redundant_deps(", "> 0 and", "> 0 or"),
    "lifetime": (SCHEDULER, "def used_or_aliased_buffer_names(", "alias not in", "alias in"),
}

HARMLESS: dict[str, Change] = {
    "mean": (LOWERINGS, "def mean(", "size[i] for i in axis", "size[i] for i in sorted(axis)"),
    "triu": (REFERENCES, "def triu(", ">= diagonal", "> diagonal - 1"),
    "mse": (DECOMPOSITIONS, "def mse_loss_backward(",
        "norm * (input - target)", "(input - target) * norm"),
    "low_rank": (POST_GRAD, "def same_meta(",
        "and val1.layout ==", "and val1.ndim < 4 and val1.layout =="),
    "or_order": (SCHEDULER, "def can_buffer_be_removed_through_fusion(",
        "user.is_weak or user.get_name() in fused_node_names",
        "user.get_name() in fused_node_names or user.is_weak"),
}
# fmt: on
