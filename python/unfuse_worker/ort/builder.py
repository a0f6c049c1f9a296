"""Builds an ONNX model from a Python function. An exported script holds this text."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

TESTS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf")


def operator(kind: str) -> Any:
    return lambda *operands: getattr(op, kind)(*operands)


class Tensor:
    def __init__(self, name: str, dtype: Any) -> None:
        self.name, self.dtype = name, np.dtype(dtype)

    __add__, __sub__, __mul__, __truediv__ = map(operator, ("Add", "Sub", "Mul", "Div"))
    __lt__, __le__, __gt__, __ge__ = map(operator, TESTS[1:5])
    __neg__, __matmul__ = map(operator, ("Neg", "MatMul"))


class Builder:
    """op.Relu(x) adds a node. A number takes the dtype of the tensors, and a tuple is int64."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Any, dtype: Any) -> Tensor:
        name = f"C{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value).astype(dtype), name))
        return Tensor(name, dtype)

    def cast(self, x: Tensor, dtype: Any) -> Any:
        return x if x.dtype == dtype else self.Cast(x, to=dtype)

    def __getattr__(self, kind: str) -> Any:
        def add(*operands: Any, outputs: int = 1, **attributes: Any) -> Any:
            dtype = next(x.dtype for x in operands[kind == "Where" :] if isinstance(x, Tensor))
            operands = tuple(
                x
                if x is None or isinstance(x, Tensor)
                else self.constant(x, np.int64 if isinstance(x, tuple) else dtype)
                for x in operands
            )
            if kind == "Cast":
                dtype = attributes["to"]
                attributes["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            dtype = bool if kind in TESTS else np.int64 if kind.startswith("Arg") else dtype
            names = [f"{kind}{len(self.nodes)}" + "_" * i for i in range(outputs)]
            inputs = [x.name if x else "" for x in operands]
            self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
            results = [Tensor(x, np.int64 if kind == "TopK" and "_" in x else dtype) for x in names]
            return results if outputs > 1 or kind == "Split" else results[0]

        return add


op = Builder()


def declared(name: str, dtype: Any, shape: Any = None) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def build(f: Any, arrays: dict[str, Any], weights: list[str]) -> Any:
    op.nodes, op.constants = [], [numpy_helper.from_array(arrays[x], x) for x in weights]
    results: list[Tensor] = []
    for y in f(*(Tensor(name, x.dtype) for name, x in arrays.items())):
        is_new = y not in results and any(y.name in node.output for node in op.nodes)
        results.append(y if is_new else op.Identity(y))
    inputs = [declared(name, x.dtype, x.shape) for name, x in arrays.items() if name not in weights]
    outputs = [declared(y.name, y.dtype) for y in results]
    graph = helper.make_graph(op.nodes, "f", inputs, outputs, op.constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
