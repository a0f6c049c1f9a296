"""Loads one program in JAX or TensorFlow, and runs it on rows of input sets."""

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from .. import arrays, band
from ..protocol import Failure, Json, LoadFailure, Message
from .engine import Engine

# What TensorFlow puts around the reason for an error.
WRAPPING = re.compile(r"\{\{.*?\}\}|^(Graph execution error|Detected at node|\s).*", re.MULTILINE)
INSTRUCTION = re.compile(r"= (\w+)\[[^ ]* ([\w-]+)\((?:.*kind=(\w+))?")


class Unit(arrays.Unit):
    """Runs eagerly."""

    def __init__(self, program: Json, engine: Engine) -> None:
        super().__init__(program)
        self.engine = engine
        self.names: Json = {}
        exec(program["source"], self.names)
        self.function = self.names["f"]

    @functools.cached_property
    def source(self) -> str:
        return ""

    def tensors(self, example: bytes) -> list[Any]:
        return self.engine.tensors([each.copy() for each in self.inputs(bytearray(example))])

    def run_block(self, block: bytearray) -> Sequence[Any]:
        """Copies the inputs back afterwards, since a compiled function may reuse their memory."""
        inputs = self.inputs(block)
        tensors = self.engine.tensors([each.copy() for each in inputs])
        outputs = [self.engine.array(output) for output in self.function(*tensors)]
        for each, tensor in zip(inputs, tensors, strict=True):
            each[...] = self.engine.array(tensor)
        return outputs

    def describe(self, error: Exception) -> str:
        return arrays.describe(error, WRAPPING)

    def run(self, count: int, wanted: list[int], memory: bytes) -> Message:
        with self.engine.scope():
            return super().run(count, wanted, memory)

    def release(self) -> None:
        self.names.clear()


class BandUnit(Unit):
    """Runs a widened program, with each row perturbed in its own way."""

    def __init__(self, program: Json, engine: Engine) -> None:
        super().__init__(program, engine)
        self.row = 0
        self.random = np.random.default_rng()
        self.names["nudge"] = self.nudge

    def nudge(self, values: Any, name: str) -> Any:
        """With the framework's own ops, so that a gradient passes through."""
        if self.row == 0:
            return values
        dtype = arrays.numpy_dtype(name)
        epsilon = float(ml_dtypes.finfo(dtype).eps)
        factors = band.factors(self.row, self.random.random(tuple(values.shape)), epsilon)
        moved = values * self.engine.tensor(np.asarray(factors))
        if self.row < band.FIRST_ROUNDED_RUN:
            return moved
        return self.engine.cast(self.engine.cast(moved, dtype), np.float64)

    def prepare(self, row: int, block: bytearray) -> None:
        self.row = row
        self.random = np.random.default_rng(band.seed(row))
        for buffer in self.call["buffers"]:
            if "precision" in buffer:
                values = np.frombuffer(block, np.float64, buffer["size"] // 8, buffer["start"])
                moved = self.nudge(self.engine.tensor(values.copy()), buffer["precision"])
                values[...] = self.engine.array(moved)


class CompiledUnit(Unit):
    def __init__(self, program: Json, engine: Engine, example: bytes) -> None:
        super().__init__(program, engine)
        with engine.scope():
            tensors = self.tensors(example)
            try:
                self.function, self.show = engine.compile(self.function, tensors)
            except Exception as error:
                raise LoadFailure(Failure(self.describe(error)), None) from error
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
    if not request["band"]:
        # What cannot be traced is run as it is, and gives its own error.
        with engine.scope(), contextlib.suppress(Exception):
            unit.function = engine.op_by_op(unit.function, unit.tensors(example))
    # Op by op, JAX compiles each primitive on first use, and only a load has the time for that.
    unit.run(1, [0], example)
    return unit
