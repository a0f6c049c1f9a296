"""Finds what a script has changed inside the compiler. `check` runs the stock one."""

import contextlib
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

COMPILER = ("torch._inductor", "torch._functorch", "torch._decomp", "torch._refs", "torch._prims")
# The compiler imports these when it first needs them.
DEPENDENCIES = frozenset({"triton", "sympy", "networkx", "jinja2", "filelock", "functorch"})
# Enough to get from a table of patterns, through an entry and its wrappers, to the function.
DEEPEST_WRAPPING = 7


def parts_of(value: Any) -> Iterator[Any]:
    """What a table holds, or a wrapper wraps. By exact type, so that no user's code runs."""
    kind = type(value)
    if kind is types.FunctionType:
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                yield cell.cell_contents
    elif kind is functools.partial:
        yield value.func
    elif kind in (staticmethod, classmethod):
        yield value.__func__
    elif issubclass(kind, dict):
        yield from [item for key, item in dict.items(value) if not is_custom_op(key)]
    elif kind is list:
        yield from value
    elif kind.__module__ == "torch._inductor.pattern_matcher":
        yield from getattr(value, "__dict__", {}).values()


def is_custom_op(key: Any) -> bool:
    """Libraries register theirs on import. One that is called is a gap of its own."""
    return type(key) is torch._ops.OpOverload and key.namespace not in ("aten", "prims")


def members(name: str, module: types.ModuleType) -> Iterator[tuple[str, Any]]:
    for key, value in list(vars(module).items()):
        if issubclass(type(value), type) and value.__module__ == name:
            yield from ((f"{key}.{each}", item) for each, item in list(vars(value).items()))
        elif not key.startswith("__"):
            yield key, value


class PatchFinder:
    """Make it before the script runs."""

    def __init__(self) -> None:
        loaded = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        self.stock = loaded | sys.stdlib_module_names | DEPENDENCIES

    def is_foreign(self, function: types.FunctionType) -> bool:
        """Generated code, such as a dataclass's, belongs to no module."""
        name = function.__globals__.get("__name__")
        return name in sys.modules and name.partition(".")[0] not in self.stock

    def foreign_in(self, value: Any, seen: set[int], depth: int = 0) -> Iterator[str]:
        if id(value) in seen or depth > DEEPEST_WRAPPING:
            return
        seen.add(id(value))
        if type(value) is types.FunctionType and self.is_foreign(value):
            yield value.__name__
            return
        for part in parts_of(value):
            yield from self.foreign_in(part, seen, depth + 1)

    def patched_places(self) -> list[str]:
        """The compiler's tables, functions and methods that lead to code from elsewhere."""
        seen: set[int] = set()
        names = [name for name in list(sys.modules) if name.startswith(COMPILER)]
        # A table is imported all over the compiler, and is best known by its shortest name.
        return [
            f"{name}.{key}"
            for name in sorted(names, key=lambda name: (name.count("."), name))
            if sys.modules[name] and not name.endswith("config")
            for key, value in members(name, sys.modules[name])
            if any(self.foreign_in(value, seen))
        ]
