"""Builds the C++ kernels of a unit in one run of the compiler."""

import array
import contextlib
import ctypes
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch._inductor.config
from torch._inductor.exc import CppCompileError

from ..private import find, replacing
from .cpp_builds import BUILD

Kernel = Callable[..., None]

CPP_PYBINDING = "torch._inductor.async_compile.AsyncCompile.cpp_pybinding"
LOAD_BINDING = "torch._inductor.codecache.CppPythonBindingsCodeCache.load_pybinding"

# These halve the C++ compiler's time, and leave the floating-point flags alone.
QUICK_FLAGS = ("-Og", "-g0", "-w")
KERNEL_HEAD = re.compile(r'(extern "C"\s+void\s+kernel)\(')
# It gives such a file a cache key of its own.
UNLINKED_NOTE = "// Takes torch's symbols from the process that loads it."


@contextlib.contextmanager
def linking_at_load() -> Iterator[None]:
    """The linker takes as long to read torch's libraries as the compiler takes for a kernel."""
    ctypes.CDLL("libtorch_cpu.so", mode=os.RTLD_GLOBAL | os.RTLD_NOLOAD)

    def unlinked(build: Callable[..., Any]) -> Callable[..., Any]:
        def build_unlinked(builder: Any, *args: Any, **kwargs: Any) -> Any:
            if hasattr(builder, "get_command_line"):
                command = re.sub(r" -ltorch\w*", "", builder.get_command_line())
                builder.get_command_line = lambda: command
            return build(builder, *args, **kwargs)

        return build_unlinked

    with replacing(BUILD, unlinked):
        yield


class Postponed(BaseException):
    """Ends a call at its first kernel, when all that was wanted of it was the compile."""


def merge(kernels: list[tuple[list[str], str]]) -> str:
    lines = [KERNEL_HEAD.sub(rf"\1_{i}(", source) for i, (_, source) in enumerate(kernels)]
    lines += ['extern "C" void kernel(int64_t number, int64_t address) {']
    lines += ["    const int64_t *words = (const int64_t *)address;"]
    for number, (types, _) in enumerate(kernels):
        arguments = ", ".join(f"({kind})words[{i}]" for i, kind in enumerate(types))
        lines += [f"    if (number == {number}) return kernel_{number}({arguments});"]
    return "\n".join([*lines, "}", UNLINKED_NOTE])


class KernelBatch:
    """Collects kernels until one is called, and then builds them as one file.

    Most of a kernel's compile time goes on its headers and Python binding. The text of each stays
    as Inductor has it.
    """

    def __init__(self, flags: tuple[str, ...] = ()) -> None:
        self.flags = flags
        self.kernels: list[tuple[list[str], str]] = []
        self.entry: Kernel | None = None
        self.first = 0  # the number of its first kernel in the file
        self.error: Exception | None = None
        self.postponing = False

    def add(self, types: list[str], source: str) -> Kernel:
        number = len(self.kernels)
        self.kernels.append((types, source))

        def kernel(*values: Any) -> None:
            if self.postponing:
                raise Postponed
            entry = self.entry or self.build()
            words = array.array("q", [v if type(v) is int else v.data_ptr() for v in values])
            entry(self.first + number, words.buffer_info()[0])

        return kernel

    def build(self) -> Kernel:
        if self.flags and waiting:
            if self not in waiting:
                waiting.append(self)
            build_waiting()
        if self.error:
            raise self.error.with_traceback(None)
        try:
            return self.entry or build_together([self])
        except CppCompileError as error:
            self.error = error  # or every input set would try again
            raise


# Batches with the quick flags that have put off their build, to share it with a later unit.
waiting: list[KernelBatch] = []


def build_together(batches: list[KernelBatch]) -> Kernel:
    source = merge([kernel for batch in batches for kernel in batch.kernels])
    with linking_at_load():
        entry: Kernel = find(LOAD_BINDING)(["int64_t"] * 2, source, extra_flags=batches[0].flags)
    first = 0
    for batch in batches:
        batch.entry, batch.first = entry, first
        first += len(batch.kernels)
    return entry


def build_waiting() -> None:
    """If they do not build together, each is built alone when it is called."""
    batches = [batch for batch in waiting if batch.kernels and not batch.entry]
    waiting.clear()
    if batches:
        with contextlib.suppress(CppCompileError):
            build_together(batches)


def can_batch(types: list[str], source: str) -> bool:
    """Kernels from templates bring definitions of their own, which might clash."""
    head = KERNEL_HEAD.search(source)
    before = source[: head.start()].split() if head else []
    plain = len(before) == 2 and before[0] == "#include"
    return plain and all(kind.endswith(("*", "int64_t")) for kind in types)


# What the last stock compile built. The search for a finding's cause comes next, and most of the
# settings that it tries leave the kernels as they were.
confirmed: dict[str, Kernel] = {}


def identity(*args: Any) -> str:
    """Some options change the compiler's flags and not the source. The width of vectors shows in
    any source to which it matters."""
    options = torch._inductor.config.get_config_copy() | {"cpp.simdlen": None}
    return repr([args, [each for each in options.items() if each[0].startswith("cpp")]])


def remembering_kernels() -> contextlib.AbstractContextManager[Any]:
    def remembered(build: Callable[..., Any]) -> Callable[..., Any]:
        def cpp_pybinding(compiler: Any, *args: Any, **kwargs: Any) -> Any:
            kernel = confirmed[identity(*args)] = build(compiler, *args, **kwargs)
            return kernel

        return cpp_pybinding

    confirmed.clear()
    return replacing(CPP_PYBINDING, remembered)


def building_nothing() -> contextlib.AbstractContextManager[Any]:
    """For a compile of which only its own failure is wanted. It ends at its first kernel."""

    def unbuilt(*_: Any) -> None:
        raise Postponed

    return replacing(CPP_PYBINDING, lambda _: lambda *_, **__: unbuilt)


@contextlib.contextmanager
def batching_kernels(quick: bool) -> Iterator[KernelBatch]:
    """Gives the first batch."""
    batch = KernelBatch(QUICK_FLAGS if quick else ())

    def batched(one_by_one: Callable[..., Any]) -> Callable[..., Any]:
        def cpp_pybinding(compiler: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal batch
            if kwargs or len(args) != 2 or not can_batch(*args):
                return one_by_one(compiler, *args, **kwargs)
            if not quick and confirmed and (kernel := confirmed.get(identity(*args))):
                return kernel
            if batch.entry or batch.error:
                batch = KernelBatch(batch.flags)
            return batch.add(*args)

        return cpp_pybinding if find(LOAD_BINDING) else one_by_one

    with replacing(CPP_PYBINDING, batched):
        yield batch
