"""An ONNX model as a program, each node of which runs in an unoptimized session of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...dataflow.program import Array, Operation, Program, Unsupported, Values
from .. import builder
from ..sessions import Setup
from .loading import subgraphs
from .rules import SEMANTICS


@dataclass(frozen=True)
class Detail:
    node: Any
    opset: int


def names_read_by(node: Any) -> list[str]:
    """With those that its branches and bodies take from around them, and some of their own."""
    inner = [name for graph in subgraphs(node) for x in graph.node for name in names_read_by(x)]
    return [*node.input, *inner]


class OnnxProgram(Program):
    semantics = SEMANTICS

    def __init__(self, target: str, setup: Setup, model: Any, arrays: Values) -> None:
        super().__init__(target)
        self.setup, self.model = setup, model
        self.values = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer} | arrays
        self.variable = set(arrays)
        self.outputs = {x.name: x.name for x in model.graph.output}

    def add_nodes(self) -> None:
        opset = next((x.version for x in self.model.opset_import if x.domain in ("", "ai.onnx")), 0)
        for node in self.model.graph.node:
            outer = [x for x in names_read_by(node)[len(node.input) :] if x in self.values]
            kind = (
                node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
            )
            outputs = list(filter(None, node.output))
            module = node.name or outputs[0]
            self.add(Operation(kind, [*node.input, *outer], outputs, Detail(node, opset), module))

    def run(self, operation: Operation, operands: Sequence[Array]) -> list[Array]:
        node = onnx.NodeProto()
        node.CopyFrom(operation.detail.node)
        if operation.kind == "Constant" and node.attribute[0].name == "value":
            return [numpy_helper.to_array(node.attribute[0].t)]
        names = list(operation.inputs)
        for i, name in enumerate(node.input):  # one value may come twice, and be changed only once
            node.input[i] = names[i] = f"{name} {i}" if name and not subgraphs(node) else name
        feed = {name: x for name, x in zip(names, operands, strict=True) if name}
        inputs = [builder.declared(name, x.dtype, x.shape) for name, x in feed.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        model = helper.make_model(
            helper.make_graph([node], "node", inputs, outputs),
            ir_version=self.model.ir_version,
            opset_imports=self.model.opset_import,
            functions=self.model.functions,
        )
        results = self.setup.session(model.SerializeToString()).run(None, feed)
        if not all(isinstance(x, np.ndarray) for x in results):
            raise Unsupported(
                f"{operation.kind} gives no tensor; audit the model without that node"
            )
        return list(results)

    def run_source(self, source: str, arrays: Sequence[Array]) -> list[Array]:
        names = vars(builder) | {}
        exec(f"from __future__ import annotations\n{source}", names)
        feed = {f"x{i}": x for i, x in enumerate(arrays)}
        model = builder.build(names["f"], feed, []).SerializeToString()
        return list(self.setup.session(model).run(None, feed))
