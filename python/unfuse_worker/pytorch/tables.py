"""Inductor's own tables: its patterns, and the ops that it lowers or decomposes."""

import functools
import importlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .private import find

PASSES = "torch._inductor.fx_passes"
MATCHER = "torch._inductor.pattern_matcher"
# The joint graph's patterns depend on the device, and are there once something has been compiled.
REGISTERING = ("pre_grad", "post_grad", "freezing_patterns")
NAMESPACES = {"special_": torch.special, "linalg_": torch.linalg, "fft_": torch.fft}


@dataclass(frozen=True, eq=False)
class Pattern:
    name: str
    entry: Any
    pass_name: str
    modules: frozenset[str]  # of PASSES, that hold its pass


def passes_in(module: Any) -> Iterator[Any]:
    kind = find(f"{MATCHER}.PatternMatcherPass")
    for value in list(vars(module).values()):
        items = value.values() if type(value) is dict else value if type(value) is list else [value]
        yield from (each for each in items if type(each) is kind)


def plain_name(entry: Any) -> str:
    handler = getattr(entry, "handler", None)
    own = getattr(entry, "pattern_name", None) or getattr(handler, "__qualname__", None)
    return str(own or entry.pattern.fns[0]).replace(".<locals>", "")


@functools.cache
def patterns() -> dict[int, Pattern]:
    """By the id of its entry. Those that share a name are numbered."""
    for name in REGISTERING:
        importlib.import_module(f"{PASSES}.{name}").lazy_init()
    holders: dict[Any, set[str]] = defaultdict(set)
    for name in sorted(each for each in sys.modules if each.startswith(f"{PASSES}.")):
        for each in passes_in(sys.modules[name]):
            holders[each].add(name.removeprefix(f"{PASSES}."))
    variants: dict[str, dict[int, tuple[Any, Any]]] = defaultdict(dict)
    for each in holders:
        for entry in (x for entries in each.patterns.values() for x in entries):
            variants[plain_name(entry)].setdefault(id(entry), (entry, each))
    return {
        id(entry): Pattern(
            f"{name}#{number}" if len(group) > 1 else name,
            entry,
            owner.pass_name or "",
            frozenset(holders[owner]),
        )
        for name, group in sorted(variants.items())
        for number, (entry, owner) in enumerate(group.values(), 1)
    }


def name_of(entry: Any) -> str:
    if id(entry) not in patterns():  # it was registered since
        patterns.cache_clear()
    return patterns()[id(entry)].name if id(entry) in patterns() else plain_name(entry)


def example_of(pattern: Pattern) -> Any:
    """The function and inputs that it was traced from, or None."""
    known = find(f"{MATCHER}._known_precompiled_patterns") or ()
    traced = (each for each in known if hasattr(each, "search_fn_pattern"))
    return next((x for x in traced if x.search_fn_pattern is pattern.entry.pattern), None)


def lowerings() -> dict[Any, Any]:
    return dict(importlib.import_module("torch._inductor.lowering").lowerings)


def decompositions() -> dict[Any, Any]:
    return dict(importlib.import_module("torch._inductor.decomposition").select_decomp_table())


def overloads() -> list[Any]:
    """Both tables also have functions and whole ops for keys."""
    known = lowerings() | decompositions()
    return sorted((op for op in known if isinstance(op, torch._ops.OpOverload)), key=str)


def is_documented(name: str) -> bool:
    """The others trust their callers, and may read out of bounds for arguments that do not fit."""
    if name == "index":  # users write it as x[i]
        return True
    places = [(module, name.removeprefix(x)) for x, module in NAMESPACES.items() if x in name]
    places += [(module, name) for module in (torch, torch.nn.functional, torch.Tensor)]
    found = (vars(module).get(key) or getattr(module, key, None) for module, key in places)
    return not name.startswith("_") and any(callable(x) and x.__doc__ for x in found)


@functools.cache
def ops() -> dict[str, list[Any]]:
    """The overloads of each documented op that gives a tensor and writes to none."""
    found: dict[str, list[Any]] = defaultdict(list)
    for op in overloads():
        name, schema = op.overloadpacket.__name__, op._schema
        is_pure = not schema.is_mutable and torch.Tag.nondeterministic_seeded not in op.tags
        gives_tensors = any("Tensor" in str(each.type) for each in schema.returns)
        if op.namespace == "aten" and is_pure and gives_tensors and is_documented(name):
            found[f"aten.{name}"].append(op)
    return found
