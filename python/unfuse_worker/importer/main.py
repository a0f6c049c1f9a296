"""The process behind `unfuse import` (see importer.h). It becomes the user's script."""

import os
import sys

from .. import protocol, startup
from ..protocol import Message, Refusal, Stream
from ..pytorch.main import OLDEST_RELEASE


def take_streams() -> Stream:
    """The script reads an empty stdin, so that it cannot take what unfuse sends."""
    stream = protocol.standard_stream()
    hello = stream.receive()
    if hello is None:
        sys.exit(1)
    stream.reader = os.fdopen(os.dup(0), "rb")
    output = hello.header["output"]
    for source, targets in ((os.open(os.devnull, os.O_RDONLY), [0]), (output, [1, 2])):
        for target in targets:
            os.dup2(source, target)
        os.close(source)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    return stream


def main() -> None:
    stream = take_streams()
    try:
        startup.import_framework("torch", OLDEST_RELEASE)
    except Refusal as refusal:
        stream.send(Message({"error": str(refusal)}))
        return
    from . import sources
    from .convert import brief
    from .draft import Link
    from .recorder import Recorder

    stream.send(Message({"protocol": protocol.VERSION}))
    request = stream.receive()
    if request is None:
        return
    link = Link(stream, request.header["table"])
    recorder = Recorder(link, request.header["calls"])
    path, *arguments = map(os.fsdecode, request.payload.split(b"\0")[:-1])
    is_exported = sources.is_exported(path)
    run = sources.run_exported if is_exported else sources.run_script
    try:
        run(recorder, path, arguments)
    except Refusal as refusal:
        link.fail(str(refusal))
    except Exception as error:  # ours, since the script's own are caught where it runs
        link.fail(f"the import failed: {brief(error)}")
    link.ask("end", gaps=list(dict.fromkeys(recorder.gaps)))
