"""Between raw bytes and tensors. This runs for every case, so it is written for speed."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from ..protocol import Json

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
        self.description = call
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


class Frame:
    """The arguments of one call, which serve row after row while its memory is filled anew."""

    def __init__(self, call: Call, memory: Memory, start: int) -> None:
        self.call = call
        self.block = memory.tensor[start : start + call.size]
        self.buffers = call.cut_buffers(memory, start)
        self.addresses = {buffer.data_ptr(): i for i, buffer in enumerate(self.buffers)}
        self.renew()

    def renew(self) -> None:
        self.made = self.call.arguments(self.buffers)
        self.tensors = [value for value in self.made if isinstance(value, torch.Tensor)]
        self.versions = [tensor._version for tensor in self.tensors]

    def arguments(self) -> list[Any]:
        # An op that wrote to a tensor may also have changed its shape or its autograd history.
        if self.versions != [tensor._version for tensor in self.tensors]:
            self.renew()
        return self.made

    def read_back(self, outputs: Sequence[torch.Tensor]) -> list[bytes]:
        return [to_bytes(self.block), *map(to_bytes, outputs)]

    def describe(self, outputs: Sequence[torch.Tensor]) -> tuple[Description, ...]:
        owners: dict[int, int] = {}
        descriptions = []
        for index, output in enumerate(outputs):
            owner = index
            if output.numel() and output.data_ptr():
                address = output.untyped_storage().data_ptr()
                if address in self.addresses:
                    owner = len(outputs) + self.addresses[address]
                else:
                    owner = owners.setdefault(address, index)
            descriptions.append((output.dtype, output.shape, output.stride(), owner))
        return tuple(descriptions)


def make_frames(calls: list[Call], memory: Memory) -> list[Frame]:
    """For calls whose blocks follow one another."""
    starts = itertools.accumulate((call.size for call in calls), initial=0)
    return [Frame(call, memory, start) for call, start in zip(calls, starts, strict=False)]


def description_to_json(description: Description) -> Json:
    dtype, shape, strides, storage = description
    name = str(dtype).removeprefix("torch.")
    return {"dtype": name, "shape": shape, "strides": strides, "storage": storage}
