"""The arguments of one call as they were when it was made: how they lay, and what they held."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ..pytorch.tensors import Memory, to_bytes
from .draft import Link, Refused

# A batch from far inside a data set does not bring all that lies before it. Its alignment is kept.
LONGEST_KEPT_OFFSET = 4096
ALIGNMENT = 64


def tensors_in(*values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def number_text(value: float) -> str:
    """Without the repr of a subclass, such as NumPy's."""
    if isinstance(value, bool):
        return str(value)
    return int.__repr__(value) if isinstance(value, int) else float.__repr__(value)


@dataclass(frozen=True)
class Number:
    """A Python number that the function takes."""

    text: str  # tells NaN and the zeros apart, which comparing values would not
    value: float
    is_boxed: bool = False  # Dynamo passes it as a 0-d tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @staticmethod
    def of(value: float, is_boxed: bool = False) -> "Number":
        kind = "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"
        return Number(f"{kind} {number_text(value)}", value, is_boxed)


@dataclass(frozen=True)
class Placement:
    """A tensor, without its values. `owner` is the key of the argument whose buffer it lies in."""

    type: str
    dtype: torch.dtype
    device: torch.device
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool
    owner: str

    @property
    def extent(self) -> int:
        if 0 in self.shape:
            return 0
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((size - 1) * stride for size, stride in steps)

    def text(self, base: str | None) -> str:
        words = [self.type, f"strides({', '.join(map(str, self.strides))}) offset({self.offset})"]
        words += ["requires_grad"] * self.requires_grad
        return " ".join([*words, f"in {base}"] if base else words)


Declarations = dict[str, Number | Placement]


def type_of(link: Link, tensor: torch.Tensor) -> str:
    """As in f32[2, 3]."""
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Refused("a graph has no sparse, nested or oneDNN tensors")
    if tensor.is_meta or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        raise Refused("a graph has no meta tensors, or tensor subclasses with their own ops")
    if tensor.dim() > (rank := link.table["rank"]):
        link.fail_for_limit(f"a tensor has {tensor.dim()} dimensions, and the limit is {rank}")
    return f"{link.dtype_name(tensor.dtype)}{list(tensor.shape)}"


def place(link: Link, key: str, tensor: torch.Tensor) -> Placement:
    kind = type_of(link, tensor)
    offset = tensor.storage_offset() if tensor.numel() else 0
    layout = tuple(tensor.shape), tensor.stride(), offset
    return Placement(kind, tensor.dtype, tensor.device, *layout, tensor.requires_grad, key)


def place_all(link: Link, tensors: dict[str, torch.Tensor]) -> dict[str, Placement]:
    """The owner of a buffer is the tensor that reaches furthest into it."""
    groups: dict[object, list[Placement]] = defaultdict(list)
    for key, tensor in tensors.items():
        placement = place(link, key, tensor)
        # A gradient is taken only for a tensor with a buffer of its own.
        is_alone = tensor.requires_grad or not tensor.numel()
        groups[key if is_alone else (tensor.untyped_storage()._cdata, tensor.dtype)] += [placement]
    placements = {}
    for group in groups.values():
        owner = max(group, key=lambda placement: placement.extent).owner
        first = min(placement.offset for placement in group)
        skipped = first - first % ALIGNMENT if first > LONGEST_KEPT_OFFSET else 0
        for each in group:
            placements[each.owner] = replace(each, offset=each.offset - skipped, owner=owner)
    return {key: placements[key] for key in tensors}


def check_size(link: Link, owners: Sequence[Placement]) -> None:
    """Before anything is copied."""
    for owner in owners:
        if owner.extent > (limit := link.table["elements"]):
            link.fail_for_limit(f"a tensor {owner.type} is past the limit of {limit} elements")
    total = sum(owner.extent for owner in owners)
    if total > (limit := link.table["input_elements"]):
        link.fail_for_limit(f"its inputs have {total} elements, and the limit is {limit}")


def read_buffer(tensor: torch.Tensor, placement: Placement) -> bytes:
    if not placement.extent:
        return b""
    start = tensor.storage_offset() - placement.offset
    flat = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    flat.set_(tensor.untyped_storage(), start, (placement.extent,), (1,))
    return to_bytes(-flat if tensor.is_neg() else flat)


def read_buffers(link: Link, declared: Declarations, values: dict[str, Any]) -> dict[str, bytes]:
    owners = {k: p for k, p in declared.items() if isinstance(p, Placement) and p.owner == k}
    check_size(link, list(owners.values()))
    return {key: read_buffer(values[key], placement) for key, placement in owners.items()}


def restore(declared: Declarations, buffers: dict[str, bytes]) -> dict[str, Any]:
    """Makes the arguments afresh, sharing what the originals shared."""
    storages: dict[str, torch.UntypedStorage] = {}
    values: dict[str, Any] = {}
    for key, each in declared.items():
        if isinstance(each, Number):
            boxed = torch.tensor(each.value, dtype=torch.float64, device="cpu")
            values[key] = boxed if each.is_boxed else each.value
            continue
        if each.owner not in storages:
            storages[each.owner] = Memory(buffers[each.owner], str(each.device)).storage
        tensor = torch.empty(0, dtype=each.dtype, device=each.device)
        tensor.set_(storages[each.owner], each.offset, each.shape, each.strides)
        values[key] = tensor.requires_grad_(each.requires_grad)
    return values
