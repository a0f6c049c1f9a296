"""The `unfuse serve` process, which holds the op table and the oracle."""

import functools
import os
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, cast

from ..importer.draft import Link, Refused
from ..protocol import Message, Stream

# The core holds one graph at a time, so whoever traces one holds this until it is judged.
lock = threading.RLock()


def binary() -> str:
    """A wheel has its own. Otherwise it is the one that started us, or the one on PATH."""
    # Modules that the binary has sent come from no file.
    file = globals().get("__file__")
    packaged = Path(file).parents[2] / "unfuse" / "bin" / "unfuse" if file else None
    return str(packaged) if packaged and packaged.exists() else os.environ.get("UNFUSE", "unfuse")


class Core(Link):
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [binary(), "serve"], stdin=theirs.fileno(), stdout=theirs.fileno()
            )
            file = cast(BinaryIO, ours.makefile("rwb"))
        self.stream = Stream(file, file)
        self.is_in_step = True
        super().__init__(self.stream, self.ask("table").header)

    def ask(self, question: str, payload: bytes = b"", **fields: Any) -> Message:
        self.is_in_step = False  # stays so if an interrupt comes between question and answer
        self.stream.send(Message({"ask": question, **fields}, payload))
        answer = self.stream.receive()
        if answer is None:
            raise RuntimeError(f"`{binary()} serve` ended with status {self.process.wait()}")
        self.is_in_step = True
        if reason := answer.header.get("refused"):
            raise Refused(reason)
        return answer

    def fail(self, error: str) -> NoReturn:
        raise Refused(error)


@functools.cache
def core_of(_process: int) -> Core:
    return Core()


def core() -> Core:
    """A fork gets its own."""
    if not core_of(os.getpid()).is_in_step:
        core_of(os.getpid()).process.kill()
        core_of.cache_clear()
    return core_of(os.getpid())
