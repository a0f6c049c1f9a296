"""Line coverage of the compiler, for each program of a pack.

A call is put in front of each basic block as its module is imported. Python 3.11 has no cheaper
way: a trace function makes a compile half as slow again.
"""

import ast
import builtins
import contextlib
import importlib.machinery
import importlib.util
import marshal
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from .. import cache

# Where what runs depends on the graph. The rest is plumbing, and much of it is hot.
COVERED = re.compile(
    r"_(decomp|refs)/|_meta_registrations|_functorch/partitioners"
    r"|_functorch/_aot_autograd/(input_output|functional_utils|runtime_wrappers|collect_meta)"
    r"|_inductor/(fx_passes/(?!serialized)|kernel/(mm|bmm|conv)|codegen/(cpp|triton|simd|wrapper)\.)"
    r"|_inductor/(\w*lowerings?|decomposition|ir|mkldnn_ir|scheduler|graph|index_propagation|bounds"
    r"|constant_folding|freezing|optimize_indexing|pattern_matcher)\."
    r"|fx/interpreter"
)
HIT, ENTER = "_unfuse_hit", "_unfuse_enter"
# What the compiler calls the part of a graph that it is working on.
SUBJECTS = {"node", "node1", "snode", "n", "match", "tx"}
LEAVING = (ast.Return, ast.Raise, ast.Continue, ast.Break)

Function = ast.FunctionDef | ast.AsyncFunctionDef
# The names to report when a statement is about to run.
Marks = dict[ast.AST, set[str]]
# Those that every compile runs, which say nothing of a graph.
usual: set[str] = set()


def bodies_of(node: ast.AST) -> list[list[ast.stmt]]:
    holders = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    found = (getattr(x, part, None) for x in holders for part in ("body", "orelse", "finalbody"))
    return [body for body in found if body]


def is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def blocks_of(node: ast.AST, in_function: bool = False) -> Iterator[ast.stmt]:
    """The first statement of each basic block of a function."""
    in_function = in_function or isinstance(node, Function)
    for body in bodies_of(node):
        starts = True
        for statement in (each for each in body if not is_docstring(each)):
            if starts and in_function and not isinstance(statement, ast.Raise):
                yield statement
            yield from blocks_of(statement, in_function)
            starts = isinstance(statement, ast.If) and isinstance(statement.body[-1], LEAVING)


def call(function: str, argument: ast.expr, place: ast.AST) -> ast.stmt:
    callee = ast.Name(function, ast.Load())
    value = ast.Call(callee, [argument], [])
    statement = ast.Expr(value)
    for part in (callee, argument, value, statement):
        ast.copy_location(part, place)
    return statement


def subject_of(node: ast.AST) -> str | None:
    if isinstance(node, Function):
        return next((each.arg for each in node.args.args if each.arg in SUBJECTS), None)
    name = getattr(node.target, "id", None) if isinstance(node, ast.For) else None
    return name if name in SUBJECTS else None


def insert_calls(node: ast.AST, marks: Marks) -> None:
    for body in bodies_of(node):
        statements, body[:] = list(body), []
        for statement in statements:
            insert_calls(statement, marks)
            body += [
                call(HIT, ast.Constant(x), statement) for x in sorted(marks.get(statement, ()))
            ]
            body.append(statement)
    if subject := subject_of(node):
        body = bodies_of(node)[0]
        body.insert(is_docstring(body[0]), call(ENTER, ast.Name(subject, ast.Load()), body[-1]))


def instrument(tree: ast.Module, marks: Marks, path: str, name: str) -> CodeType:
    marks = defaultdict(set, marks)
    for statement in blocks_of(tree) if COVERED.match(name) else ():
        marks[statement].add(f"{name}:{statement.lineno}")
    insert_calls(tree, marks)
    return compile(tree, path, "exec", dont_inherit=True)


class Finder:
    def __init__(self, package: Path, root: Path, changed: dict[str, CodeType]) -> None:
        self.prefix, self.root, self.changed = f"{package}/", root, changed
        self.version = importlib.util.MAGIC_NUMBER + marshal.dumps(
            [COVERED.pattern, sorted(SUBJECTS)]
        )

    def code_of(self, path: str, name: str) -> Any:
        if name in self.changed:
            return self.changed[name]
        source = Path(path).read_bytes()
        entry = self.root / cache.digest(self.version + name.encode() + source)
        if data := cache.read_entry(entry):
            return moved(marshal.loads(data), path)
        code = instrument(ast.parse(source), {}, path, name)
        cache.write_entry(entry, marshal.dumps(code))
        return code

    def find_spec(self, module: str, search: Any = None, _: Any = None) -> Any:
        if not module.startswith("torch."):
            return None
        spec = importlib.machinery.PathFinder.find_spec(module, search)
        path = (spec and spec.origin) or ""
        name = path.removeprefix(self.prefix)
        if spec and name.endswith(".py") and (name in self.changed or COVERED.match(name)):
            spec.loader.get_code = lambda _: self.code_of(path, name)  # type: ignore[union-attr]
        return spec


def moved(code: CodeType, path: str) -> CodeType:
    """Two installations share the entry of a file that is the same in both."""
    constants = (moved(x, path) if isinstance(x, CodeType) else x for x in code.co_consts)
    if code.co_filename == path:
        return code
    return code.replace(co_filename=path, co_consts=tuple(constants))


def listen(hit: Callable[[str], object] = len, enter: Callable[[Any], object] = id) -> None:
    """The defaults are the quickest ways to do nothing."""
    setattr(builtins, HIT, hit)
    setattr(builtins, ENTER, enter)


def install(package: Path, root: Path, changed: dict[str, CodeType]) -> None:
    """Before torch is imported. What runs until `listen` is called counts as usual."""
    listen(usual.add)
    cache.trim_if_due(root)
    sys.meta_path.insert(0, Finder(package, root, changed))


class Lines:
    """Credits each line to the program whose node the compiler took up last."""

    def __init__(self, count: int, program_of: Callable[[Any], int | None]) -> None:
        self.of_program: list[set[str]] = [set() for _ in range(count)]
        self.program_of = program_of
        self.known: dict[int, tuple[Any, Any]] = {}  # by id, with the subject to keep that taken

    def enter(self, subject: Any) -> None:
        if id(subject) not in self.known:
            program = self.program_of(subject)
            self.known[id(subject)] = subject, program is not None and self.of_program[program].add
        if hit := self.known[id(subject)][1]:
            setattr(builtins, HIT, hit)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        listen(self.of_program[0].add, self.enter if len(self.of_program) > 1 else id)
        try:
            yield
        finally:
            listen()
            self.known.clear()
            for lines in self.of_program:
                lines -= usual
