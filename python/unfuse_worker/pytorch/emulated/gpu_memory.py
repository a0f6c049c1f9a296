"""The memory of an emulated call: which of its bytes are defined, and the library calls on it."""

import ctypes
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..tensors import to_bytes
from .fake_gpu import CPU, CUDA, with_device
from .ptx_emulator import MARK_UNWRITTEN, Buffer, Emulator, Unchecked

# Each storage gets addresses of its own, so far apart that no overrun reaches the next.
ADDRESS_BITS = 44
WIDEST_ACCESS = 16
GUARDS = torch._C._dynamo.guards
ALLOCATE, ASSERT_LAYOUT = GUARDS._empty_strided_cpu, GUARDS.assert_size_stride


class Memory(TorchDispatchMode):  # type: ignore[misc]
    """As a mode, it runs a wrapper's calls of cuBLAS, cuDNN and ATen on the CPU."""

    def __init__(self, emulator: Emulator) -> None:
        super().__init__()
        self.emulator = emulator
        # By the address of a storage, which is kept so that no other gets that address.
        self.marks: dict[int, tuple[torch.UntypedStorage, bytearray]] = {}
        self.from_libraries: list[torch.Tensor] = []

    def forget(self) -> None:
        self.marks.clear()
        self.from_libraries.clear()

    def allocate(self, shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
        return self.mark_unwritten(ALLOCATE(shape, strides, dtype))

    def mark_unwritten(self, tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if size := storage.nbytes():
            ctypes.memset(storage.data_ptr(), 0xFF, size)  # a NaN, for a library that reads it
            self.marks[storage.data_ptr()] = storage, bytearray([MARK_UNWRITTEN]) * size
        return tensor

    def marks_address(self, storage: torch.UntypedStorage, is_writable: bool) -> int | None:
        address, size = storage.data_ptr(), storage.nbytes()
        if size and is_writable and address not in self.marks:
            self.marks[address] = storage, bytearray(size)
        if not size or address not in self.marks:
            return None
        return ctypes.addressof(ctypes.c_char.from_buffer(self.marks[address][1]))

    def marks_of_elements(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """None if its whole storage is defined."""
        if not (tensor.numel() and tensor.data_ptr()):
            return None
        _, marks = self.marks.get(tensor.untyped_storage().data_ptr(), (None, b""))
        if marks.count(0) == len(marks):
            return None
        size = tensor.element_size()
        return torch.frombuffer(marks, dtype=torch.uint8).as_strided(
            (*tensor.shape, size),
            (*(stride * size for stride in tensor.stride()), 1),
            tensor.storage_offset() * size,
        )

    def check_result(self, tensor: torch.Tensor) -> None:
        if (marks := self.marks_of_elements(tensor)) is not None:
            self.emulator.check_result(to_bytes(marks))

    def check_operand(self, tensor: torch.Tensor) -> None:
        """Inductor passes an empty tensor where a library wants only a shape."""
        marks = self.marks_of_elements(tensor)
        if marks is not None and (marks != MARK_UNWRITTEN).any():
            self.check_result(tensor)

    def run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        try:
            return op(*args, **kwargs)
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise Unchecked(
                f"{op} fails on the CPU, which stands in for the GPU\n{reason}"
            ) from None

    def pointer(self, tensor: torch.Tensor, is_writable: bool, buffers: dict[int, Buffer]) -> int:
        """Gives a tensor's address in a launch, and adds its storage to that launch's buffers."""
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        if start not in buffers:
            address = (len(buffers) + 1 << ADDRESS_BITS) + start % WIDEST_ACCESS
            buffers[start] = Buffer(address, storage.nbytes(), start)
        buffer = buffers[start]
        buffer.is_writable |= is_writable
        buffer.marks = self.marks_address(storage, buffer.is_writable)
        return int(buffer.address + tensor.storage_offset() * tensor.element_size())

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = with_device(kwargs or {}, CUDA, CPU)
        if op.is_view:
            return op(*args, **kwargs)
        written = []
        for index, parameter in enumerate(op._schema.arguments):
            value = args[index] if index < len(args) else kwargs.get(parameter.name)
            tensors = [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]
            is_written = parameter.alias_info is not None and parameter.alias_info.is_write
            written += tensors if is_written else []
            if not (is_written and (parameter.kwarg_only or op is torch.ops.aten.copy_.default)):
                for tensor in tensors:
                    self.check_operand(tensor)
        result = self.run_op(op, args, kwargs)
        for tensor in written:
            if (marks := self.marks_of_elements(tensor)) is not None:
                marks.zero_()
        self.from_libraries += [] if written else tree_leaves(result)
        return result

    def assert_layout(self, tensor: torch.Tensor, shape: Any, strides: Any, *more: Any) -> Any:
        """The CPU's library may lay its result out in another way than the GPU's would."""
        if any(tensor is each for each in self.from_libraries):
            if tensor.shape != tuple(shape):
                raise Unchecked(
                    f"{more[0] if more else 'a library'} gives another shape on the CPU"
                )
            if tensor.stride() != tuple(strides):
                with torch._C._DisableTorchDispatch():
                    tensor.data = ALLOCATE(shape, strides, tensor.dtype).copy_(tensor)
        return ASSERT_LAYOUT(tensor, shape, strides, *more)
