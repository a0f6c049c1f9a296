"""Finds the rows of the op table that a call of a torch function or ATen op may stand for.

Nothing here names an op. A row's spelling says which function it calls, and that function's own
signature gives a name to each argument. Whether the values suit the row is for unfuse to say.
"""

import ast
import contextlib
import functools
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional

from ..protocol import Json
from ..pytorch.aten import returns_tensors

REQUIRED = inspect.Parameter.empty
# These say where or how a result is made, and not what it is.
IGNORED = {"device", "pin_memory", "non_blocking", "cudnn_enabled", "cudnn_enable", "_stacklevel"}
NEUTRAL = (torch.strided, torch.preserve_format)
# Python's names for ATen's parameters, and NumPy's.
SYNONYMS = {"self": "input", "axis": "dim", "keepdims": "keepdim"}
SCHEMA_TYPES: dict[str, Any] = {
    "Tensor": torch.Tensor,
    "bool": bool,
    "float": int | float,
    "number": int | float,
    "t": int,  # the items of torch.tensor([...]), where a row holds only whole numbers
    "str": str,
    "ScalarType": torch.dtype,
    "MemoryFormat": torch.memory_format,
    "Layout": torch.layout,
    "Device": torch.device | str | int,
}

Values = dict[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    is_positional: bool
    type: str | None = None  # needed only to choose among overloads


Signature = list[Parameter]


def schema_signature(op: Any, typed: bool) -> Signature:
    return [
        Parameter(
            SYNONYMS.get(each.name, each.name),
            each.default_value if each.has_default_value() else REQUIRED,
            not each.kwarg_only,
            str(each.real_type) if typed else None,
        )
        for each in op._schema.arguments
    ]


def python_signature(function: Any) -> Signature:
    # max_pool2d and its kin are two functions behind one name.
    function = torch._jit_internal.boolean_dispatched.get(function, {}).get("if_false", function)
    return [
        Parameter(SYNONYMS.get(name, name), each.default, each.kind != each.KEYWORD_ONLY)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def name_of(function: Any) -> str:
    """The name of the ATen op that it calls, if it is one of torch's builtins or such an op."""
    return str(getattr(function, "__name__", "")).partition(".")[0]


@functools.cache
def signatures_of(function: Any) -> list[Signature]:
    if isinstance(function, torch._ops.OpOverload):
        return [schema_signature(function, typed=False)] if function.namespace == "aten" else []
    if isinstance(function, torch._ops.OpOverloadPacket):
        packet = function if function._qualified_op_name.startswith("aten::") else None
    elif inspect.isfunction(inspect.unwrap(function)):
        return [python_signature(function)]
    else:
        packet = getattr(torch.ops.aten, name_of(function), None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    overloads = [getattr(packet, overload) for overload in packet.overloads()]
    return [schema_signature(op, typed=True) for op in overloads if returns_tensors(op)]


def fits(kind: str | None, value: Any) -> bool:
    if kind is None:
        return True
    outer, _, inner = kind.removesuffix("]").partition("[")
    if outer == "Optional":
        return value is None or fits(inner, value)
    if outer == "List" and isinstance(value, list | tuple):
        return all(fits(inner, item) for item in value)
    if (inner or outer) in ("int", "SymInt"):
        return isinstance(value, int) and not isinstance(value, bool)
    return isinstance(value, SCHEMA_TYPES.get(kind, ()))


def bind(
    signature: Signature, args: Sequence[Any], kwargs: Values, is_method: bool
) -> Values | None:
    """Gives the arguments by name, without those that are left to their defaults."""
    positional = [each for each in signature if each.is_positional]
    if is_method:  # x.where(mask, y) is where(mask, x, y)
        positional.sort(key=lambda each: each.name != "input")
    last = len(positional) - 1
    if len(args) > last + 1 and last >= 0 and (positional[last].type or "").startswith("List"):
        args = [*args[:last], list(args[last:])]  # x.view(2, 3)
    given = {each.name: value for each, value in zip(positional, args, strict=False)}
    given |= {SYNONYMS.get(name, name): value for name, value in kwargs.items()}
    if len(given) != len(args) + len(kwargs) or given.keys() - {each.name for each in signature}:
        return None
    for each in signature:
        if each.name not in given:
            if each.default is REQUIRED:
                return None
        elif not fits(each.type, given[each.name]):
            return None
        elif is_default(given[each.name], each.default):
            del given[each.name]
    return given


def is_default(value: Any, default: Any) -> bool:
    if isinstance(default, list) and isinstance(value, list | tuple):
        return list(value) == default
    return type(value) is type(default) and bool(value == default)


def bindings(
    function: Any, args: Sequence[Any], kwargs: Values
) -> Iterator[tuple[Signature, Values]]:
    is_method = inspect.ismethoddescriptor(function)
    for signature in signatures_of(function):
        if (values := bind(signature, args, kwargs, is_method)) is not None:
            yield signature, values


class Row:
    def __init__(self, row: Json) -> None:
        self.name: str = row["name"]
        self.has_several_results: bool = row["several"]
        self.params: list[str] = [param["name"] for param in row["params"]]
        self.required: list[str] = [param["name"] for param in row["params"] if param["required"]]
        spelling: str = row["spelling"] or f"torch.{self.name}"
        self.template = read_template(spelling) if "{" in spelling else None
        self.callee = callee_name(self.template.func if self.template else spelling, self.name)

    def match(self, signature: Signature, given: Values) -> Values | None:
        """Gives the row's arguments, or None if the call says something that the row cannot."""
        rest = dict(given)
        take = self.take_by_template if self.template else self.take_by_name
        values = take(signature, rest)
        for name, value in rest.items():
            if name not in IGNORED and not any(value is neutral for neutral in NEUTRAL):
                return None
        return values

    def take_by_name(self, signature: Signature, rest: Values) -> Values | None:
        """What both require under different names goes in order: `indices` may be `input`."""
        values = {name: rest.pop(name) for name in self.params if name in rest}
        known = {each.name for each in signature}
        missing = [name for name in self.required if name not in known]
        spare = [each.name for each in signature if each.default is REQUIRED and each.name in rest]
        values |= {name: rest.pop(other) for name, other in zip(missing, spare, strict=False)}
        defaults = {each.name: each.default for each in signature if each.name in self.required}
        return defaults | values if len(spare) >= len(missing) else None

    def take_by_template(self, signature: Signature, rest: Values) -> Values | None:
        assert self.template
        positional = [each.name for each in signature if each.is_positional]
        if len(self.template.args) > len(positional):
            return None
        patterns = dict(zip(positional, self.template.args, strict=False))
        patterns |= {str(keyword.arg): keyword.value for keyword in self.template.keywords}
        values: Values = {}
        for name, pattern in patterns.items():
            if name in rest:
                if not self.unify(pattern, rest.pop(name), values):
                    return None
            elif not isinstance(pattern, ast.Name):
                return None
        return values

    def unify(self, pattern: ast.expr, value: Any, values: Values) -> bool:
        if isinstance(pattern, ast.Name):
            values[self.params[int(pattern.id[1:])]] = value
            return True
        if isinstance(pattern, ast.List):
            if not isinstance(value, list | tuple) or len(value) != len(pattern.elts):
                return False
            return all(self.unify(*pair, values) for pair in zip(pattern.elts, value, strict=True))
        return isinstance(pattern, ast.Constant) and is_default(value, pattern.value)


def read_template(spelling: str) -> ast.Call | None:
    """Reads "{0}.view({1})" as Tensor.view(_0, _1), and "{0}[:, {1}]" as index(_0, [None, _1])."""
    tree = ast.parse(re.sub(r"(?:torch\.)?\{(\d)\}", r"_\1", spelling), mode="eval").body
    if isinstance(tree, ast.Subscript):
        items = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        indices = [ast.Constant(None) if isinstance(item, ast.Slice) else item for item in items]
        return ast.Call(ast.Name(".index"), [tree.value, ast.List(indices, ast.Load())], [])
    if not isinstance(tree, ast.Call):
        return None
    callee = ast.unparse(tree.func)
    if callee.startswith("_0."):
        return ast.Call(ast.Name(callee[2:]), [ast.Name("_0"), *tree.args], tree.keywords)
    return tree


def callee_name(callee: ast.expr | str, otherwise: str) -> str:
    """torch.linalg.cross is linalg_cross, and so not taken for torch.cross."""
    root, *path = (callee if isinstance(callee, str) else ast.unparse(callee)).split(".")
    if not root:
        return path[0]
    with contextlib.suppress(AttributeError):  # an older release may lack it
        module = torch.nn.functional if root == "F" else torch
        return name_of(functools.reduce(getattr, path, module)).lstrip("_")
    return otherwise


class Table:
    def __init__(self, rows: list[Json]) -> None:
        self.rows: dict[str, list[Row]] = defaultdict(list)
        for row in map(Row, rows):
            self.rows[row.callee].append(row)

    def matches(
        self, function: Any, args: Sequence[Any], kwargs: Values
    ) -> Iterator[tuple[Row, Values]]:
        rows = self.rows.get(name_of(function).removesuffix("_"), [])
        for signature, given in bindings(function, args, kwargs) if rows else ():
            for row in rows:
                if (values := row.match(signature, given)) is not None:
                    yield row, values
