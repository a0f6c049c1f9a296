"""How far apart tensors are. These measures say where an envelope is needed, and stand in for one
where a computation is too deep to have any."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

# In epsilons of a typical element. As in analysis/op_by_op.c, no user would call less a fault.
SLIGHT_EPSILONS = 64
# How many times eager's own error another algorithm may have.
TOLERATED_RATIO = 8
HALVES = (torch.float16, torch.bfloat16)


def is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def widened(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def relative_gaps(a: Tensor, b: Tensor) -> Tensor:
    """For each element, as a share of its own size or the typical one, whichever is greater.
    Infinite where only one is NaN or Inf."""
    a, b = widened(a), widened(b)
    size = a.abs()
    typical = float(size.mean())
    if not math.isfinite(typical):
        typical = float(size.nan_to_num_(0, 0, 0).double().mean())
    gaps = (a - b).abs_().div_(size.clamp_(min=max(typical, torch.finfo(a.dtype).tiny)))
    if math.isnan(float(gaps.max())):
        same = (a == b) | (a.isnan() & b.isnan())
        gaps = gaps.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)
    return gaps


def distance(a: Tensor, b: Tensor) -> float:
    """The greatest relative gap, for tensors of one shape. The signs of zeros do not count."""
    if not a.numel() or (a.dtype == b.dtype and torch.equal(a, b)):
        return 0
    if not is_inexact(a):
        return math.inf
    # In pieces, so that a large tensor is not held four more times.
    count = a.numel() >> 20
    pieces = zip(a.chunk(count), b.chunk(count), strict=True) if count > 1 else [(a, b)]
    return max(float(relative_gaps(*piece).max()) for piece in pieces)


def slight(dtype: torch.dtype) -> float:
    """For the type that the dtype is computed in."""
    is_double = dtype in (torch.float64, torch.complex128)
    return SLIGHT_EPSILONS * float(torch.finfo(torch.float64 if is_double else torch.float32).eps)


def gross(dtype: torch.dtype) -> float:
    """As in oracle/difference.c."""
    return 0.05 if dtype in HALVES else 0.001


class Widened(TorchFunctionMode):  # type: ignore[misc]
    """Runs code in float64, whatever dtypes it holds or names."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        casts = (Tensor.float, Tensor.half, Tensor.bfloat16)
        args, kwargs = tree_map(to_double, (args, kwargs or {}))
        return (Tensor.double if func in casts else func)(*args, **kwargs)


def to_double(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return value.double() if is_float else value


@dataclass(frozen=True)
class Errors:
    """Of one side against float64, as relative gaps."""

    usual: float
    worst: float

    @staticmethod
    def of(exact: Tensor, found: Tensor) -> "Errors":
        if not found.numel():
            return Errors(0, 0)
        gaps = relative_gaps(exact, found.to(exact.dtype)).flatten()
        return Errors(float(gaps[:: 1 + (len(gaps) >> 16)].median()), float(gaps.max()))

    def is_usually_beyond(self, eager: "Errors", dtype: torch.dtype) -> bool:
        return self.usual > TOLERATED_RATIO * eager.usual + floor_of(dtype)

    def is_ever_beyond(self, eager: "Errors", dtype: torch.dtype) -> bool:
        return self.worst > TOLERATED_RATIO * eager.worst + floor_of(dtype)


def floor_of(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) if dtype in HALVES else slight(dtype)
