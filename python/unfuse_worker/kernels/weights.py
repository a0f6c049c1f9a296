"""The tensors that two callables hold, and which of the candidate's stands for which."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..judging.traced import Tensors


def module_of(function: Any) -> torch.nn.Module | None:
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, torch.nn.Module) else None


def weights_of(function: Any) -> Tensors:
    module = module_of(function)
    return dict([*module.named_parameters(), *module.named_buffers()]) if module else {}


def leaves_behind(outputs: Iterable[Tensor]) -> list[Tensor]:
    """All that these tensors would give a gradient to."""
    seen, waiting, leaves = set(), [each.grad_fn for each in outputs], []
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            leaves += [node.variable] if hasattr(node, "variable") else []
    return leaves


def are_equal(a: Tensor, b: Tensor) -> bool:
    return (a.dtype, a.device) == (b.dtype, b.device) and bool(torch.equal(a, b))


def pair_up(own: Tensors, others: Tensors) -> Tensors:
    """For each of `own` that has one, the same object or else an equal tensor among `others`.
    Weights are often equal, so a like name decides first, and then the order."""
    left, pairs = dict(others), {}
    rules = (
        lambda key, name: own[key] is left[name],
        lambda key, name: key == name and are_equal(own[key], left[name]),
        lambda key, name: are_equal(own[key], left[name]),
    )
    for rule in rules:
        for key in [key for key in own if key not in pairs]:
            if name := next((name for name in left if rule(key, name)), None):  # type: ignore[no-untyped-call]
                pairs[key] = left.pop(name)
    return pairs


def holds_other_tensors(function: Any, paired: Tensors) -> bool:
    """Such as a transposed copy of a weight, which would not follow a change to that weight."""
    module = module_of(function)
    if module is None:
        return True
    attributes = [value for part in module.modules() for value in vars(part).values()]
    return len(weights_of(module)) > len(paired) or any(
        isinstance(each, Tensor) for each in attributes
    )


@contextlib.contextmanager
def swapped(weights: Tensors, values: Tensors) -> Iterator[None]:
    """Gives weights other memory for a while, so that what a call writes is not the caller's."""
    kept = {key: weight.data for key, weight in weights.items()}
    try:
        for key, weight in weights.items():
            weight.data = values[key].data if key in values else weight.data.clone()
        yield
    finally:
        for key, weight in weights.items():
            weight.data = kept[key]
