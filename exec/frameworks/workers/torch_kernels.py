"""Builds the C++ kernels of a unit in one run of the compiler."""

import array
import contextlib
import ctypes
import os
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.cpp_builder import CppBuilder

Kernel = Callable[..., None]

# These halve the C++ compiler's time, and leave the floating-point flags alone.
QUICK_FLAGS = ("-Og", "-g0", "-w")
KERNEL_HEAD = re.compile(r'(extern "C"\s+void\s+kernel)\(')
# It gives such a file a cache key of its own.
UNLINKED_NOTE = "\n// Takes torch's symbols from the process that loads it.\n"


@contextlib.contextmanager
def linking_at_load() -> Iterator[None]:
    """The linker takes as long to read torch's libraries as the compiler takes for a kernel."""
    ctypes.CDLL("libtorch_cpu.so", mode=os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    build = CppBuilder.build

    def build_unlinked(builder: Any) -> Any:
        command = re.sub(r" -ltorch\w*", "", builder.get_command_line())
        builder.get_command_line = lambda: command
        return build(builder)

    with mock.patch.object(CppBuilder, "build", build_unlinked):
        yield


class Postponed(BaseException):
    """Ends a call at its first kernel, when all that was wanted of it was the compile."""


class KernelBatch:
    """Collects kernels until one is called, and then builds them as one file.

    Most of a kernel's compile time goes on its headers and Python binding. The text of each stays
    as Inductor has it.
    """

    def __init__(self, flags: tuple[str, ...] = ()) -> None:
        self.flags = flags
        self.kernels: list[tuple[list[str], str]] = []
        self.entry: Kernel | None = None
        self.postponing = False

    def add(self, types: list[str], source: str) -> Kernel:
        number = len(self.kernels)
        self.kernels.append((types, source))

        def kernel(*values: Any) -> None:
            if self.postponing:
                raise Postponed
            self.entry = self.entry or self.build()
            if len(self.kernels) == 1:
                self.entry(*values)
                return
            words = array.array("q", [v if type(v) is int else v.data_ptr() for v in values])
            self.entry(number, words.buffer_info()[0])

        return kernel

    def merged_source(self) -> str:
        lines = [KERNEL_HEAD.sub(rf"\1_{i}(", source) for i, (_, source) in enumerate(self.kernels)]
        lines += ['extern "C" void kernel(int64_t number, int64_t address) {']
        lines += ["    const int64_t *words = (const int64_t *)address;"]
        for number, (types, _) in enumerate(self.kernels):
            arguments = ", ".join(f"({kind})words[{i}]" for i, kind in enumerate(types))
            lines += [f"    if (number == {number}) return kernel_{number}({arguments});"]
        return "\n".join([*lines, "}"])

    def build(self) -> Kernel:
        alone = len(self.kernels) == 1
        types, source = self.kernels[0] if alone else (["int64_t"] * 2, self.merged_source())
        with linking_at_load():
            entry: Kernel = CppPythonBindingsCodeCache.load_pybinding(
                types, source + UNLINKED_NOTE, extra_flags=self.flags
            )
        return entry


def can_batch(types: list[str], source: str) -> bool:
    """Kernels from templates bring definitions of their own, which might clash."""
    head = KERNEL_HEAD.search(source)
    before = source[: head.start()].split() if head else []
    plain = len(before) == 2 and before[0] == "#include"
    return plain and all(kind.endswith(("*", "int64_t")) for kind in types)


@contextlib.contextmanager
def batching_kernels(quick: bool) -> Iterator[KernelBatch]:
    """Gives the first batch."""
    one_by_one = AsyncCompile.cpp_pybinding
    batch = KernelBatch(QUICK_FLAGS if quick else ())

    def cpp_pybinding(compiler: Any, types: list[str], source: str) -> Any:
        nonlocal batch
        if not can_batch(types, source):
            return one_by_one(compiler, types, source)
        if batch.entry:
            batch = KernelBatch(batch.flags)
        return batch.add(types, source)

    with mock.patch.object(AsyncCompile, "cpp_pybinding", cpp_pybinding):
        yield batch
