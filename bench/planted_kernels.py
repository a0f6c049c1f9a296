"""Kernels with explicit backward passes, for bench/detection.py.

Each family is one function, which takes the name of one departure from the plain algorithm. Those
in `variants` are other legal algorithms. Those in `faults` are mistakes of the kinds that released
kernels have had: a lost tail, a padded lane, a narrow accumulator, a missing term, a wrong mask.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK, EPS = 32, 1e-5
# A kernel gives its result in f32, and the function for its backward pass.
Backward = Callable[[Tensor], tuple[Tensor | None, ...]]
Kernel = Callable[..., tuple[Tensor, Backward]]


class Fused(torch.autograd.Function):  # type: ignore[misc]
    """Loads into f32, and rounds once as it stores."""

    @staticmethod
    def forward(context: Any, kernel: Kernel, *args: Tensor) -> Tensor:
        result, context.backward_pass = kernel(
            *(x.float() if x.is_floating_point() else x for x in args)
        )
        context.dtype = args[0].dtype
        return result.to(context.dtype)

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(
            x if x is None else x.to(context.dtype) for x in context.backward_pass(g.float())
        )


def bf16(x: Tensor) -> Tensor:
    return x.bfloat16().float()


def tf32(x: Tensor) -> Tensor:
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def row_sum(x: Tensor, how: str) -> Tensor:
    if how == "lost tail":
        x = x[..., :-1]
    if how not in ("blocks", "bf16 accumulator"):
        return x.sum(-1, keepdim=True)
    total = x.new_zeros(*x.shape[:-1], 1)
    for block in x.split(8 if how == "bf16 accumulator" else BLOCK, -1):
        total = total + block.sum(-1, keepdim=True)
        total = bf16(total) if how == "bf16 accumulator" else total
    return total


def backward(how: str) -> str:
    return how.removeprefix("backward: ") if how.startswith("backward: ") else ""


def padding(x: Tensor) -> int:
    return int(2 ** math.ceil(math.log2(x.shape[-1])) - x.shape[-1])


def norm(
    how: str, centres: bool, x: Tensor, w: Tensor, b: Tensor | None = None
) -> tuple[Tensor, Backward]:
    n = x.shape[-1]
    mean = row_sum(x, how) / n if centres else x.new_zeros(())
    d = x - mean
    squares = row_sum(d * d, how) + (padding(x) * mean**2 if how == "padded lanes" else 0)
    variance = squares / {"unbiased variance": n - 1, "padded width": n + padding(x)}.get(how, n)
    if how == "mean of squares":
        variance = (x * x).mean(-1, keepdim=True) - mean * mean
    if how == "Welford":
        variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    r = torch.rsqrt(variance + (1e-6 if how == "wrong epsilon" else EPS))
    if how in ("division", "epsilon outside the root"):
        r = 1 / ((variance + EPS).sqrt() if how == "division" else variance.sqrt() + EPS)
    unit = (x - mean) * r
    y = unit * w * (1.01 if how == "1% off" else 1) + (0 if b is None else b)

    def back(g: Tensor) -> tuple[Tensor | None, ...]:
        fault, gw = backward(how), g * w
        moment = row_sum(gw * unit, fault) / n * (fault != "missing term")
        dx = r * (gw - unit * moment - (row_sum(gw, fault) / n if centres else 0))
        if how == "closed form":
            dx = (
                r * gw
                - r**3 * d * (gw * d).mean(-1, keepdim=True)
                - centres * r * gw.mean(-1, keepdim=True)
            )
        rows = slice(-1 if fault == "last row left out" else None)
        dw, db = (g * unit)[rows].sum(0), g[rows].sum(0)
        return (dx * (1.01 if fault == "1% off" else 1), dw, db)[: 2 if b is None else 3]

    return y, back


def probabilities(how: str, x: Tensor) -> tuple[Tensor, Tensor]:
    """Also gives the logarithm of each row's total."""
    top = x.amax(-1, keepdim=True)
    top = {"no maximum": top * 0, "padded lanes": top.clamp(min=0)}.get(how, top)
    e = torch.exp2((x - top) * math.log2(math.e)) if how == "powers of two" else torch.exp(x - top)
    total = row_sum(e, how) + (padding(x) * torch.exp(-top) if how == "padded lanes" else 0)
    if how in ("online", "online without rescaling"):
        running, total = top * 0 - math.inf, top * 0
        for block in x.split(BLOCK, -1):
            new = torch.maximum(running, block.amax(-1, keepdim=True))
            total = total * (torch.exp(running - new) if how == "online" else 1)
            running, total = new, total + torch.exp(block - new).sum(-1, keepdim=True)
    return e * (1 / total) if how == "reciprocal" else e / total, top + total.log()


def softmax(how: str, x: Tensor) -> tuple[Tensor, Backward]:
    p, _ = probabilities(how, x)

    def back(g: Tensor) -> tuple[Tensor | None, ...]:
        fault = backward(how)
        dx = p * (g - row_sum(g * p, fault) * (fault != "missing term"))
        return (dx * (1.01 if fault == "1% off" else 1),)

    return p, back


def cross_entropy(how: str, x: Tensor, labels: Tensor) -> tuple[Tensor, Backward]:
    p, logarithm = probabilities(how, x)
    counts, hits = (labels != -100).float(), labels.clamp(min=0)[:, None]
    losses = (logarithm - x.gather(1, hits))[:, 0] * (
        1 if how == "ignored labels count" else counts
    )

    def back(g: Tensor) -> tuple[Tensor | None, ...]:
        fault = backward(how)
        g = g[:1] if fault == "one upstream gradient for all rows" else g
        scale = g * (1 if fault == "ignored labels count" else counts)
        return (p - torch.zeros_like(p).scatter(1, hits, 1)) * scale[:, None], None

    return losses, back


def swiglu(how: str, a: Tensor, b: Tensor) -> tuple[Tensor, Backward]:
    s = torch.sigmoid(a.clamp(-10, 10) if how == "clamped gate" else a)
    s = 1 / (1 + torch.exp(-a)) if how == "division" else s
    y = a * (s * b) if how == "regrouped" else a * s * b
    if how == "lost tail":
        y[..., -1] = 0

    def back(g: Tensor) -> tuple[Tensor | None, ...]:
        fault = backward(how)
        slope = s + a * s * (1 - s) * (fault != "missing term")
        return g * b * slope * (1.01 if fault == "1% off" else 1), g * a * s

    return y, back


def rotated(x: Tensor, interleaved: bool = False) -> Tensor:
    if interleaved:
        return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def rope(how: str, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Backward]:
    if how == "first batch's tables":
        cos, sin = cos[:1], sin[:1]
    if how == "half the tables":
        cos, sin = (torch.cat([each.chunk(2, -1)[0]] * 2, -1) for each in (cos, sin))
    if how == "16-bit tables":
        cos, sin = bf16(cos), bf16(sin)
    turned = rotated(x, how == "interleaved")
    y = torch.addcmul(x * cos, turned, sin) if how == "multiply-add" else x * cos + turned * sin
    sign = 1 if backward(how) == "wrong sign" else -1
    return y, lambda g: (g * cos + sign * rotated(g * sin), None, None)


def product(a: Tensor, b: Tensor, how: str) -> Tensor:
    if how == "TF32":
        a, b = tf32(a), tf32(b)
    if how == "lost tail":
        a, b = a[..., :-1], b[..., :-1, :]
    if how == "float64":
        return (a.double() @ b.double()).float()
    if how not in ("split K", "bf16 accumulator", "last block twice"):
        return a @ b
    parts = [x @ y for x, y in zip(a.split(BLOCK, -1), b.split(BLOCK, -2), strict=True)]
    parts += parts[-1:] * (how == "last block twice")
    return functools.reduce(lambda x, y: bf16(x + y) if how == "bf16 accumulator" else x + y, parts)


def matmul(how: str, a: Tensor, b: Tensor) -> tuple[Tensor, Backward]:
    fault = backward(how)
    return product(a, b, how), lambda g: (product(g, b.mT, fault), product(a.mT, g, fault))


def attention(how: str, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> tuple[Tensor, Backward]:
    scale = (q.shape[-1] + (how == "scale of a padded head")) ** -0.5
    scores = (
        product(q * scale, k.mT, "")
        if how == "scaled queries"
        else product(q, k.mT, how * (how == "TF32")) * scale
    )
    seen = {
        "one key ahead": mask.roll(1, -1) | mask,
        "own key hidden": mask & mask.roll(-1, -1),
    }.get(how, mask)
    p, _ = probabilities(how * (how != "lost tail"), scores.masked_fill(~seen, -math.inf))
    y = product(p, v, how * (how in ("lost tail", "split K")))

    def back(g: Tensor) -> tuple[Tensor | None, ...]:
        fault, dp = backward(how), g @ v.mT
        weights = scores.softmax(-1) if fault == "no mask" else p
        mean = (g * y if how == "online" else dp * weights).sum(-1, keepdim=True)
        ds = weights * (dp - mean * (fault != "missing term"))
        return (
            ds @ k * scale,
            ds.mT @ q * (1 if fault == "no scale" else scale),
            weights.mT @ g,
            None,
        )

    return y, back


def normal(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.randn(shape).to(dtype).requires_grad_()


def rope_inputs(dtype: torch.dtype, n: int) -> list[Tensor]:
    positions = torch.arange(4.0) + torch.tensor([[0], [7]])
    angles = positions[..., None] * 10000 ** -(torch.arange(0, n, 2) / n)
    angles = torch.cat([angles, angles], -1)
    return [normal(dtype, 2, 4, n), angles.cos().to(dtype), angles.sin().to(dtype)]


def attention_inputs(dtype: torch.dtype, n: int) -> list[Tensor]:
    """The last eight queries of a causal sequence."""
    keys = [normal(dtype, 1, 2, n, 16) for _ in "kv"]
    return [normal(dtype, 1, 2, 8, 16), *keys, torch.ones(8, n, dtype=torch.bool).tril(n - 8)]


def labels(n: int) -> Tensor:
    return torch.randint(n, (8,)).index_fill(0, torch.tensor([2]), -100)


@dataclass(frozen=True)
class Family:
    reference: Callable[..., Tensor]
    kernel: Kernel  # takes the departure first
    inputs: Callable[[torch.dtype, int], list[Tensor]]
    variants: str
    faults: str

    def candidate(self, how: str) -> Callable[..., Tensor]:
        return lambda *args: Fused.apply(functools.partial(self.kernel, how), *args)


# Where the inputs have 16 bits, these change nothing.
ONLY_IN_F32 = ("TF32", "16-bit tables", "backward: TF32")
SUMS = "lost tail, bf16 accumulator"
GRADIENTS = "backward: missing term, backward: 1% off"
FAMILIES = {
    "RMSNorm": Family(
        lambda x, w: F.rms_norm(x, w.shape, w, EPS),
        lambda how, *args: norm(how, False, *args),
        lambda dtype, n: [normal(dtype, 8, n), normal(dtype, n)],
        "plain, blocks, division, closed form",
        f"{SUMS}, padded width, wrong epsilon, epsilon outside the root, 1% off, {GRADIENTS}, "
        "backward: last row left out",
    ),
    "LayerNorm": Family(
        lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS),
        lambda how, *args: norm(how, True, *args),
        lambda dtype, n: [normal(dtype, 8, n), normal(dtype, n), normal(dtype, n)],
        "plain, blocks, Welford, closed form",
        f"{SUMS}, padded lanes, unbiased variance, mean of squares, wrong epsilon, "
        f"{GRADIENTS}, backward: lost tail",
    ),
    "softmax": Family(
        lambda x: x.softmax(-1),
        softmax,
        lambda dtype, n: [normal(dtype, 8, n)],
        "plain, online, powers of two, reciprocal",
        f"{SUMS}, no maximum, padded lanes, online without rescaling, {GRADIENTS}, backward: "
        "lost tail",
    ),
    "SwiGLU": Family(
        lambda a, b: F.silu(a) * b,
        swiglu,
        lambda dtype, n: [normal(dtype, 8, n), normal(dtype, 8, n)],
        "plain, division, regrouped",
        f"lost tail, clamped gate, {GRADIENTS}",
    ),
    "RoPE": Family(
        lambda x, cos, sin: x * cos + rotated(x) * sin,
        rope,
        rope_inputs,
        "plain, half the tables, multiply-add",
        "interleaved, first batch's tables, 16-bit tables, backward: wrong sign",
    ),
    "cross-entropy": Family(
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        cross_entropy,
        lambda dtype, n: [normal(dtype, 8, n), labels(n)],
        "plain, online, powers of two",
        "lost tail, no maximum, padded lanes, ignored labels count, backward: ignored labels "
        "count, backward: one upstream gradient for all rows",
    ),
    "attention": Family(
        F.scaled_dot_product_attention,
        attention,
        attention_inputs,
        "plain, online, scaled queries, split K",
        "one key ahead, own key hidden, lost tail, scale of a padded head, online without "
        "rescaling, no maximum, TF32, backward: no mask, backward: no scale, backward: "
        "missing term",
    ),
    "matmul": Family(
        torch.matmul,
        matmul,
        lambda dtype, n: [normal(dtype, 16, n), normal(dtype, n, 48)],
        "plain, split K, float64",
        f"{SUMS}, TF32, last block twice, backward: TF32, backward: lost tail",
    ),
}
