"""Runs a user's Triton kernels on the emulator, with their tensors on the CPU.

Triton's real compiler makes PTX for an A100. Every patch is undone after the call, and what is
compiled goes to a cache of ours, since it lacks the machine code that a real launch needs.
"""

import contextlib
import functools
import linecache
import math
import os
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

import torch
import triton
from torch import Tensor
from torch.overrides import TorchFunctionMode
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from .. import cache
from ..judging.core import core
from ..pytorch.emulated.fake_gpu import A100, CPU, constant
from ..pytorch.emulated.gpu_memory import Memory
from ..pytorch.emulated.ptx_emulator import Buffer, Emulator, Kernel, Launch, Unchecked
from ..pytorch.emulated.triton_kernels import SCALAR_FORMATS, scalar_bits
from .devices import CheckWritten, Device

# Triton keeps what it has compiled under the number of its device, and no real one has this.
DEVICE = -80
MOST_CHOICES = 32
TF32_REMARK = (
    'A tl.dot in it rounds f32 operands to TF32: give it input_precision="ieee", or allow that '
    "with torch.backends.cuda.matmul.allow_tf32."
)
DRIVER = types.SimpleNamespace(
    get_current_target=constant(GPUTarget("cuda", 10 * A100.major + A100.minor, A100.warp_size)),
    get_current_device=constant(DEVICE),
    get_current_stream=constant(0),
    get_active_torch_device=constant(CPU),
    utils=types.SimpleNamespace(
        get_device_properties=constant(
            {
                "max_shared_mem": A100.shared_memory_per_block_optin,
                "max_num_regs": A100.regs_per_multiprocessor,
                "multiprocessor_count": A100.multi_processor_count,
                "warpSize": A100.warp_size,
            }
        )
    ),
)
CUDA_ANSWERS = {
    "get_device_properties": A100,
    "get_device_capability": (A100.major, A100.minor),
    "get_device_name": A100.name,
    "is_available": True,
    "current_device": 0,
    "is_bf16_supported": True,
    "set_device": None,
    "synchronize": None,
    "device": contextlib.nullcontext(),
}


def is_gpu(value: Any) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


class CpuForGpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is Tensor.cuda:
            return args[0]
        args = [CPU if is_gpu(each) and op is not torch.device else each for each in args]
        return op(*args, **{k: CPU if is_gpu(v) else v for k, v in (kwargs or {}).items()})


class UsersMemory(Memory):
    def run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.overloadpacket.__name__
        if "empty" in name:
            return self.mark_unwritten(op(*args, **(kwargs or {})))
        if name.endswith("_like") or name.startswith("new_"):  # these read no element
            return op(*args, **(kwargs or {}))
        return super().__torch_dispatch__(op, types, args, kwargs)


@functools.cache
def emulator() -> Emulator:
    return Emulator(core().ask("emulator").payload)


loaded: weakref.WeakKeyDictionary[Any, Kernel] = weakref.WeakKeyDictionary()


def load(binary: Any, function: JITFunction) -> Kernel:
    if binary not in loaded:
        if binary.metadata.launch_cooperative_grid or binary.metadata.global_scratch_size:
            raise Unchecked("the emulator lacks cooperative launches and Triton's scratch memory")
        source = "".join(linecache.getlines(function.fn.__code__.co_filename))
        loaded[binary] = Kernel(emulator(), binary.metadata.name, binary.asm["ptx"], source)
    return loaded[binary]


def check_written(memory: Memory, values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, Tensor):
            memory.check_result(value)


class EmulatedGpu(Device):
    def __init__(self) -> None:
        super().__init__("ptx")
        self.memory = UsersMemory(emulator())
        self.runs, self.choice_count = 0, 1
        self.has_run_tf32 = False

    def remark(self) -> str:
        is_unasked = self.has_run_tf32 and not torch.backends.cuda.matmul.allow_tf32
        return TF32_REMARK if is_unasked else ""

    def has_untried_choices(self) -> bool:
        return self.runs < min(self.choice_count, MOST_CHOICES)

    def omissions(self) -> list[str]:
        if self.runs >= self.choice_count:
            return []
        return [
            f"of {self.choice_count} configurations that autotuning could pick, {self.runs} "
            "were run; give unfuse.fuzz more time, or the kernel fewer"
        ]

    def words(self, kind: Any, value: Any, buffers: dict[int, Buffer]) -> Iterator[int]:
        if isinstance(kind, tuple):
            for pair in zip(kind, value, strict=True):
                yield from self.words(*pair, buffers)
        elif kind.startswith("*"):
            yield self.memory.pointer(getattr(value, "base", value), True, buffers)
        elif kind in SCALAR_FORMATS:
            yield scalar_bits(kind, value)
        elif kind.startswith("tensordesc"):
            raise Unchecked("the emulator lacks tensor descriptors")
        elif kind != "constexpr":
            yield int(value) % (1 << 64)

    def launch(
        self, function: JITFunction, binary: Any, grid: Any, arguments: dict[str, Any]
    ) -> None:
        metadata, buffers = binary.metadata, dict[int, Buffer]()
        if metadata.shared > A100.shared_memory_per_block_optin:
            raise Unchecked("the kernel needs more shared memory than an A100 has")
        sizes = (*map(int, grid(arguments) if callable(grid) else grid), 1, 1)[:3]
        if math.prod(sizes) * A100.warp_size * metadata.num_warps > self.most_threads:
            raise Unchecked("so many threads would take too long")
        kinds = binary.src.signature
        words = [
            word
            for name, value in arguments.items()
            for word in self.words(kinds[name], value, buffers)
        ]
        shape = Launch(
            sizes, (A100.warp_size * metadata.num_warps, 1, 1), metadata.shared, has_replicas=True
        )
        self.has_run_tf32 |= ".tf32" in binary.asm["ptx"]
        if all(sizes):
            load(binary, function).launch(shape, words, list(buffers.values()))

    def triton_patches(self) -> Iterator[Any]:
        compile_only, tune = JITFunction.run, Autotuner.run

        def run(function: JITFunction, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            binary = compile_only(function, *args, grid=grid, warmup=True, **kwargs)
            if not warmup:
                *_, bind = function.device_caches[DEVICE]
                self.launch(function, binary, grid, bind(*args, **kwargs)[0])
            return binary

        def run_one_choice(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            configs = tuner.prune_configs(kwargs)
            self.choice_count = max(self.choice_count, len(configs))
            with mock.patch.object(tuner, "configs", [configs[self.runs % len(configs)]]):
                return tune(tuner, *args, **kwargs)

        yield mock.patch.object(JITFunction, "run", run)
        yield mock.patch.object(Autotuner, "run", run_one_choice)
        yield mock.patch.object(CUDABackend, "make_cubin", constant(b""))
        yield mock.patch.object(triton.runtime.driver, "_active", DRIVER)
        yield mock.patch.dict(os.environ, TRITON_CACHE_DIR=str(cache.folder("triton")))

    @contextlib.contextmanager
    def pretending(self) -> Iterator[None]:
        """That there is a GPU, and that the tensors are on it."""
        with contextlib.ExitStack() as stack:
            for patch in self.triton_patches():
                stack.enter_context(patch)
            for name, answer in CUDA_ANSWERS.items():
                stack.enter_context(mock.patch.object(torch.cuda, name, constant(answer)))
            stack.enter_context(mock.patch.object(Tensor, "is_cuda", property(constant(True))))
            stack.enter_context(CpuForGpu())
            yield

    @contextlib.contextmanager
    def running(self) -> Iterator[CheckWritten]:
        try:
            with self.pretending(), self.memory:
                yield functools.partial(check_written, self.memory)
        finally:
            self.memory.forget()
            self.runs += 1


class EmulatedInductor(Device):
    """For torch.compile. Its patches stay, so it needs a process of its own."""

    def __init__(self) -> None:
        super().__init__("ptx")

    @contextlib.contextmanager
    def running(self) -> Iterator[CheckWritten]:
        from ..pytorch.emulated import programs

        if not hasattr(programs, "runtime"):
            programs.install_alone(core().ask("emulator").payload)
        with programs.modes():
            yield functools.partial(check_written, programs.runtime.memory)
        programs.runtime.choice += 1
