"""The start of a process that runs a user's script (exec/frameworks/script.h)."""

import os
import sys
import traceback
import types
from collections.abc import Callable

from . import protocol, startup
from .protocol import Json, Message, Refusal, Stream
from .pytorch.main import OLDEST_RELEASE, preload_sleef


def take_streams() -> Stream:
    """The script reads an empty stdin, so that it cannot take what unfuse sends."""
    stream = protocol.standard_stream()
    hello = stream.receive()
    if hello is None:
        sys.exit(1)
    stream.reader = os.fdopen(os.dup(0), "rb")
    output = hello.header["output"]
    os.environ["UNFUSE"] = os.path.realpath(hello.header["unfuse"])
    for source, targets in ((os.open(os.devnull, os.O_RDONLY), [0]), (output, [1, 2])):
        for target in targets:
            os.dup2(source, target)
        os.close(source)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    return stream


def import_torch() -> None:
    preload_sleef()
    startup.import_framework("torch", OLDEST_RELEASE)


def start(import_framework: Callable[[], object] = import_torch) -> tuple[Stream, Json, list[str]]:
    """Gives the request, and the script's path and arguments."""
    stream = take_streams()
    try:
        import_framework()
    except Refusal as refusal:
        stream.send(Message({"error": str(refusal)}))
        sys.exit(1)
    stream.send(Message({"protocol": protocol.VERSION}))
    request = stream.receive()
    if request is None:
        sys.exit(1)
    return stream, request.header, list(map(os.fsdecode, request.payload.split(b"\0")[:-1]))


def tell(stream: Stream, **fields: object) -> None:
    """One of the messages that cli/script_results.c lists."""
    stream.send(Message(fields))
    stream.receive()


def execute(path: str, arguments: list[str], *quiet: type[BaseException]) -> BaseException | None:
    """As `python path arguments` would. Gives what it ended with, unless that was success."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = os.path.abspath(path)
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    try:
        with open(path, "rb") as file:
            source = file.read()
        exec(compile(source, main.__file__, "exec", dont_inherit=True), main.__dict__)
    except SystemExit as leaving:
        return leaving if leaving.code else None
    except quiet as stop:
        return stop
    except BaseException as error:
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        traceback.print_exception(type(error), error, frames)
        return error
    return None
