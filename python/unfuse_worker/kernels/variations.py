"""Other calls that are like an example: with other sizes, strides and values.

A variation is turned into code, and that code makes its tensors. So what is printed for a failure
is just what ran.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import torch
from torch import Tensor

from .calls import Arguments
from .structure import LOGARITHMS, PROBABILITIES, structure_of

# Each keeps the values of `{0}`, except the last.
LAYOUTS = {
    "padded rows": "torch.cat([{0}, {0}], -1)[..., : {0}.shape[-1]]",
    "transposed": "{0}.mT.contiguous().mT",
    "every second element": "torch.stack([{0}, {0}], -1)[..., 0]",
    "outer dimensions swapped": "{0}.transpose(0, 1).contiguous().transpose(0, 1)",
    "offset": "torch.cat([{0}.new_zeros(1), {0}.flatten()])[1:].view({0}.shape)",
    "expanded": "{0}[:1].expand({0}.shape)",
}
LEAST_RANKS = {"transposed": 2, "outer dimensions swapped": 3}
UPSTREAM = ""  # among the keys of tensors, stands for every upstream gradient
BLOCKS = (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)
# A case is no larger than this or the example, so that there is time for many.
USUAL_ELEMENTS = 1 << 17


@dataclass(frozen=True)
class Variation:
    """Sizes that are equal in the example stay equal, so each is known by its size there."""

    sizes: dict[int, int] = field(default_factory=dict)
    layouts: dict[str, str] = field(default_factory=dict)
    is_batched: bool = False  # a leading dimension that broadcasts is given the batch's size
    seed: int = 0


class Code(str):
    def __repr__(self) -> str:
        return str(self)


def is_ascending(tensor: Tensor) -> bool:
    """Positions and offsets."""
    return bool(tensor.dim() and tensor.shape[-1] > 2 and (tensor.diff() > 0).all())


class Example:
    def __init__(self, arguments: Arguments, fixed_sizes: set[int]) -> None:
        self.arguments = arguments
        self.tensors = {key: each.detach() for key, each in arguments.tensors.items()}
        self.structures = {key: structure_of(each) for key, each in self.tensors.items()}
        self.literals = {
            key
            for key, each in self.tensors.items()
            if not each.numel()
            or (
                not each.is_floating_point()
                and each.dtype != torch.bool
                and is_ascending(each)
                and (each.diff() != 1).any()
            )
        }
        for each in map(self.tensors.__getitem__, self.literals):
            fixed_sizes |= {*each.shape, *each.flatten()[-1:].tolist()}
        shapes = [each.shape for each in self.tensors.values()]
        self.all_sizes = sorted({size for shape in shapes for size in shape} | fixed_sizes)
        # Widths first, as kernels split those into blocks.
        ordered = [shape[-i] for i in range(1, 9) for shape in shapes if len(shape) >= i]
        self.sizes = [
            size for size in dict.fromkeys(ordered) if size > 1 and size not in fixed_sizes
        ]
        self.even = {
            self.tensors[k].shape[-1]
            for k, x in self.structures.items()
            if x and x.needs_even_width
        }
        self.batch = next((shape[0] for shape in shapes if len(shape) > 2), 1)

    def shape(self, key: str, variation: Variation) -> list[int]:
        shape = list(self.tensors[key].shape)
        if variation.is_batched and len(shape) > 2 and shape[0] == 1:
            shape[0] = self.batch
        return [variation.sizes.get(size, size) for size in shape]

    def elements(self, variation: Variation) -> int:
        return max((prod(self.shape(key, variation)) for key in self.tensors), default=0)

    def floats_code(self, key: str, shape: list[int]) -> str:
        tensor, structure = self.tensors[key].double(), self.structures[key]
        is_mask = tensor.isinf() | (tensor <= -1e4)
        usual = tensor[tensor.isfinite() & ~is_mask]
        if is_mask.any() and not usual.any():
            full = f"torch.full({shape}, float('{tensor.min().item()}'))"
            return full if structure else f"{full}.masked_fill(torch.rand({shape}) < 0.7, 0)"
        if (structure and structure.code in (PROBABILITIES, LOGARITHMS)) or not usual.numel():
            return f"torch.randn({shape})"
        low, high, spread = usual.min().item(), usual.max().item(), usual.std(correction=0).item()
        if low == high:
            return f"torch.full({shape}, {low!r})"
        if low >= 0 or high <= 0 or (low >= -1 and high <= 1):
            return f"torch.empty({shape}).uniform_({low:.3g}, {high:.3g})"
        return f"torch.empty({shape}).normal_({usual.mean().item():.1g}, {spread:.2g})"

    def integers_code(self, key: str, shape: list[int], variation: Variation) -> str:
        """They are taken for indices into the least dimension that they fit, and a negative one for
        a label that is ignored."""
        tensor = self.tensors[key]
        if is_ascending(tensor):
            return f"torch.arange({shape[-1]}).expand({shape}).contiguous()"
        low, high = int(tensor.min()), int(tensor.max())
        bound = max(
            (size for size in self.all_sizes if size > high),
            key=lambda size: (size not in tensor.shape, -size),
            default=high + 1,
        )
        if tensor[tensor < 0].unique().numel() > 1:
            return f"torch.randint({low}, {high + 1}, {shape})"
        code = f"torch.randint({variation.sizes.get(bound, bound)}, {shape})"
        return f"{code}.masked_fill(torch.rand({shape}) < 0.3, {low})" if low < 0 else code

    def tensor_lines(self, key: str, name: str, variation: Variation) -> Iterator[str]:
        tensor, shape = self.tensors[key], self.shape(key, variation)
        if key in self.literals:
            code = f"torch.tensor({tensor.tolist()}).view({list(tensor.shape)})"
        elif tensor.is_floating_point():
            code = self.floats_code(key, shape)
        elif tensor.dtype != torch.bool:
            code = self.integers_code(key, shape, variation)
        elif tensor.dim() > 1 and tensor.tril().equal(tensor) and tensor.diagonal(0, -2, -1).all():
            code = f"torch.ones({shape}).tril()"
        else:
            code = f"(torch.rand({shape}) < {tensor.float().mean().item():.2g})"
        yield f"{name} = {code}{conversion(tensor)}"
        if structure := self.structures[key]:
            yield f"{name} = {structure.code.format(name)}"
        yield from layout_lines(name, len(shape), variation.layouts.get(key))
        if self.arguments.tensors[key].requires_grad:
            is_leaf = self.arguments.tensors[key].is_leaf
            yield (
                f"{name}.requires_grad_()"
                if is_leaf
                else f"{name} = {name}.requires_grad_().clone()"
            )

    def names(self) -> dict[str, str]:
        taken = {"torch", "unfuse", "args", "kwargs", "reference", "candidate", "upstream"}
        names = {key: re.sub(r"\W+", "_", key).strip("_") for key in self.tensors}
        is_usable = len(set(names.values()) - taken) == len(names) and all(
            map(str.isidentifier, names.values())
        )
        return names if is_usable else {key: f"x{i}" for i, key in enumerate(names)}

    def lines(self, variation: Variation) -> list[str]:
        lines = [f"torch.manual_seed({variation.seed})"]
        for key, name in self.names().items():
            lines += self.tensor_lines(key, name, variation)
        return lines

    def call(
        self, variation: Variation, tensors: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """An integer that is a size in the example follows that size, unless it is small: those are
        mostly dimensions and flags."""
        leaves = [
            tensors[key]
            if key
            else variation.sizes.get(leaf, leaf)
            if type(leaf) is int and leaf > 4
            else leaf
            for key, leaf in zip(self.arguments.keys, self.arguments.leaves, strict=True)
        ]
        return self.arguments.rebuild(leaves)

    def resized(
        self, variation: Variation, size: int, new: int, with_multiples: bool = False
    ) -> Variation:
        """Makes the other dimensions small, where the case would otherwise be too large."""
        new += new % 2 if size in self.even else 0
        followers = [
            each for each in self.sizes if each == size or (with_multiples and each % size == 0)
        ]
        variation = replace(
            variation, sizes=variation.sizes | {each: each // size * new for each in followers}
        )
        most = max(USUAL_ELEMENTS, self.elements(Variation()))
        others = sorted(set(self.sizes) - set(followers), reverse=True)
        for other in others:
            if self.elements(variation) > most:
                variation = replace(variation, sizes=variation.sizes | {other: 2})
        return variation

    def fits_memory(self, variation: Variation) -> bool:
        return self.elements(variation) <= 8 * max(USUAL_ELEMENTS, self.elements(Variation()))

    def first_variations(self, keys: list[str]) -> Iterator[Variation]:
        """One change at a time, those that most often find a fault first."""
        plain = Variation()
        yield from (Variation(layouts=dict.fromkeys(keys, each)) for each in list(LAYOUTS)[:3])
        if any(
            self.shape(key, plain) != self.shape(key, Variation(is_batched=True))
            for key in self.tensors
        ):
            yield Variation(is_batched=True)
        for new in (lambda size: size - size // 4 - 1, lambda _: BLOCKS[-2] + 5):
            yield from (self.resized(plain, size, max(new(size), 1)) for size in self.sizes)
        yield from (Variation(layouts={key: each}) for each in LAYOUTS for key in keys)
        yield from (self.resized(plain, size, 1) for size in self.sizes)

    def variations(self, has_gradients: bool, seed: int) -> Iterator[Variation]:
        draw = random.Random(seed)
        keys = [*self.tensors, *[UPSTREAM] * has_gradients]
        for variation in self.first_variations(keys):
            yield replace(variation, seed=draw.getrandbits(31))
        while True:
            layouts = {key: draw.choice(list(LAYOUTS)) for key in keys if draw.random() < 0.2}
            variation = Variation({}, layouts, draw.random() < 0.2, draw.getrandbits(31))
            for size in draw.sample(self.sizes, min(len(self.sizes), draw.randint(0, 2))):
                block = BLOCKS[int(len(BLOCKS) * draw.random() ** 1.5)]
                new = block * draw.choice((1, 1, 1, 3)) + draw.choice((-1, 0, 0, 1, block // 2))
                variation = self.resized(variation, size, new, draw.random() < 0.3)
            yield variation

    def simpler(self, variation: Variation) -> Iterator[Variation]:
        if variation.is_batched:
            yield replace(variation, is_batched=False)
        for key in variation.layouts:
            yield replace(
                variation, layouts={k: v for k, v in variation.layouts.items() if k != key}
            )
        # From 1 upward, and then ever nearer to the present size.
        for shift in (None, *range(1, 16)):
            for size in self.sizes[::-1]:
                now = variation.sizes.get(size, size)
                for new in (1, 2, 3) if shift is None else (now - (now >> shift),):
                    if new < now and not (new % 2 and size in self.even):
                        yield replace(variation, sizes=variation.sizes | {size: new})


def conversion(tensor: Tensor) -> str:
    place = "" if tensor.is_cpu else f"{str(tensor.device)!r}, "
    return "" if tensor.is_cpu and tensor.dtype == torch.float32 else f".to({place}{tensor.dtype})"


def layout_lines(name: str, rank: int, layout: str | None) -> Iterator[str]:
    if layout and rank >= LEAST_RANKS.get(layout, 1):
        yield f"{name} = {LAYOUTS[layout].format(name)}  # {layout}"
