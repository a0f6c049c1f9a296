"""The compiled side of torch:ptx."""

import contextlib
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ... import cache
from ...protocol import Failure, Json, Refusal
from .. import errors
from ..compiler import Function
from ..patches.shared_backward import Outputs
from ..programs import CompiledUnit
from . import fake_gpu, ptx_emulator, triton_kernels

# How torch says that it wanted the real device.
NEEDS_A_GPU = re.compile(
    "no NVIDIA driver|No CUDA GPUs|not compiled with CUDA|CUDA error|CUDA driver|libcuda|"
    "'CUDA' backend|valid device index|[Ii]nvalid device|"
    # The graph has one device, so a second is there because a label was missed.
    "same device|[Mm]ismatching .* device|different devices|tensor with cpu Device"
)
# Our patches, and torch's own way to the real device, whatever words it fails in.
EMULATION_FILES = re.compile(r"unfuse_worker/pytorch/emulated/(?!programs\.py)|.*/torch/cuda/")

runtime: triton_kernels.Runtime


def install(image: bytes) -> None:
    global runtime
    try:
        runtime = triton_kernels.Runtime(ptx_emulator.Emulator(image))
        fake_gpu.install()
        runtime.install()
    except (AttributeError, ImportError) as error:
        raise Refusal(
            f"torch:ptx cannot work with this installation of torch {torch.__version__} ({error}): "
            "it needs Triton, and torch 2.11 or later; or use torch:cpu"
        ) from error


def install_alone(image: bytes) -> None:
    """In a process that is no worker. What it compiles lacks machine code, and is for no cache."""
    os.environ["TRITON_CACHE_DIR"] = str(cache.folder("triton"))
    config = torch._inductor.config
    config.compile_threads, config.fx_graph_cache = 1, False
    torch._functorch.config.enable_autograd_cache = False
    install(image)


@contextlib.contextmanager
def modes() -> Iterator[None]:
    runtime.memory.forget()
    with fake_gpu.compiling_for_it():
        yield


def is_ours(error: BaseException) -> bool:
    frames = list(traceback.walk_tb(error.__traceback__))
    in_emulation = frames and EMULATION_FILES.match(frames[-1][0].f_code.co_filename)
    return bool(in_emulation or NEEDS_A_GPU.search(str(error)))


class EmulatedUnit(CompiledUnit):
    """Runs each row once for each launch configuration that the autotuner could pick."""

    def __init__(self, header: Json, device: str) -> None:
        super().__init__(header, device)
        fake_gpu.omissions.clear()
        self.omissions = set()

    @contextlib.contextmanager
    def modes(self) -> Iterator[None]:
        with super().modes(), modes():
            yield
        self.omissions |= fake_gpu.omissions
        fake_gpu.omissions.clear()

    def choices(self) -> Iterator[None]:
        runtime.choice, runtime.choice_count = 0, 1
        while runtime.choice < runtime.choice_count:
            yield
            runtime.choice += 1

    def call(
        self, function: Function, arguments: list[list[Any]], wanted: Sequence[int]
    ) -> list[Outputs]:
        runtime.memory.forget()
        self.arguments = arguments
        return super().call(function, arguments, wanted)

    def check_results(self, results: list[Outputs], wanted: Sequence[int]) -> None:
        for outputs, index in zip(results, wanted, strict=True):
            for value in (*outputs, *self.arguments[index]):
                if isinstance(value, torch.Tensor):
                    runtime.memory.check_result(value)

    def failure(self, error: Exception) -> Failure:
        for cause in errors.causes(error):
            if isinstance(cause, ptx_emulator.Fault):
                return Failure(str(cause), cause.kind)
        if is_ours(errors.causes(error)[-1]):
            return Failure(f"emulating a GPU failed: {errors.describe(error)}", "unchecked")
        return super().failure(error)

    def suspect(self, error: Exception) -> int | None:
        for cause in errors.causes(error):
            if isinstance(cause, ptx_emulator.Fault) and len(cause.programs) == 1:
                return min(cause.programs)
        return super().suspect(error)
