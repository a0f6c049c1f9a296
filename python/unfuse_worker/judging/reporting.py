"""Passes an audit's verdicts on to `unfuse audit` as they come, since the script may die."""

import os
import sys
import threading
import time

from .. import script
from ..protocol import Stream, brief, printable
from .ledger import Ledger
from .result import Result

PROGRESS_SECONDS = 15


class TimeIsUp(BaseException):
    pass


class Reporting(Ledger):
    def connect(self, stream: Stream, seconds: float, path: str) -> None:
        self.stream, self.seconds, self.path = stream, seconds, path
        self.told = self.shown = time.monotonic()
        self.lock, self.first_process = threading.Lock(), os.getpid()

    def tell(self, **fields: object) -> None:
        with self.lock:
            script.tell(self.stream, **fields)

    def tell_results(self) -> None:
        results = [each.to_json() | {"file": printable(self.path)} for each in self.results]
        self.tell(results=results, text=printable(str(self)))
        self.told = time.monotonic()

    def on_result(self) -> None:
        if (
            len(self.results) < 100
            or not self.results[-1].ok
            or time.monotonic() > self.told + PROGRESS_SECONDS
        ):
            self.tell_results()
        else:
            self.tell()

    def on_step(self, what: str) -> None:
        now = time.monotonic()
        if self.seconds and self.results and now > self.start + self.seconds:
            raise TimeIsUp
        if now > self.shown + PROGRESS_SECONDS:
            self.shown = now
            print(
                f"[{now - self.start:.0f}s] {len(self.results)} judged, worst: "
                f"{self.result.verdict if self.results else 'none'}; now in {what}",
                file=sys.stderr,
            )
        self.tell(if_lost=Result(title=what, call=what).to_json())

    def on_return(self) -> None:
        self.tell()

    def wait_for_script(self) -> None:
        if os.getpid() != self.first_process:  # the script has forked, and this is the child
            os._exit(0)
        threading._shutdown()  # type: ignore[attr-defined]  # as Python would, on leaving
        self.tell()

    def conclude(self, ending: BaseException | None, advice: str) -> str:
        """Gives an error, if nothing was judged."""
        if not self.results and ending:
            return f"the script failed before it compiled anything, with {brief(ending)}\n{advice}"
        if not self.results:
            return f"the script compiled nothing: {self.how_to_compile}, or name its --target"
        if ending and not any(each.verdict == "crash" for each in self.results):
            is_late = isinstance(ending, TimeIsUp)
            what = (
                "--time has stopped the script"
                if is_late
                else f"the script ended with {brief(ending)}"
            )
            gap = f"{what}, so any later calls are left out; let it run to its end"
            self.results.append(Result().leaving_out([gap]))
        self.tell_results()
        return ""
