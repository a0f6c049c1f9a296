"""Makes Inductor and Triton compile for an A100 that is not there.

Dynamo sees the CPU's tensors. Below it they are labelled as CUDA's, so AOTAutograd, the
decompositions, the patterns, the scheduler and the code generator all take their CUDA paths.
"""

import contextlib
import sys
import types
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import torch._functorch.aot_autograd
import torch.utils._triton
from torch._dynamo import device_interface
from torch._inductor import compile_fx, constant_folding, scheduler, select_algorithm
from torch._inductor.fx_passes import joint_graph
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._subclasses.meta_utils import MetaTensorDesc
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .fake_autograd import run_backward
from .ptx_emulator import Unchecked

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
A100 = types.SimpleNamespace(
    name="NVIDIA A100-SXM4-80GB",
    gcnArchName="NVIDIA A100-SXM4-80GB",
    major=8,
    minor=0,
    multi_processor_count=108,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 << 30,
    L2_cache_size=40 << 20,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=163 << 10,
    shared_memory_per_multiprocessor=164 << 10,
)
# Each of these would measure something on the device.
WITHOUT_BENCHMARKS = {
    "shape_padding": False,
    "autotune_local_cache": False,
    "benchmark_epilogue_fusion": False,
    "triton.cudagraphs": False,
}

# What the compiles so far have left untried, for the unit to collect.
omissions: set[str] = set()


def replace(owner: Any, name: str, value: Any) -> None:
    """Raises AttributeError if this release lacks the name, as the patch would then do nothing."""
    getattr(owner, name)
    setattr(owner, name, value)


def constant(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def with_device(values: Any, old: torch.device, new: torch.device) -> Any:
    def swap(value: Any) -> Any:
        return new if isinstance(value, torch.device) and value.type == old.type else value

    return torch.fx.node.map_aggregate(values, swap)


class OnTheCpu(TorchDispatchMode):  # type: ignore[misc]
    """For real ops that name the GPU."""

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return op(*args, **with_device(kwargs or {}, CUDA, CPU))


class FactoriesOnTheCpu(TorchFunctionMode):  # type: ignore[misc]
    """For torch.full and its like, which start CUDA before they dispatch."""

    def __torch_function__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return op(*args, **with_device(kwargs or {}, CUDA, CPU))


def describe_device() -> None:
    answers = {
        "get_device_properties": A100,
        "current_device": 0,
        "is_bf16_supported": True,
    }
    for name, value in answers.items():
        replace(torch.cuda, name, constant(value))
        replace(device_interface.CudaInterface, name, staticmethod(constant(value)))
    replace(torch.cuda.amp.common, "amp_definitely_not_available", constant(False))
    device_interface.caching_worker_device_properties["cuda"] = [A100]
    has_triton = torch.utils._triton.has_triton
    for module in list(sys.modules.values()):
        if vars(module).get("has_triton") is has_triton:
            replace(module, "has_triton", constant(True))
    assert scheduler.has_triton()


def set_up_triton() -> None:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.compiler import CUDABackend

    target = GPUTarget("cuda", 10 * A100.major + A100.minor, A100.warp_size)
    triton.runtime.driver.set_active(
        types.SimpleNamespace(get_current_target=constant(target), get_current_device=constant(0))
    )
    replace(triton_helpers, "set_driver_to_gpu", constant(None))
    replace(CUDABackend, "make_cubin", constant(b""))
    replace(triton_heuristics.StaticTritonCompileResult, "can_statically_launch", constant(None))


def choose_template(
    _: Any, name: str, choices: Sequence[Any], nodes: Sequence[Any], *__: Any, **___: Any
) -> Any:
    """In place of a benchmark. The sizes decide, so a case chooses alike in a pack and alone."""
    templates = [
        each for each in choices if isinstance(each, select_algorithm.TritonTemplateCaller)
    ]
    if len(choices) > 1:
        omissions.add(f"of the implementations of {name} that autotuning could pick, one was run")
    candidates = templates or choices
    sizes = str([node.get_size() for node in nodes])
    choice = candidates[zlib.crc32(sizes.encode()) % len(candidates)]
    return choice.output_node(), choice


def run_under(mode: Any, owner: Any, name: str) -> None:
    method = getattr(owner, name)

    def under_mode(*args: Any, **kwargs: Any) -> Any:
        with mode():
            return method(*args, **kwargs)

    replace(owner, name, under_mode)


def install() -> None:
    describe_device()
    set_up_triton()
    # Constant folding makes real tensors.
    run_under(OnTheCpu, constant_folding.ConstantFolder, "run")
    run_under(FactoriesOnTheCpu, joint_graph.UniformValueConstantFolder, "__init__")


def name_the_gpu(module: torch.fx.GraphModule) -> None:
    for node in module.graph.nodes:
        node.args, node.kwargs = with_device((node.args, node.kwargs), CPU, CUDA)
        if node.kwargs.get("device") == "cpu":
            node.update_kwarg("device", CUDA)
        if node.target is torch.amp._enter_autocast:
            node.update_arg(0, "cuda")
    module.recompile()


def is_number(argument: Any) -> bool:
    """Dynamo passes a Python float as a tensor, which stays on the CPU beside a real GPU too."""
    return bool(getattr(argument, "pass_arg_as_tensor", False))


def labelling_inputs(module: torch.fx.GraphModule) -> contextlib.AbstractContextManager[Any]:
    arguments = [node.meta.get("grapharg") for node in module.graph.find_nodes(op="placeholder")]
    process_inputs, describe = torch._functorch.aot_autograd.process_inputs, MetaTensorDesc.__init__

    def describe_on_gpu(description: Any, **fields: Any) -> None:
        describe(description, **fields | {"device": CUDA})

    def process_as_cuda(
        inputs: list[Any], options: Any, mode: Any, *args: Any, **kwargs: Any
    ) -> Any:
        pairs = list(zip(inputs, arguments, strict=True))
        # The mode remembers each fake tensor while it lives.
        numbers = [mode.from_tensor(value) for value, argument in pairs if is_number(argument)]
        with mock.patch.object(MetaTensorDesc, "__init__", describe_on_gpu):
            result = process_inputs(inputs, options, mode, *args, **kwargs)
        fakes = [each for each in tree_leaves(list(result)) if isinstance(each, torch.Tensor)]
        if sum(not each.is_cuda for each in fakes) != len(numbers):
            raise Unchecked("emulating a GPU failed: an input has stayed on the CPU")
        return result

    return mock.patch.object(torch._functorch.aot_autograd, "process_inputs", process_as_cuda)


@contextlib.contextmanager
def compiling_for_it() -> Iterator[None]:
    compile_graph = compile_fx.compile_fx

    def compile_for_gpu(module: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        name_the_gpu(module)
        patches = (kwargs.pop("config_patches", None) or {}) | WITHOUT_BENCHMARKS
        with (
            mock.patch.object(compile_fx, "compile_fx", compile_graph),  # it calls itself
            mock.patch.object(torch.autograd, "_engine_run_backward", run_backward),
            labelling_inputs(module),
        ):
            return compile_graph(module, *args, config_patches=patches, **kwargs)

    with (
        mock.patch.object(compile_fx, "compile_fx", compile_for_gpu),
        mock.patch.object(select_algorithm.AlgorithmSelectorCache, "__call__", choose_template),
    ):
        yield
