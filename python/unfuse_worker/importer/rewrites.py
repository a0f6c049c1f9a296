"""Says some calls in other words, so that rows with an envelope can stand for them.

Each rewrite makes its calls through the tracer and gives the result, or gives MISSED.
"""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .nodes import RANDOM, Symbolic
from .rows import Values, name_of

if TYPE_CHECKING:
    from .tracer import Tracer

MISSED = object()
LONGEST_LITERAL = 64
aten = torch.ops.aten
Rewrite = Callable[..., Any]

# Tried before the rows, for torch's builtins. They take the arguments by name.
FUNCTIONS: dict[str, Rewrite] = {}
# Tried after the rows, for what reaches the dispatcher. They take the op and its own arguments.
OPS: dict[str, Rewrite] = {}


def rewrites(table: dict[str, Rewrite], *names: str) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        table.update(dict.fromkeys(names, rewrite))
        return rewrite

    return register


def without_write(name: str) -> str:
    """add for add_, and __lshift__ for __ilshift__."""
    return re.sub(r"^__i", "__", name) if name.endswith("__") else name.removesuffix("_")


@rewrites(FUNCTIONS, "dropout")
def dropout(tracer: "Tracer", values: Values) -> Any:
    """The mask of this call becomes an input, so both sides drop the same elements."""
    x = values["input"]
    if not values["train"] or values["p"] == 0:
        return x
    mask = torch.dropout(torch.ones_like(x), values["p"], True)
    tracer.nodes.lose(mask, RANDOM)
    return tracer.trace(torch.mul, x, mask)


@rewrites(FUNCTIONS, "batch_norm")
def batch_norm(tracer: "Tracer", values: Values) -> Any:
    """The row never writes, so the running statistics are updated by ops of their own."""
    x, statistics = values["input"], (values["running_mean"], values["running_var"])
    training, momentum = values["training"], values["momentum"]
    read = (None, None) if training else statistics
    affine = values["weight"], values["bias"]
    result = tracer.trace(F.batch_norm, x, *read, *affine, training, momentum, values["eps"])
    if training and statistics[0] is not None:
        x = tracer.trace(torch.detach, x)
        if x.dtype != statistics[0].dtype:
            x = tracer.trace(Tensor.to, x, statistics[0].dtype)
        variance, mean = tracer.trace(torch.var_mean, x, [0, *range(2, x.dim())])
        for running, batch in zip(statistics, (mean, variance), strict=True):
            tracer.trace(Tensor.lerp_, running, batch, momentum)
    return result


@rewrites(FUNCTIONS, "upsample_nearest2d", "upsample_bilinear2d")
def upsample(tracer: "Tracer", values: Values) -> Any:
    """This is how an exported program has F.interpolate."""
    scales = set(values.get("scale_factors") or [None])
    if "scale_factors" not in values or len(scales) > 1:
        return MISSED
    mode = "bilinear" if "align_corners" in values else "nearest"
    arguments = values["output_size"], scales.pop(), mode, values.get("align_corners")
    return tracer.as_row(F.interpolate, (values["input"], *arguments), {})


def is_symbolic(size: int) -> bool:
    return isinstance(size, Symbolic)


def common_length(old: Sequence[int], new: Sequence[int]) -> int:
    """How many leading sizes two shapes share, leaving at least one of each."""
    most = min(len(old), len(new)) - 1
    return next((i for i in range(most) if old[i] != new[i]), most)


@rewrites(FUNCTIONS, "view", "reshape")
def reshape(tracer: "Tracer", values: Values) -> Any:
    """Leaves out the sizes that are dynamic, so that the graph suits the earlier calls too."""
    x, sizes = values["input"], values.get("size", values.get("shape"))
    if not isinstance(sizes, list | tuple) or not any(map(is_symbolic, sizes)):
        return MISSED
    if not (x.numel() and x.dim()):
        return MISSED
    free = [-1 if is_symbolic(size) else size for size in sizes]
    if free.count(-1) == 1:
        return tracer.trace(aten.view if "size" in values else aten.reshape, x, free)
    shape = x.reshape(sizes).shape
    start = common_length(x.shape, shape)
    kept = common_length(x.shape[start:][::-1], shape[start:][::-1])
    middle = free[start : len(free) - kept]
    if middle.count(-1) > 1:
        return MISSED
    merged = tracer.trace(torch.flatten, x, start, x.dim() - kept - 1)
    return tracer.trace(torch.unflatten, merged, start, middle) if len(middle) > 1 else merged


@rewrites(OPS, "slice")
def slice_to_the_end(
    tracer: "Tracer",
    op: Any,
    x: Tensor,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    *step: int,
) -> Any:
    """Python's x[1:] arrives with the largest integer for its end."""
    is_open = end is not None and end >= x.shape[dim]
    return tracer.as_row(op, (x, dim, start, None, *step), {}) if is_open else MISSED


@rewrites(OPS, "_to_copy")
def to_copy(tracer: "Tracer", _: Any, x: Tensor, **options: Any) -> Any:
    """A graph runs on one device, so a copy to another is only a copy."""
    result = x
    if options.get("dtype") not in (None, x.dtype):
        result = tracer.trace(Tensor.to, x, options["dtype"])
    layout = options.get("memory_format") or torch.preserve_format
    if result is x or layout != torch.preserve_format:
        result = tracer.trace(torch.clone, result, memory_format=layout)
    moved = result.to(options.get("device") or x.device)
    if moved is not result:
        tracer.nodes.bind(moved, tracer.nodes.node(result))
    return moved


@rewrites(OPS, "convolution")
def convolution(tracer: "Tracer", _: Any, x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Any:
    stride, padding, dilation, transposed, output_padding, groups = rest
    if transposed:
        function = getattr(F, f"conv_transpose{weight.dim() - 2}d")
        options = stride, padding, output_padding, groups, dilation
    else:
        function = getattr(F, f"conv{weight.dim() - 2}d")
        options = stride, padding, dilation, groups  # type: ignore[assignment]
    return tracer.as_row(function, (x, weight, bias, *options), {})


@rewrites(OPS, "_softmax", "_log_softmax")
def softmax(tracer: "Tracer", op: Any, x: Tensor, dim: int, widens: bool) -> Any:
    function = getattr(torch, name_of(op)[1:])
    return tracer.as_row(function, (x, dim), {"dtype": torch.float32} if widens else {})


@rewrites(OPS, "constant_pad_nd")
def constant_pad(tracer: "Tracer", _: Any, x: Tensor, pad: list[int], value: float = 0) -> Any:
    return tracer.as_row(F.pad, (x, pad), {"value": value})


@rewrites(OPS, *(f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)))
def edge_pad(tracer: "Tracer", op: Any, x: Tensor, pad: list[int]) -> Any:
    mode = "reflect" if name_of(op).startswith("reflection") else "replicate"
    return tracer.as_row(F.pad, (x, pad, mode), {})


@rewrites(OPS, "_adaptive_avg_pool2d")
def adaptive_pool(tracer: "Tracer", _: Any, x: Tensor, size: list[int]) -> Any:
    return tracer.as_row(F.adaptive_avg_pool2d, (x, size), {})


@rewrites(OPS, "max", "min")
def extreme_of_all(tracer: "Tracer", op: Any, *args: Any) -> Any:
    return tracer.trace(getattr(torch, f"a{name_of(op)}"), *args) if len(args) == 1 else MISSED


@rewrites(OPS, "__lshift__", "__rshift__")
def shift(tracer: "Tracer", op: Any, *args: Any) -> Any:
    side = "left" if name_of(op) == "__lshift__" else "right"
    return tracer.trace(getattr(torch, f"bitwise_{side}_shift"), *args)


@rewrites(OPS, "fill_")
def fill_from_tensor(tracer: "Tracer", _: Any, x: Tensor, value: Any) -> Any:
    return tracer.trace(Tensor.copy_, x, value) if isinstance(value, Tensor) else MISSED


@rewrites(OPS, "arange")
def arange_from_zero(tracer: "Tracer", _: Any, *bounds: float, **options: Any) -> Any:
    return tracer.as_row(aten.arange.start, (0, *bounds), options) if len(bounds) == 1 else MISSED


@rewrites(OPS, "new_zeros", "new_ones", "new_full")
def new_filled(tracer: "Tracer", op: Any, x: Tensor, *args: Any, **options: Any) -> Any:
    like = {"dtype": options.get("dtype") or x.dtype, "device": options.get("device") or x.device}
    return tracer.trace(getattr(torch, name_of(op).removeprefix("new_")), *args, **like)


def bind_row(tracer: "Tracer", tensor: Tensor, function: Any, *args: Any) -> None:
    """Lets a row stand for a tensor that exists already, and has the values that the row gives."""
    made = tracer.as_row(function, args, {"dtype": tensor.dtype})
    if made is not MISSED and made.stride() == tensor.stride():
        tracer.nodes.bind(tensor, tracer.nodes.node(made))


@rewrites(OPS, "empty", "empty_like", "empty_strided", "empty_permuted", "new_empty")
def empty(tracer: "Tracer", op: Any, *args: Any, **options: Any) -> Any:
    """Zeros, since whatever memory happens to hold would differ between the two sides."""
    result = op(*args, **options).zero_()
    bind_row(tracer, result, torch.zeros, list(result.shape))
    return result


OPS["new_empty_strided"] = empty


@rewrites(OPS, "lift_fresh", "lift_fresh_copy")
def literal(tracer: "Tracer", op: Any, x: Tensor) -> Any:
    """The compiler knows the values of torch.tensor(...). Those that no row holds become inputs."""
    result = op(x)
    if not 0 < x.numel() <= LONGEST_LITERAL or x.is_complex():
        return result
    items = x.flatten().tolist()
    if len(set(map(repr, items))) == 1:
        bind_row(tracer, result, torch.full, list(x.shape), items[0])
    elif x.dim() == 1 and all(float(item).is_integer() and repr(item) != "-0.0" for item in items):
        bind_row(tracer, result, torch.tensor, list(map(int, items)))
    return result


def with_statistics(tracer: "Tracer", first: Any, op: Any, *args: Any) -> Any:
    """A norm's further results serve its backward pass, and are dropped if nothing reads them."""
    return MISSED if first is MISSED else (first, *tracer.as_itself(op, args, {})[1:])


@rewrites(OPS, "native_layer_norm")
def native_layer_norm(tracer: "Tracer", op: Any, *args: Any) -> Any:
    return with_statistics(tracer, tracer.as_row(F.layer_norm, args, {}), op, *args)


@rewrites(OPS, "native_group_norm")
def native_group_norm(tracer: "Tracer", op: Any, *args: Any) -> Any:
    x, weight, bias, *_, groups, eps = args
    first = tracer.as_row(F.group_norm, (x, groups, weight, bias, eps), {})
    return with_statistics(tracer, first, op, *args)


@rewrites(OPS, "native_batch_norm")
def native_batch_norm(tracer: "Tracer", op: Any, *args: Any) -> Any:
    """Its schema does not say that it writes to the running statistics."""
    first = tracer.trace(torch.batch_norm, *args, False)
    x, weight, bias, mean, variance, training, *rest = args
    read = (None, None) if training else (mean, variance)
    return with_statistics(tracer, first, op, x, weight, bias, *read, training, *rest)


@rewrites(OPS, "_native_batch_norm_legit_no_training")
def inference_batch_norm(tracer: "Tracer", op: Any, *args: Any) -> Any:
    first = tracer.trace(torch.batch_norm, *args[:5], False, *args[5:], False)
    return with_statistics(tracer, first, op, *args)
