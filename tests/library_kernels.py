"""Kernels of released libraries, each with a reference and one ordinary example.

    python tests/library_kernels.py CASE VARIATIONS [tf32]

fuzzes one on the emulator, and prints the result as JSON. The library must be on PYTHONPATH.
"""

import contextlib
import importlib
import importlib.util
import json
import sys
import time
import types

import torch
import torch.nn.functional as F
import triton
import unfuse

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def variable(*shape):
    return torch.randn(shape).requires_grad_()


def liger(module, name):
    return getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name).apply


def skip_init(*packages):
    """These import all of their modules, and with them transformers."""
    for name in packages:
        sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))


def rms(x, eps=1e-6):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def cos_and_sin(*shape):
    angles = 6 * torch.rand(shape)
    angles = torch.cat([angles, angles], -1)
    return angles.cos(), angles.sin()


@case
def kl_div():
    kernel = liger("kl_div", "LigerKLDivLossFunction")
    x = torch.randn(4, 128).log_softmax(-1).requires_grad_()
    return (
        lambda x, target: F.kl_div(x, target, reduction="batchmean"),
        lambda x, target: kernel(x.clone(), target, "batchmean", False),
        (x, torch.randn(4, 128).softmax(-1)),
    )


@case
def rope():
    kernel = liger("rope", "LigerRopeFunction")
    return (
        lambda q, k, cos, sin: tuple(rotate(x, cos[:, None], sin[:, None]) for x in (q, k)),
        lambda q, k, cos, sin: kernel(q.clone(), k.clone(), cos, sin),
        (variable(2, 4, 6, 32), variable(2, 4, 6, 32), *cos_and_sin(1, 6, 16)),
    )


@case
def rope_of_one_token():
    reference, candidate, _ = rope()
    return (
        reference,
        candidate,
        (variable(2, 4, 1, 32), variable(2, 4, 1, 32), *cos_and_sin(1, 1, 16)),
    )


@case
def layer_norm():
    kernel = liger("layer_norm", "LigerLayerNormFunction")
    return (
        lambda x, w, b: F.layer_norm(x, w.shape, w, b, 1e-6),
        lambda x, w, b: kernel(x, w, b, 1e-6),
        (variable(8, 128), variable(128), variable(128)),
    )


@case
def cross_entropy_by_row():
    kernel = liger("cross_entropy", "LigerCrossEntropyFunction")
    return (
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        lambda x, labels: kernel(x.clone(), labels, None, -100, 0.0, 0.0, "none")[0],
        (variable(8, 128), torch.randint(128, (8,))),
    )


def pair(reference, module, name, args, *more):
    """For a kernel that takes the reference's arguments, and then constants."""
    kernel = liger(module, name)
    return reference, lambda *given: kernel(*(x.clone() for x in given), *more), args


def labels_of(rows, classes):
    labels = torch.randint(classes, (rows,))
    labels[1] = -100
    return labels


def jsd(student, teacher):
    mean = (0.5 * student.exp() + 0.5 * teacher.exp()).log()
    terms = 0.5 * teacher.exp() * (teacher - mean) + 0.5 * student.exp() * (student - mean)
    return terms.sum() / len(student)


def sparsemax(x):
    ordered = x.sort(-1, descending=True).values
    ranks = torch.arange(1, x.shape[-1] + 1)
    return (x - ((ordered.cumsum(-1) - 1) / ranks).amax(-1, keepdim=True)).relu()


@case
def rms_norm():
    example = variable(8, 128), variable(128)
    return pair(lambda x, w: rms(x) * w, "rms_norm", "LigerRMSNormFunction", example, 1e-6)


@case
def rms_norm_bf16():
    example = [torch.randn(shape).bfloat16().requires_grad_() for shape in ((8, 128), (128,))]

    def reference(x, w):
        return rms(x.float()).to(x.dtype) * w

    return pair(reference, "rms_norm", "LigerRMSNormFunction", example, 1e-6)


@case
def add_rms_norm():
    def reference(x, residual, w):
        return rms(x + residual) * w, x + residual

    example = variable(8, 128), variable(8, 128), variable(128)
    return pair(reference, "fused_add_rms_norm", "LigerFusedAddRMSNormFunction", example, 1e-6)


@case
def modulated_rms_norm():
    def reference(x, w, scale, shift):
        return (1 + scale) * (rms(x) * w) + shift

    example = variable(8, 128), variable(128), variable(8, 128), variable(8, 128)
    return pair(reference, "modulated_rms_norm", "LigerModulatedRMSNormFunction", example, 1e-6)


@case
def poly_norm():
    def reference(x, w, b):
        assert w.shape == (3,)
        return w[0] * rms(x**3) + w[1] * rms(x**2) + w[2] * rms(x) + b

    example = variable(8, 128), variable(3), variable()
    return pair(reference, "poly_norm", "LigerPolyNormFunction", example)


@case
def group_norm():
    kernel = liger("group_norm", "LigerGroupNormFunction")
    return (
        lambda x, w, b: F.group_norm(x, 2, w, b, 1e-6),
        lambda x, w, b: kernel(x, w, b, len(w), 2, 1e-6),
        (variable(3, 8, 32), variable(8), variable(8)),
    )


@case
def dyt():
    example = variable(8, 128), variable(1), variable(128), variable(128)
    return pair(lambda x, a, g, b: g * (a * x).tanh() + b, "dyt", "LigerDyTFunction", example)


@case
def swiglu():
    example = variable(8, 128), variable(8, 128)
    return pair(lambda a, b: F.silu(a) * b, "swiglu", "LigerSiLUMulFunction", example)


@case
def packed_swiglu():
    def reference(y):
        gate, up = y.unflatten(-1, (2, -1)).unbind(-2)
        return F.silu(gate) * up

    return pair(reference, "swiglu", "LigerFusedGateUpSiLUMulFunction", (variable(8, 128),))


@case
def geglu():
    def reference(a, b):
        return F.gelu(a, approximate="tanh") * b

    return pair(reference, "geglu", "LigerGELUMulFunction", (variable(8, 128), variable(8, 128)))


@case
def relu_squared():
    example = (variable(8, 128),)
    return pair(lambda x: x.relu().square(), "relu_squared", "LigerReLUSquaredFunction", example)


@case
def softmax():
    return pair(lambda x: x.softmax(-1), "softmax", "LigerSoftmaxFunction", (variable(8, 128),))


@case
def sparse_softmax():
    return pair(sparsemax, "sparsemax", "LigerSparsemaxFunction", (variable(8, 32),), -1)


@case
def mlp():
    def reference(x, gate, up, down):
        return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)

    example = variable(2, 8, 32), variable(64, 32), variable(64, 32), variable(32, 64)
    return pair(reference, "mlp", "LigerMLPFunction", example)


@case
def embedding():
    example = variable(16, 64), torch.randint(16, (8,))
    return pair(
        lambda w, i: F.embedding(i, w), "experimental.embedding", "LigerEmbeddingFunction", example
    )


@case
def smoothed_cross_entropy():
    kernel = liger("cross_entropy", "LigerCrossEntropyFunction")
    return (
        lambda x, labels: F.cross_entropy(x, labels, label_smoothing=0.1, reduction="sum"),
        lambda x, labels: kernel(x.clone(), labels, None, -100, 0.0, 0.1, "sum")[0],
        (variable(8, 128), labels_of(8, 128)),
    )


@case
def linear_cross_entropy():
    kernel = liger("fused_linear_cross_entropy", "LigerFusedLinearCrossEntropyFunction")
    return (
        lambda x, w, labels: F.cross_entropy(x @ w.T, labels, reduction="sum"),
        lambda x, w, labels: kernel(x, w, labels, None, None, -100, 0.0, 0.0, "sum")[0],
        (variable(8, 16), variable(64, 16), labels_of(8, 64)),
    )


@case
def cross_entropy_and_tvd():
    def reference(student, teacher, labels):
        tvd = 0.5 * (student.softmax(-1) - teacher.softmax(-1)).abs().sum(-1)
        return F.cross_entropy(student, labels, reduction="none"), tvd * (labels != -100)

    example = variable(8, 64), torch.randn(8, 64), labels_of(8, 64)
    return pair(reference, "fused_ce_tvd", "LigerFusedCETVDFunction", example)


@case
def tvd():
    example = torch.randn(8, 64).softmax(-1).requires_grad_(), torch.randn(8, 64).softmax(-1)
    return pair(
        lambda p, q: (p - q).abs().sum() / 2 / len(p), "tvd", "LigerTVDLossFunction", example
    )


@case
def jensen_shannon():
    student, teacher = (torch.randn(8, 64).log_softmax(-1) for _ in range(2))
    return pair(jsd, "jsd", "LigerJSDFunction", (student.requires_grad_(), teacher))


@case
def linear_jensen_shannon():
    def reference(x, w, teacher, its_w):
        return jsd((x @ w.T).log_softmax(-1), (teacher @ its_w.T).log_softmax(-1))

    example = variable(8, 16), variable(64, 16), torch.randn(8, 16), torch.randn(64, 16)
    return pair(reference, "fused_linear_jsd", "LigerFusedLinearJSDFunction", example)


@case
def linear_kl_div():
    def reference(x, w, target):
        return F.kl_div((x @ w.T).log_softmax(-1), target, reduction="batchmean")

    example = variable(8, 16), variable(64, 16), torch.randn(8, 64).softmax(-1)
    return pair(reference, "fused_linear_kl_div", "LigerFusedLinearKLDivFunction", example)


@case
def strided_rope():
    def reference(q, k, cos, sin):
        return tuple(rotate(x, cos[:, None, None], sin[:, None, None]) for x in (q, k))

    example = variable(6, 2, 4, 32), variable(6, 2, 4, 32), *cos_and_sin(6, 16)
    return pair(reference, "rope", "LigerStridedRopeFunction", example)


@case
def multimodal_rope():
    kernel = liger("qwen2vl_mrope", "LigerQwen2VLMRopeFunction")

    def reference(q, k, *tables):
        assert len(tables[0]) == 3
        parts = [table.split([4, 6, 6] * 2, -1) for table in tables]
        cos, sin = (torch.cat([x[i % 3] for i, x in enumerate(each)], -1) for each in parts)
        return tuple(rotate(x, cos[:, None], sin[:, None]) for x in (q, k))

    return (
        reference,
        lambda q, k, cos, sin: kernel(q.clone(), k.clone(), cos, sin, [4, 6, 6]),
        (variable(2, 4, 5, 32), variable(2, 4, 5, 32), *cos_and_sin(3, 2, 5, 16)),
    )


@case
def paired_rope():
    kernel = liger("llama4_rope", "LigerLlama4RopeFunction")

    def reference(q, k, angles):
        cos, sin = angles.cos()[:, None], angles.sin()[:, None]
        halves = [(x[..., ::2], x[..., 1::2]) for x in (q, k)]
        assert angles.shape == (q.shape[1], q.shape[3] / 2)
        return [
            torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2) for a, b in halves
        ]

    return (
        reference,
        lambda q, k, a: kernel(q.clone(), k.clone(), torch.complex(a.cos(), a.sin())),
        (variable(2, 6, 4, 32), variable(2, 6, 4, 32), torch.randn(6, 16)),
    )


@case
def attention_residuals():
    def reference(v, query, w):
        return (((rms(v) * w) * query).sum(-1).softmax(0)[..., None] * v).sum(0)

    example = variable(3, 2, 5, 32), variable(32), variable(32)
    return pair(reference, "attn_res", "LigerAttnResFunction", example, 1e-6)


@case
def neighborhood_attention():
    def reference(q, k, v):
        places = torch.arange(q.shape[2])
        is_near = (places - places[:, None]).abs() <= 3
        return F.scaled_dot_product_attention(q, k, v, attn_mask=is_near)

    example = [variable(1, 2, 16, 32) for _ in range(3)]
    name = "LigerFusedNeighborhoodAttentionFunction"
    return pair(reference, "fused_neighborhood_attention", name, example)


@case
def multi_token_attention():
    def reference(scores, w):
        assert w.shape[-1] == 3
        is_later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        weights = scores.masked_fill(is_later, -1e9).softmax(-1)
        return F.conv2d(weights, w, padding=1).masked_fill(is_later, 0)

    example = variable(1, 2, 16, 16), variable(2, 2, 3, 3)
    name = "LigerMultiTokenAttentionFunction"
    return pair(reference, "multi_token_attention", name, example, None, 1, 1)


@case
def hyper_connections_in():
    example = variable(2, 5, 4, 32), variable(2, 5, 4)
    return pair(lambda x, h: (x * h[..., None]).sum(-2), "mhc", "LigerMHCPreFunction", example)


@case
def hyper_connections_out():
    def reference(x, out, post, residual):
        return residual @ x + post[..., None] * out[..., None, :]

    example = variable(2, 5, 4, 32), variable(2, 5, 32), variable(2, 5, 4), variable(2, 5, 4, 4)
    return pair(reference, "mhc", "LigerMHCPostResFunction", example)


@case
def experts():
    def reference(x, gate_up, down, chosen, shares):
        gate, up = (gate_up[chosen] @ x[:, None, :, None]).chunk(2, -2)
        return ((down[chosen] @ (F.silu(gate) * up))[..., 0] * shares[..., None]).sum(1)

    chosen = torch.rand(8, 4).topk(2).indices.int()
    example = variable(8, 32), variable(4, 128, 32), variable(4, 32, 64), chosen, variable(8, 2)
    return pair(reference, "fused_moe", "LigerFusedMoEFunction", example)


@case
def fla_causal_conv1d():
    skip_init("fla.modules", "fla.modules.conv", "fla.ops")
    kernel = importlib.import_module("fla.modules.conv.causal_conv1d").causal_conv1d

    def reference(x, w, b):
        return F.conv1d(F.pad(x.mT, (w.shape[1] - 1, 0)), w[:, None], b, groups=len(w)).mT

    example = variable(2, 16, 32), variable(32, 4), variable(32)
    return reference, lambda x, w, b: kernel(x, w, b)[0], example


@case
def fla_gated_norm_linear():
    skip_init("fla.modules", "fla.ops")
    package = "fla.modules.norm" if importlib.util.find_spec("fla.modules.norm") else "fla.modules"
    skip_init(package)
    kernel = importlib.import_module(f"{package}.fused_norm_gate").rms_norm_swish_gate_linear
    return (
        lambda x, gate, w, linear: F.linear(rms(x) * w * F.silu(gate), linear),
        lambda x, gate, w, linear: kernel(x, gate, w, None, linear, None),
        (variable(8, 64), variable(8, 64), variable(64), variable(16, 64)),
    )


@case
def unsloth_rms_norm():
    skip_init("unsloth", "unsloth.kernels")
    sys.modules["unsloth.kernels.utils"] = types.SimpleNamespace(
        calculate_settings=lambda width: (triton.next_power_of_2(width), 4),
        torch_gpu_device=contextlib.nullcontext,
    )
    for name in ("", ".models", ".models.llama", ".models.llama.modeling_llama"):
        sys.modules["transformers" + name] = types.SimpleNamespace(LlamaRMSNorm=torch.nn.Module)
    kernel = importlib.import_module("unsloth.kernels.rms_layernorm").Fast_RMS_Layernorm.apply
    example = variable(8, 128), torch.randn(128)
    return lambda x, w: rms(x) * w, lambda x, w: kernel(x, w, 1e-6, False), example


def main(name, count, allows_tf32=False):
    torch.backends.cuda.matmul.allow_tf32 = bool(allows_tf32)
    torch.manual_seed(0)
    with unfuse.emulated_gpu():
        reference, candidate, args = CASES[name]()
    start = time.monotonic()
    result = unfuse.fuzz(
        reference,
        args,
        candidate=candidate,
        gradients=True,
        device="ptx",
        time=600,
        cases=int(count),
    )
    print(f"{name}, {time.monotonic() - start:.0f} s: {result}", file=sys.stderr)
    print(json.dumps(result.to_json()))


if __name__ == "__main__":
    main(*sys.argv[1:])
