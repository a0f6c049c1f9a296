"""What JAX's primitives mean, as rows of the op table."""

import math
from typing import Any

import numpy as np

from ...dataflow.program import Operation, Semantics
from ...dataflow.writer import (
    Tensor,
    Writer,
    direct,
    folds,
    positions_in,
    quotient,
    require,
    same_elements,
)


def param(op: Operation, name: str) -> Any:
    return op.detail.params[name]


def widened(w: Writer, *operands: Tensor) -> list[Tensor]:
    """With preferred_element_type, a product is of a wider dtype than its factors."""
    return [x if x.array.dtype == w.result().dtype else w.to(x, w.result().dtype) for x in operands]


def dot_general(w: Writer, op: Operation, *operands: Tensor) -> Tensor:
    summed, batched = param(op, "dimension_numbers")
    matrices = []
    for side, x in enumerate(widened(w, *operands)):
        free = [i for i in range(len(x.shape)) if i not in (*summed[side], *batched[side])]
        groups = [batched[side], *([summed[side], free] if side else [free, summed[side]])]
        x = w.shaped(
            w.turned(x, [i for group in groups for i in group]),
            [math.prod(x.shape[i] for i in group) for group in groups],
        )
        matrices.append(x)
    return w.bmm(*matrices)


def convolution(w: Writer, op: Operation, *operands: Tensor) -> Tensor:
    require(param(op, "batch_group_count") == 1, op)
    orders, spread = param(op, "dimension_numbers"), param(op, "lhs_dilation")
    x, weight = (
        w.turned(x, order) for x, order in zip(widened(w, *operands), orders, strict=False)
    )
    if max(spread) > 1:
        sizes = [(n - 1) * step + 1 for n, step in zip(x.shape[2:], spread, strict=True)]
        positions = np.zeros([*x.shape[:2], *sizes], np.int64)
        positions[(..., *(slice(None, None, step) for step in spread))] = positions_in(x.shape)
        x = w.gathered([x], positions)
    window = {"stride": param(op, "window_strides"), "dilation": param(op, "rhs_dilation")}
    y = w.convolved(x, weight, None, param(op, "padding"), **window)
    return w.turned(y, np.argsort(orders.out_spec).tolist())


def reduce_window(w: Writer, op: Operation, x: Tensor) -> Tensor:
    require(max(*param(op, "base_dilation"), *param(op, "window_dilation")) == 1, op)
    fold, fill = {"sum": ("sum", 0), "max": ("amax", -np.inf), "min": ("amin", np.inf)}[
        op.kind[-3:]
    ]
    sizes = (param(op, name) for name in ("window_dimensions", "window_strides", "padding"))
    return w.folded(fold, w.windows(x, *sizes, fill)[0], -1)  # type: ignore[call-arg]


def broadcast(w: Writer, op: Operation, x: Tensor) -> Tensor:
    sizes = dict(zip(param(op, "broadcast_dimensions"), x.shape, strict=True))
    shape = w.result().shape
    x = w.shaped(x, [sizes.get(i, 1) for i in range(len(shape))])
    return x if x.shape == shape else w.expand(x, shape)


def select(w: Writer, op: Operation, which: Tensor, *cases: Tensor) -> Tensor:
    require(which.array.dtype == bool and len(cases) == 2, op)
    return w.where(which, cases[1], cases[0])


def cumsum(w: Writer, op: Operation, x: Tensor) -> Tensor:
    axis = param(op, "axis")
    return (
        w.flip(w.cumsum(w.flip(x, [axis]), axis), [axis])
        if param(op, "reverse")
        else w.cumsum(x, axis)
    )


def round_to_even(w: Writer, op: Operation, x: Tensor) -> Tensor:
    require(param(op, "rounding_method") == 1, op)
    return w.round(x)


RULES: dict[str, Any] = {
    **direct(
        "add add_any:add sub mul neg abs rem:fmod max:maximum min:minimum exp exp2 expm1 log log1p "
        "sqrt rsqrt square pow tanh logistic:sigmoid erf erfc sin cos tan asin acos atan atan2 "
        "sinh cosh asinh acosh atanh floor ceil nextafter eq ne lt le gt ge is_finite:isfinite "
        "and:bitwise_and or:bitwise_or xor:bitwise_xor not:bitwise_not"
    ),
    **same_elements("convert_element_type copy stop_gradient squeeze name sharding_constraint"),
    **folds(
        "reduce_sum:sum reduce_max:amax reduce_min:amin reduce_and:all reduce_or:any",
        lambda op, x: param(op, "axes"),
    ),
    **dict.fromkeys(("reduce_window_sum", "reduce_window_max", "reduce_window_min"), reduce_window),
    "argmax": lambda w, op, x: w.argmax(x, param(op, "axes")[0]),
    "argmin": lambda w, op, x: w.argmin(x, param(op, "axes")[0]),
    "broadcast_in_dim": broadcast,
    "clamp": lambda w, op, low, x, high: w.minimum(w.maximum(x, low), high),
    "concatenate": lambda w, op, *xs: w.cat(xs, param(op, "dimension")),
    "conv_general_dilated": convolution,
    "cumsum": cumsum,
    "div": quotient,
    "dot_general": dot_general,
    "integer_pow": lambda w, op, x: w.pow(x, param(op, "y")),
    "reshape": lambda w, op, x: w.turned(x, param(op, "dimensions") or ()),
    "round": round_to_even,
    "select_n": select,
    "sign": lambda w, op, x: w.where(w.ne(x, x), x, w.sign(x)),
    "transpose": lambda w, op, x: w.turned(x, param(op, "permutation")),
}
MOVES = {
    **dict.fromkeys(
        ("slice", "dynamic_slice", "rev", "gather", "split", "unstack", "tile"), slice(1)
    ),
    **dict.fromkeys(("pad", "dynamic_update_slice"), slice(2)),
    "stack": slice(None),
}
SEMANTICS = Semantics(RULES, MOVES, ("iota",), ("dot_general", "conv_general_dilated"))
