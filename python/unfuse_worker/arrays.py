"""A unit for a framework whose tensors are values, which pass in and out as NumPy arrays."""

import abc
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from . import machine
from .protocol import Json, Message, Refusal

MAX_LINE = 400

# An exception's text, or the dtype and shape of each output.
Outcome = str | tuple[tuple[Any, tuple[int, ...]], ...]


def numpy_dtype(name: str) -> Any:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def describe(error: Exception, wrapping: re.Pattern[str]) -> str:
    """Returns only if the exception is the program's own, and this process can go on."""
    text = str(error)
    line = next(iter(wrapping.sub("", text).strip().splitlines()), "")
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


class Unit(abc.ABC):
    def __init__(self, program: Json) -> None:
        self.call: Json = program["call"]
        self.features: list[list[str]] = []
        self.views = [self.plan_view(each) for each in self.call["inputs"] if "buffer" in each]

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
        del row, block

    @abc.abstractmethod
    def run_block(self, block: bytearray) -> Sequence[Any]: ...

    @abc.abstractmethod
    def describe(self, error: Exception) -> str: ...

    def run(self, count: int, wanted: list[int], memory: bytes) -> Message:
        size = self.call["size"]
        outcomes: dict[Outcome, int] = {}
        rows, pieces = [], []
        for row in range(count):
            block = bytearray(memory[row * size : (row + 1) * size])
            self.prepare(row, block)
            try:
                outputs = self.run_block(block)
                outcome: Outcome = tuple((output.dtype, output.shape) for output in outputs)
                pieces += [block, *(output.tobytes() for output in outputs)]
            except Exception as error:
                outcome = self.describe(error)
            rows.append(outcomes.setdefault(outcome, len(outcomes)))
        header = {"outcomes": [outcome_to_json(outcome) for outcome in outcomes], "rows": rows}
        return Message(header, b"".join(pieces))

    def release(self) -> None:
        vars(self).clear()
