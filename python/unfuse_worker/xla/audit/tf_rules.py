"""What TensorFlow's ops mean, as rows of the op table."""

import functools
import math
from typing import Any

import numpy as np

from ...dataflow.program import Operation, Semantics
from ...dataflow.writer import (
    Margins,
    Sizes,
    Tensor,
    Writer,
    direct,
    folds,
    quotient,
    require,
    same_elements,
    same_margins,
)


def attribute(op: Operation, name: str) -> Any:
    value = op.detail.attributes.get(name)
    return value.decode() if isinstance(value, bytes) else value


def has_channels_last(op: Operation) -> bool:
    return not (attribute(op, "data_format") or "").startswith("NC")


def margins_of(op: Operation, sizes: Any, reach: Any, strides: Any) -> Margins:
    """For every dimension."""
    if attribute(op, "padding") == "SAME":
        return same_margins(sizes, reach, strides)
    margins: Margins = np.reshape(
        attribute(op, "explicit_paddings") or [0] * 2 * len(sizes), (-1, 2)
    ).tolist()
    return margins


def geometry(op: Operation, shape: Sizes, taps: Sizes) -> tuple[list[int], Margins, Any, Any]:
    """The order that puts the channels first, and the margins, strides and dilations after them."""
    rank = len(shape) - 2
    order = [0, rank + 1, *range(1, rank + 1)] if has_channels_last(op) else list(range(rank + 2))
    strides, dilations = (attribute(op, name) for name in ("strides", "dilations"))
    reach = [1] * (rank + 2)
    for dim, count in zip(order[2:], taps, strict=False):
        reach[dim] = (count - 1) * dilations[dim] + 1
    margins, strides, dilations = (
        [each[dim] for dim in order[2:]]
        for each in (margins_of(op, shape, reach, strides), strides, dilations)
    )
    return order, margins, strides, dilations


def convolution(w: Writer, op: Operation, x: Tensor, weight: Tensor) -> Tensor:
    rank = len(x.shape) - 2
    if op.kind.startswith("Depthwise"):
        weight = w.shaped(weight, [*weight.shape[:rank], 1, math.prod(weight.shape[rank:])])
    order, margins, strides, dilations = geometry(op, x.shape, weight.shape)
    x, weight = w.turned(x, order), w.turned(weight, [rank + 1, rank, *range(rank)])
    y = w.convolved(x, weight, None, margins, stride=strides, dilation=dilations)
    return w.turned(y, np.argsort(order).tolist())


def input_gradient(w: Writer, op: Operation, _: Tensor, weight: Tensor, g: Tensor) -> Tensor:
    shape = w.result().shape
    order, margins, strides, dilations = geometry(op, shape, weight.shape)
    require(shape[order[1]] == weight.shape[2], op)
    weight = w.turned(weight, [3, 2, 0, 1])
    y = w.conv_transpose2d(w.turned(g, order), weight, stride=strides, dilation=dilations)
    axes = zip(margins, order[2:], y.shape[2:], strict=True)
    crops = [[-low, shape[dim] + low - size] for (low, _), dim, size in axes]
    return w.turned(w.pad(y, crops[1] + crops[0]), np.argsort(order).tolist())


def weight_gradient(w: Writer, op: Operation, x: Tensor, _: Tensor, g: Tensor) -> Tensor:
    """A convolution over the batch, in which strides and dilations change places."""
    taps = w.result().shape
    order, margins, strides, dilations = geometry(op, x.shape, taps)
    require(x.shape[order[1]] == taps[2], op)
    x, g = (w.turned(each, [order[1], order[0], *order[2:]]) for each in (x, g))
    axes = zip(margins, taps, dilations, g.shape[2:], strides, x.shape[2:], strict=False)
    margins = [(low, (k - 1) * d + (m - 1) * s + 1 - n - low) for (low, _), k, d, m, s, n in axes]
    y = w.convolved(x, g, None, margins, stride=dilations, dilation=strides)
    return w.turned(y, [2, 3, 0, 1])


def pool(w: Writer, op: Operation, x: Tensor) -> Tensor:
    size, strides, is_max = (
        attribute(op, "ksize"),
        attribute(op, "strides"),
        op.kind.startswith("Max"),
    )
    margins = margins_of(op, x.shape, size, strides)
    windows, counts = w.windows(x, size, strides, margins, -np.inf if is_max else 0)
    if is_max:
        return w.folded("amax", windows, -1)
    return w.div(w.sum(windows, [-1]), w.constant(counts, x.array.dtype))


def product(w: Writer, op: Operation, a: Tensor, b: Tensor) -> Tensor:
    flags = ("transpose_a", "transpose_b") if op.kind == "MatMul" else ("adj_x", "adj_y")
    pairs = zip((a, b), flags, strict=True)
    return w.matmul(*(w.transpose(x, -1, -2) if attribute(op, flag) else x for x, flag in pairs))


def einsum(w: Writer, op: Operation, *operands: Tensor) -> Tensor:
    """Of two operands, as Keras writes attention and its projections."""
    terms, result = attribute(op, "equation").split("->")
    first, _, second = terms.partition(",")
    require(len(operands) == 2 and "." not in terms, op)
    require(all(terms.count(x) + result.count(x) > 1 for x in first + second), op)
    require(all(len(set(term)) == len(term) for term in (first, second)), op)
    sizes = dict(zip(first + second, operands[0].shape + operands[1].shape, strict=True))
    batch, summed = (
        [x for x in first if x in second and (x in result) == kept] for kept in (True, False)
    )
    rows, columns = [x for x in first if x not in second], [x for x in second if x not in first]
    matrices = [
        w.shaped(
            w.turned(x, [term.index(letter) for group in groups for letter in group]),
            [math.prod(sizes[letter] for letter in group) for group in groups],
        )
        for x, term, groups in zip(
            operands,
            (first, second),
            ((batch, rows, summed), (batch, summed, columns)),
            strict=True,
        )
    ]
    letters = batch + rows + columns
    y = w.shaped(w.bmm(*matrices), [sizes[letter] for letter in letters])
    return w.turned(y, [letters.index(letter) for letter in result])


def bias_add(w: Writer, op: Operation, x: Tensor, bias: Tensor) -> Tensor:
    ones = 0 if has_channels_last(op) else len(x.shape) - 2
    return w.add(x, w.shaped(bias, [*bias.shape, *[1] * ones]))


def bias_gradient(w: Writer, op: Operation, x: Tensor) -> Tensor:
    channels = len(x.shape) - 1 if has_channels_last(op) else 1
    return w.folded("sum", x, [dim for dim in range(len(x.shape)) if dim != channels])


def select(w: Writer, op: Operation, mask: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The first version lines a vector up with the first dimension."""
    return w.where(w.shaped(mask, mask.shape + (1,) * (len(a.shape) - len(mask.shape))), a, b)


RULES: dict[str, Any] = {
    **direct(
        "Add AddV2:add Sub Mul Neg Abs Maximum Minimum Exp Expm1 Log Log1p Sqrt Rsqrt Square Pow "
        "Reciprocal Inv:reciprocal Tanh Sigmoid Erf Erfc Sin Cos Tan Asin Acos Atan Atan2 Sinh "
        "Cosh Floor Ceil Round Relu Relu6 Elu Selu Softplus Softsign Equal:eq NotEqual:ne Less:lt "
        "LessEqual:le Greater:gt GreaterEqual:ge IsNan IsInf IsFinite LogicalAnd:logical_and "
        "LogicalOr:logical_or LogicalNot:logical_not SelectV2:where FloorDiv:floor_divide "
        "FloorMod:remainder ClipByValue:clamp"
    ),
    **same_elements(
        "Cast Reshape Squeeze ExpandDims StopGradient PreventGradient Snapshot EnsureShape"
    ),
    **folds("Sum:sum Mean:mean Max:amax Min:amin Any:any All:all", lambda op, x, axes: axes.array),
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), convolution),
    **dict.fromkeys(("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"), pool),
    **dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), product),
    **dict.fromkeys(("Div", "RealDiv"), quotient),
    "AddN": lambda w, op, *xs: functools.reduce(w.add, xs),
    "ArgMax": lambda w, op, x, axis: w.argmax(x, int(axis.array)),
    "ArgMin": lambda w, op, x, axis: w.argmin(x, int(axis.array)),
    "BiasAdd": bias_add,
    "BiasAddGrad": bias_gradient,
    "BroadcastTo": lambda w, op, x, shape: w.expand(x, w.result().shape),
    "ConcatV2": lambda w, op, *xs: w.cat(xs[:-1], int(xs[-1].array)),
    "Conv2DBackpropFilter": weight_gradient,
    "Conv2DBackpropInput": input_gradient,
    "DivNoNan": lambda w, op, x, y: w.masked_fill(w.div(x, y), w.eq(y, 0), 0),
    "Einsum": einsum,
    "Fill": lambda w, op, shape, x: w.expand(x, w.result().shape),
    "LeakyRelu": lambda w, op, x: w.leaky_relu(x, attribute(op, "alpha")),
    "LogSoftmax": lambda w, op, x: w.log_softmax(x, -1),
    "ReluGrad": lambda w, op, g, x: w.mul(g, w.to(w.gt(x, 0), g.array.dtype)),
    "Relu6Grad": lambda w, op, g, x: w.mul(g, w.logical_and(w.gt(x, 0), w.lt(x, 6))),
    "LeakyReluGrad": lambda w, op, g, x: w.where(w.gt(x, 0), g, w.mul(g, attribute(op, "alpha"))),
    "SoftplusGrad": lambda w, op, g, x: w.mul(g, w.sigmoid(x)),
    "SoftsignGrad": lambda w, op, g, x: w.div(g, w.square(w.add(w.abs(x), 1))),
    "RsqrtGrad": lambda w, op, y, g: w.mul(w.mul(w.mul(g, y), -0.5), w.square(y)),
    "Select": select,
    "SigmoidGrad": lambda w, op, y, g: w.mul(w.mul(g, y), w.rsub(y, 1)),
    "Softmax": lambda w, op, x: w.softmax(x, -1),
    "SquaredDifference": lambda w, op, x, y: w.square(w.sub(x, y)),
    "TanhGrad": lambda w, op, y, g: w.mul(g, w.rsub(w.square(y), 1)),
    "Transpose": lambda w, op, x, order: w.turned(x, order.array.tolist()),
}
MOVES = {
    **dict.fromkeys(
        [
            "Slice",
            "StridedSlice",
            "Gather",
            "GatherV2",
            "GatherNd",
            "Tile",
            "Pad",
            "MirrorPad",
            "ReverseV2",
            "Unpack",
            "SplitV",
            "Roll",
            "DepthToSpace",
            "SpaceToDepth",
            "SpaceToBatchND",
            "BatchToSpaceND",
            "ResizeNearestNeighbor",
            "MatrixBandPart",
        ],
        slice(1),
    ),
    "Pack": slice(None),
    "PadV2": slice(0, 3, 2),
    "Split": slice(1, 2),
    "StridedSliceGrad": slice(4, 5),
}
MAKERS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "BroadcastGradientArgs")
PRODUCTS = (convolution, input_gradient, weight_gradient, product, einsum)
CONTRACTIONS = [kind for kind, rule in RULES.items() if rule in PRODUCTS]
SEMANTICS = Semantics(RULES, MOVES, MAKERS, CONTRACTIONS)
