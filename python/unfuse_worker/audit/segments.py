"""A piece of an FX graph, from values that compiled code really had to one that it computed."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Interpreter, Node

from ..judging.distance import HALVES, distance, gross
from ..judging.result import Result
from . import places, short
from .program import Modes, Program


@dataclass(frozen=True)
class Segment:
    operands: list[Node]
    steps: list[Node]  # in order; the last gives the result

    @staticmethod
    def ending_in(last: Node, is_operand: Callable[[Node], bool]) -> "Segment":
        operands, steps, waiting = set(), {last}, [last]
        while waiting:
            for node in waiting.pop().all_input_nodes:
                if node.op == "placeholder" or is_operand(node):
                    operands.add(node)
                elif node not in steps:
                    steps.add(node)
                    waiting.append(node)
        return Segment(sorted(operands), sorted(steps))

    def evaluate(self, interpreter: Interpreter, *values: Any) -> Any:
        interpreter.env = dict(zip(self.operands, values, strict=True))
        try:
            for node in self.steps:
                if (
                    node.target is torch.ops.aten.copy_.default
                ):  # how AOTAutograd writes to an input
                    interpreter.env[node] = torch.ops.aten.copy(
                        *interpreter.fetch_args_kwargs_from_env(node)[0]
                    )
                else:
                    interpreter.env[node] = interpreter.run_node(node)
            return interpreter.env[self.steps[-1]]
        finally:
            interpreter.env = {}

    def judge(
        self,
        interpreter: Interpreter,
        values: Mapping[Node, Any],
        found: Tensor,
        target: str,
        modes: Modes,
        is_exposed: bool = False,
    ) -> Result:
        """`is_exposed` is for an op of Dynamo's graph. It may write to its operands, and may have
        had them in more than the 16 bits in which they are returned."""
        given = {node.name: values[node] for node in self.operands}
        shared = () if is_exposed else range(len(given))
        program = Program(
            lambda *args: self.evaluate(interpreter, *args), given, shared, target, modes
        )
        expected = program.run()["output"]
        if (expected.shape, expected.dtype) != (found.shape, found.dtype):
            return Result()  # a pass has given the node another meaning; the call's results decide
        has_halves = any(getattr(each, "dtype", None) in HALVES for each in given.values())
        if is_exposed and has_halves and distance(expected, found) <= gross(torch.bfloat16):
            return Result("noise", "value")
        result = short.judge(
            program, short.differing({"output": expected}, {"output": found}), False
        )
        return result if result.ok else self.placed(result)

    def placed(self, result: Result) -> Result:
        named = [node for node in self.steps if node.op.startswith("call")][::-1]
        modules = list(dict.fromkeys(filter(None, map(places.module_of, named))))
        ops = list(dict.fromkeys(map(places.op_of, named)))
        ops = [op for op in ops if op not in ("copy_", "getitem")] or ops  # AOTAutograd's own
        others = f" It is fused with ops of {', '.join(modules[1:4])}." if modules[1:] else ""
        return dataclasses.replace(
            result,
            title=f"{ops[0]}: {result.title}" if result.title else "",
            summary=result.summary + others,
            module=next(iter(modules), ""),
            source=next(filter(None, map(places.source_of, named)), ""),
            ops=ops[::-1],
            origin=ops[0],
        )
