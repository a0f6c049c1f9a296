"""Watches Inductor at work, and builds the C++ kernels of a unit in one run of the compiler."""

import array
import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torch._dynamo.utils import counters
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.dtype_propagation import DtypePropagationOpsHandler
from torch._inductor.graph import GraphLowering
from torch._inductor.scheduler import Scheduler

from . import torch_errors

Kernel = Callable[..., None]

# These halve the C++ compiler's time, and leave the floating-point flags alone.
QUICK_FLAGS = ("-Og", "-g0", "-w")
KERNEL_HEAD = re.compile(r'(extern "C"\s+void\s+kernel)\(')


class Report:
    """What Inductor did to each program of a unit, and the code that it wrote."""

    def __init__(self, program_count: int) -> None:
        self.features: list[set[str]] = [set() for _ in range(program_count)]
        self.sources: list[str] = []

    def note_kernel(self, kernel: Any) -> None:
        """Notes the ops that are left after all rewrites, their kind of kernel, and fusions."""
        for part in kernel.get_nodes():
            kind = type(getattr(part.node, "data", part.node)).__name__
            for node in torch_errors.fx_nodes(part):
                program = torch_errors.program_of(node)
                if program is None:
                    continue
                dtype = getattr(node.meta.get("val"), "dtype", "")
                origin = node.meta.get("original_aten", "")
                self.features[program] |= {
                    f"{node.target} {dtype} in {kind}",
                    f"{node.target} from {origin}",
                    f"{kind} in {type(kernel).__name__}",
                }

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        codegen = Scheduler.codegen

        def watched_codegen(scheduler: Any) -> Any:
            for kernel in scheduler.nodes:
                self.note_kernel(kernel)
            return codegen(scheduler)

        counters.clear()
        with (
            mock.patch.object(Scheduler, "codegen", watched_codegen),
            mock.patch.object(GraphLowering, "save_output_code", self.sources.append),
        ):
            yield
        if len(self.features) == 1:  # counters do not say which program they count for
            self.features[0] |= {f"counter {name}" for name in counters["inductor"]}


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
        entry: Kernel = CppPythonBindingsCodeCache.load_pybinding(
            types, source, extra_flags=self.flags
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


@contextlib.contextmanager
def setting_up_dtype_rules_once() -> Iterator[None]:
    """Inductor sets this singleton up again for every op, which takes a sixth of its time."""
    once = functools.cache(DtypePropagationOpsHandler.__init__)
    with mock.patch.object(DtypePropagationOpsHandler, "__init__", lambda self: once(self)):
        yield
