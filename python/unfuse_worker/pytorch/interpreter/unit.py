"""One program, interpreted."""

import contextlib
from collections.abc import Sequence
from typing import Any

from ...protocol import Json
from .. import coverage, tensors
from ..compiler import Function
from ..patches.shared_backward import Outputs
from ..programs import Unit
from .dispatch import Interpreting


class InterpretedUnit(Unit):
    """Its features are the compiler's blocks that the example ran."""

    def __init__(self, header: Json, device: str, example: bytes) -> None:
        super().__init__(header, device)
        self.mode = Interpreting()
        frames = tensors.make_frames(self.calls, tensors.Memory(example, device))
        coverage.listen(self.mode.features.add)
        with contextlib.suppress(Exception):  # a run reports it
            self.call(self.function, [frame.arguments() for frame in frames], [0])
        coverage.listen()
        self.features = [sorted(self.mode.features - coverage.usual)]

    def call(
        self, function: Function, arguments: list[list[Any]], wanted: Sequence[int]
    ) -> list[Outputs]:
        with self.mode.active():
            return super().call(function, arguments, wanted)
