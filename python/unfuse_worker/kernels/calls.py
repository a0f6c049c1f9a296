"""One call of the reference or the candidate, on copies of the caller's tensors."""

import contextlib
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from ..judging.traced import Tensors
from .weights import leaves_behind, module_of, pair_up, swapped

Function = Callable[..., Any]


def parameter_names(function: Function, count: int) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):  # a builtin has no signature
        signature = inspect.signature(getattr(module_of(function), "forward", function))
        named = [each for each in signature.parameters.values() if each.kind < each.VAR_POSITIONAL]
        names = [each.name for each in named]
    return [*names, *(f"args[{i}]" for i in range(len(names), count))][:count]


class Arguments:
    """A call's arguments, with a name for each distinct tensor in them."""

    def __init__(self, function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.names = parameter_names(function, len(args))
        named = dict(zip(self.names, args, strict=True)) | kwargs
        pairs, self.structure = tree_flatten_with_path(named)
        self.leaves = [leaf for _, leaf in pairs]
        keys: dict[int, str] = {}
        self.keys = [
            keys.setdefault(id(leaf), path[0].key + keystr(path[1:]))
            if isinstance(leaf, Tensor)
            else ""
            for path, leaf in pairs
        ]
        self.tensors: Tensors = {
            key: leaf for key, leaf in zip(self.keys, self.leaves, strict=True) if key
        }

    def rebuild(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        named = tree_unflatten(list(leaves), self.structure)
        return [named.pop(name) for name in self.names], named

    def with_tensors(self, tensors: Tensors) -> tuple[list[Any], dict[str, Any]]:
        return self.rebuild(
            [
                tensors[key] if key else leaf
                for key, leaf in zip(self.keys, self.leaves, strict=True)
            ]
        )


@contextlib.contextmanager
def seeded_random(seed: int = 0) -> Iterator[None]:
    """Both sides draw the same numbers, and the caller's generators stay as they were."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    state = random.getstate()
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(seed)
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


def name_outputs(returned: Any) -> dict[str, Any]:
    """A tuple and a list of the same items get the same names, whatever their class."""
    items = list(returned) if isinstance(returned, tuple) else returned
    return {"output" + keystr(path): leaf for path, leaf in tree_flatten_with_path(items)[0]}


def seed_key(output: str) -> str:
    return f"upstream gradient of {output}"


def gradient_key(variable: str) -> str:
    return f"gradient of {variable}"


def after_key(argument: str) -> str:
    return f"{argument} after the call"


@dataclass
class Run:
    """What a caller can see of one call."""

    outputs: dict[str, Any]
    given: Tensors  # the arguments and weights, as they are afterwards
    gradients: dict[str, Tensor | None] = field(default_factory=dict)
    seeds: Tensors = field(default_factory=dict)

    def results(self) -> dict[str, Any]:
        return self.outputs | {gradient_key(key): each for key, each in self.gradients.items()}


@dataclass
class Side:
    function: Function
    arguments: Arguments
    weights: Tensors  # its own tensors, under the names of the reference's
    others: Tensors = field(default_factory=dict)  # its own, that the reference lacks
    captured: Tensors = field(default_factory=dict)  # by the reference, outside any module

    def call(self, tensors: Tensors) -> Run:
        """Autograd lets a function write to an argument that is no leaf, so it gets none."""
        passed = {
            key: tensors[key].clone() if own.grad_fn else tensors[key]
            for key, own in self.arguments.tensors.items()
        }
        args, kwargs = self.arguments.with_tensors(passed)
        return Run(name_outputs(self.function(*args, **kwargs)), passed)

    def variables(self, tensors: Tensors, roots: Sequence[Tensor]) -> Tensors:
        own = {key: tensors[key] for key in self.arguments.tensors} | self.weights
        if self.captured:
            own |= pair_up(self.captured, {str(i): x for i, x in enumerate(leaves_behind(roots))})
        return {key: each for key, each in own.items() if each.requires_grad}

    def run(self, tensors: Tensors, seed_for: Callable[[str, Tensor], Tensor | None] | None) -> Run:
        """`seed_for` gives the upstream gradient of an output, if gradients are wanted."""
        wants_gradients = seed_for is not None or torch.is_grad_enabled()
        with (
            seeded_random(),
            swapped(self.weights, tensors),
            swapped(self.others, {}),
            torch.set_grad_enabled(wants_gradients),
        ):
            run = self.call(tensors)
            for key, output in run.outputs.items() if seed_for else ():
                is_root = isinstance(output, Tensor) and output.requires_grad
                if is_root and seed_for and (seed := seed_for(key, output)) is not None:
                    run.seeds[key] = seed
            roots = [run.outputs[key] for key in run.seeds]
            if variables := roots and self.variables(tensors, roots):
                # A backward pass may write over what the forward one returned, or was given.
                run.outputs |= {key: run.outputs[key].detach().clone() for key in run.seeds}
                seeds = list(map(copy_with_strides, run.seeds.values()))
                found = torch.autograd.grad(
                    roots, list(variables.values()), seeds, allow_unused=True
                )
                run.gradients = dict(zip(variables, found, strict=True))
            run.given |= {key: weight.data for key, weight in self.weights.items()}
        return run


def copy_with_strides(tensor: Tensor) -> Tensor:
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return tensor.new_empty(0).set_(tensor.untyped_storage().clone(), *layout)
