"""Turns an entry of Inductor's tables into a program that should reach it, or nearly."""

import functools
import inspect
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch._inductor.config
from torch._inductor import pattern_matcher as matcher

from ..importer.inputs import tensors_in
from ..pytorch import changes, tables
from ..pytorch.interpreter.dispatch import decompositions, is_near
from ..pytorch.private import find
from ..pytorch.tables import Pattern
from .arguments import FLOATS, OTHERS, Arguments, Style
from .expressions import Instance, Unfit

# Of the seeds: those that take a gradient, and those whose example is left as it is.
GRADIENT_SHARE, EXACT_SHARE = 0.2, 0.6
AUTOTUNED_SHARE = 0.02
HALVES = (torch.bfloat16, torch.float16)


@dataclass
class Program:
    run: Callable[[], Any]
    settings: dict[str, str] = field(default_factory=dict)
    weights: list[torch.Tensor] = field(default_factory=list)  # to be frozen
    is_training: bool = False
    whole_op: Any = None  # to keep as one call, though eager is made of others
    is_pattern: bool = True


def settings_for(pattern: Pattern) -> dict[str, str]:
    """Those that turn its pass on."""
    name = pattern.pass_name
    for stage, first in (("pre", "normalization_pass"), ("post", "normalization_aten_pass")):
        if name in (find(f"{tables.PASSES}.split_cat.{stage.upper()}_GRAD_PATTERNS") or ()):
            return {f"inductor.{stage}_grad_fusion_options": "+".join({first: 0, name: 0})}
    settings = {
        f"inductor.{key}": "true"
        for key, value in torch._inductor.config.get_config_copy().items()
        if name and key.startswith(name.removesuffix("_pass")) and value is False
    }
    if "freezing_patterns" in pattern.modules or "mkldnn" in ops_text(pattern):
        settings["inductor.freezing"] = "true"
    return settings


@functools.cache
def ops_text(pattern: Pattern) -> str:
    return "" if tables.example_of(pattern) else repr(pattern.entry.pattern)


def from_expression(pattern: Pattern, rng: random.Random) -> Program:
    settings = settings_for(pattern)
    is_frozen = "inductor.freezing" in settings
    if is_frozen and "fold" in pattern.name:
        settings["inductor.enable_linear_binary_folding"] = "true"
    if is_frozen and rng.random() < AUTOTUNED_SHARE:
        settings["torch.mode"] = "max-autotune"
    # Casts are in a pattern for the sake of 16-bit floats.
    casts = "convert_element_type" in ops_text(pattern)
    dtypes = HALVES * 12 * casts + FLOATS * 3 + OTHERS * (not is_frozen)
    instance = Instance(Arguments(rng, Style.draw(rng, dtypes)), is_frozen)
    outputs = instance.build(pattern.entry.pattern)
    is_training = not is_frozen and rng.random() < GRADIENT_SHARE
    return Program(lambda: instance.run(outputs), settings, instance.weights, is_training)


def from_example(pattern: Pattern, rng: random.Random) -> Program:
    example = tables.example_of(pattern)
    tensors = tensors_in(example.example_inputs)
    is_exact = rng.random() < EXACT_SHARE
    style = Style.draw(rng, FLOATS)
    arguments = Arguments(rng, replace(style, strided=0) if is_exact else style)
    # Equal sizes stay equal. 1 is a case of its own in most patterns.
    sizes = {size: rng.choice((2, 3, 4, 8, 1 + is_exact)) for x in tensors for size in x.shape}
    sizes[1] = 1
    dtypes = {} if is_exact or rng.random() < 0.5 else {tensors[0].dtype: style.dtype}
    rank_change = 0 if is_exact else rng.choice((0, 0, 1, -1))

    def vary(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.dim() == 0 and value.is_floating_point() and rng.random() < 0.9:
            return rng.choice((2.0, 0.125, 3, 0.5))  # stands for a Python number
        shape = [sizes[size] for size in value.shape]
        shape = [2, *shape] if rank_change > 0 and shape else shape[rank_change < 0 :]
        return arguments.filled(shape, dtypes.get(value.dtype, value.dtype))

    args = list(map(vary, example.example_inputs))
    numbers = example.scalar_workaround or {}
    if "dropout_p" in numbers:
        raise Unfit
    wanted = inspect.signature(example.search_fn).parameters
    kwargs = {name: rng.choice((0.125, 2.0, 1.0)) for name in numbers if name in wanted}
    is_training = example.trace_fn is matcher.joint_fwd_bwd
    return Program(lambda: example.search_fn(*args, **kwargs), {}, [], is_training)


def from_op(name: str, overloads: list[Any], rng: random.Random) -> Program:
    instance = Instance(Arguments(rng, Style.draw(rng)), False)
    outputs = instance.build(matcher.CallFunctionVarArgs(overloads))
    return Program(
        lambda: instance.run(outputs),
        is_training=rng.random() < GRADIENT_SHARE or name in with_changed_backward(),
        whole_op=instance.steps[-1].function if rng.random() < 0.3 else None,
        is_pattern=False,
    )


@functools.cache
def makers() -> dict[str, Callable[[random.Random], Program]]:
    of_patterns = {
        each.name: functools.partial(
            from_example if tables.example_of(each) else from_expression, each
        )
        for each in tables.patterns().values()
    }
    return of_patterns | {k: functools.partial(from_op, k, v) for k, v in tables.ops().items()}


def is_op_near(op: Any) -> bool:
    return is_near(op) or changes.current.can_be_reached_by(decompositions().get(op))


@functools.cache
def with_changed_backward() -> set[str]:
    """A backward op gets no seed of its own, and is named after the op that leads to it."""
    if not changes.current.watched:
        return set()
    ops = (op for op in tables.overloads() if "_backward" in str(op))
    near = [str(op).replace("aten._", "aten.") for op in ops if is_op_near(op)]
    return {name for name in tables.ops() if any(each.startswith(f"{name}_") for each in near)}


def near_the_change() -> set[str]:
    reaches = changes.current.can_be_reached_by
    return {
        each.name
        for each in tables.patterns().values()
        if reaches(each.entry.extra_check) or reaches(getattr(each.entry, "handler", None))
    } | {name for name, ops in tables.ops().items() if any(map(is_op_near, ops))}


def describe() -> dict[str, bool]:
    near = near_the_change() | with_changed_backward() if changes.current.watched else set()
    return {name: name in near for name in makers()}
