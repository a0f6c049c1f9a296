"""One call of a model as a list of ops, with the values that they give when run one by one."""

import abc
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import ml_dtypes
import numpy as np

Array = Any
Values = dict[str, Array]

# Loops are unrolled, and each op's result is kept.
MOST_OPERATIONS = 50_000


class Unsupported(Exception):
    """The call cannot be run op by op. The text says why, and what would mend it."""


@dataclass(eq=False)
class Operation:
    kind: str
    inputs: list[str]  # "" for one that is left out
    outputs: list[str]
    detail: Any  # the framework's own form of it
    module: str = ""
    source: str = ""


@dataclass(frozen=True)
class Semantics:
    """What a framework's kinds of op mean."""

    # Each is called with a Writer, the op and its operands, and gives the results.
    rules: Mapping[str, Callable[..., Any]]
    # These only move the elements of some operands about, or put zeros among them.
    moves: Mapping[str, slice]
    # Their results depend on no element of a floating operand, and are exact.
    makers: Collection[str]
    contractions: Collection[str]

    def knows(self, kind: str) -> bool:
        return kind in self.rules or kind in self.moves or kind in self.makers


class Program(abc.ABC):
    semantics: ClassVar[Semantics]

    def __init__(self, target: str) -> None:
        self.target = target
        self.operations: list[Operation] = []
        self.producers: dict[str, Operation] = {}
        self.values: Values = {}
        self.variable: set[str] = set()  # the arguments, and all that depends on their elements
        self.outputs: dict[str, str] = {}  # by the label that a user knows them by

    @abc.abstractmethod
    def run(self, operation: Operation, operands: Sequence[Array]) -> list[Array]:
        """Alone and eagerly. A move must take operands of another dtype."""

    @abc.abstractmethod
    def run_source(self, source: str, arrays: Sequence[Array]) -> list[Array]:
        """Eagerly, for the text that this framework's worker would get."""

    def add_value(self, wish: str, array: Array, is_argument: bool = False) -> str:
        name = wish if wish not in self.values else f"{wish}_{len(self.values)}"
        self.values[name] = array
        self.variable |= {name} if is_argument else set()
        return name

    def add(self, operation: Operation) -> list[str]:
        """Runs it. Its outputs are wishes for names, and become the names."""
        if len(self.operations) == MOST_OPERATIONS:
            raise Unsupported(f"it runs over {MOST_OPERATIONS} ops; audit it with shorter loops")
        results = self.run(operation, [self.values.get(name) for name in operation.inputs])
        varies = operation.kind not in self.semantics.makers and any(
            name in self.variable for name in operation.inputs
        )
        pairs = zip(operation.outputs, results, strict=True)
        operation.outputs = [self.add_value(wish, array, varies) for wish, array in pairs]
        self.operations.append(operation)
        self.producers |= dict.fromkeys(operation.outputs, operation)
        return operation.outputs

    def rerun(
        self,
        operations: Iterable[Operation],
        given: Values,
        change: Callable[[Operation, Array], Array] = lambda _, array: array,
    ) -> Values:
        """All values, with `given` in place of eager's own before the first op."""
        values = self.values | given
        for each in operations:
            results = self.run(each, [values.get(name) for name in each.inputs])
            values |= {x: change(each, y) for x, y in zip(each.outputs, results, strict=True)}
        return values

    def behind(self, names: Iterable[str], known: Collection[str] = ()) -> list[Operation]:
        """The ops that compute these values from the known ones, in order."""
        needed, waiting = set(), [self.producers[x] for x in names if x in self.producers]
        while waiting:
            if (each := waiting.pop()) not in needed:
                needed.add(each)
                waiting += [
                    self.producers[x] for x in each.inputs if x in self.producers and x not in known
                ]
        return [each for each in self.operations if each in needed]


def is_float(array: Array) -> bool:
    return array is not None and (array.dtype.kind == "f" or array.dtype == ml_dtypes.bfloat16)


def is_finite(array: Array) -> bool:
    return not is_float(array) or bool(np.isfinite(array).all())


def is_same(a: Array, b: Array) -> bool:
    """The signs of zeros and the bits of NaNs do not count."""
    return bool(
        a.shape == b.shape and a.dtype == b.dtype and ((a == b) | (a != a) & (b != b)).all()
    )


def size_of(x: Array) -> float:
    """The median magnitude of its floats."""
    finite = np.abs(x[np.isfinite(x)].astype(np.float64)) if is_float(x) else ()
    return float(np.median(finite)) if len(finite) else 0


def gap_between(right: Array, other: Array, least_size: float = 0) -> float:
    """Their root mean square difference, as a share of the first one's size. Infinite if they are
    not finite in the same places."""
    if is_same(right, other):
        return 0
    if right.shape != other.shape or not (is_float(right) or right.dtype.kind == "c"):
        return math.inf
    a, b = (x.astype(np.result_type(np.float64, x.dtype.type(0).item())) for x in (right, other))
    kept = np.isfinite(a) & np.isfinite(b)
    if not is_same(a[~kept], b[~kept]):
        return math.inf
    scale = max(np.abs(a[kept]).max(), np.abs(b[kept]).max())
    a, b = a[kept] / scale, b[kept] / scale
    return float(
        np.linalg.norm(a - b) / max(np.linalg.norm(a), least_size / scale * a.size**0.5, 1e-300)
    )


def gross(arrays: Iterable[Array]) -> float:
    """As in oracle/difference.c."""
    return 0.05 if any(is_float(x) and x.dtype.itemsize < 4 for x in arrays) else 0.001
