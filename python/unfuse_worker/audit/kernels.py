"""Judges each of Inductor's kernels as it runs, on its real operands.

The reference is the ATen graph as Inductor was given it. A buffer that holds the value of one of
its nodes is compared with that node, computed eagerly from the buffers before it.
"""

import operator
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from ..judging.distance import HALVES
from ..judging.result import Result
from . import places
from .draws import GENERATORS, Draw, inductor_draw
from .program import Modes
from .segments import Segment


@dataclass(frozen=True)
class Buffer:
    name: str
    node: Node
    kernel: int
    reads: Collection[str]
    is_extern: bool


def is_random(node: Node) -> bool:
    tags = getattr(node.target, "tags", ())
    if "attention" in str(node.target):  # it has the tag with or without dropout
        names = [each.name for each in node.target._schema.arguments] if tags else []
        return bool(
            (dict(zip(names, node.args, strict=False)) | dict(node.kwargs)).get("dropout_p")
        )
    return torch.Tag.nondeterministic_seeded in tags


def is_view(node: Node) -> bool:
    return node.target is operator.getitem or bool(getattr(node.target, "is_view", False))


class Plan:
    """What to compare after each kernel of one graph, and how long to keep each value."""

    def __init__(
        self, module: GraphModule, buffers: Sequence[Buffer], overwritten: Collection[int]
    ) -> None:
        self.interpreter = Interpreter(module)
        self.overwritten = overwritten  # inputs, by index
        self.inputs = list(module.graph.find_nodes(op="placeholder"))
        self.outputs = module.graph.find_nodes(op="output")[0].args[0]
        self.buffers: dict[Node, Buffer] = {}
        for buffer in buffers:
            if buffer.node.op != "placeholder":  # else it is an input in another layout
                self.buffers.setdefault(buffer.node, buffer)
        self.by_kernel: dict[int, list[Buffer]] = {}
        self.segments: dict[Node, Segment] = {}
        for node in sorted(self.buffers):
            self.by_kernel.setdefault(self.buffers[node].kernel, []).append(self.buffers[node])
            self.add_segment(node, self.buffers[node])
        self.writes = module.graph.find_nodes(
            op="call_function", target=torch.ops.aten.copy_.default
        )
        for node in (*self.outputs, *self.writes):
            if isinstance(node, Node) and node.op == "call_function" and node not in self.buffers:
                self.add_segment(node, None)
        self.draws = {
            node: Segment.ending_in(node, self.buffers.__contains__)
            for node in module.graph.nodes
            if node.target in GENERATORS
        }
        self.draw_uses, self.segment_uses = (
            Counter(x for each in segments.values() for x in each.operands)
            for segments in (self.draws, self.segments)
        )

    def is_operand(self, node: Node, reader: Buffer | None) -> bool:
        """A kernel may hold a 16-bit value unrounded, unless it loads it from an earlier kernel."""
        buffer = self.buffers.get(node)
        if buffer is None or (reader and buffer.kernel > reader.kernel):
            return node.target in GENERATORS
        is_loaded = reader and buffer.kernel < reader.kernel and buffer.name in reader.reads
        return bool(buffer.is_extern or is_loaded or node.meta["val"].dtype not in HALVES)

    def add_segment(self, node: Node, buffer: Buffer | None) -> None:
        segment = Segment.ending_in(node, lambda each: self.is_operand(each, buffer))
        if buffer is None:
            last = Segment.ending_in(node, self.buffers.__contains__)
            if all(map(is_view, last.steps)):
                return
        # These are compared in eager's run of the whole call, which has ATen's random numbers, and
        # the layouts that as_strided counts on.
        if not any(
            x.target in GENERATORS or is_random(x) or "as_strided" in str(x.target)
            for x in segment.steps
        ):
            self.segments[node] = segment


@dataclass
class Observation:
    """What the kernels of one pass have shown."""

    target: str
    judges: bool  # or only notes the draws
    results: list[Result] = field(default_factory=list)  # those that are not cleared
    draws: list[Draw] = field(default_factory=list)
    first_difference: str = ""  # the op
    is_whole: bool = False


class Run:
    def __init__(self, plan: Plan, inputs: Sequence[Any], observation: Observation) -> None:
        self.plan, self.observation = plan, observation
        self.uses = plan.draw_uses + plan.segment_uses if observation.judges else plan.draw_uses
        self.values: dict[Node, Any] = {}
        self.draws: dict[Node, Draw] = {}
        self.written = {node.args[0]: None for node in plan.writes}
        for index, (node, value) in enumerate(zip(plan.inputs, inputs, strict=True)):
            if node in self.written:
                self.written[node] = value
            if self.uses[node]:
                is_lost = index in plan.overwritten or node in self.written
                self.values[node] = value.detach().clone() if is_lost else value

    def draw(self, node: Node) -> Draw:
        if node not in self.draws:
            segment, interpreter = self.plan.draws[node], self.plan.interpreter
            arguments = [
                Segment.ending_in(x, segment.operands.__contains__) for x in node.all_input_nodes
            ]
            known = {
                each.steps[-1]: self.values[each.steps[-1]]
                if each.steps[-1] in self.values
                else each.evaluate(interpreter, *map(self.values.__getitem__, each.operands))
                for each in arguments
            }
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
            self.draws[node] = inductor_draw(node.target, args, kwargs)
        return self.draws[node]

    def compare(self, node: Node, found: Any) -> None:
        if not self.observation.judges or (segment := self.plan.segments.get(node)) is None:
            return
        results = self.observation.results
        if isinstance(found, Tensor) and not any(each.is_fault for each in results):
            values = {
                x: self.values[x] if x in self.values else self.draw(x)() for x in segment.operands
            }
            result = segment.judge(
                self.plan.interpreter, values, found.detach(), self.observation.target, Modes()
            )
            results += [] if result.ok else [result]
            if result.verdict != "agree" and not self.observation.first_difference:
                self.observation.first_difference = places.op_of(node)
        self.uses.subtract(segment.operands)
        for each in segment.operands:
            if not self.uses[each]:
                self.values.pop(each, None)

    def after_kernel(self, kernel: int, variables: dict[str, Any]) -> None:
        for buffer in self.plan.by_kernel.get(kernel, ()):
            if not (self.observation.judges or self.uses[buffer.node]):
                continue
            value = variables[buffer.name].detach()
            self.compare(buffer.node, value)
            if self.uses[buffer.node]:
                self.values[buffer.node] = value.clone()

    def finish(self, outputs: Sequence[Any]) -> None:
        ends = dict(zip(self.plan.outputs, outputs, strict=True))
        ends |= {node: self.written[node.args[0]] for node in self.plan.writes}
        for node, value in ends.items():
            if node not in self.plan.buffers:
                self.compare(node, value)
        self.observation.draws += map(self.draw, self.plan.draws)
        self.observation.is_whole = self.observation.judges
