"""Functions for the spellings in ir/ops/ that read the same in JAX and TensorFlow.

Neither this file nor its neighbours is ever imported. A printed graph gets a copy of the functions
that it uses, so each may rely only on other functions here and on the framework's usual imports.
`Tensor` stands for the framework's own type.
"""

from typing import Any

Tensor = Any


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
