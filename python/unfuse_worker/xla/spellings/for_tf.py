"""Functions for the TensorFlow spellings in ir/ops/. See shared.py.

Its CPU kernels for images take channels last, so those spellings transpose on the way in and out.
"""

from collections.abc import Callable

import tensorflow as tf

from .shared import Tensor, _affine, _pad_margins, _per_channel, _pool_margins, _trim


def _position(
    find: Callable[..., Tensor], x: Tensor, dim: int | None, shape: tuple[int, ...]
) -> Tensor:
    """For tf.argmax and tf.argmin, which promise nothing about NaN."""
    x, dim = (tf.reshape(x, [-1]), 0) if dim is None else (x, dim)
    found = find(x, dim)
    if x.dtype.is_floating:
        lost = tf.math.is_nan(x)
        found = tf.where(tf.reduce_any(lost, dim), tf.argmax(tf.cast(lost, tf.int64), dim), found)
    return tf.reshape(found, shape)


def _standardize(x: Tensor, dims: tuple[int, ...], eps: float) -> Tensor:
    mean, variance = tf.nn.moments(x, dims, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + eps)


def _rms_norm(x: Tensor, rank: int, weight: Tensor | None, eps: float | None) -> Tensor:
    eps = 2.0 ** (-52 if x.dtype == tf.float64 else -23) if eps is None else eps
    power = tf.reduce_mean(tf.square(x), tuple(range(-rank, 0)), keepdims=True)
    return _affine(x * tf.math.rsqrt(power + eps), weight, None)


def _batch_norm(
    x: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if mean is None:
        mean, variance = tf.nn.moments(x, (0, *range(2, x.ndim)))
    parameters = [_per_channel(each, x) for each in (mean, variance, bias, weight)]
    return tf.nn.batch_normalization(x, *parameters, eps)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> Tensor:
    """A row with no key to attend to gives zeros."""
    scores = tf.matmul(query, key, transpose_b=True)
    scores *= query.shape[-1] ** -0.5 if scale is None else scale
    zero, never = (tf.constant(number, scores.dtype) for number in (0, float("-inf")))
    if causal:
        mask = tf.range(scores.shape[-2])[:, None] >= tf.range(scores.shape[-1])
    if mask is not None:
        scores += tf.where(mask, zero, never) if mask.dtype == tf.bool else mask
    blind = tf.reduce_all(scores == never, -1, keepdims=True)
    return tf.where(blind, zero, tf.nn.softmax(scores)) @ value


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """Takes vectors too."""
    if b.ndim == 1:
        return _matmul(a, b[:, None])[..., 0]
    return tf.matmul(a[None], b)[..., 0, :] if a.ndim == 1 else tf.matmul(a, b)


def _channels_last(x: Tensor, rank: int, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function to a batch of images of `rank` dimensions, or to one."""
    if x.ndim == rank + 1:
        return _channels_last(x[None], rank, function)[0]
    y = function(tf.transpose(x, [0, *range(2, 2 + rank), 1]))
    return tf.transpose(y, [0, rank + 1, *range(1, 1 + rank)])


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
) -> Tensor:
    rank = len(stride)
    if rank == 1:
        sizes = (1, *stride), (0, *padding), (1, *dilation)
        return _conv(x[..., None, :], weight[..., None, :], bias, *sizes, groups)[..., 0, :]
    filters = tf.transpose(weight, [*range(2, 2 + rank), 1, 0])
    margins = [[0, 0], *([p, p] for p in padding), [0, 0]]

    def convolve(images: Tensor) -> Tensor:
        if rank == 2:
            y = tf.nn.conv2d(images, filters, stride, margins, dilations=dilation)
        else:
            y = tf.nn.conv3d(tf.pad(images, margins), filters, [1, *stride, 1], "VALID")
        return y if bias is None else tf.nn.bias_add(y, bias)

    return _channels_last(x, rank, convolve)


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    shape: tuple[int, ...],
) -> Tensor:
    filters = tf.transpose(weight, [2, 3, 1, 0])
    margins = [[0, 0], *([p, p] for p in padding), [0, 0]]

    def convolve(images: Tensor) -> Tensor:
        size = [images.shape[0], *shape[-2:], shape[-3]]
        y = tf.nn.conv2d_transpose(images, filters, size, stride, margins)
        return y if bias is None else tf.nn.bias_add(y, bias)

    return _channels_last(x, 2, convolve)


def _max_pool(
    x: Tensor,
    kernel: tuple[int, ...],
    stride: tuple[int, ...] | None,
    padding: tuple[int, ...],
    shape: tuple[int, ...],
) -> Tensor:
    """tf.nn.max_pool skips NaN and starts from the least finite value, so that is made up for."""
    stride = stride or kernel
    margins = [(0, 0), *_pool_margins(tuple(x.shape), kernel, stride, padding, shape), (0, 0)]
    nan, least = (tf.constant(float(number), x.dtype) for number in ("nan", "-inf"))

    def pool(images: Tensor) -> Tensor:
        images = tf.pad(images, margins, constant_values=least)
        kinds = tf.where(tf.math.is_nan(images), 2.0, tf.cast(images > least, tf.float32))
        kind, y = (tf.nn.max_pool(each, kernel, stride, "VALID") for each in (kinds, images))
        return tf.where(kind == 1, y, tf.where(kind == 2, nan, least))

    return _channels_last(x, len(kernel), pool)


def _avg_pool(
    x: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...] | None, padding: tuple[int, ...]
) -> Tensor:
    def pool(images: Tensor) -> Tensor:
        images = tf.pad(images, [[0, 0], *([p, p] for p in padding), [0, 0]])
        return tf.nn.avg_pool(images, kernel, stride or kernel, "VALID")

    return _channels_last(x, len(kernel), pool)


def _swap(x: Tensor, first: int, second: int) -> Tensor:
    partners = {first: second, second: first}
    return tf.transpose(x, [partners.get(dim, dim) for dim in range(x.ndim)])


def _tile(x: Tensor, repeats: tuple[int, ...]) -> Tensor:
    x = tf.reshape(x, [1] * (len(repeats) - x.ndim) + list(x.shape))
    return tf.tile(x, tf.constant([1] * (x.ndim - len(repeats)) + list(repeats), tf.int32))


def _diagonals(x: Tensor) -> Tensor:
    """On which diagonal each element of its matrices lies."""
    return tf.range(x.shape[-1]) - tf.range(x.shape[-2])[:, None]


def _pad(x: Tensor, pad: tuple[int, ...], mode: str, value: float | None) -> Tensor:
    margins = _pad_margins(x.ndim, pad)
    widths = [(max(low, 0), max(high, 0)) for low, high in margins]
    if mode in ("constant", "reflect"):
        fill = tf.zeros([], x.dtype) if value is None else tf.constant(value, x.dtype)
        return _trim(tf.pad(x, widths, mode, fill) if pad else x, margins)
    x = _trim(x, margins) if mode == "circular" else x
    for dim, (size, (low, high)) in enumerate(zip(x.shape, widths, strict=True)):
        places = range(-low, size + high)
        sources = [i % size if mode == "circular" else min(max(i, 0), size - 1) for i in places]
        x = tf.gather(x, sources, axis=dim) if low or high else x
    return x if mode == "circular" else _trim(x, margins)


def _positions(index: Tensor, dim: int) -> Tensor:
    grids = tf.meshgrid(*(tf.range(size, dtype=tf.int64) for size in index.shape), indexing="ij")
    return tf.stack([*grids[:dim], index, *grids[dim + 1 :]], -1)
