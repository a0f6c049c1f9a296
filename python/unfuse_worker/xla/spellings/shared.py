"""Functions for the spellings in ir/ops/ that read the same in JAX and TensorFlow.

Neither this file nor its neighbours is ever imported. A printed graph gets a copy of the functions
that it uses, so each may rely only on other functions here and on the framework's usual imports.
`Tensor` stands for the framework's own type. `xp` is printed as `tf` or `jnp`, and in the second
case without the `reduce_` that follows it. Each framework has its own `_standardize`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Tensor = Any
xp: Any = None
_standardize: Any = None


def _along(x: Tensor, dim: int, index: int | slice) -> Tensor:
    return x[(slice(None),) * dim + (index,)]


def _chunk(x: Tensor, chunks: int, dim: int, pick: int) -> Tensor:
    length = -(-x.shape[dim] // chunks)
    return _along(x, dim, slice(pick * length, (pick + 1) * length))


def _crop(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x[tuple(map(slice, shape))]


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _adaptive_windows(x: Tensor, dim: int, count: int) -> list[Tensor]:
    size = x.shape[dim]
    ends = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return [_along(x, dim, slice(first, end)) for first, end in ends]


def _pool_margins(
    sizes: tuple[int, ...],
    reach: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    shape: tuple[int, ...],
) -> list[tuple[int, int]]:
    """Before and after each pooled dimension. With ceil_mode, a last window may need more."""
    count = len(reach)
    axes = zip(sizes[-count:], reach, stride, padding, shape[-count:], strict=True)
    return [(p, max((places - 1) * s + r - size - p, 0)) for size, r, s, p, places in axes]


def _pad_margins(rank: int, pad: tuple[int, ...]) -> list[tuple[int, int]]:
    """For each dimension. `pad` starts from the last one."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


def _trim(x: Tensor, margins: list[tuple[int, int]]) -> Tensor:
    """Applies the negative ones."""
    if all(min(pair) >= 0 for pair in margins):
        return x
    return x[tuple(slice(max(-low, 0), high if high < 0 else None) for low, high in margins)]


def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    gap = end - start
    return xp.where(xp.abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


def _per_channel(values: Tensor | None, x: Tensor) -> Tensor:
    shape = (-1,) + (1,) * (x.ndim - 2) if x.ndim > 1 else ()
    return None if values is None else xp.reshape(values, shape)


def _layer_norm(
    x: Tensor, rank: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return _affine(_standardize(x, tuple(range(-rank, 0)), eps), weight, bias)


def _group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    y = xp.reshape(_standardize(xp.reshape(x, [x.shape[0], groups, -1]), (2,), eps), x.shape)
    return _affine(y, _per_channel(weight, x), _per_channel(bias, x))


def _adaptive_pool(x: Tensor, size: tuple[int, ...], fold: Callable[..., Tensor]) -> Tensor:
    for dim, count in enumerate(size, x.ndim - len(size)):
        if x.shape[dim] % count == 0:
            x = fold(xp.reshape(x, [*x.shape[:dim], count, -1, *x.shape[dim + 1 :]]), dim + 1)
        else:
            x = xp.stack([fold(window, dim) for window in _adaptive_windows(x, dim, count)], dim)
    return x


def _adaptive_avg_pool(x: Tensor, size: tuple[int, ...]) -> Tensor:
    counts = _adaptive_pool(xp.ones(x.shape[-len(size) :], x.dtype), size, xp.reduce_sum)
    return _adaptive_pool(x, size, xp.reduce_sum) / counts


def _pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    """TensorFlow's depth_to_space orders the channels in another way."""
    *batch, _, height, width = x.shape
    tiles = xp.transpose(xp.reshape(x, [-1, factor, factor, height, width]), [0, 3, 1, 4, 2])
    return xp.reshape(tiles, [*batch, -1, height * factor, width * factor])


def _double(x: Tensor) -> Tensor:
    for dim in range(2, x.ndim):
        x = xp.repeat(x, 2, dim)
    return x


def _concatenate(tensors: list[Tensor], dim: int) -> Tensor:
    """PyTorch skips an empty vector, whatever the rank of the others."""
    return xp.concat([x for x in tensors if tuple(x.shape) != (0,)] or tensors, axis=dim)


def _variance(x: Tensor, dims: tuple[int, ...] | None, keepdim: bool, correction: float) -> Tensor:
    gap = x - xp.reduce_mean(x, dims, keepdims=True)
    squares = xp.reduce_sum(xp.square(gap), dims, keepdims=keepdim)
    return squares / max(int(np.prod(x.shape) // np.prod(squares.shape)) - correction, 0)
