"""Says a program's ops as lines of a graph, whose envelopes then stand for them."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..importer.draft import Draft, Node, Refused
from .program import Array, Operation, Program, Values, is_float

Sizes = Sequence[int]
Margins = Sequence[Sequence[int]]  # before and after each dimension
# Positions up to this are exact in f32, which every kernel takes.
MOST_F32_POSITIONS = 1 << 24


@dataclass
class Tensor:
    """An operand, which is written only if some line names it; or the result of a line."""

    shape: tuple[int, ...]
    write: Callable[[], Node]
    array: Array = None


class Writer:
    """w.add(x, y) writes a line."""

    def __init__(
        self, draft: Draft, program: Program, values: Values, operations: Collection[Operation]
    ) -> None:
        self.draft, self.program, self.values = draft, program, values
        self.nodes: dict[str, Node] = {}
        self.arrays: dict[Node, Array] = {}  # of the inputs
        self.places: dict[str, Operation] = {}  # by the name of a line
        self.frozen: list[Operation] = []  # moves that are right only for the present indices
        self.pending, self.present = set(operations), next(iter(operations), None)

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        def call(*args: Any, **keywords: Any) -> Tensor:
            texts = [*map(self.text, args), *(f"{k}={self.text(v)}" for k, v in keywords.items())]
            assert self.present
            node = self.draft.add(op, f"{op}({', '.join(texts)})", self.present.module)
            self.places[node.name] = self.present
            return Tensor(tuple(json.loads(node.type[node.type.index("[") :])), lambda: node)

        return call

    def text(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.write().name
        if isinstance(value, np.dtype):
            return self.draft.link.dtype_name(value)
        if isinstance(value, list | tuple | range):
            return f"[{', '.join(map(self.text, value))}]"
        return str(value)

    def declare(self, wish: str, array: Array) -> Node:
        kind = f"{self.draft.link.dtype_name(array.dtype)}{list(array.shape)}"
        node = self.draft.add(wish, kind, data=array.tobytes())
        self.arrays[node] = array
        return node

    def constant(self, value: Any, dtype: Any) -> Tensor:
        array = np.asarray(value).astype(dtype)
        node = self.declare("constant", array)
        return Tensor(array.shape, lambda: node, array)

    def is_input(self, name: str) -> bool:
        """Arithmetic on shapes is exact, and is left out."""
        producer = self.program.producers.get(name)
        if producer is None or producer not in self.pending:
            return True
        is_whole = not any(is_float(self.values.get(x)) for x in (name, *producer.inputs))
        is_fixed = is_whole and name not in self.program.variable
        return is_fixed or producer.kind in self.program.semantics.makers

    def node(self, name: str) -> Node:
        if name not in self.nodes and self.is_input(name):
            self.nodes[name] = self.declare(name, self.values[name])
        if name not in self.nodes:
            self.write(self.program.producers[name])
        return self.nodes[name]

    def operand(self, name: str) -> Tensor | None:
        array = self.values.get(name)
        return None if array is None else Tensor(array.shape, lambda: self.node(name), array)

    def write(self, operation: Operation) -> None:
        outer, self.present = self.present, operation
        semantics, operands = self.program.semantics, list(map(self.operand, operation.inputs))
        if operation.kind in semantics.rules:
            made = semantics.rules[operation.kind](self, operation, *operands)
        elif operation.kind in semantics.moves:
            made = self.moved(operation, semantics.moves[operation.kind])
        else:
            raise Refused(f"{operation.kind} has no envelope")
        results = made if isinstance(made, list) else [made]
        if len(results) != len(operation.outputs):
            raise Refused(f"{operation.kind} with several results has no envelope")
        for name, result in zip(operation.outputs, results, strict=True):
            self.nodes[name] = self.fitted(result, self.values[name]).write()
        self.present = outer

    def fitted(self, x: Tensor, array: Array) -> Tensor:
        """Rules need not mind dimensions of size 1, or the width of an index."""
        x = self.shaped(x, array.shape)
        has_dtype = x.write().type.startswith(f"{self.text(array.dtype)}[")
        return x if has_dtype else self.to(x, array.dtype)

    def shaped(self, x: Tensor, shape: Sizes) -> Tensor:
        return x if x.shape == tuple(shape) else self.reshape(x, shape)

    def turned(self, x: Tensor, order: Sizes) -> Tensor:
        return x if list(order) == sorted(order) else self.permute(x, list(order))

    def result(self) -> Array:
        """Eager's, for the op that is being written."""
        assert self.present
        return self.values[self.present.outputs[0]]

    def gathered(self, sources: Sequence[Tensor], positions: Array, fill: float = 0) -> Tensor:
        """Positions count through the sources from 1, and 0 stands for `fill`."""
        flat = [self.shaped(x, [math.prod(x.shape)]) for x in sources]
        joined = flat[0] if len(flat) == 1 else self.cat(flat)
        if positions.all():
            return self.take(joined, self.constant(positions - 1, np.int64))
        return self.take(self.pad(joined, [1, 0], value=fill), self.constant(positions, np.int64))

    def moved(self, operation: Operation, data: slice) -> list[Tensor]:
        """The op itself says where each element goes, if it is run on their positions."""
        operands: list[Array] = [self.values.get(name) for name in operation.inputs]
        places = [i for i in range(len(operands))[data] if operands[i] is not None]
        count = sum(operands[i].size for i in places)
        dtype, first = np.float32 if count < MOST_F32_POSITIONS else np.int32, 1
        for i in places:
            operands[i] = positions_in(operands[i].shape, first).astype(dtype)
            first += operands[i].size
        others = {name for i, name in enumerate(operation.inputs) if i not in places}
        self.frozen += [operation] if others & self.program.variable else []
        sources = [x for i in places if (x := self.operand(operation.inputs[i]))]
        results = self.program.run(operation, operands)
        if not all(((x >= 0) & (x <= count) & (x % 1 == 0)).all() for x in results):
            raise Refused(f"{operation.kind} with these arguments has no envelope")
        return [self.gathered(sources, x.astype(np.int64)) for x in results]

    def folded(self, fold: str, x: Tensor, axes: Any) -> Tensor:
        axes = np.ravel(axes).tolist()
        return getattr(self, fold)(x, dim=axes, keepdim=True) if axes and x.shape else x

    def windows(
        self, x: Tensor, size: Sizes, strides: Sizes, margins: Margins, fill: float
    ) -> tuple[Tensor, Array]:
        """Each along a new last dimension, and how many of its elements are no padding."""
        padded = np.pad(positions_in(x.shape), margins)
        views = np.lib.stride_tricks.sliding_window_view(padded, size)
        views = views[tuple(slice(None, None, step) for step in strides)]
        positions = views.reshape(*views.shape[: len(x.shape)], -1)
        return self.gathered([x], positions, fill), np.count_nonzero(positions, -1)

    def convolved(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, margins: Margins, **window: Any
    ) -> Tensor:
        """With the channels first."""
        even = [max(min(pair), 0) for pair in margins]
        rest = [n - shared for pair, shared in zip(margins, even, strict=True) for n in pair[::-1]]
        x = self.pad(x, rest[::-1]) if any(rest) else x
        groups = x.shape[1] // weight.shape[1]
        convolve = getattr(self, f"conv{len(margins)}d")
        result: Tensor = convolve(x, weight, bias, padding=even, groups=groups, **window)
        return result


def positions_in(shape: Sizes, first: int = 1) -> Array:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def same_margins(sizes: Sizes, reach: Sizes, strides: Sizes) -> list[tuple[int, int]]:
    """The padding called SAME, with the odd element at the end."""
    axes = zip(sizes, reach, strides, strict=True)
    totals = [max((-(-n // step) - 1) * step + k - n, 0) for n, k, step in axes]
    return [(total // 2, total - total // 2) for total in totals]


def direct(names: str) -> dict[str, Callable[..., Tensor]]:
    """Rules for kinds that are one row each. They are written KIND:ROW, or KIND if the row has that
    name in lower case."""

    def rule(row: str) -> Callable[..., Tensor]:
        return lambda w, _, *operands: getattr(w, row)(*operands)

    return {x.partition(":")[0]: rule(x.rpartition(":")[2].lower()) for x in names.split()}


def same_elements(names: str) -> dict[str, Callable[..., Tensor]]:
    """For kinds that change at most the shape or the dtype, which `fitted` sees to."""
    return dict.fromkeys(names.split(), lambda w, _, x, *rest: x)


def folds(names: str, axes_of: Callable[..., Any]) -> dict[str, Callable[..., Tensor]]:
    def rule(row: str) -> Callable[..., Tensor]:
        return lambda w, op, x, *rest: w.folded(row, x, axes_of(op, x, *rest))

    return {x.partition(":")[0]: rule(x.partition(":")[2]) for x in names.split()}


def quotient(w: Writer, _: Operation, x: Tensor, y: Tensor) -> Tensor:
    return w.div(x, y, rounding_mode=None if is_float(x.array) else "trunc")


def require(condition: object, operation: Operation) -> None:
    if not condition:
        raise Refused(f"{operation.kind} with these arguments has no envelope")
