"""Functions for the JAX spellings in ir/ops/. See shared.py."""

import jax
import jax.numpy as jnp
from jax import lax

from .shared import Tensor, _affine, _pad_margins, _per_channel, _pool_margins, _trim


def _quotient(x: Tensor, y: Tensor | int) -> Tensor:
    return lax.div(*jnp.broadcast_arrays(x, jnp.asarray(y, x.dtype)))


def _top_k(x: Tensor, k: int, dim: int) -> tuple[Tensor, Tensor]:
    """lax.top_k takes a NaN with its sign bit set for the least value."""
    values, indices = lax.top_k(jnp.moveaxis(jnp.where(x != x, jnp.abs(x), x), dim, -1), k)
    return jnp.moveaxis(values, -1, dim), jnp.moveaxis(indices, -1, dim).astype(jnp.int64)


def _standardize(x: Tensor, dims: tuple[int, ...], eps: float) -> Tensor:
    gap = x - jnp.mean(x, dims, keepdims=True)
    return gap * lax.rsqrt(jnp.mean(jnp.square(gap), dims, keepdims=True) + eps)


def _rms_norm(x: Tensor, rank: int, weight: Tensor | None, eps: float | None) -> Tensor:
    eps = float(jnp.finfo(x.dtype).eps) if eps is None else eps
    power = jnp.mean(jnp.square(x), tuple(range(-rank, 0)), keepdims=True)
    return _affine(x * lax.rsqrt(power + eps), weight, None)


def _batch_norm(
    x: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if mean is None:
        y = _standardize(x, (0, *range(2, x.ndim)), eps)
    else:
        y = (x - _per_channel(mean, x)) * lax.rsqrt(_per_channel(variance, x) + eps)
    return _affine(y, _per_channel(weight, x), _per_channel(bias, x))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> Tensor:
    """A row with no key to attend to gives zeros."""
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    mask = jnp.tri(*scores.shape[-2:], dtype=bool) if causal else mask
    if mask is not None:
        scores += jnp.where(mask, 0, -jnp.inf) if mask.dtype == bool else mask
    blind = jnp.all(scores == -jnp.inf, -1, keepdims=True)
    return jnp.where(blind, 0, jax.nn.softmax(scores)) @ value


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
) -> Tensor:
    if x.ndim < weight.ndim:
        return _conv(x[None], weight, bias, stride, padding, dilation, groups)[0]
    margins = [(p, p) for p in padding]
    y = lax.conv_general_dilated(x, weight, stride, margins, None, dilation, None, groups)
    return _affine(y, None, _per_channel(bias, y))


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    shape: tuple[int, ...],
) -> Tensor:
    rank, kernel = len(stride), weight.shape[2:]
    x = x if x.ndim == weight.ndim else x[None]
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    filters = jnp.flip(filters.reshape(-1, x.shape[1] // groups, *kernel), range(2, 2 + rank))
    axes = zip(x.shape[2:], kernel, stride, padding, dilation, shape[-rank:], strict=True)
    margins = [(d * (k - 1) - p, places + p - (n - 1) * s - 1) for n, k, s, p, d, places in axes]
    y = lax.conv_general_dilated(x, filters, (1,) * rank, margins, stride, dilation, None, groups)
    return _affine(y, None, _per_channel(bias, y)).reshape(shape)


def _max_pool(
    x: Tensor,
    kernel: tuple[int, ...],
    stride: tuple[int, ...] | None,
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    shape: tuple[int, ...],
) -> Tensor:
    stride, ones = stride or kernel, (1,) * (x.ndim - len(kernel))
    reach = tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True))
    margins = [(0, 0)] * len(ones) + _pool_margins(x.shape, reach, stride, padding, shape)
    return lax.reduce_window(
        x, -jnp.inf, lax.max, ones + kernel, ones + stride, margins, None, ones + dilation
    )


def _avg_pool(
    x: Tensor,
    kernel: tuple[int, ...],
    stride: tuple[int, ...] | None,
    padding: tuple[int, ...],
    count_padding: bool,
    shape: tuple[int, ...],
) -> Tensor:
    def sums(y: Tensor, skipped: tuple[int, ...]) -> Tensor:
        step, ones = stride or kernel, (1,) * (y.ndim - len(kernel))
        margins = [(0, 0)] * len(ones) + _pool_margins(y.shape, kernel, step, skipped, shape)
        return lax.reduce_window(y, 0.0, lax.add, ones + kernel, ones + step, margins)

    sizes = x.shape[-len(kernel) :]
    if not count_padding:
        return sums(x, padding) / sums(jnp.ones(sizes, x.dtype), padding)
    counted = jnp.ones([n + 2 * p for n, p in zip(sizes, padding, strict=True)], x.dtype)
    return sums(x, padding) / sums(counted, (0,) * len(kernel))


def _pad(x: Tensor, pad: tuple[int, ...], mode: str, value: float | None) -> Tensor:
    margins = _pad_margins(x.ndim, pad)
    if mode == "constant":
        fill = jnp.array(0 if value is None else value, x.dtype)
        return lax.pad(x, fill, [(low, high, 0) for low, high in margins])
    widths = [(max(low, 0), max(high, 0)) for low, high in margins]
    if mode == "circular":
        return jnp.pad(_trim(x, margins), widths, "wrap")
    return _trim(jnp.pad(x, widths, "edge" if mode == "replicate" else mode), margins)


def _positions(index: Tensor, dim: int) -> tuple[Tensor, ...]:
    grids = jnp.indices(index.shape, sparse=True)
    return (*grids[:dim], index, *grids[dim + 1 :])
