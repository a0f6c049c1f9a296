"""Finds where this torch differs from a baseline's, and what in the compiler can lead there."""

import ast
import contextlib
import difflib
import filecmp
import functools
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..builds import code_in
from . import coverage
from .coverage import Function

# Dynamo would trace into a call that is put anywhere else.
COMPILER = re.compile(
    r"_(inductor|decomp|refs|prims|functorch/_aot|functorch/part|subclasses|meta_reg)"
    r"|_dynamo/(?!polyfills|external_utils|_trace_wrapped)|fx/|utils/_sympy/"
)
MOST_LINES = 2000
# Further off, through the helpers that all share, everything leads to everything.
DEEPEST_CALL = 3


def own_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """Without the statements that it holds."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child


def statements_of(node: ast.AST, owners: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Each after those that hold it. A docstring is none."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not coverage.is_docstring(child):
            yield (*owners, child)
        if not isinstance(child, ast.expr):
            yield from statements_of(child, (*owners, child))


def outline(path: tuple[Any, ...]) -> str:
    """Equal for statements that differ only in comments and layout."""
    parts = map(ast.dump, own_parts(path[-1]))
    return " ".join(
        [str(len(path)), type(path[-1]).__name__, getattr(path[-1], "name", ""), *parts]
    )


def changed_statements(tree: ast.Module, old: ast.Module) -> list[tuple[Any, ...]]:
    """Where statements were only removed, the one before them and the one after stand for them."""
    paths = list(statements_of(tree))
    before, after = (list(map(outline, each)) for each in (statements_of(old), paths))
    return [
        path
        for kind, _, _, first, end in difflib.SequenceMatcher(
            None, before, after, False
        ).get_opcodes()
        if kind != "equal"
        for path in paths[max(first - (first == end), 0) : end + (first == end)]
    ]


def names_in(nodes: Any) -> set[str]:
    named = (x for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name | ast.Attribute))
    return {x.id if isinstance(x, ast.Name) else x.attr for x in named}


def places_to_watch(tree: ast.Module, path: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """What runs on import shows only in the function that it defines, or those that read it."""
    statement = path[-1]
    if isinstance(statement, Function):
        return list(statements_of(statement, path))[:1]
    if any(isinstance(each, Function) for each in path):
        return [path]
    targets = getattr(statement, "targets", [getattr(statement, "target", ast.Pass())])
    names = names_in(targets)
    inner = (x for x in statements_of(tree) if any(isinstance(each, Function) for each in x[:-1]))
    return [each for each in inner if names & names_in(own_parts(each[-1]))]


def ops_named_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {op for x in nodes for op in re.findall(r"\b(?:aten|prims)\.(\w+)", ast.unparse(x))}


def branches_of(statement: ast.AST, name: str) -> Iterator[str]:
    """The blocks between which a condition chooses."""
    bodies = coverage.bodies_of(statement) if isinstance(statement, ast.If | ast.While) else []
    return (f"{name}:{body[0].lineno}" for body in bodies)


def code_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from code_within(each)


def callees(function: Any) -> Iterator[Any]:
    """What it can call by a name that it spells out."""
    if isinstance(function, functools.partial):
        yield from (function.func, *function.args, *function.keywords.values())
    if not isinstance(function, FunctionType) or "/torch/" not in function.__code__.co_filename:
        yield from filter(None, [getattr(function, "__wrapped__", None)])
        return
    names = {name for code in code_within(function.__code__) for name in code.co_names}
    for value in map(function.__globals__.get, names):
        if isinstance(value, type | ModuleType):
            members = (inspect.getattr_static(value, x, None) for x in (*names, "__init__"))
            yield from (getattr(x, "__func__", x) for x in members if is_function(x))
        elif is_function(value):
            yield value
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # one that was never set
            yield from filter(is_function, [cell.cell_contents])


def is_function(value: Any) -> bool:
    wrappers = (functools.partial, functools._lru_cache_wrapper, classmethod, staticmethod)
    return type(value) in (FunctionType, *wrappers)


@dataclass
class Change:
    lines: list[str] = field(default_factory=list)  # "_inductor/lowering.py:12", or a whole file
    watched: set[str] = field(default_factory=set)  # every block of the functions that hold them
    branches: set[str] = field(default_factory=set)  # the lines, and the blocks that they choose
    names: set[str] = field(default_factory=set)  # of those functions, and of the ops they serve
    code: dict[str, CodeType] = field(default_factory=dict)  # with its lines marked, by file
    reaches: dict[tuple[int, int], bool] = field(default_factory=dict)

    def add_file(self, path: Path, old_path: Path, name: str) -> None:
        if path.suffix != ".py":
            self.lines.append(name)
            return
        tree = ast.parse(path.read_bytes())
        old = ast.parse(old_path.read_bytes() if old_path.exists() else b"")
        marks: coverage.Marks = defaultdict(set)
        for changed in changed_statements(tree, old):
            self.lines.append(f"{name}:{changed[-1].lineno}")
            self.names |= ops_named_in(own_parts(changed[-1]))
            for place in places_to_watch(tree, changed) if COMPILER.match(name) else ():
                marks[place[-1]].add(self.lines[-1])
                self.branches |= {self.lines[-1], *branches_of(place[-1], name)}
                self.watch([each for each in place if isinstance(each, Function)], name, marks)
        if marks:
            self.watched.update(*marks.values())
            self.code[name] = coverage.instrument(tree, marks, str(path), name)

    def watch(self, owners: list[Any], name: str, marks: coverage.Marks) -> None:
        for owner in owners:
            self.names |= {owner.name} | ops_named_in(owner.decorator_list)
        for block in coverage.blocks_of(owners[0]):
            marks[block].add(f"{name}:{block.lineno}")

    def can_be_reached_by(self, function: Any, depth: int = DEEPEST_CALL) -> bool:
        key = id(function), depth
        if key not in self.reaches:
            self.reaches[key] = False
            codes = code_within(function.__code__) if isinstance(function, FunctionType) else ()
            texts = (x for code in codes for x in code.co_consts if isinstance(x, str))
            # A decorator is no step of the way.
            rest = depth - (not hasattr(function, "__wrapped__"))
            self.reaches[key] = not self.watched.isdisjoint(texts) or (
                rest >= 0 and any(self.can_be_reached_by(x, rest) for x in callees(function))
            )
        return self.reaches[key]


current = Change()


def compare(new: Path, old: Path) -> None:
    """Takes two folders of torch."""
    for path in code_in(new) if not new.samefile(old) else ():
        name = path.relative_to(new)
        if len(current.lines) < MOST_LINES and not is_same_file(path, old / name):
            current.add_file(path, old / name, str(name))


def is_same_file(new: Path, old: Path) -> bool:
    return old.exists() and filecmp.cmp(new, old, shallow=new.suffix != ".py")
