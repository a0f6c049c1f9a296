"""Makes a program that a pattern's expression describes, drawing whatever it leaves open.

An op alone is the expression of one call with every argument open.
"""

import contextlib
import itertools
import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch._inductor import pattern_matcher as matcher
from torch.utils._pytree import tree_map_only

from ..importer.inputs import tensors_in
from ..importer.rows import name_of
from .arguments import Arguments

TRIES_FOR_A_CALL = 24
MOST_RESULT_ELEMENTS = 1 << 14
KEEPS_DEFAULT = 0.6
OPEN = (matcher.Arg, matcher.Ignored, matcher.KeywordArg, matcher.ExclusiveKeywordArg)
# The arguments that a model holds as parameters.
WEIGHTS = ("weight", "bias", "mat2")


class Unfit(Exception):
    """What was drawn makes no program."""


@dataclass
class Step:
    function: Any
    args: list[Any]
    kwargs: dict[str, Any]
    result: Any


def is_open(expression: Any) -> bool:
    if isinstance(expression, list | tuple):
        return any(map(is_open, expression))
    return isinstance(expression, OPEN)


def overloads_of(function: Any) -> list[Any]:
    if isinstance(function, torch._ops.OpOverload):
        return [] if function._schema.is_mutable else [function]
    name = function if isinstance(function, str) else name_of(function)
    packet = function if hasattr(function, "overloads") else getattr(torch.ops.aten, name, None)
    forms = [getattr(packet, each) for each in packet.overloads()] if packet else []
    return [op for op in forms if not op._schema.is_mutable and "Tensor" in str(op._schema)]


def checks_its_arguments(op: Any) -> bool:
    return op.namespace in ("aten", "prims") and not name_of(op).startswith(("_", "mkldnn"))


class Instance:
    def __init__(self, arguments: Arguments, is_frozen: bool) -> None:
        self.arguments, self.rng, self.is_frozen = arguments, arguments.rng, is_frozen
        self.steps: list[Step] = []
        self.weights: list[torch.Tensor] = []
        self.built: dict[int, Any] = {}  # by the id of an expression
        self.named: dict[str, Any] = {}
        # The items of a list are alike, so each takes what was drawn for the first.
        self.drawn: dict[int, tuple[Any, dict[str, Any]]] = {}
        self.item: int | None = None
        self.pieces = 0  # of the last call that gave several

    def run(self, outputs: Any) -> list[torch.Tensor]:
        """Makes the calls again, on the same inputs."""
        values: dict[int, torch.Tensor] = {}

        def latest(tensor: torch.Tensor) -> torch.Tensor:
            return values.get(id(tensor), tensor)

        for step in self.steps:
            args, kwargs = tree_map_only(torch.Tensor, latest, (step.args, step.kwargs))
            results = tensors_in(step.function(*args, **kwargs))
            values |= zip(map(id, tensors_in(step.result)), results, strict=True)
        return list(map(latest, tensors_in(outputs)))

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        tensors = tensors_in(result)
        if not tensors or any(each.numel() > MOST_RESULT_ELEMENTS for each in tensors):
            raise Unfit
        self.steps.append(Step(function, list(args), kwargs, result))
        self.pieces = len(result) if isinstance(result, list | tuple) else self.pieces
        return result

    def call_by_names(self, op: Any, values: dict[str, Any]) -> Any:
        """By position as far as that goes, as the compiler's own graphs have it."""
        if name_of(op) == "convert_element_type":  # eager makes it a copy into a new tensor
            return self.call(torch.Tensor.to, values["a"], values["dtype"])
        names = (each.name for each in op._schema.arguments if not each.kwarg_only)
        leading = list(itertools.takewhile(values.__contains__, names))
        rest = {name: value for name, value in values.items() if name not in leading}
        return self.call(op, *map(values.get, leading), **rest)

    def build(self, expression: Any) -> Any:
        if isinstance(expression, list | tuple):
            return [self.build(each) for each in expression]
        if isinstance(expression, matcher.MultiOutputPattern):
            return self.build(expression.outputs)
        if isinstance(expression, matcher.ListOf):
            return self.build_list(expression.pattern)
        if isinstance(expression, matcher.RepeatedExpr):
            return self.build_list(expression.inner_pattern)
        if not isinstance(expression, matcher.PatternExpr):
            return expression
        if not hasattr(expression, "fns") or expression.op == "call_module":
            raise Unfit
        if id(expression) not in self.built:
            self.built[id(expression)] = self.build_call(expression)
        return self.built[id(expression)]

    def build_list(self, expression: Any) -> list[Any]:
        """The items share the call that they are pieces of, and nothing after it."""
        before, items = set(self.built), list[Any]()
        self.pieces = self.rng.randint(2, 4)
        while len(items) < min(self.pieces, 6):
            self.item = len(items)
            items.append(self.build(expression))
            self.built = {
                key: value
                for key, value in self.built.items()
                if key in before or not isinstance(value, torch.Tensor)
            }
        self.item = None
        if self.arguments.chance(0.25):
            items = self.rng.choice([items[::-1], items[1:] or items, items + items[:1]])
        return items

    def build_call(self, expression: Any) -> Any:
        name = name_of(expression.fns[0])
        if name.lstrip("_").startswith("convolution"):
            return self.convolution("transpose" in name)
        if "linear_pointwise" in name or "mkl_linear" in name:
            return self.linear()
        given = getattr(expression, "args", ()), getattr(expression, "kwargs", {})
        args = [x if is_open(x) else self.build(x) for x in given[0]]
        kwargs = {key: x if is_open(x) else self.build(x) for key, x in given[1].items()}
        if expression.fns[0] is operator.getitem:
            index = self.rng.randrange(len(args[0])) if self.item is None else self.item
            return args[0][index if is_open(args[1]) else args[1]]
        forms = [op for function in expression.fns for op in overloads_of(function)]
        forms = list(filter(checks_its_arguments, forms))
        for _ in range(TRIES_FOR_A_CALL if forms else 0):
            op, earlier = self.drawn.get(id(expression)) or (self.rng.choice(forms), {})
            named, count = dict(self.named), len(self.weights)
            with contextlib.suppress(Exception):
                values = self.fill(op, args, kwargs, earlier, not hasattr(expression, "args"))
                result = self.call_by_names(op, values)
                self.drawn[id(expression)] = op, values
                return result
            self.named, self.weights = named, self.weights[:count]
            self.drawn.pop(id(expression), None)
        raise Unfit

    def fill(
        self, op: Any, args: list[Any], kwargs: Any, earlier: dict[str, Any], is_free: bool
    ) -> dict[str, Any]:
        parameters = op._schema.arguments
        given = dict(zip((x.name for x in parameters[: len(args)]), args, strict=True)) | kwargs
        values = {name: value for name, value in given.items() if not is_open(value)}
        for parameter in parameters:
            name, first = parameter.name, next(iter(tensors_in(values)), None)
            if name in values:
                continue
            if name in earlier:
                values[name] = self.item if name == "index" else earlier[name]
            elif name in given:
                values[name] = self.draw_open(given[name], op, parameter, first)
            elif not parameter.has_default_value() or (
                is_free and not self.arguments.chance(KEEPS_DEFAULT)
            ):
                values[name] = self.draw_open(None, op, parameter, first)
        return values

    def draw_open(self, expression: Any, op: Any, parameter: Any, first: Any) -> Any:
        if isinstance(expression, list | tuple):
            return [self.arguments.dim(first.dim()) if is_open(x) else x for x in expression]
        key = getattr(expression, "name", None)
        if key in self.named:
            return self.named[key]
        is_first_piece = parameter.name == "index" and self.item == 0
        value = 0 if is_first_piece else self.arguments.draw(parameter, first)
        if parameter.has_default_value() and expression and self.arguments.chance(KEEPS_DEFAULT):
            value = parameter.default_value
        is_weight = parameter.name in WEIGHTS or (name_of(op), parameter.name) == ("addmm", "self")
        if is_weight or (first is not None and self.arguments.chance(0.5)):
            self.weights += tensors_in(value) * self.is_frozen
        if key:
            self.named[key] = value
        return value

    def weight(self, *shape: int) -> torch.Tensor:
        weight = self.arguments.filled(list(shape), self.arguments.style.dtype).contiguous()
        self.weights += [weight] * self.is_frozen
        return weight

    def bias(self, size: int) -> torch.Tensor | None:
        return self.weight(size) if self.arguments.chance(0.6) else None

    def linear(self) -> Any:
        """oneDNN's ops are what freezing makes of these two layers."""
        shape = self.arguments.shape(self.rng.choice((2, 2, 3)))
        x, size = self.arguments.filled(shape, self.arguments.style.dtype), self.rng.randint(1, 9)
        return self.call(
            torch.nn.functional.linear, x, self.weight(size, shape[-1]), self.bias(size)
        )

    def convolution(self, is_transposed: bool) -> Any:
        rank, groups = self.rng.choice((2, 2, 2, 2, 3)), self.rng.choice((1, 1, 1, 2))
        taken, given = (groups * self.rng.randint(1, 4) for _ in range(2))
        shape = [self.rng.randint(1, 2), taken, *self.rng.choices((3, 4, 5), k=rank)]
        channels = (taken, given // groups) if is_transposed else (given, taken // groups)
        return self.call(
            getattr(torch, f"conv{'_transpose' * is_transposed}{rank}d"),
            self.arguments.filled(shape, self.arguments.style.dtype),
            self.weight(*channels, *self.rng.choices((1, 2, 3), k=rank)),
            self.bias(given),
            stride=self.rng.choice((1, 1, 2)),
            padding=self.rng.choice((0, 1)),
            groups=groups,
        )
