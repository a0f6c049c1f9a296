"""Functions for the spellings in exec/frameworks/onnxruntime/spellings.c.

This file is never imported. A printed graph gets a copy of the functions that it uses.
"""

from typing import Any

import numpy as np

from .builder import op

Tensor = Any
Sizes = tuple[int, ...]


def _full(shape: Sizes, value: float, dtype: Any) -> Tensor:
    return op.Expand(op.constant(value, dtype), shape)


def _clamp(x: Tensor, low: Any, high: Any) -> Tensor:
    if not hasattr(low, "dtype") and not hasattr(high, "dtype"):
        ends = (-np.inf, np.inf) if x.dtype.kind == "f" else (None, None)  # else the finite ends
        return op.Clip(x, ends[0] if low is None else low, ends[1] if high is None else high)
    x = x if low is None else op.Max(x, low)
    return x if high is None else op.Min(x, high)


def _per_channel(values: Tensor, shape: Sizes) -> Tensor:
    return op.Reshape(values, (-1,) + (1,) * (len(shape) - 2) if len(shape) > 1 else ())


def _prelu(x: Tensor, shape: Sizes, weight: Tensor) -> Tensor:
    return op.PRelu(x, _per_channel(weight, shape))


def _tanh_gelu(x: Tensor) -> Tensor:
    return x * 0.5 * (op.Tanh((x + op.Pow(x, 3) * 0.044715) * 0.7978845608028654) + 1)


def _glu(x: Tensor, dim: int) -> Tensor:
    value, gate = op.Split(x, axis=dim, num_outputs=2, outputs=2)
    return value * op.Sigmoid(gate)


def _reduce(fold: Any, x: Tensor, dims: Sizes | int | None, keepdim: bool) -> Tensor:
    return fold(x, (dims,) if isinstance(dims, int) else dims, keepdims=keepdim)


def _position(find: Any, x: Tensor, dim: int | None, shape: Sizes) -> Tensor:
    return op.Reshape(find(op.Reshape(x, (-1,))) if dim is None else find(x, axis=dim), shape)


def _variance(x: Tensor, shape: Sizes, dims: Any, keepdim: bool, correction: float) -> Tensor:
    gap = x - _reduce(op.ReduceMean, x, dims, True)
    count = np.prod(shape if dims is None else np.take(shape, dims))
    return _reduce(op.ReduceSumSquare, gap, dims, keepdim) / max(count - correction, 0)


def _filled(x: Tensor | None, shape: Sizes, value: float, dtype: Any) -> Tensor:
    return op.constant(np.full(shape, value), dtype) if x is None else x


def _layer_norm(x: Tensor, shape: Sizes, weight: Any, bias: Any, eps: float) -> Tensor:
    weight = _filled(weight, shape, 1, x.dtype)
    biases = [bias] if bias else []
    return op.LayerNormalization(x, weight, *biases, axis=-len(shape), epsilon=float(eps))


def _rms_norm(x: Tensor, rank: int, weight: Any, eps: float) -> Tensor:
    y = x / op.Sqrt(op.ReduceMean(op.Pow(x, 2), tuple(range(-rank, 0))) + eps)
    return y * weight if weight else y


def _group_norm(x: Tensor, shape: Sizes, count: int, weight: Any, bias: Any, eps: float) -> Tensor:
    ones, zeros = (op.constant([value] * count, x.dtype) for value in (1, 0))
    groups = op.Reshape(x, (0, count, -1))
    y = op.Reshape(op.InstanceNormalization(groups, ones, zeros, epsilon=float(eps)), shape)
    y = y * _per_channel(weight, shape) if weight else y
    return y + _per_channel(bias, shape) if bias else y


def _batch_norm(
    x: Tensor, size: int, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float
) -> Tensor:
    weight, bias = _filled(weight, (size,), 1, x.dtype), _filled(bias, (size,), 0, x.dtype)
    return op.BatchNormalization(x, weight, bias, mean, variance, epsilon=float(eps))


def _linear(x: Tensor, shape: Sizes, weight: Tensor, bias: Any) -> Tensor:
    if len(shape) == 2:
        return op.Gemm(x, weight, *[bias] * bool(bias), transB=1)
    y = x @ op.Transpose(weight)
    return y + bias if bias else y


def _permute(x: Tensor, dims: Sizes) -> Tensor:
    return op.Transpose(x, perm=[dim % len(dims) for dim in dims] or None)


def _swap(x: Tensor, rank: int, first: int, second: int) -> Tensor:
    partners = {first: second, second: first}
    return op.Transpose(x, perm=[partners.get(dim, dim) for dim in range(rank)])


def _batched(function: Any, x: Tensor, shape: Sizes, rank: int) -> Tensor:
    if len(shape) == rank + 2:
        return function(x)
    return op.Squeeze(function(op.Unsqueeze(x, (0,))), (0,))


def _conv(x: Tensor, shape: Sizes, weight: Tensor, bias: Any, *sizes: Any) -> Tensor:
    stride, padding, dilation, groups, *more = sizes
    window = {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}
    window |= {"output_padding": more[0]} if more else {}
    kind, weights = op.ConvTranspose if more else op.Conv, [weight, bias] if bias else [weight]
    return _batched(lambda y: kind(y, *weights, **window), x, shape, len(stride))


def _pool(kind: Any, x: Tensor, shape: Sizes, kernel: Sizes, *sizes: Any, **more: Any) -> Tensor:
    stride, padding = sizes
    more |= {"kernel_shape": kernel, "strides": stride or kernel, "pads": padding * 2}
    return _batched(lambda y: kind(y, **more), x, shape, len(kernel))


def _double(x: Tensor, rank: int) -> Tensor:
    scales = op.constant([1, 1] + [2] * (rank - 2), np.float32)
    return op.Resize(
        x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _slice(x: Tensor, dim: int, start: int | None, end: int | None, step: int = 1) -> Tensor:
    return op.Slice(x, (start or 0,), (2**63 - 1 if end is None else end,), (dim,), (step,))


def _split(x: Tensor, sizes: Sizes, dim: int) -> Tensor:
    return op.Split(x, sizes, axis=dim, outputs=len(sizes))


def _tile(x: Tensor, shape: Sizes, repeats: Sizes) -> Tensor:
    if len(repeats) > len(shape):
        x = op.Unsqueeze(x, tuple(range(len(repeats) - len(shape))))
    return op.Tile(x, (1,) * (len(shape) - len(repeats)) + repeats)


def _stack(tensors: list[Tensor], dim: int) -> Tensor:
    return op.Concat(*(op.Unsqueeze(x, (dim,)) for x in tensors), axis=dim)


def _pad(x: Tensor, rank: int, pad: Sizes, mode: str, value: float | None) -> Tensor:
    """ONNX does not say whether negative sizes crop before the others pad, so they go apart."""
    pads = tuple(np.pad(pad, (0, 2 * rank - len(pad))).reshape(-1, 2)[::-1].T.flat)
    if mode == "constant":
        return op.Pad(x, pads, *[value] * (value is not None))
    crop, grow = (tuple(limit(each, 0) for each in pads) for limit in (min, max))
    x = op.Pad(x, crop) if any(crop) and mode == "circular" else x
    x = op.Pad(x, grow, mode={"replicate": "edge", "circular": "wrap"}.get(mode, mode))
    return op.Pad(x, crop) if any(crop) and mode != "circular" else x


def _pixel_shuffle(x: Tensor, shape: Sizes, factor: int, result: Sizes) -> Tensor:
    images = op.Reshape(x, (-1, *shape[-3:]))
    return op.Reshape(op.DepthToSpace(images, blocksize=factor, mode="CRD"), result)


def _pixel_unshuffle(x: Tensor, factor: int, result: Sizes) -> Tensor:
    tiles = op.Reshape(x, (-1, result[-2], factor, result[-1], factor))
    return op.Reshape(op.Transpose(tiles, perm=(0, 2, 4, 1, 3)), result)


def _channel_shuffle(x: Tensor, shape: Sizes, groups: int) -> Tensor:
    parts = op.Reshape(x, (shape[0], groups, shape[1] // groups, -1))
    return op.Reshape(op.Transpose(parts, perm=(0, 2, 1, 3)), shape)
