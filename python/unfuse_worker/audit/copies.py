"""Copies of a call's arguments, that share among themselves what the originals share."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor

ALIGNMENT = 64


class Uncopyable(Exception):
    pass


def require_plain(value: Any) -> None:
    if isinstance(value, torch.ScriptObject | torch.Generator):
        raise Uncopyable(f"a {type(value).__name__} cannot be copied")
    if not isinstance(value, Tensor):
        return
    if type(value) not in (Tensor, torch.nn.Parameter):
        raise Uncopyable(f"a {type(value).__name__} cannot be copied")
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(value)
    if (
        value.layout != torch.strided
        or value.is_nested
        or value.is_quantized
        or value.is_meta
        or is_wrapped
    ):
        raise Uncopyable("a sparse, nested, quantized, meta or batched tensor cannot be copied")


def byte_span(tensor: Tensor) -> tuple[int, int]:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    count = 1 + sum((size - 1) * stride for size, stride in steps)
    start = tensor.storage_offset() * tensor.itemsize
    return start, start + count * tensor.itemsize


def copy_group(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For tensors in one storage. A batch does not bring the rest of its data set."""
    starts, ends = zip(*map(byte_span, tensors), strict=True)
    start = min(starts) // ALIGNMENT * ALIGNMENT
    whole = tensors[0].new_empty(0, dtype=torch.uint8).set_(tensors[0].untyped_storage())
    storage = whole[start : max(ends)].clone().untyped_storage()
    made = []
    for each in tensors:
        offset = each.storage_offset() - start // each.itemsize
        copy = each.new_empty(0).set_(storage, offset, each.shape, each.stride())
        copy = copy.conj() if each.is_conj() else copy
        made.append(torch._neg_view(copy) if each.is_neg() else copy)
    return made


def copies(values: Sequence[Any], shared: Container[int] = ()) -> list[Any]:
    """Each is a new leaf. Those whose indices are `shared` keep their memory."""
    made = list(values)
    groups = defaultdict(list)
    for index, value in enumerate(values):
        require_plain(value)
        if isinstance(value, Tensor):
            made[index] = value.detach()
            if index not in shared and value.numel():
                groups[value.untyped_storage()._cdata].append(index)
    for indices in groups.values():
        for index, copy in zip(indices, copy_group([made[i] for i in indices]), strict=True):
            made[index] = copy
    for copy, value in zip(made, values, strict=True):
        if isinstance(value, Tensor) and value.requires_grad:
            copy.requires_grad_()
    return made
