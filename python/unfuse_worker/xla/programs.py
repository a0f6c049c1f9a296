"""Loads one program in JAX or TensorFlow, and runs it on rows of input sets.

Their tensors are values, without strides or shared storage, and pass in and out as NumPy arrays.
"""

import functools
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from .. import band, machine
from ..protocol import Failure, Json, LoadFailure, Message, Refusal
from .engine import Engine

MAX_LINE = 400
# What TensorFlow puts around the reason for an error.
WRAPPING = re.compile(r"\{\{.*?\}\}|^(Graph execution error|Detected at node|\s).*", re.MULTILINE)
INSTRUCTION = re.compile(r"= (\w+)\[[^ ]* ([\w-]+)\((?:.*kind=(\w+))?")

# An exception's text, or the dtype and shape of each output.
Outcome = str | tuple[tuple[Any, tuple[int, ...]], ...]


def numpy_dtype(name: str) -> Any:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def describe(error: Exception) -> str:
    """Returns only if the exception is the program's own, and this process can go on."""
    text = str(error)
    line = next(iter(WRAPPING.sub("", text).strip().splitlines()), "")
    message = f"{type(error).__name__}: {line[:MAX_LINE]}".encode(errors="replace").decode()
    is_exhausted = "RESOURCE_EXHAUSTED" in text or "CUDA_ERROR_OUT_OF_MEMORY" in text
    if is_exhausted or machine.lacks_memory(error):
        raise Refusal(f"the device is out of memory: use fewer --jobs ({message})") from error
    if machine.fails_on_files(error):
        raise Refusal(f"the compiler cannot use its files: make room ({message})") from error
    if "CUDA_ERROR_" in text:
        print(message, file=sys.stderr, flush=True)
        os._exit(1)  # the context is lost for good
    return message.replace("\0", "?")


def outcome_to_json(outcome: Outcome) -> Json:
    if isinstance(outcome, str):
        return {"raised": outcome}
    outputs = [
        {
            "dtype": dtype.name,
            "shape": shape,
            "strides": [int(np.prod(shape[dim + 1 :])) for dim in range(len(shape))],
            "storage": index,
        }
        for index, (dtype, shape) in enumerate(outcome)
    ]
    return {"outputs": [outputs]}


class Unit:
    """Runs eagerly."""

    def __init__(self, program: Json, engine: Engine) -> None:
        self.engine = engine
        self.call: Json = program["call"]
        self.features: list[list[str]] = []
        self.names: Json = {}
        exec(program["source"], self.names)
        self.function = self.names["f"]
        self.views = [self.plan_view(each) for each in self.call["inputs"] if "buffer" in each]

    @functools.cached_property
    def source(self) -> str:
        return ""

    def plan_view(self, tensor: Json) -> Json:
        dtype = numpy_dtype(tensor["dtype"])
        start = self.call["buffers"][tensor["buffer"]]["start"]
        return {
            "shape": tensor["shape"],
            "dtype": dtype,
            "offset": 0 if 0 in tensor["shape"] else start + tensor["offset"] * dtype.itemsize,
            "strides": [stride * dtype.itemsize for stride in tensor["strides"]],
        }

    def inputs(self, block: bytearray) -> list[Any]:
        return [np.ndarray(buffer=block, **view) for view in self.views]

    def prepare(self, row: int, block: bytearray) -> None:
        """A hook for changing the inputs before a row runs."""

    def run_block(self, block: bytearray) -> Sequence[Any]:
        """Copies the inputs back afterwards, since a compiled function may reuse their memory."""
        inputs = self.inputs(block)
        tensors = [self.engine.tensor(each.copy()) for each in inputs]
        outputs = [self.engine.array(output) for output in self.function(*tensors)]
        for each, tensor in zip(inputs, tensors, strict=True):
            each[...] = self.engine.array(tensor)
        return outputs

    def run(self, count: int, wanted: list[int], memory: bytes) -> Message:
        size = self.call["size"]
        outcomes: dict[Outcome, int] = {}
        rows, pieces = [], []
        with self.engine.scope():
            for row in range(count):
                block = bytearray(memory[row * size : (row + 1) * size])
                self.prepare(row, block)
                try:
                    outputs = self.run_block(block)
                    outcome: Outcome = tuple((output.dtype, output.shape) for output in outputs)
                    pieces += [block, *(output.tobytes() for output in outputs)]
                except Exception as error:
                    outcome = describe(error)
                rows.append(outcomes.setdefault(outcome, len(outcomes)))
        header = {"outcomes": [outcome_to_json(outcome) for outcome in outcomes], "rows": rows}
        return Message(header, b"".join(pieces))

    def release(self) -> None:
        self.names.clear()


class BandUnit(Unit):
    """Runs a widened program, with each row perturbed in its own way."""

    def __init__(self, program: Json, engine: Engine) -> None:
        super().__init__(program, engine)
        self.row = 0
        self.random = np.random.default_rng()
        self.names["nudge"] = lambda x, dtype: engine.tensor(self.nudge(engine.array(x), dtype))

    def nudge(self, values: Any, name: str) -> Any:
        if self.row == 0:
            return np.asarray(values)
        dtype = numpy_dtype(name)
        epsilon = float(ml_dtypes.finfo(dtype).eps)
        moved = values * band.factors(self.row, self.random.random(values.shape), epsilon)
        rounded = moved.astype(dtype) if self.row >= band.FIRST_ROUNDED_RUN else moved
        return np.asarray(rounded, np.float64)

    def prepare(self, row: int, block: bytearray) -> None:
        self.row = row
        self.random = np.random.default_rng(band.seed(row))
        for buffer in self.call["buffers"]:
            if "precision" in buffer:
                values = np.frombuffer(block, np.float64, buffer["size"] // 8, buffer["start"])
                values[...] = self.nudge(values, buffer["precision"])


class CompiledUnit(Unit):
    def __init__(self, program: Json, engine: Engine, example: bytes) -> None:
        super().__init__(program, engine)
        with engine.scope():
            tensors = [engine.tensor(each.copy()) for each in self.inputs(bytearray(example))]
            try:
                self.function, self.show = engine.compile(self.function, tensors)
            except Exception as error:
                raise LoadFailure(Failure(describe(error)), None) from error
        if engine.shows_for_free:
            self.features = [sorted({" ".join(each) for each in INSTRUCTION.findall(self.source)})]

    @functools.cached_property
    def source(self) -> str:
        with self.engine.scope():
            return self.show()


def load(request: Json, data: bytes, engine: Engine) -> Unit:
    (program,) = request["programs"]
    example = data[-program["call"]["size"] :]
    if request["side"] == "compiled" and engine.backend != "eager":
        return CompiledUnit(program, engine, example)
    unit = (BandUnit if request["band"] else Unit)(program, engine)
    # Op by op, JAX compiles each primitive on first use, and only a load has the time for that.
    unit.run(1, [0], example)
    return unit
