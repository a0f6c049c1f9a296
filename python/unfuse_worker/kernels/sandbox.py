"""Calls a function in a fork, so that a candidate which kills its process spares the caller.
A fork has the caller's closures and weights, which could not be sent to another process."""

import faulthandler
import os
import pickle
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Generic, NoReturn, TypeVar

import torch

from ..judging.result import Result

Request = TypeVar("Request")


class Sandbox(Generic[Request]):
    def __init__(self, answer: Callable[[Request], Result], is_slow: bool = False) -> None:
        """If it `is_slow`, as the emulator is, a late answer is no sign of a hang."""
        self.answer, self.is_slow = answer, is_slow
        self.process = 0

    def serve(self, connection: Connection) -> NoReturn:
        try:
            faulthandler.disable()
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
            while True:
                request = connection.recv()
                try:
                    connection.send(self.answer(request))
                except Exception as error:
                    connection.send(sendable(error))
        finally:
            os._exit(0)

    def start(self) -> None:
        self.connection, theirs = Pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # on torch's idle threads
            self.process = os.fork()
        if not self.process:
            self.connection.close()
            self.connection = theirs
            self.serve(theirs)
        theirs.close()

    def close(self) -> int:
        """Gives the process's exit code."""
        if not self.process:
            return 0
        process, self.process = self.process, 0
        self.connection.close()
        os.kill(process, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])

    def ask(self, request: Request, seconds: float | None) -> Result:
        if torch.cuda.is_initialized():  # a fork could not use the GPU
            return self.answer(request)
        if not self.process:
            self.start()
        self.connection.send(request)
        if not self.connection.poll(seconds):
            self.close()
            what = f"the candidate has not returned after {seconds:.0f} s"
            if self.is_slow:
                return Result().leaving_out([f"{what}; give it a smaller example"])
            return Result("crash", "timeout", what)
        try:
            reply: Result | Exception = self.connection.recv()
        except (EOFError, ConnectionError):
            os.waitid(os.P_PID, self.process, os.WEXITED | os.WNOWAIT)
            return result_of_death(self.close())
        if isinstance(reply, Exception):
            raise reply
        return reply


def sendable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def result_of_death(code: int) -> Result:
    how = f"by {signal.Signals(-code).name}" if code < 0 else f"with status {code}"
    return Result("crash", "signal", f"the candidate ends its process {how}")
