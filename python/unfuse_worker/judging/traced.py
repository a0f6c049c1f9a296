"""A function as a graph in the core, which then judges what another callable gives in its place."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..importer import inputs
from ..importer.draft import Draft, Node, Refused
from ..importer.inputs import Declarations, Placement
from ..importer.nodes import RANDOM
from ..importer.rows import Table
from ..importer.tracer import FunctionMode, Tracer
from ..protocol import Json
from ..pytorch.tensors import to_bytes
from .core import core
from .result import Result

Tensors = dict[str, Tensor]
# The tracer's words for a value that it has taken as a constant. Tracing again brings that up to
# date.
FIXED_NUMBER = "a number that is read out of a tensor is fixed"


@functools.cache
def rows() -> Table:
    return Table(core().table["rows"])


@dataclass(frozen=True)
class Values:
    """Named tensors as they were once, from which equal ones can be made any number of times."""

    declared: Declarations
    buffers: dict[str, bytes]

    @staticmethod
    def of(tensors: Tensors) -> "Values":
        declared = Declarations(inputs.place_all(core(), tensors))
        return Values(declared, inputs.read_buffers(core(), declared, tensors))

    def __or__(self, other: "Values") -> "Values":
        return Values(self.declared | other.declared, self.buffers | other.buffers)

    def placement(self, key: str) -> Placement:
        placement = self.declared[key]
        assert isinstance(placement, Placement)
        return placement

    def tensors(self) -> Tensors:
        return inputs.restore(self.declared, self.buffers)

    def holds(self, key: str, tensor: Tensor) -> bool:
        """Whether a tensor that was made from these values still has them, and its layout."""
        own = self.placement(key)
        is_in_place = (tensor.shape, tensor.stride()) == (own.shape, own.strides)
        return is_in_place and (
            own.owner != key or inputs.read_buffer(tensor, own) == self.buffers[key]
        )

    def with_tensor(self, key: str, tensor: Tensor) -> "Values":
        return replace(
            self, buffers=self.buffers | {key: inputs.read_buffer(tensor, self.placement(key))}
        )


@dataclass(frozen=True)
class Liberties:
    """What the side that is judged may do."""

    target: str
    has_own_algorithm: bool

    def to_json(self) -> Json:
        tf32 = self.target != "torch:cpu" and torch.backends.cuda.matmul.allow_tf32
        return {"target": self.target, "own_algorithm": self.has_own_algorithm, "tf32": tf32}


@dataclass(frozen=True)
class Judgement:
    result: Result
    key: str = ""  # of the tensor that decides it
    element: int = -1
    is_unbounded: bool = False  # that element depends on too much to have an envelope


class Traced:
    """Declare the inputs, call under `tracing`, add outputs and gradients, and then finish."""

    def __init__(self, values: Values, tensors: Tensors) -> None:
        self.core, self.values = core(), values
        self.draft = Draft(self.core, {})
        is_on_gpu = any(each.is_cuda for each in tensors.values())
        self.tracer = Tracer(self.draft, rows(), "cuda" if is_on_gpu else "cpu", None)
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self.omissions: list[str] = []
        for key in sorted(tensors, key=lambda key: key not in values.buffers):
            own = values.placement(key)
            text = own.text(self.inputs[own.owner].name if own.owner != key else None)
            self.inputs[key] = self.draft.add(key, text, data=values.buffers.get(key, b""))
            self.tracer.nodes.bind(tensors[key], self.inputs[key])

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        with FunctionMode(self.tracer.trace):
            yield

    def add_output(self, key: str, tensor: Tensor) -> None:
        self.outputs[key] = self.tracer.nodes.node(tensor)

    def add_root(self, seeded: Sequence[tuple[Node, Node]]) -> tuple[Node, Node]:
        """A graph differentiates one tensor. For several that is the sum of each times its seed."""
        if len(seeded) == 1:
            return seeded[0]
        total = None
        for output, seed in seeded:
            term = self.draft.add("term", f"mul({output.name}, {seed.name})")
            term = self.draft.add("term", f"sum({term.name}, dtype=f64)")
            total = self.draft.add("total", f"add({total.name}, {term.name})") if total else term
        assert total
        return total, self.tracer.nodes.take("one", torch.ones((), dtype=torch.float64))

    def add_gradients(self, seeds: dict[str, str], variables: dict[str, str]) -> None:
        """Maps the keys of outputs to those of their seeds, and new keys to those of inputs."""
        root, seed = self.add_root([(self.outputs[y], self.inputs[g]) for y, g in seeds.items()])
        for key, variable in variables.items():
            try:
                text = f"grad({root.name}, {self.inputs[variable].name}, {seed.name})"
                self.outputs[key] = self.draft.add("gradient", text)
            except Refused as refusal:
                self.omissions.append(f"the {key} has no envelope ({refusal})")

    def finish(self) -> None:
        indices = self.draft.finish(list(self.outputs.values()), [], "").header["kept"]
        kept = [self.draft.nodes[index] for index in indices]
        layout = self.core.ask("describe").header
        self.op_count: int = layout["ops"]
        self.sharp_count: int = layout["sharp_sets"]
        self.spans = {
            kept[node]: slice(start, start + size) for node, start, size in layout["inputs"]
        }
        self.size: int = layout["size"]
        reasons = list(filter(None, map(self.tracer.nodes.reasons.get, kept)))
        self.is_random = RANDOM in reasons
        omissions = [*self.omissions, *self.tracer.omissions, *reasons]
        self.depends_on_values = bool(omissions)
        self.omissions = [
            each for each in dict.fromkeys(omissions) if each not in (RANDOM, FIXED_NUMBER)
        ]
        self.without_envelope = sorted({self.draft.op_of(kept[node]) for node in layout["opaque"]})

    def text(self) -> str:
        """Empty if its inputs are too large to be written in it."""
        return str(self.core.ask("text").header["text"])

    def input_set(self, values: Values) -> bytes:
        """The graph's other inputs are constants, which keep the values that they had."""
        block = bytearray(self.size)
        given = {node: values.buffers.get(key) for key, node in self.inputs.items()}
        for node, span in self.spans.items():
            block[span] = given.get(node) or self.draft.data[node]
        return bytes(block)

    def sharp_values(
        self, index: int, seed: int, varies: Callable[[str], bool]
    ) -> tuple[Values, str]:
        """Gives new values for the inputs that may vary, and a few words on them."""
        answer = self.core.ask("draw", index=index, seed=seed)
        drawn = {
            key: answer.payload[self.spans[node]]
            for key, node in self.inputs.items()
            if node in self.spans and varies(key)
        }
        return replace(self.values, buffers=self.values.buffers | drawn), answer.header["text"]

    def judge(
        self,
        values: Values,
        pairs: dict[str, tuple[Tensor, Tensor]],
        liberties: Liberties,
        samples: bool,
    ) -> Judgement:
        """For eager's tensor and the other side's, by the key of each output that differs."""
        keys = list(self.outputs)
        parts = [] if values is self.values else [self.input_set(values)]
        parts += [to_bytes(expected) for expected, _ in pairs.values()]
        parts += [to_bytes(with_zeros_of(*pair)) for pair in pairs.values()]
        fields: dict[str, Any] = {"has_set": values is not self.values, "samples": samples}
        answer = self.core.ask(
            "judge",
            b"".join(parts),
            outputs=list(map(keys.index, pairs)),
            **fields,
            **liberties.to_json(),
        ).header
        if answer["verdict"] == "rejected":  # the inputs are outside some op's domain
            return Judgement(Result())
        if samples and answer["is_unbounded"]:
            return self.judge(values, pairs, liberties, samples=False)
        key = keys[answer["output"]] if answer["output"] >= 0 else ""
        return Judgement(Result.of(answer), key, answer["element"], answer["is_unbounded"])


def with_zeros_of(expected: Tensor, found: Tensor) -> Tensor:
    """Where both are zero, the sign is nothing that a model or a kernel's author minds."""
    return torch.where(expected == found, expected.detach(), found.detach())
