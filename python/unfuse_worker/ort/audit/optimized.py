"""Runs a model with its optimizers on, and gives the values that its nodes hand each other."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import onnx
from onnx import helper

from ...dataflow.program import Program, Values, gap_between, gross
from ..sessions import Setup

BLOCKED = "com.microsoft.nchwc"
ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish")


@dataclass
class Run:
    results: Values  # of the optimized session itself
    values: Values  # by their names in the original
    nodes: dict[str, Any]  # that gave them
    fired: list[str]


def after(program: Program, name: str) -> str:
    return next((x.outputs[0] for x in program.operations if name in x.inputs), "")


def counterpart(program: Program, node: Any) -> str:
    """The value that a node in the blocked layout stands for. The node is named after one, and may
    since have taken in a sum and an activation."""
    named = [x.outputs[0] for x in program.operations if node.name == x.detail.node.name != ""]
    stem = node.name.rpartition("_nchwc")[0]
    names = (*named, stem, stem.removesuffix("_bn"), stem.removesuffix("_mul"))
    name = next((each for each in names if each in program.producers), "")
    if name and node.op_type == "Conv" and len(node.input) == 4:
        name = after(program, name)
    has_activation = any(each.name == "activation" for each in node.attribute)
    if name and has_activation and program.producers[name].kind not in ACTIVATIONS:
        name = after(program, name)
    return name


def exposures(program: Program, graph: Any) -> Iterator[tuple[str, str, Any]]:
    """Each value's names in the original and in the graph, and its node. Adds nodes that undo the
    blocked layout."""
    blocked: set[str] = set()
    for node in list(graph.node):
        is_blocked = node.domain == BLOCKED or blocked.intersection(node.input)
        if not is_blocked or node.op_type == "ReorderOutput":
            yield from ((name, name, node) for name in node.output if name in program.producers)
            continue
        blocked.update(node.output)
        name = counterpart(program, node)
        if name and program.values[name].ndim == 4 and node.op_type != "Reshape":
            plain, channels = f"{node.output[0]} plain", program.values[name].shape[1]
            graph.node.append(
                helper.make_node(
                    "ReorderOutput", node.output, [plain], domain=BLOCKED, channels=channels
                )
            )
            yield name, plain, node


def is_misnamed(program: Program, name: str, value: Any) -> bool:
    """An optimizer may leave a name on a value that now means something else."""
    expected, limit = program.values[name], gross([value])
    if (expected.shape, expected.dtype) != (value.shape, value.dtype):
        return True
    others = (
        x for x in program.values.values() if (x.shape, x.dtype) == (value.shape, value.dtype)
    )
    return gap_between(expected, value) > limit and any(
        gap_between(x, value) < limit for x in others
    )


def run(setup: Setup, path: str, program: Program, feed: Values) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        saved, exposed = f"{folder}/optimized.onnx", f"{folder}/exposed.onnx"
        session, changed = setup.watched_session(path, saved)
        results = dict(zip(program.outputs, session.run(list(program.outputs), feed), strict=True))
        del session
        model = onnx.load(saved, load_external_data=False)
        found = list(exposures(program, model.graph))
        returned = {each.name for each in model.graph.output}
        model.graph.output.extend(
            onnx.ValueInfoProto(name=x) for _, x, _ in found if x not in returned
        )
        onnx.save(model, exposed)
        session = replace(setup, optimizes=False).session(exposed)
        given = {each.name: feed[each.name] for each in session.get_inputs()}
        arrays = session.run([name for _, name, _ in found], given) if found else []
    values, nodes = {}, {}
    for (name, _, node), array in zip(found, arrays, strict=True):
        if name not in values and not is_misnamed(program, name, array):
            values[name], nodes[name] = array, node
    return Run(results, values, nodes, [name for name in changed if changed[name]])
