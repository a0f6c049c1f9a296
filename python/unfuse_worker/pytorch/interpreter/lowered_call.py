"""One call of an ATen op, as Inductor's lowering computes it."""

import copy
import functools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import sympy
import torch
from torch._inductor import ir
from torch._inductor.graph import GraphLowering
from torch._inductor.lowering import lowerings
from torch._inductor.virtualized import V, ops
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .loops import Buffers, Loops, Unsupported

# Where a buffer lies in another: that one's name, and the offset.
Place = tuple[str, int]


class LoweringFailure(Exception):
    """Inductor's own code raised, as it is likely to in a compile."""


@functools.cache
def has_own_loops(op: Any) -> bool:
    """False where the lowering calls a library, or names a scalar op and leaves it to codegen."""
    lowering = lowerings.get(op)
    if not lowering or getattr(lowering, "_is_fallback_handler", False) or op._schema.is_mutable:
        return False
    is_plain = getattr(lowering, "__qualname__", "").startswith("make_pointwise")
    return not is_plain and lowering.__module__ == "torch._inductor.lowering"


@functools.cache
def prototype() -> tuple[Any, Any]:
    graph = torch.fx.Graph()
    graph.output(())
    return GraphLowering(torch.fx.GraphModule({}, graph)), FakeTensorMode()


def empty_graph() -> Any:
    """Making a new one takes longer than most lowerings."""
    graph = copy.copy(prototype()[0])
    for name, value in vars(graph).items():
        if isinstance(value, Collection) and not value:
            setattr(graph, name, copy.copy(value))
    return graph


def tensors_of(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    """In the order of torch's pytrees, which are too slow for each call."""
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_of(value)


def storage_of(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())


def integers(expressions: Any) -> list[int]:
    return list(map(int, expressions))


def call_node(op: Any, args: Any, kwargs: Any, result: Any) -> torch.fx.Node:
    """Some lowerings look at their node, and at which of its results are used."""
    graph = torch.fx.Graph()

    def placeholder(tensor: torch.Tensor) -> torch.fx.Node:
        node = graph.placeholder("x")
        node.meta["val"] = tensor
        return node

    node = graph.call_function(op, *tree_map_only(torch.Tensor, placeholder, (args, kwargs)))
    node.meta["val"] = result
    graph.output(node)
    return node


def add_input(tensor: torch.Tensor) -> Any:
    name = f"input{len(V.graph.graph_inputs)}"
    size, stride = ([sympy.Integer(x) for x in each] for each in (tensor.shape, tensor.stride()))
    offset = sympy.Integer(tensor.storage_offset())
    layout = ir.FixedLayout(tensor.device, tensor.dtype, size, stride, offset)
    box = V.graph.graph_inputs[name] = ir.TensorBox.create(ir.InputBuffer(name=name, layout=layout))
    return box


def place_of(buffer: Any) -> Place | None:
    if isinstance(buffer.layout, ir.MutationLayoutSHOULDREMOVE):
        return buffer.layout.get_buffer().get_name(), 0
    if isinstance(buffer.layout, ir.NonOwningLayout):
        return buffer.layout.view.get_name(), int(buffer.layout.view.get_layout().offset)
    return None


class LoweredCall:
    """Takes other tensors of the same dtypes and layouts too."""

    def __init__(self, op: Any, args: Any, kwargs: Any, eager: Any) -> None:
        self.loops = Loops()
        self.sizes: dict[str, tuple[int, torch.dtype]] = {}
        self.places: dict[str, Place] = {}
        self.outputs: list[tuple[list[int], torch.dtype]] = []
        graph = empty_graph()
        graph.current_node = call_node(op, args, kwargs, eager)
        with (
            V.set_graph_handler(graph),
            V.set_fake_mode(prototype()[1]),
            V.set_current_node(graph.current_node),
        ):
            boxes, named_boxes = tree_map_only(torch.Tensor, add_input, (args, kwargs))
            try:
                results = lowerings[op](*boxes, **named_boxes)
            except Exception as error:
                raise LoweringFailure(f"{op}: {error!r}") from error
            self.record(list(graph.operations), tree_leaves(results))

    def record(self, buffers: list[Any], results: list[Any]) -> None:
        if not all(isinstance(each, ir.ComputedBuffer | ir.ConcatKernel) for each in buffers):
            raise Unsupported("a library's kernel")
        for buffer in buffers:
            if isinstance(buffer.layout, ir.FlexibleLayout):
                buffer.freeze_layout()
        with V.set_ops_handler(self.loops):
            for buffer in buffers:
                self.record_buffer(buffer)
            for result in results:
                self.record_output(result)

    def record_buffer(self, buffer: Any) -> None:
        if place := place_of(buffer):
            self.places[buffer.get_name()] = place
        else:
            self.sizes[buffer.get_name()] = int(buffer.layout.storage_size()), buffer.get_dtype()
        if isinstance(buffer, ir.ConcatKernel):
            return
        outer, reduced = integers(buffer.data.ranges), integers(buffer.get_reduction_size())
        variables = self.loops.start_nest(outer, reduced)
        nests = [variables[: len(outer)], variables[len(outer) :]]
        buffer.get_store_function()(*nests[: 1 + bool(buffer.get_reduction_type())])

    def record_output(self, result: Any) -> None:
        name, shape = f"output{len(self.outputs)}", integers(result.get_size())
        self.outputs.append((shape, result.get_dtype()))
        self.sizes[name] = torch.Size(shape).numel(), result.get_dtype()
        variables = self.loops.start_nest(shape, [])
        strides = ir.FlexibleLayout.contiguous_strides(shape)
        if 0 not in shape:
            position = sum(x * stride for x, stride in zip(variables, strides, strict=True))
            ops.store(name, position, result.make_loader()(variables))

    def __call__(self, inputs: Iterable[torch.Tensor]) -> list[torch.Tensor]:
        buffers: Buffers = {f"input{i}": storage_of(x) for i, x in enumerate(inputs)}
        buffers |= {name: torch.zeros(n, dtype=dtype) for name, (n, dtype) in self.sizes.items()}

        def find(name: str) -> torch.Tensor:
            if name in buffers:
                return buffers[name]
            owner, offset = self.places[name]
            return find(owner)[offset:]

        buffers |= {name: find(name) for name in self.places}
        self.loops.run(buffers)
        return [buffers[f"output{i}"].view(shape) for i, (shape, _) in enumerate(self.outputs)]
