"""Calls the emulator of exec/ptx/ptx.h, which unfuse sends to the worker as a shared library."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

MARK_UNWRITTEN = 1
ERROR_SIZE = 2048
# For each PtxStatus, its `kind` in the worker protocol. A trap is an exception like any other.
KINDS = (None, "out-of-bounds", "unwritten", "race", None, "timeout", "unchecked")


class Fault(Exception):
    """What the emulator saw. `programs` are those of the unit that the kernel is from."""

    def __init__(self, message: str, kind: str | None) -> None:
        super().__init__(message)
        self.kind = kind
        self.programs: frozenset[int] = frozenset()


class Unchecked(Fault):
    """Emulation cannot go on, which says nothing about the compiler."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unchecked")


class Buffer(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("size", c_uint64),
        ("data", c_void_p),
        ("marks", c_void_p),
        ("is_writable", c_bool),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_uint32),
        ("stores_may_collide", c_bool),
        ("has_replicas", c_bool),
        ("step_limit", c_uint64),
        ("argument_count", c_int),
        ("buffer_count", c_int),
        ("arguments", POINTER(c_uint64)),
        ("buffers", POINTER(Buffer)),
    )


PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "ptx_module_open": (c_void_p, c_char_p, c_char_p, c_char_p),
    "ptx_module_close": (None, c_void_p),
    "ptx_module_kernel": (c_void_p, c_void_p, c_char_p, c_char_p),
    "ptx_kernel_parameter_count": (c_int, c_void_p),
    "ptx_machine_new": (c_void_p,),
    "ptx_step_limit": (c_uint64, c_uint64),
    "ptx_launch": (c_int, c_void_p, c_void_p, POINTER(Launch), c_char_p),
    "ptx_check_result": (c_int, c_void_p, c_char_p, c_size_t, c_char_p),
}


class Emulator:
    def __init__(self, image: bytes) -> None:
        with open(os.memfd_create("ptx_emulator.so"), "wb") as file:
            file.write(image)
            file.flush()
            self.library = ctypes.CDLL(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        for name, (result, *parameters) in PROTOTYPES.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, parameters
        self.machine = self.library.ptx_machine_new()
        self.error = ctypes.create_string_buffer(ERROR_SIZE)

    def message(self) -> str:
        return self.error.value.decode(errors="replace")

    def check(self, status: int) -> None:
        if status:
            raise Fault(self.message(), KINDS[status])

    def check_result(self, marks: bytes) -> None:
        self.check(self.library.ptx_check_result(self.machine, marks, len(marks), self.error))


class Kernel:
    def __init__(self, emulator: Emulator, name: str, ptx: str, source: str) -> None:
        self.emulator = emulator
        library = emulator.library
        module = library.ptx_module_open(ptx.encode(), source.encode(), emulator.error)
        if module:
            weakref.finalize(self, library.ptx_module_close, module)
        self.handle = module and library.ptx_module_kernel(module, name.encode(), emulator.error)
        if not self.handle:
            raise Unchecked(emulator.message())
        self.parameter_count: int = library.ptx_kernel_parameter_count(self.handle)

    def launch(self, shape: Launch, arguments: Sequence[int], buffers: Sequence[Buffer]) -> None:
        """`shape` has the fields before `step_limit`. Missing arguments are zero."""
        emulator = self.emulator
        shape.step_limit = emulator.library.ptx_step_limit(sum(each.size for each in buffers))
        shape.argument_count, shape.buffer_count = self.parameter_count, len(buffers)
        shape.arguments = (c_uint64 * self.parameter_count)(*arguments)
        shape.buffers = (Buffer * len(buffers))(*buffers)
        emulator.check(
            emulator.library.ptx_launch(emulator.machine, self.handle, shape, emulator.error)
        )
