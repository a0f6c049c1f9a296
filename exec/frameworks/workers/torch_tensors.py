"""Between raw bytes and tensors. This runs for every case, so it is written for speed."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

from .protocol import Json

# An output's dtype, shape, strides, and the observation whose storage it shares.
Description = tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int]


def to_bytes(tensor: torch.Tensor) -> bytes:
    if not (tensor.is_cpu and tensor.is_contiguous()):
        tensor = tensor.detach().contiguous().cpu()
    address = tensor.data_ptr()
    if not address:  # an empty tensor, or a gradient that is known to be zero
        return bytes(tensor.nbytes)
    return ctypes.string_at(address, tensor.nbytes)


class Memory:
    """A copy of a request's bytes on the device, from which input buffers are cut."""

    def __init__(self, data: bytes, device: str) -> None:
        host = torch.empty(len(data), dtype=torch.uint8, device="cpu")
        ctypes.memmove(host.data_ptr(), data, len(data))
        self.tensor = host.to(device)
        self.storage = self.tensor.untyped_storage()


class Call:
    """Makes the arguments of one call from a block of memory."""

    def __init__(self, call: Json, device: str) -> None:
        self.device = torch.device(device)
        self.size: int = call["size"]
        self.buffers = [(b["start"], b["start"] + b["size"]) for b in call["buffers"]]
        self.inputs = [self.read_input(description) for description in call["inputs"]]
        self.dtypes = [getattr(torch, buffer["dtype"]) for buffer in call["buffers"]]

    @staticmethod
    def read_input(description: Json) -> Any:
        if "buffer" not in description:
            ((kind, value),) = description.items()
            return float(value) if kind == "float" else value
        keys = ("buffer", "shape", "strides", "offset", "view", "grad")
        return tuple(description[key] for key in keys)

    def cut_buffers(self, memory: Memory, start: int) -> list[torch.UntypedStorage]:
        """A slice of a storage is a storage of its own, so torch sees neither guard nor block."""
        return [memory.storage[start + first : start + end] for first, end in self.buffers]

    def flat(self, buffers: list[torch.UntypedStorage], index: int) -> torch.Tensor:
        return torch.empty(0, dtype=self.dtypes[index], device=self.device).set_(buffers[index])

    def arguments(self, buffers: list[torch.UntypedStorage]) -> list[Any]:
        bases: dict[int, torch.Tensor] = {}
        arguments = []
        for description in self.inputs:
            if type(description) is not tuple:
                arguments.append(description)
                continue
            index, shape, strides, offset, view, grad = description
            if view:
                if index not in bases:
                    bases[index] = self.flat(buffers, index)
                tensor = bases[index].as_strided(shape, strides, offset)
            else:
                tensor = torch.empty(0, dtype=self.dtypes[index], device=self.device)
                tensor.set_(buffers[index], 0, shape, strides)
            arguments.append(tensor.requires_grad_() if grad else tensor)
        return arguments


def describe(
    outputs: Sequence[torch.Tensor], buffers: list[torch.UntypedStorage]
) -> tuple[Description, ...]:
    owners = {buffer.data_ptr(): len(outputs) + i for i, buffer in enumerate(buffers)}
    descriptions = []
    for index, output in enumerate(outputs):
        owner = index
        if output.numel() and output.data_ptr():
            owner = owners.setdefault(output.untyped_storage().data_ptr(), index)
        descriptions.append((output.dtype, output.shape, output.stride(), owner))
    return tuple(descriptions)


def description_to_json(description: Description) -> Json:
    dtype, shape, strides, storage = description
    name = str(dtype).removeprefix("torch.")
    return {"dtype": name, "shape": shape, "strides": strides, "storage": storage}
