"""Evaluates the loops of Inductor's IR, with a tensor in the place of each loop variable."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

# The flat tensor behind each of Inductor's buffers.
Buffers = dict[str, torch.Tensor]


class Unsupported(Exception):
    """Eager's kernel has to stand in."""


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def dividing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A masked lane may hold a zero, and the least integer over -1 would trap."""

    def divide(a: torch.Tensor, b: torch.Tensor) -> Any:
        if b.is_floating_point():
            return function(a, b)
        turns = b.long() == -1
        return function(torch.where(turns, -a, a), b.masked_fill(turns | (b == 0), 1))

    return divide


# Those that torch does not have under the same name.
SCALAR_OPS: dict[str, Callable[..., Any]] = {
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "lshift": operator.lshift,
    "rshift": operator.rshift,
    "truediv": operator.truediv,
    "int_truediv": operator.truediv,
    "div_rn": operator.truediv,
    "mul_rn": operator.mul,
    "floordiv": dividing(operator.floordiv),
    "truncdiv": dividing(functools.partial(torch.div, rounding_mode="trunc")),
    "mod": dividing(torch.fmod),
    "fmod": dividing(torch.fmod),
    "remainder": dividing(torch.remainder),
    "identity": lambda x: x,
    "fma": lambda a, b, c: (a.double() * b + c).to(a.dtype) if a.is_floating_point() else a * b + c,
}
INDEX_OPS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Min": lambda *values: functools.reduce(torch.minimum, values),
    "Max": lambda *values: functools.reduce(torch.maximum, values),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "ModularIndexing": lambda x, divisor, modulus: x // divisor % modulus,
    "Abs": abs,
    "Identity": lambda x: x,
}
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": torch.sum,
    "prod": torch.prod,
    "max": torch.amax,
    "min": torch.amin,
    "any": torch.any,
    "argmax": torch.argmax,
    "argmin": torch.argmin,
}


def constant(value: Any, dtype: torch.dtype) -> torch.Tensor:
    wide = torch.float64 if isinstance(value, float) else torch.int64
    return torch.tensor(value, dtype=wide).to(widened(dtype))


def gather(flat: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """A masked load may lie outside."""
    if not len(flat):
        return torch.zeros((), dtype=widened(flat.dtype))
    return flat.take(index.clamp(0, len(flat) - 1)).to(widened(flat.dtype))


def scatter(flat: torch.Tensor, index: torch.Tensor, value: torch.Tensor, adds: bool) -> None:
    flat.put_(index, value.to(flat.dtype).expand(index.shape), accumulate=adds)


@dataclass(eq=False)
class Step:
    """A value that depends on the buffers. Any other is computed at once, as a tensor."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Loops:
    """Inductor's handler of scalar ops. It records them, so that many inputs share one lowering."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.buffers = Step(dict, ())
        self.symbols: dict[sympy.Symbol, Any] = {}
        self.outer: list[int] = []
        self.reduced: list[int] = []
        self.masks = 0

    def run(self, buffers: Buffers) -> None:
        values: dict[Step, Any] = {self.buffers: buffers}
        for step in self.steps:
            arguments = [values[x] if type(x) is Step else x for x in step.arguments]
            values[step] = step.function(*arguments)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if Step not in map(type, arguments):
            return function(*arguments)
        self.steps.append(Step(function, arguments))
        return self.steps[-1]

    def bind(self, value: Any) -> sympy.Symbol:
        symbol = sympy.Symbol(f"i{len(self.symbols)}", integer=True, nonnegative=True)
        self.symbols[symbol] = value
        return symbol

    def start_nest(self, outer: Sequence[int], reduced: Sequence[int]) -> list[sympy.Symbol]:
        """Gives its loop variables."""
        self.symbols.clear()
        self.outer, self.reduced = list(outer), list(reduced)
        sizes = [*outer, *reduced]
        return [
            self.bind(torch.arange(size).view(size, *[1] * (len(sizes) - dim - 1)))
            for dim, size in enumerate(sizes)
        ]

    def index(self, expression: Any) -> Any:
        expression = sympy.sympify(expression)
        if expression.is_Number:
            if expression.is_Integer:
                return torch.tensor(int(expression))
            return torch.tensor(float(expression), dtype=torch.float64)
        if expression.is_Symbol:
            return self.symbols[expression]
        if type(expression).__name__ not in INDEX_OPS:
            raise Unsupported(type(expression).__name__)
        return self.apply(INDEX_OPS[type(expression).__name__], *map(self.index, expression.args))

    def buffer(self, name: str) -> Any:
        return self.apply(operator.getitem, self.buffers, name)

    # The rest are named by Inductor (torch._inductor.ops_handler.OpsHandler).

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = SCALAR_OPS.get(name) or getattr(torch.special, name, getattr(torch, name, None))
        if not function or name in ("sort", "bucketize", "frexp", "rand", "randn"):
            raise Unsupported(name)
        return functools.partial(self.apply, function)

    constant = staticmethod(constant)

    def index_expr(self, expression: Any, dtype: torch.dtype) -> Any:
        return self.to_dtype(self.index(expression), dtype)

    value_expr = index_expr

    def to_dtype(
        self, x: Any, dtype: torch.dtype, src_dtype: Any = None, use_compute_types: bool = True
    ) -> Any:
        return self.apply(torch.Tensor.to, x, widened(dtype) if use_compute_types else dtype)

    def masked(self, mask: Any, body: Callable[[], Any], other: Any) -> Any:
        self.masks += 1
        value = getattr(result := body(), "value", result)
        self.masks -= 1
        return self.apply(lambda m, x: torch.where(m, x, constant(other, x.dtype)), mask, value)

    def indirect_indexing(
        self, index: Any, size: Any, check: bool = True, wrap_neg: bool = True
    ) -> sympy.Symbol:
        wrap = int(size) if wrap_neg else 0
        return self.bind(self.apply(lambda x: x.long() + (x < 0) * wrap, index))

    def check_bounds(self, *_: Any) -> None:
        """Eager has refused such an index already."""

    def load(self, name: str, index: Any) -> Any:
        return self.apply(gather, self.buffer(name), self.index(index))

    def store(self, name: str, index: Any, value: Any, mode: str | None = None) -> None:
        if self.masks:
            raise Unsupported("a masked store")
        places = self.apply(torch.broadcast_to, self.index(index), self.outer)
        self.apply(scatter, self.buffer(name), places, value, mode == "atomic_add")

    def reduction(self, dtype: torch.dtype, _: torch.dtype, kind: str, value: Any) -> Any:
        if kind == "welford_reduce":
            return self.welford(dtype, value)
        if kind not in REDUCTIONS or isinstance(value, tuple):
            raise Unsupported(kind)
        sizes, rows = [*self.outer, *self.reduced], [*self.outer, math.prod(self.reduced)]
        folded = self.apply(lambda x: REDUCTIONS[kind](x.expand(sizes).reshape(rows), -1), value)
        return self.to_dtype(folded, dtype)

    def welford(self, dtype: torch.dtype, value: Any) -> tuple[Any, Any, Any]:
        count, kept = math.prod(self.reduced), [*self.outer, *[1] * len(self.reduced)]
        mean = self.apply(operator.truediv, self.reduction(dtype, dtype, "sum", value), count)
        squares = self.apply(lambda x, m: (x - m.view(kept)).square(), value, mean)
        return mean, self.reduction(dtype, dtype, "sum", squares), constant(count, dtype)

    def store_reduction(self, name: str, index: Any, value: Any) -> None:
        outer, sizes = self.outer, [*self.outer, *[1] * len(self.reduced)]
        places = self.apply(lambda x: x.expand(sizes).reshape(outer), self.index(index))
        self.apply(scatter, self.buffer(name), places, value, False)
