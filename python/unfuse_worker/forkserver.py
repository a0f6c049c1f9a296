"""Serves each side from a fork of a process that has imported its framework and warmed it up.

A death or a refresh then costs milliseconds rather than seconds, and compiled code that writes out
of bounds cannot touch the eager results. This process only passes messages on.
"""

import contextlib
import gc
import os
import select
import signal
import socket
import traceback
from collections.abc import Callable
from pathlib import Path

from .protocol import Json, Message, Refusal, Stream

GIB = 1 << 30
# Growth since its first reply at which a process asks to be replaced, and at which it is killed.
WORN_GROWTH = GIB // 2
FATAL_GROWTH = 8 * GIB
# Compilers make many small objects, and Python's default collects after every 700 of them.
COLLECTION_THRESHOLD = 100_000

Server = Callable[[Stream], None]


def resident_bytes(pid: int) -> int:
    """Leaves out the pages of files: the first convolution on a GPU reads gigabytes of cuDNN."""
    _, resident, of_files, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    return (int(resident) - int(of_files)) * os.sysconf("SC_PAGE_SIZE")


class Child:
    def __init__(self, server: Server) -> None:
        self.socket, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.socket.close()
                server(Stream(theirs.makefile("rb"), theirs.makefile("wb")))
            except MemoryError:  # there may be too little left to say so
                os.kill(os.getpid(), signal.SIGKILL)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
        self.stream = Stream(self.socket.makefile("rb"), self.socket.makefile("wb"))
        self.baseline = 0

    def growth(self) -> int:
        return resident_bytes(self.pid) - self.baseline

    def has_exited(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def ask(self, request: Message) -> Message:
        """Gives the child's reply, or else ends it and says how it was lost."""
        reply = None
        with contextlib.suppress(ConnectionError):
            self.stream.send(request)
        while not self.has_exited():
            if select.select([self.socket], [], [], 0.25)[0]:
                reply = self.stream.receive()
                break
            if self.growth() > FATAL_GROWTH:
                self.end()
                reason = f"the worker passed its limit of {FATAL_GROWTH // GIB} GiB more memory"
                return Message({"lost": {"reason": reason, "unchecked": True}})
        if reply is None:
            code = self.end()
            lost = {"signal": -code} if code < 0 else {"reason": f"exited with status {code}"}
            return Message({"lost": lost})
        self.baseline = self.baseline or resident_bytes(self.pid)
        if self.growth() > WORN_GROWTH:
            reply.header["worn"] = True
        return reply

    def end(self) -> int:
        os.kill(self.pid, signal.SIGKILL)
        for end in (self.stream.reader, self.stream.writer, self.socket):
            with contextlib.suppress(ConnectionError):
                end.close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def ask_once(server: Server, request: Message) -> Message:
    """For a question that would leave this process unfit to fork, as starting CUDA does."""
    child = Child(server)
    reply = child.ask(request)
    if "lost" not in reply.header:
        child.end()
    return reply


class Side:
    """The processes of one side: one for each value that `process_of` gives for a load."""

    def __init__(self, server: Server, process_of: Callable[[Json], str]) -> None:
        self.server = server
        self.process_of = process_of
        self.children: dict[str, Child] = {}
        self.homes: dict[int, str] = {}  # by unit

    def refresh(self) -> None:
        self.homes.clear()
        while self.children:
            self.children.popitem()[1].end()

    def ask(self, request: Message) -> Message:
        kind, unit = request.header["request"], request.header.get("id", 0)
        if kind == "refresh":
            self.refresh()
            return Message({})
        # Seeds have a process to themselves, since they try arguments that no op expects.
        home = self.process_of(request.header) if kind == "load" else self.homes.get(unit, "seeds")
        if home not in self.children:
            self.children[home] = Child(self.server)
        reply = self.children[home].ask(request)
        if "lost" in reply.header:
            del self.children[home]
            self.refresh()  # unfuse takes all of this side's units for lost
        elif kind == "release":
            del self.homes[unit]
        elif kind == "load" and "raised" not in reply.header:
            self.homes[unit] = home
        return reply


def relay(stream: Stream, server: Server, process_of: Callable[[Json], str]) -> None:
    gc.freeze()  # or each child's first collection would copy the whole heap
    gc.set_threshold(COLLECTION_THRESHOLD)
    gc.enable()
    sides = {name: Side(server, process_of) for name in ("eager", "compiled")}
    while request := stream.receive():
        try:
            stream.send(sides[request.header["side"]].ask(request))
        except Refusal as refusal:
            stream.send(Message({"error": str(refusal)}))
        del request  # it may hold all of a model's weights
