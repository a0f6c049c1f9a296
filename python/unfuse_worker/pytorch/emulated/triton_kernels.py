"""Runs the code that Inductor writes for a GPU: its Triton kernels go to the emulator."""

import contextlib
import copy
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch._inductor import async_compile, codecache, ir, output_code
from torch._inductor.codegen.triton import TritonScheduling

from .. import errors
from . import ptx_emulator
from .fake_gpu import A100, constant, omissions, replace
from .gpu_memory import GUARDS, Memory
from .ptx_emulator import Buffer, Fault, Launch, Unchecked

SCALAR_FORMATS = {"fp16": "e", "fp32": "f", "fp64": "d"}
ELEMENT_SIZES = {"1": 1, "8": 1, "16": 2, "32": 4, "64": 8}
# Inductor halves a reduction's block if the registers that it takes would leave too few blocks
# running. That needs a block above this size, and more blocks than the GPU has multiprocessors.
LARGEST_UNSCALED_BLOCK = 64


@dataclass(frozen=True)
class Origin:
    """What a kernel was written for."""

    programs: frozenset[int]
    scatters: bool


def origin_of(schedule: Any) -> Origin:
    nodes = [part for node in schedule if hasattr(node, "get_nodes") for part in node.get_nodes()]
    programs = (errors.program_of(fx) for node in nodes for fx in errors.fx_nodes(node))
    return Origin(
        frozenset(program for program in programs if program is not None),
        any(isinstance(getattr(node.node, "data", None), ir.Scatter) for node in nodes),
    )


def candidate_configs(tuner: Any) -> list[Any]:
    configs = list(tuner.configs)
    hints = tuner.size_hints or {}
    for config in tuner.configs:
        sizes = config.kwargs
        name = max((key for key in sizes if key.startswith("R")), key=sizes.get, default=None)
        blocks = hints.get("x", 1) / sizes.get("XBLOCK", 1)
        if name and sizes[name] > LARGEST_UNSCALED_BLOCK and blocks > A100.multi_processor_count:
            configs.append(copy.deepcopy(config))
            configs[-1].kwargs[name] //= 2
    return configs


class Runtime:
    """One for the process. `choice` says which launch configuration each kernel takes."""

    def __init__(self, emulator: ptx_emulator.Emulator) -> None:
        self.emulator = emulator
        self.memory = Memory(emulator)
        self.origins: dict[str, Origin] = {}
        self.choice = 0
        self.choice_count = 1  # the most that a kernel has had, since this was last reset

    def install(self) -> None:
        define, call = TritonScheduling.define_kernel, output_code.CompiledFxGraph.__call__

        def define_kernel(
            scheduling: Any, source: str, schedule: Any, *args: Any, **kwargs: Any
        ) -> Any:
            name = define(scheduling, source, schedule, *args, **kwargs)
            self.origins[name] = origin_of(schedule)
            return name

        def call_graph(graph: Any, inputs: Any) -> Any:
            with self.memory if "cuda" in graph.device_types else contextlib.nullcontext():
                return call(graph, inputs)

        def load_kernel(_: Any, name: str, source: str, device_str: str = "cuda") -> Any:
            return Kernel(self, name, source)

        replace(TritonScheduling, "define_kernel", define_kernel)
        replace(output_code.CompiledFxGraph, "__call__", call_graph)
        replace(async_compile.AsyncCompile, "triton", load_kernel)
        # A wrapper takes these names when it is loaded.
        replace(GUARDS, "_empty_strided_cuda", self.memory.allocate)
        replace(GUARDS, "assert_size_stride", self.memory.assert_layout)
        replace(torch.cuda, "_DeviceGuard", contextlib.nullcontext)
        replace(torch.cuda, "set_device", constant(None))
        torch._C._cuda_getCurrentRawStream = constant(0)  # which a build without CUDA lacks


class Configuration:
    """One way to compile and launch a kernel."""

    def __init__(self, runtime: Runtime, tuner: Any, config: Any, source: str) -> None:
        self.tuner, self.config = tuner, config
        binary = tuner._precompile_config(config).kernel
        self.metadata = binary.metadata
        self.code = ptx_emulator.Kernel(
            runtime.emulator, self.metadata.name, binary.asm["ptx"], source
        )
        if self.metadata.launch_cooperative_grid or self.metadata.global_scratch_size:
            raise Unchecked("the emulator lacks cooperative launches and Triton's scratch memory")
        constants = set(tuner.fn.constexprs)
        signature = tuner.triton_meta["signature"].items()
        self.parameters = [each for i, each in enumerate(signature) if i not in constants]
        self.shapes: dict[tuple[int, ...], Launch] = {}

    def shape(self, args: tuple[Any, ...]) -> Launch:
        sizes = tuple(value for value in args if type(value) is int)
        if sizes not in self.shapes:
            grid = self.tuner._interpret_args_grid(args, self.config)[1]
            block = (A100.warp_size * self.metadata.num_warps, 1, 1)
            self.shapes[sizes] = Launch(tuple(grid), block, self.metadata.shared, has_replicas=True)
        return self.shapes[sizes]


class Kernel:
    """Stands in for Inductor's autotuner."""

    def __init__(self, runtime: Runtime, name: str, source: str) -> None:
        self.runtime = runtime
        self.origin = runtime.origins[name]
        module = codecache.PyCodeCache.load(source)
        tuner = getattr(module, name)
        if tuner.inductor_meta.get("coordinate_descent_tuning"):
            omissions.add(
                "of the block sizes that coordinate descent could reach, it ran the first"
            )
        text = Path(module.__file__).read_text()
        try:
            built = [Configuration(runtime, tuner, each, text) for each in candidate_configs(tuner)]
        except Fault as fault:
            fault.programs = self.origin.programs
            raise
        # The autotuner passes over those that do not fit.
        fitting = [
            each for each in built if each.metadata.shared <= A100.shared_memory_per_block_optin
        ]
        self.configurations = fitting or built

    def pointer(
        self, name: str, kind: str, tensor: torch.Tensor, buffers: dict[int, Buffer]
    ) -> int:
        if tensor.element_size() != ELEMENT_SIZES.get(kind.lstrip("*bfpiu")):
            raise Unchecked(f"a kernel takes {kind} where the CPU has given {tensor.dtype}")
        return self.runtime.memory.pointer(tensor, not name.startswith("in_ptr"), buffers)

    def run(self, *args: Any, **_: Any) -> None:
        runtime = self.runtime
        runtime.choice_count = max(runtime.choice_count, len(self.configurations))
        configuration = self.configurations[runtime.choice % len(self.configurations)]
        buffers: dict[int, Buffer] = {}
        words = []
        for (name, kind), value in zip(configuration.parameters, args, strict=False):
            if kind[0] == "*":
                words.append(self.pointer(name, kind, value, buffers))
            elif kind in SCALAR_FORMATS:
                words.append(scalar_bits(kind, value))
            elif kind != "constexpr":
                words.append(int(value) % (1 << 64))
        shape = configuration.shape(args)
        shape.stores_may_collide = self.origin.scatters
        try:
            configuration.code.launch(shape, words, list(buffers.values()))
        except Fault as fault:
            fault.programs = self.origin.programs
            raise


def scalar_bits(kind: str, value: float) -> int:
    """Triton's launcher casts a double, so one that is too large becomes an infinity."""
    try:
        data = struct.pack(SCALAR_FORMATS[kind], value)
    except OverflowError:
        data = struct.pack(SCALAR_FORMATS[kind], value * float("inf"))
    return int.from_bytes(data, "little")
