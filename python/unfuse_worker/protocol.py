"""The worker's end of docs/worker-protocol.md. It knows no framework."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Protocol

VERSION = 1

Json = dict[str, Any]


@dataclass
class Message:
    header: Json
    payload: bytes = field(default=b"", repr=False)


def printable(text: str) -> str:
    """JSON must be valid Unicode with no NUL, which file names and messages need not be."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def brief(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


class Refusal(Exception):
    """The set-up or a setting is wrong, which is never a finding. The text names the fix."""


@dataclass(frozen=True)
class Failure:
    """Why a call gave no results. `kind` is None for an exception."""

    text: str
    kind: str | None = None

    def to_json(self) -> Json:
        return {"raised": self.text} | ({"kind": self.kind} if self.kind else {})


class LoadFailure(Exception):
    """The compiler failed on a unit. `suspect` is the program to blame, if that is known."""

    def __init__(self, failure: Failure, suspect: int | None) -> None:
        super().__init__(failure.text)
        self.failure = failure
        self.suspect = suspect


class Unit(Protocol):
    """Programs that were loaded together."""

    features: list[list[str]]

    @property
    def source(self) -> str: ...

    def run(self, count: int, wanted: list[int], memory: bytes) -> Message: ...

    def release(self) -> None: ...


Loader = Callable[[Json, bytes], Unit]


class Stream:
    def __init__(self, reader: BinaryIO, writer: BinaryIO) -> None:
        self.reader = reader
        self.writer = writer

    def receive(self) -> Message | None:
        """Gives None once the other end has gone."""
        try:
            line = self.reader.readline()
            if not line.endswith(b"\n"):
                return None
            header = json.loads(line)
            payload = self.reader.read(header["bytes"])
        except ConnectionError:
            return None
        return Message(header, payload) if len(payload) == header["bytes"] else None

    def send(self, message: Message) -> None:
        header = message.header | {"bytes": len(message.payload)}
        self.writer.write(json.dumps(header).encode() + b"\n")
        self.writer.write(message.payload)
        self.writer.flush()


def standard_stream() -> Stream:
    """Takes over stdin and stdout. Whatever a library prints from now on goes to stderr."""
    writer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return Stream(sys.stdin.buffer, writer)


def answer(request: Message, units: dict[int, Unit], load: Loader) -> Message:
    header = request.header
    match header["request"]:
        case "load":
            try:
                unit = units[header["id"]] = load(header, request.payload)
            except LoadFailure as error:
                return Message(error.failure.to_json() | {"suspect": error.suspect})
            return Message({"features": unit.features})
        case "run":
            return units[header["id"]].run(header["count"], header["wanted"], request.payload)
        case "source":
            return Message({"source": units[header["id"]].source})
        case "release":
            units.pop(header["id"]).release()
            return Message({})
    raise Refusal(f"the worker knows no request {header['request']!r}")


def serve(stream: Stream, load: Loader, ask: Callable[[Stream, Json], Json]) -> None:
    """Answers requests until the other end goes. `ask` takes those that are about no unit."""
    units: dict[int, Unit] = {}
    while request := stream.receive():
        try:
            if "id" in request.header:
                reply = answer(request, units, load)
            else:
                reply = Message(ask(stream, request.header))
        except Refusal as refusal:
            reply = Message({"error": str(refusal)})
        except MemoryError:
            reply = Message({"error": "the worker ran short of memory: use fewer --jobs"})
        except Exception as error:  # ours, since a unit catches its programs' exceptions
            reply = Message({"error": f"the worker failed: {type(error).__name__}: {error}"})
        del request  # each may hold all of a model's weights
        stream.send(reply)
        del reply
