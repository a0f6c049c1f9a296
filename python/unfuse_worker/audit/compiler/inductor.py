"""Has Inductor's generated wrapper call us after each kernel. The kernels stay as they are."""

import contextlib
import copy
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import torch
from torch._inductor import ir
from torch._inductor.virtualized import V
from torch.fx import Graph, GraphModule, Node

from ...judging.result import Result
from ...protocol import brief
from ...pytorch.private import find, replacing
from ..kernels import Buffer, Plan, Run
from ..thread_state import setting, state

HOOK = f"__import__('sys').modules[{__name__!r}].after_kernel({{}}, locals())"


@dataclass
class Compilation:
    copies: dict[Node, Node]  # from the nodes that Inductor's passes go on to change
    buffers: list[Buffer] = field(default_factory=list)
    waiting: list[Any] = field(default_factory=list)  # scheduler nodes of the next kernel
    overwritten: set[int] = field(default_factory=set)
    kernel_count: int = 0


# By the key of their wrapper's source, for a graph that comes back from the cache.
plans: dict[str, Plan] = {}


def guarded(step: Callable[[Run], None]) -> None:
    """No failure of ours may reach the script."""
    if run := state.run:
        try:
            with setting("is_judging", True), setting("run", None), torch.no_grad():
                step(run)
        except Exception as error:
            state.run = None
            gap = f"its kernels could not be followed ({brief(error)}); report this to unfuse"
            run.observation.results.append(Result().leaving_out([gap]))


def after_kernel(kernel: int, variables: dict[str, Any]) -> None:
    guarded(lambda run: run.after_kernel(kernel, variables))
    variables.clear()  # or the frame's snapshot would keep its buffers alive


def observed(plan: Plan, function: Callable[[list[Any]], Sequence[Any]]) -> Any:
    def call(inputs: list[Any]) -> Sequence[Any]:
        observation = None if state.is_judging else state.observation
        with (
            setting("run", observation and Run(plan, inputs, observation)),
            setting("observation", None),
        ):
            outputs = function(inputs)
            guarded(lambda run: run.finish(outputs))
        return outputs

    return call


def split_list_ops(graph: Graph) -> None:
    """Or each tensor of an optimizer's step would be judged by computing all of them."""
    for node in [each for each in graph.nodes if "_foreach_" in str(each.target)]:
        for user in [each for each in node.users if each.target is operator.getitem]:
            own = [[x[user.args[1]]] if isinstance(x, list | tuple) else x for x in node.args]
            with graph.inserting_before(user):
                single = graph.node_copy(node)
            single.args, user.args = tuple(own), (single, 0)


def copy_of(module: GraphModule, copies: dict[Node, Node]) -> GraphModule:
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, copies))
    split_list_ops(graph)
    for node in graph.nodes:  # Inductor lays buffers out in ways that a view may not take
        if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            node.target = torch.ops.aten.reshape.default
    made = GraphModule(module, graph)
    for name, child in made.named_children():  # the passes change the bodies of loops too
        setattr(made, name, copy.deepcopy(child))
    return made


def compile_with_hooks(original: Any) -> Any:
    def compile_graph(module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        # A captured CUDA graph and a C++ wrapper run no Python between their kernels.
        if state.is_judging or kwargs.get("cudagraphs") or kwargs.get("cpp_wrapper"):
            with setting("compilation", None):
                return original(module, *args, **kwargs)
        compilation = Compilation({})
        reference = copy_of(module, compilation.copies)
        with setting("compilation", compilation):
            compiled = original(module, *args, **kwargs)
        plan = Plan(
            reference, compilation.buffers, {*compilation.overwritten, *compiled.mutated_input_idxs}
        )
        plans[compiled.cache_key] = plan
        compiled.current_callable = observed(plan, compiled.current_callable)
        return compiled

    return compile_graph


def load_with_hooks(original: Any) -> Any:
    def after_deserialization(compiled: Any, *args: Any, **kwargs: Any) -> Any:
        path = original(compiled, *args, **kwargs)
        if plan := plans.get(compiled.cache_key):
            compiled.current_callable = observed(plan, compiled.current_callable)
        return path

    return after_deserialization


def top_compilation() -> Compilation | None:
    return None if getattr(V.graph, "parent", None) else state.compilation


def note_run(original: Any) -> Any:
    def mark_run(node: Any) -> None:
        if compilation := top_compilation():
            compilation.waiting.append(node)
        original(node)

    return mark_run


def finished_buffers(compilation: Compilation) -> Iterator[Buffer]:
    graph = V.graph
    gone = graph.removed_buffers, graph.mutated_buffers, graph.wrapper_code.freed
    for step in compilation.waiting:
        for buffer in (output.node for output in step.get_outputs()):
            node = compilation.copies.get(buffer.get_origin_node())
            is_tensor = node is not None and isinstance(node.meta.get("val"), torch.Tensor)
            has_variable = isinstance(buffer.layout, ir.FixedLayout | ir.NonOwningLayout)
            if is_tensor and has_variable and not any(buffer.name in each for each in gone):
                reads = {each.name for each in step.read_writes.reads}
                yield Buffer(buffer.name, node, compilation.kernel_count, reads, step.is_extern())


def add_hook(original: Any) -> Any:
    def free_buffers(scheduler: Any) -> None:
        """Inductor calls it once the call of a kernel is written."""
        if compilation := top_compilation():
            compilation.overwritten.update(V.graph.bw_donated_idxs or ())
            if buffers := list(finished_buffers(compilation)):
                V.graph.wrapper_code.writeline(HOOK.format(compilation.kernel_count))
                compilation.buffers += buffers
            compilation.waiting.clear()
            compilation.kernel_count += 1
        original(scheduler)

    return free_buffers


@contextlib.contextmanager
def own_graph_caches() -> Iterator[None]:
    """A wrapper from the user's lacks the hooks, and one with them must not get there. They stay
    switched on, since a wrong hit is a fault that the script would have."""
    owners = (
        "torch._inductor.codecache.FxGraphCache",
        "torch._functorch._aot_autograd.autograd_cache.AOTAutogradCache",
    )
    with contextlib.ExitStack() as stack:
        for owner in owners:
            folder = staticmethod(functools.partial(str, stack.enter_context(TemporaryDirectory())))
            stack.enter_context(mock.patch.object(find(owner), "_get_tmp_dir", folder))
        stack.enter_context(torch._inductor.config.patch(fx_graph_remote_cache=False))
        stack.enter_context(torch._functorch.config.patch(enable_remote_autograd_cache=False))
        stack.callback(plans.clear)
        yield


def patches() -> Iterator[contextlib.AbstractContextManager[Any]]:
    yield own_graph_caches()
    yield replacing(
        "torch._inductor.output_code.CompiledFxGraph.after_deserialization", load_with_hooks
    )
    yield replacing("torch._inductor.compile_fx.fx_codegen_and_compile", compile_with_hooks)
    yield replacing("torch._inductor.scheduler.BaseSchedulerNode.mark_run", note_run)
    yield replacing("torch._inductor.scheduler.Scheduler.free_buffers", add_hook)
