"""Finds the op behind a difference that no kernel showed: the graph is compiled again with every
value as an output, and each op is judged on the operands that it really had."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Interpreter, Node

from ..judging.result import Result, worst_of
from .draws import Randomness
from .program import Modes, Program
from .segments import Segment


def is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("example_value"), Tensor)


def segments_of(module: GraphModule) -> list[Segment]:
    ends = [node for node in module.graph.nodes if node.op.startswith("call") and is_tensor(node)]
    return [Segment.ending_in(node, is_tensor) for node in ends]


def exposed(module: GraphModule, segments: list[Segment]) -> GraphModule:
    """Returns each segment's operands as they are just before it, and its result."""
    graph, copies, outputs = Graph(), dict[Node, Node](), list[Node]()
    by_end = {each.steps[-1]: each for each in segments}

    def seen(node: Node) -> Node:
        return graph.call_method("clone", (copies[node],)) if is_tensor(node) else copies[node]

    for node in module.graph.nodes:
        if node.op != "output":
            outputs += map(seen, by_end[node].operands if node in by_end else ())
            copies[node] = graph.node_copy(node, copies.__getitem__)
            outputs += [seen(node)] if node in by_end else []
    graph.output(tuple(outputs))
    return GraphModule(module, graph)


def narrow(module: GraphModule, backend: Callable[..., Any], program: Program) -> Result:
    """Of the forward pass. Ops that draw random numbers are left out."""
    segments = segments_of(module)
    by_end = {each.steps[-1]: each for each in segments}
    results = []
    with contextlib.ExitStack() as stack:
        stack.callback(Randomness.now().restore)
        stack.enter_context(program.modes.entered())
        stack.enter_context(torch.no_grad())
        arguments = [x.detach() if isinstance(x, Tensor) else x for x in program.fresh().values()]
        values = iter(backend(exposed(module, segments), arguments)(*arguments))
        interpreter = Interpreter(module)
        for node in module.graph.nodes:
            if "_autocast" in str(node.target):
                interpreter.env = {x: x.meta["entered"] for x in node.all_input_nodes}
                node.meta["entered"] = interpreter.run_node(node)
            elif segment := by_end.get(node):
                given = {each: next(values) for each in segment.operands}
                modes, before = Modes(False, Modes.now().autocast), Randomness.now()
                result = segment.judge(
                    interpreter, given, next(values).detach(), program.target, modes, True
                )
                results += [] if before.has_moved() else [result]
    return worst_of(results)
