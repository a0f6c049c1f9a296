"""Plants a fault in ONNX Runtime: $SPOIL is OPERATOR:N, and the Nth node of that operator in an
optimized model gets a first constant operand that is 1% too large."""

import os
import tempfile

import onnx
import onnxruntime as ort
from onnx import numpy_helper

KIND, PLACE = os.environ["SPOIL"].split(":")
Stock = ort.InferenceSession


def spoil(graph):
    nodes = [node for node in graph.node if node.op_type == KIND]
    constants = {each.name: each for each in graph.initializer}
    for node in nodes[int(PLACE) :][:1]:
        index = next(i for i, name in enumerate(node.input) if name in constants)
        scaled = numpy_helper.to_array(constants[node.input[index]]) * 1.01
        node.input[index] = "spoiled"
        graph.initializer.append(numpy_helper.from_array(scaled, "spoiled"))


def session(model, options, *args, **kwargs):
    if options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_DISABLE_ALL:
        return Stock(model, options, *args, **kwargs)
    with tempfile.TemporaryDirectory() as folder:
        path = options.optimized_model_filepath or f"{folder}/model.onnx"
        options.optimized_model_filepath = path
        Stock(model, options, *args, **kwargs)
        optimized = onnx.load(path)
        spoil(optimized.graph)
        onnx.save(optimized, path)
        options.optimized_model_filepath = ""
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return Stock(path, options, *args, **kwargs)


ort.InferenceSession = session
