"""What ONNX's operators mean, as rows of the op table."""

import functools
import math
from typing import Any

import numpy as np
from onnx import helper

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


def attribute(op: Operation, name: str, default: Any = None) -> Any:
    values = (helper.get_attribute_value(x) for x in op.detail.node.attribute if x.name == name)
    value = next(values, default)
    return value.decode() if isinstance(value, bytes) else value


def real(op: Operation, name: str, default: float) -> float:
    return float(np.float32(attribute(op, name, default)))


def axes_of(op: Operation, x: Tensor, given: Tensor | None = None) -> Any:
    axes = attribute(op, "axes", [] if given is None else given.array.tolist())
    return axes or ([] if attribute(op, "noop_with_empty_axes") else list(range(len(x.shape))))


def margins_of(op: Operation, sizes: Sizes, reach: Sizes) -> Margins:
    mode = attribute(op, "auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        margins = same_margins(sizes, reach, attribute(op, "strides", [1] * len(sizes)))
        return [pair[:: 1 if mode == "SAME_UPPER" else -1] for pair in margins]
    pads: Margins = np.reshape(attribute(op, "pads", [0] * 2 * len(sizes)), (2, -1)).T.tolist()
    return pads


def convolution(
    w: Writer, op: Operation, x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    ones = [1] * (len(x.shape) - 2)
    strides, dilations = attribute(op, "strides", ones), attribute(op, "dilations", ones)
    reach = [(k - 1) * d + 1 for k, d in zip(weight.shape[2:], dilations, strict=True)]
    margins = margins_of(op, x.shape[2:], reach)
    if op.kind == "Conv":
        return w.convolved(x, weight, bias, margins, stride=strides, dilation=dilations)
    is_plain = attribute(op, "auto_pad", "NOTSET") == "NOTSET" and not attribute(op, "output_shape")
    require(is_plain and all(low == high for low, high in margins), op)
    more = attribute(op, "output_padding", [0] * len(ones))
    padding, groups = [low for low, _ in margins], attribute(op, "group", 1)
    result: Tensor = getattr(w, f"conv_transpose{len(ones)}d")(
        x, weight, bias, strides, padding, more, groups, dilations
    )
    return result


def pool(w: Writer, op: Operation, x: Tensor) -> Tensor:
    size = attribute(op, "kernel_shape")
    strides, counts_padding = (
        attribute(op, "strides", [1] * len(size)),
        attribute(op, "count_include_pad"),
    )
    require(max(attribute(op, "dilations", [1])) == 1, op)
    require(not (attribute(op, "ceil_mode") and counts_padding), op)
    axes = zip(
        margins_of(op, x.shape[2:], size),
        x.shape[2:],
        size,
        strides,
        w.result().shape[2:],
        strict=True,
    )
    margins = [(low, max((count - 1) * s + k - n - low, 0)) for (low, _), n, k, s, count in axes]
    fill = -np.inf if op.kind == "MaxPool" else 0
    windows, counts = w.windows(
        x, [1, 1, *size], [1, 1, *strides], [(0, 0), (0, 0), *margins], fill
    )
    if op.kind == "MaxPool":
        return w.folded("amax", windows, -1)
    counts = math.prod(size) if counts_padding else counts
    return w.div(w.sum(windows, [-1]), w.constant(counts, x.array.dtype))


def gemm(w: Writer, op: Operation, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    a, b = (w.t(x) if attribute(op, flag) else x for x, flag in ((a, "transA"), (b, "transB")))
    alpha, beta = real(op, "alpha", 1), real(op, "beta", 1)
    if c:
        return w.addmm(c, a, b, beta=beta, alpha=alpha)
    return w.mm(a, b) if alpha == 1 else w.mul(w.mm(a, b), alpha)


def softmax(w: Writer, op: Operation, x: Tensor) -> Tensor:
    axis = attribute(op, "axis", -1 if op.detail.opset >= 13 else 1)
    if op.detail.opset < 13:  # over all dimensions from that one on
        x, axis = w.shaped(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]), 1
    return w.softmax(x, axis) if op.kind == "Softmax" else w.log_softmax(x, axis)


def layer_norm(
    w: Writer, op: Operation, x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    shape, epsilon = x.shape[attribute(op, "axis", -1) :], real(op, "epsilon", 1e-5)
    weight, bias = (y and (y if y.shape == shape else w.expand(y, shape)) for y in (weight, bias))  # type: ignore[assignment]
    if op.kind == "RMSNormalization":
        return w.rms_norm(x, shape, weight, epsilon)
    return w.layer_norm(x, shape, weight, bias, epsilon)


def batch_norm(
    w: Writer, op: Operation, x: Tensor, weight: Tensor, bias: Tensor, *moments: Tensor
) -> Tensor:
    require(not attribute(op, "training_mode"), op)
    return w.batch_norm(x, *moments, weight, bias, eps=real(op, "epsilon", 1e-5))


def clip(w: Writer, op: Operation, x: Tensor, *given: Tensor | None) -> Tensor:
    dtype = x.array.dtype
    ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = (
        bound or w.constant(attribute(op, name, getattr(ends, name)), dtype)
        for name, bound in zip(("min", "max"), (*given, None, None), strict=False)
    )
    return w.minimum(w.maximum(x, low), high)


def gather(w: Writer, op: Operation, x: Tensor, indices: Tensor) -> Tensor:
    axis = attribute(op, "axis", 0)
    flat = w.shaped(w.to(indices, np.dtype(np.int64)), [math.prod(indices.shape)])
    return w.index_select(
        x, axis, w.remainder(flat, x.shape[axis]) if (indices.array < 0).any() else flat
    )


def hard_sigmoid(w: Writer, op: Operation, x: Tensor) -> Tensor:
    return w.clamp(w.add(w.mul(x, real(op, "alpha", 0.2)), real(op, "beta", 0.5)), 0, 1)


def dropout(
    w: Writer, op: Operation, x: Tensor, _: Any = None, trains: Tensor | None = None
) -> Any:
    require(not (trains and trains.array), op)
    return [x, *(w.constant(np.ones(x.shape), bool) for _ in op.outputs[1:])]


def position(w: Writer, op: Operation, x: Tensor) -> Tensor:
    require(not attribute(op, "select_last_index"), op)
    result: Tensor = getattr(w, op.kind.lower())(x, attribute(op, "axis", 0))
    return result


def cumsum(w: Writer, op: Operation, x: Tensor, axis: Tensor) -> Tensor:
    require(not attribute(op, "reverse") and not attribute(op, "exclusive"), op)
    return w.cumsum(x, axis.array.item())


def resize(w: Writer, op: Operation, *_: Tensor) -> list[Tensor]:
    require(attribute(op, "mode", "nearest") == "nearest", op)
    return w.moved(op, slice(1))


def scatter(w: Writer, op: Operation, *_: Tensor) -> list[Tensor]:
    require(attribute(op, "reduction", "none") == "none", op)
    return w.moved(op, slice(0, 3, 2))


RULES: dict[str, Any] = {
    **direct(
        "Add Sub Mul Pow Neg Abs Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Relu Softplus Softsign "
        "Mish HardSwish Floor Ceil Round Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh "
        "Equal:eq Less:lt LessOrEqual:le Greater:gt GreaterOrEqual:ge IsNaN Not:logical_not "
        "And:logical_and Or:logical_or Xor:logical_xor Where MatMul"
    ),
    **same_elements("Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze"),
    **folds("ReduceSum:sum ReduceMean:mean ReduceMax:amax ReduceMin:amin", axes_of),
    **folds("GlobalAveragePool:mean GlobalMaxPool:amax", lambda op, x: range(2, len(x.shape))),
    **dict.fromkeys(("ArgMax", "ArgMin"), position),
    **dict.fromkeys(("Conv", "ConvTranspose"), convolution),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), layer_norm),
    **dict.fromkeys(("MaxPool", "AveragePool"), pool),
    **dict.fromkeys(("ScatterElements", "ScatterND"), scatter),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    "BatchNormalization": batch_norm,
    "Clip": clip,
    "Concat": lambda w, op, *xs: w.cat(xs, attribute(op, "axis")),
    "CumSum": cumsum,
    "Div": quotient,
    "Dropout": dropout,
    "Elu": lambda w, op, x: w.elu(x, real(op, "alpha", 1)),
    "Expand": lambda w, op, x, shape: w.expand(x, w.result().shape),
    "Gather": gather,
    "Gelu": lambda w, op, x: w.gelu(x, attribute(op, "approximate", "none")),
    "Gemm": gemm,
    "HardSigmoid": hard_sigmoid,
    "InstanceNormalization": lambda w, op, x, *affine: w.group_norm(
        x, x.shape[1], *affine, real(op, "epsilon", 1e-5)
    ),
    "LeakyRelu": lambda w, op, x: w.leaky_relu(x, real(op, "alpha", 0.01)),
    "Max": lambda w, op, *xs: functools.reduce(w.maximum, xs),
    "Min": lambda w, op, *xs: functools.reduce(w.minimum, xs),
    "PRelu": lambda w, op, x, slope: w.where(w.lt(x, 0), w.mul(x, slope), x),
    "ReduceL1": lambda w, op, x, *axes: w.folded("sum", w.abs(x), axes_of(op, x, *axes)),
    "ReduceL2": lambda w, op, x, *axes: w.sqrt(w.folded("sum", w.square(x), axes_of(op, x, *axes))),
    "ReduceSumSquare": lambda w, op, x, *axes: w.folded("sum", w.square(x), axes_of(op, x, *axes)),
    "Resize": resize,
    "Sum": lambda w, op, *xs: functools.reduce(w.add, xs),
    "Transpose": lambda w, op, x: w.turned(x, attribute(op, "perm", range(len(x.shape))[::-1])),
}
MOVES = {
    **dict.fromkeys(
        [
            "Slice",
            "Split",
            "Tile",
            "Trilu",
            "GatherElements",
            "GatherND",
            "DepthToSpace",
            "SpaceToDepth",
        ],
        slice(1),
    ),
    "Pad": slice(0, 3, 2),
}
MAKERS = ("Constant", "ConstantOfShape", "Shape", "Size", "Range", "EyeLike")
SEMANTICS = Semantics(RULES, MOVES, MAKERS, ("Conv", "ConvTranspose", "Gemm", "MatMul"))
