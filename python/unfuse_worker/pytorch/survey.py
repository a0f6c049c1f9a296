"""Tells whether a program can lead to a change, in a hundredth of the time that a compile takes.

It runs eagerly, but through Inductor's decompositions, and the ops that are left are looked up
among the lowerings.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._python_dispatch import TorchDispatchMode

from . import changes, coverage, tables

# The feature of such a program (fuzz/job/aim.c).
NEAR = "near-the-change"

lowerings = functools.cache(tables.lowerings)
decompositions = functools.cache(tables.decompositions)


@functools.cache
def is_near(op: Any) -> bool:
    """An op in place is compiled as the one that gives a new tensor."""
    name = op.overloadpacket.__name__
    plain = getattr(getattr(torch.ops, op.namespace), name.removesuffix("_"), op.overloadpacket)
    forms = [getattr(plain, each) for each in plain.overloads()]
    return not changes.current.names.isdisjoint({name, name.strip("_")}) or any(
        changes.current.can_be_reached_by(lowerings()[x]) for x in forms if x in lowerings()
    )


class Decomposing(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, features: set[str]) -> None:
        super().__init__()
        self.features = features
        self.entered: list[Any] = []

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_near(op):
            self.features.add(NEAR)
        result = NotImplemented
        if op in decompositions() and op not in self.entered:
            self.entered.append(op)
            with self, contextlib.suppress(Exception):  # some take only fake tensors
                result = decompositions()[op](*args, **(kwargs or {}))
            self.entered.pop()
        return op(*args, **(kwargs or {})) if result is NotImplemented else result


def features_of(run: Callable[[], object]) -> list[str]:
    features: set[str] = set()
    coverage.listen(features.add)
    with contextlib.suppress(Exception), enable_python_dispatcher(), Decomposing(features):
        run()
    coverage.listen()
    return sorted(features & {NEAR, *changes.current.watched})
