"""Sends each ATen call of a program through its decomposition, or else its lowering."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher, no_python_dispatcher
from torch.utils._python_dispatch import TorchDispatchMode

from .. import changes, tables
from .lowered_call import LoweredCall, LoweringFailure, has_own_loops, tensors_of

# The feature of a program that may lead to the change (fuzz/job/sources/aim.c).
NEAR = "near-the-change"
# Of an op's calls that are not the program's own, so many are lowered, and then one in so many.
FIRST_CALLS = 32

indirect_calls: Counter[Any] = Counter()
lowerings = functools.cache(tables.lowerings)
decompositions = functools.cache(tables.decompositions)


@functools.cache
def is_near(op: Any) -> bool:
    """An op in place is compiled as the one that gives a new tensor."""
    if not changes.current.watched:
        return False
    name = op.overloadpacket.__name__
    plain = getattr(getattr(torch.ops, op.namespace), name.removesuffix("_"), op.overloadpacket)
    forms = [getattr(plain, each) for each in plain.overloads()]
    return not changes.current.names.isdisjoint({name, name.strip("_")}) or any(
        changes.current.can_be_reached_by(lowerings()[x]) for x in forms if x in lowerings()
    )


def outline(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.storage_offset()
    return tuple(map(outline, value)) if isinstance(value, list | tuple) else repr(value)


def is_lowered(tensor: torch.Tensor) -> bool:
    """Inductor leaves complex numbers to eager. Loops are evaluated only on the CPU."""
    return tensor.is_cpu and not tensor.is_complex()


def keeping_layout(eager: torch.Tensor, lowered: torch.Tensor) -> torch.Tensor:
    """A view must stay a view, and what follows may rely on eager's strides."""
    if eager.shape != lowered.shape or eager.dtype != lowered.dtype:
        return lowered
    if (
        torch.equal(eager, lowered)
        or ((eager == lowered) | (eager.isnan() & lowered.isnan())).all()
    ):
        return eager
    return torch.empty_like(eager).copy_(lowered)


class Interpreting(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.features: set[str] = set()
        self.entered: list[Any] = []
        self.lowered: dict[Any, LoweredCall | None] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with enable_python_dispatcher(), self:
            yield

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if is_near(op):
            self.features.add(NEAR)
        result = self.decompose(op, args, kwargs)
        if result is not NotImplemented:
            return result
        eager = op(*args, **kwargs)
        if not has_own_loops(op):
            return eager
        with no_python_dispatcher():
            return self.lower(op, args, kwargs, eager)

    def decompose(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op not in decompositions() or op in self.entered:
            return NotImplemented
        self.entered.append(op)
        try:
            with self:
                return decompositions()[op](*args, **kwargs)
        except LoweringFailure:
            raise
        except Exception:  # some take only fake tensors
            return NotImplemented
        finally:
            self.entered.pop()

    def is_due(self, op: Any) -> bool:
        """Decompositions and derivatives mostly use a few ops, which have drills of their own."""
        is_direct = not self.entered and torch._C._current_graph_task_id() < 0
        if is_direct or is_near(op):
            return True
        indirect_calls[op] += 1
        return indirect_calls[op] < FIRST_CALLS or indirect_calls[op] % FIRST_CALLS == 0

    def lower(self, op: Any, args: Any, kwargs: Any, eager: Any) -> Any:
        key = op, outline(args), tuple(kwargs), outline(list(kwargs.values()))
        inputs, outputs = list(tensors_of([args, *kwargs.values()])), list(tensors_of([eager]))
        try:
            if key not in self.lowered:
                is_due = outputs and all(map(is_lowered, inputs + outputs)) and self.is_due(op)
                self.lowered[key] = LoweredCall(op, args, kwargs, eager) if is_due else None
            if not (call := self.lowered[key]):
                return eager
            results = [keeping_layout(*pair) for pair in zip(outputs, call(inputs), strict=True)]
            return results[0] if isinstance(eager, torch.Tensor) else type(eager)(results)
        except LoweringFailure:
            raise
        except Exception:  # a kind of loop or of scalar op that is not evaluated here
            self.lowered[key] = None
            return eager
