"""Draws arguments for an ATen op from its schema. Eager decides whether they fit together."""

import math
import random
import re
from dataclasses import dataclass
from typing import Any

import torch

MOST_ELEMENTS = 2048
# Around the widths of vectors, and the sizes for which ops are rewritten.
SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 9, 16, 17, 33)
NUMBERS = (0, 1, 1, -1, 2, 2, 3, 0.0, 1.0, 0.5, 0.5, 0.125, -0.5, 2.5, -2.5, 1e-3, 7, math.inf)
FLOATS = (torch.float32,) * 6 + (torch.bfloat16, torch.float16, torch.float64)
OTHERS = (torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
# Those that a graph can hold (docs/graph-format.md).
WORDS = re.findall(
    r"\w+",
    "none sum mean prod amax amin floor trunc tanh constant reflect replicate circular left right "
    "linear lower higher midpoint nearest fro nuc ij xy L U same valid ortho forward backward add "
    "multiply reduced complete r max min",
)
NEVER_TRUE = ("pin_memory", "requires_grad", "sparse", "unsafe")
INDEX = re.compile(r"index|indices|target|selector|sorter|pivots")
MASK = re.compile(r"mask|condition")
DIM = re.compile(r"^(\w+_)?(dims?|dimension|axis)(\d|_\w+)?$")


@dataclass(frozen=True)
class Style:
    """What the tensors of one seed have in common. With few sizes, shapes often fit."""

    dtype: torch.dtype
    sizes: tuple[int, ...]
    strided: float  # the chance, for each tensor

    @staticmethod
    def draw(rng: random.Random, dtypes: tuple[torch.dtype, ...] = FLOATS * 2 + OTHERS) -> "Style":
        dtype, sizes = rng.choice(dtypes), rng.choices(SIZES, k=rng.choice((1, 2, 2, 3)))
        # With no elements, eager takes even a dtype that the op has no kernel for.
        sizes += [0] * (dtype.is_floating_point and rng.random() < 0.03)
        return Style(dtype, tuple(sizes), rng.choice((0, 0, 0.6)))


class Arguments:
    def __init__(self, rng: random.Random, style: Style) -> None:
        self.rng, self.style = rng, style

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def shape(self, rank: int | None = None) -> list[int]:
        rank = self.rng.choice((0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5)) if rank is None else rank
        shape = self.rng.choices(self.style.sizes, k=rank)
        while math.prod(shape) > MOST_ELEMENTS:
            shape[shape.index(max(shape))] = self.rng.choice((1, 2, 3))
        return shape

    def shape_beside(self, model: list[int]) -> list[int]:
        thinned = [1 if self.chance(0.5) else size for size in model]
        tail = self.rng.randint(0, len(model))
        return self.rng.choice(
            [
                *[model] * 5,
                *[self.shape(len(model))] * 2,
                self.shape(),
                thinned,
                thinned[tail:],
                model[tail:],
                model[:tail],
                self.rng.sample(model, min(len(model), 1)),
            ]
        )

    def filled(self, shape: list[int], dtype: torch.dtype, limit: int = 0) -> torch.Tensor:
        """With a limit, the values are indices below it."""
        order = list(range(len(shape)))
        if self.chance(self.style.strided):
            self.rng.shuffle(order)
        stored = [shape[dim] for dim in order]
        if limit or not dtype.is_floating_point:
            values = torch.randint(0, limit or 2, stored) + (not limit and dtype != torch.bool)
        else:
            values = torch.rand(stored) * 0.9 + 0.05 if self.chance(0.5) else torch.randn(stored)
        return values.to(dtype).permute([order.index(dim) for dim in range(len(shape))])

    def tensor(self, name: str, first: torch.Tensor | None) -> torch.Tensor:
        shape = self.shape() if first is None else self.shape_beside(list(first.shape))
        if name == "offsets":
            return self.offsets()
        if name == "values" and self.chance(0.5):  # few other shapes fit a subscript
            shape = []
        if INDEX.search(name) and (name != "target" or self.chance(0.5)):
            sizes = [] if first is None else list(first.shape)
            return self.filled(shape, torch.int64, max(min(sizes, default=1), 1))
        if MASK.search(name):
            return self.filled(shape, torch.bool)
        follows = first is not None and first.dtype != torch.bool
        dtype = first.dtype if first is not None and follows else self.style.dtype
        return self.filled(shape, self.rng.choice(FLOATS + OTHERS) if self.chance(0.04) else dtype)

    def offsets(self) -> torch.Tensor:
        """A vector that rises from 0. Eager does not check that, and would read stray memory."""
        steps = torch.randint(0, 2, self.shape(1))
        return steps.cumsum(0) - steps[:1]

    def subscript(self, shape: list[int]) -> list[torch.Tensor | None]:
        """As in x[mask], or in x[i, :, j] with a None for each colon."""
        sizes = shape[: self.rng.choice((len(shape), self.rng.randint(0, len(shape))))]
        if self.chance(0.3):
            return [self.filled(sizes, torch.bool)]
        common = self.shape(self.rng.randint(1, 2))
        return [
            self.filled(common[self.chance(0.2) :], torch.int64, size) if self.chance(0.5) else None
            for size in sizes
        ]

    def dim(self, rank: int) -> int:
        return self.rng.randrange(-max(rank, 1), max(rank, 1)) if self.chance(0.6) else rank // 2

    def integer(self, name: str, shape: list[int]) -> int:
        if DIM.match(name):
            return self.dim(len(shape))
        if name == "reduction":  # an enum, which eager does not check
            return self.rng.randrange(3)
        return self.rng.choice((0, 1, 1, 1, 2, 2, 3, -1, *(shape or self.style.sizes)))

    def integers(self, name: str, length: int, shape: list[int]) -> list[int]:
        rank = len(shape)
        if DIM.match(name):
            return self.rng.sample(range(rank), self.rng.choice((rank, min(rank, 1), rank // 2)))
        if "split" in name and shape:
            size = self.rng.choice(shape)
            cuts = sorted(self.rng.sample(range(size + 1), min(size, self.rng.randint(1, 3))))
            return [end - start for start, end in zip([0, *cuts], [*cuts, size], strict=True)]
        if name in ("size", "shape", "sizes", "normalized_shape"):
            cut = self.rng.randint(0, rank)
            merged = [math.prod(shape[:cut]), *shape[cut:]]
            return self.rng.choice([self.shape(), shape, shape[::-1], merged, shape[cut:]])
        count = length or self.rng.choice((1, 2, 2, 4, rank, max(rank - 2, 1)))
        least = int("pad" not in name and self.chance(0.9))
        return [self.rng.randint(least, least + 2) for _ in range(count)]

    def dtype(self, first: torch.Tensor | None) -> torch.dtype:
        """Mostly there and back, which is what the patterns of casts look for."""
        if self.chance(0.25):
            return self.rng.choice(FLOATS + OTHERS)
        is_own = first is not None and first.dtype == self.style.dtype
        return torch.float32 if is_own else self.style.dtype

    def draw(self, parameter: Any, first: torch.Tensor | None) -> Any:
        """`first` is the call's first tensor, once there is one."""
        kind, name = str(parameter.real_type).replace("SymInt", "int"), parameter.name
        shape = [] if first is None else list(first.shape)
        if kind == "List[Optional[Tensor]]" and first is not None:
            return self.subscript(shape)
        if kind.startswith("Optional[") and self.chance(0.25):
            return None
        match kind.replace("Optional[", "").replace("]", ""):
            case "Tensor" if name != "other" or first is None or self.chance(0.75):
                return self.tensor(name, first)
            case "List[Tensor":
                head = self.tensor(name, first)
                return [head, *(self.tensor(name, head) for _ in range(self.rng.randint(0, 2)))]
            case "Tensor" | "number":
                return self.rng.choice(NUMBERS)
            case "float":
                return float(self.rng.choice(NUMBERS[:-1]))
            case "List[float":
                return [self.rng.choice((0.5, 1.0, 1.5, 2.0)) for _ in shape[2:]]
            case "int":
                return self.integer(name, shape)
            case "List[int":
                return self.integers(name, parameter.N or 0, shape)
            case "bool":
                return name not in NEVER_TRUE and self.chance(0.5)
            case "str":
                return self.rng.choice(WORDS)
            case "ScalarType":
                return self.dtype(first)
            case "Device":
                return torch.device("cpu")
        return None
