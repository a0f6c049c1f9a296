"""Reads a user's model, and its inputs or draws some."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper

from ...dataflow.program import Array, Values
from ...protocol import Refusal, brief

# For the first dimension, and for the others. The second pair fills no vector.
DRAWN_SIZES = ((2, 32), (1, 37))


def subgraphs(node: Any) -> list[Any]:
    return [graph for each in node.attribute for graph in [each.g, *each.graphs] if graph.node]


def tensors_in(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        yield from (tensor for each in node.attribute for tensor in [each.t, *each.tensors])
        for inner in subgraphs(node):
            yield from tensors_in(inner)


def check_external_data(tensor: Any, folder: Path) -> None:
    info = external_data_helper.ExternalDataInfo(tensor)
    path = (folder / info.location).resolve()
    what = f"the data of {tensor.name} is in {info.location}, which"
    if not path.is_relative_to(folder):
        raise Refusal(f"{what} lies outside the model's folder: copy it in")
    if not path.is_file():
        raise Refusal(f"{what} is missing: put it beside the model")
    if path.stat().st_size < (info.offset or 0) + (info.length or 0):
        raise Refusal(f"{what} is cut short: copy it again")


def load_model(path: str) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise Refusal(f"it is no ONNX model, or is cut short ({brief(error)})") from error
    if not model.graph.output or not model.opset_import:
        raise Refusal("it is no ONNX model, or is cut short (it has no outputs or no opset)")
    folder = Path(path).parent.resolve()
    for tensor in filter(external_data_helper.uses_external_data, tensors_in(model.graph)):
        check_external_data(tensor, folder)
    try:
        external_data_helper.load_external_data_for_model(model, str(folder))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise Refusal(f"its external data cannot be read ({brief(error)})") from error
    return model


def read_arrays(path: str) -> Any:
    try:
        return np.load(path)
    except Exception as error:
        raise Refusal(f"{path} is no file of numpy.save or savez ({brief(error)})") from error


def read_arguments(words: list[str], inputs: dict[str, Any]) -> tuple[Values, dict[str, int]]:
    """Gives the arrays that the user has, and the sizes of dynamic dimensions."""
    symbols = {x.dim_param for kind in inputs.values() for x in kind.shape.dim} - {""}
    arrays, sizes = {}, {}
    for word in words:
        name, _, value = word.partition("=")
        if name in inputs and value:
            arrays[name] = np.asarray(read_arrays(value))
        elif name in symbols and value.isdigit():
            sizes[name] = int(value)
        elif word.endswith(".npz"):
            arrays |= read_arrays(word)
        elif word.endswith(".npy") and len(inputs) == 1 and not value:
            arrays[next(iter(inputs))] = read_arrays(word)
        else:
            raise Refusal(
                f"'{word}' is none of INPUT=FILE.npy, FILE.npz and DIMENSION=SIZE. The inputs are "
                f"{list(inputs)}, and the dimensions {sorted(symbols)}"
            )
    for name, array in arrays.items():
        if name not in inputs:
            raise Refusal(f"the model has no input {name}: it has {', '.join(inputs)}")
        dims = zip(inputs[name].shape.dim, array.shape, strict=False)
        sizes |= {dim.dim_param: size for dim, size in dims if dim.dim_param}
    return arrays, sizes


def draw(model: Any, name: str, dtype: Any, shape: list[int], random: Any) -> Array:
    """An integer is an index into a table that the model has, or else a mask that is mostly on."""
    if dtype.kind not in "biu":
        return random.standard_normal(shape).astype(dtype)
    rows = {each.name: each.dims[0] for each in model.graph.initializer if each.dims}
    lookups = [x for x in model.graph.node if x.op_type == "Gather" and x.input[1] == name]
    tables = [rows[x.input[0]] for x in lookups if x.input[0] in rows]
    if tables:
        return random.integers(min(tables), size=shape).astype(dtype)
    mask = random.random(shape) < 0.9
    return np.asarray(mask | (np.arange(shape[-1]) == 0) if shape else True).astype(dtype)


def input_sets(model: Any, words: list[str]) -> Iterator[tuple[str, Values]]:
    """Each with a few words on it."""
    constants = {each.name for each in model.graph.initializer}
    inputs = {x.name: x.type.tensor_type for x in model.graph.input if x.name not in constants}
    arrays, given_sizes = read_arguments(words, inputs)
    missing = {name: kind for name, kind in inputs.items() if name not in arrays}
    if not missing:
        yield "the given inputs", arrays
    for seed, (first, other) in enumerate(DRAWN_SIZES if missing else ()):
        random, sizes, drawn = np.random.default_rng(seed), dict(given_sizes), {}
        for name, kind in missing.items():
            if not kind.HasField("shape") or kind.elem_type == onnx.TensorProto.STRING:
                raise Refusal(f"{name} cannot be drawn: give it as {name}=FILE.npy, after `--`")
            shape = [
                dim.dim_value
                or sizes.setdefault(dim.dim_param or f"{name} {i}", other if i else first)
                for i, dim in enumerate(kind.shape.dim)
            ]
            drawn[name] = draw(
                model, name, helper.tensor_dtype_to_np_dtype(kind.elem_type), shape, random
            )
        shapes = ", ".join(f"{name}{list(x.shape)}" for name, x in drawn.items())
        yield f"drawn {shapes}", arrays | drawn
