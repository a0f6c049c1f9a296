"""Finds where this torch differs from a baseline's, and notes when a compile gets there.

Each changed statement gets a call in front of it as its module is imported, so nothing else pays.
"""

import ast
import builtins
import difflib
import filecmp
import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..builds import code_in

# Dynamo would trace into a call that is put anywhere else.
COMPILER = re.compile(
    r"_(inductor|decomp|refs|prims|functorch/_aot|functorch/part|subclasses|meta_reg)"
    r"|_dynamo/(?!polyfills|external_utils|_trace_wrapped)|fx/|utils/_sympy/"
)
HOOK = "_unfuse_reach"
# The feature of a compile that enters a changed function (fuzz/job/aim.c).
NEAR = "near-the-change"
MOST_LINES = 2000

Function = ast.FunctionDef | ast.AsyncFunctionDef
on_reach: list[Callable[[str], None]] = []


def own_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """Without the statements that it holds."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child


def statements_of(node: ast.AST, owners: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Each after those that hold it. A docstring is none."""
    for child in ast.iter_child_nodes(node):
        is_text = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if isinstance(child, ast.stmt) and not is_text:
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


class Marker(ast.NodeTransformer):
    def __init__(self, marks: dict[ast.AST, list[str]]) -> None:
        self.marks = marks

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        calls = [ast.parse(f"{HOOK}({text!r})").body[0] for text in self.marks.get(node, ())]
        for part in (x for call in calls for x in ast.walk(call)):
            ast.copy_location(part, node)
        return [*calls, node] if calls else node


@dataclass
class Change:
    lines: list[str] = field(default_factory=list)  # "_inductor/lowering.py:12", or a whole file
    hints: set[str] = field(default_factory=set)  # the names of functions and ops around them
    trees: dict[str, ast.Module] = field(default_factory=dict)  # marked, by path

    def add_file(self, path: Path, old_path: Path, name: str) -> None:
        if path.suffix != ".py":
            self.lines.append(name)
            return
        tree = ast.parse(path.read_bytes())
        old = ast.parse(old_path.read_bytes() if old_path.exists() else b"")
        marks: dict[ast.AST, list[str]] = {}
        for changed in changed_statements(tree, old):
            line = f"{name}:{changed[-1].lineno}"
            self.lines.append(line)
            self.hints |= hints_in(changed[-1])
            for place in places_to_watch(tree, changed) if COMPILER.match(name) else ():
                marks.setdefault(place[-1], []).append(line)
                owner = next(each for each in place if isinstance(each, Function))
                self.hints |= hints_in(owner)
                marks.setdefault(next(statements_of(owner))[-1], []).append(NEAR)
        if marks:
            self.trees[str(path)] = Marker({k: sorted(set(v)) for k, v in marks.items()}).visit(
                tree
            )

    def find_spec(self, name: str, path: Any = None, _: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if not spec or spec.origin not in self.trees:
            return None
        code = compile(self.trees[spec.origin], spec.origin, "exec", dont_inherit=True)
        spec.loader.get_code = lambda _: code  # type: ignore[union-attr]
        return spec


def hints_in(node: ast.AST) -> set[str]:
    ops = re.findall(r"\b(?:aten|prims|torch)\.(\w+)", ast.unparse(node))
    return {*ops, *([node.name] if isinstance(node, Function) else [])}


def reach(line: str) -> None:
    for listener in on_reach:
        listener(line)


def watch(baseline: str) -> Change:
    """Takes the baseline's folder of torch, before this one is imported."""
    spec, old, change = importlib.util.find_spec("torch"), Path(baseline), Change()
    new = Path(spec.origin).parent if spec and spec.origin else old
    for path in code_in(new) if not new.samefile(old) else ():
        name = path.relative_to(new)
        if len(change.lines) < MOST_LINES and not is_same_file(path, old / name):
            change.add_file(path, old / name, str(name))
    setattr(builtins, HOOK, reach)
    sys.meta_path.insert(0, change)
    return change


def is_same_file(new: Path, old: Path) -> bool:
    return old.exists() and filecmp.cmp(new, old, shallow=new.suffix != ".py")
