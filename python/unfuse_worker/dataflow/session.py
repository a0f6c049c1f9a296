"""Runs a script whose compiled calls pass through `Session.call`, to audit or to import them."""

import contextlib
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .. import script
from ..importer.draft import Link, Refused, gap
from ..judging.reporting import Reporting, TimeIsUp
from ..judging.result import Result
from ..protocol import Json, Refusal, Stream, brief, printable
from . import importing, windows
from .program import Unsupported, Values, is_finite


class Call(Protocol):
    """One call of a compiled function, with its arguments and state as they were before it."""

    label: str
    key: Hashable  # equal for calls of one compiled graph

    def program(self) -> windows.Compilable: ...

    def results(self, returned: Any) -> Values:
        """By the labels of the program's outputs."""


@dataclass(frozen=True)
class Framework:
    name: str
    how_to_compile: str
    has_gpu: Callable[[], bool]
    install: Callable[["Session"], None]


class Session(Reporting):
    def __init__(self, framework: Framework, request: Json) -> None:
        super().__init__(request.get("db") and os.path.abspath(request["db"]), framework.name)
        self.framework, self.how_to_compile = framework, framework.how_to_compile
        self.crosses_devices: bool = request.get("crosses_devices", False)
        self.device: str = request.get("target", "").partition(":")[2]
        self.counts = Counter[Hashable]()
        self.has_been_finite: dict[Hashable, bool] = {}
        self.process, self.local = os.getpid(), threading.local()

    def is_active(self) -> bool:
        return self.process == os.getpid() and not getattr(self.local, "is_inside", False)

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        """Also while a compiled function runs, since what it calls is judged with it."""
        self.local.is_inside = True
        try:
            yield
        finally:
            self.local.is_inside = False

    def call_counts(self) -> list[int]:
        return list(self.counts.values())

    def advice_for(self, result: Result) -> str:
        return "leave those ops out of the compiled function"

    def target_name(self) -> str:
        """Asked only once the script has started the framework, which it may want to set up."""
        has_gpu = self.framework.has_gpu()
        if not has_gpu and (self.device == "cuda" or self.crosses_devices):
            raise Refusal(f"this {self.target} finds no GPU: drop :cuda and --eager-device")
        return f"{self.target}:{self.device or ('cuda' if has_gpu else 'cpu')}"

    def leave_out(self, label: str, key: Hashable, reason: str) -> None:
        self.counts[key] += 1
        if self.counts[key] == 1:
            self.record(f"{label}, call 1", lambda: Result().leaving_out([reason]))

    def call(self, call: Call, run: Callable[[], Any]) -> Any:
        self.counts[call.key] += 1
        label = f"{call.label}, call {self.counts[call.key]}"
        self.on_step(label)
        try:
            with self.judging():
                returned = run()
        except Exception as error:
            text = brief(error)
            self.record(label, lambda: judge_failure(call, text))
            raise
        finally:
            self.on_return()
        if self.counts[call.key] == 1 or self.can_afford_a_repeat() or self.turns(call, returned):
            self.record(label, lambda: judge(call, returned))
        return returned

    def turns(self, call: Call, returned: Any) -> bool:
        """Whether its results are the first of its graph that are not finite."""
        was_finite = self.has_been_finite.get(call.key, True)
        with contextlib.suppress(Exception), self.judging():
            self.has_been_finite[call.key] = all(map(is_finite, call.results(returned).values()))
        return was_finite and not self.has_been_finite.get(call.key, True)


def judge(call: Call, returned: Any) -> Result:
    try:
        with np.errstate(all="ignore"):
            return windows.judge_call(call.program(), call.results(returned))
    except Unsupported as reason:
        return Result().leaving_out([str(reason)])


def judge_failure(call: Call, message: str) -> Result:
    """The script's own mistakes fail in eager too."""
    try:
        call.program()
    except Unsupported as reason:
        return Result().leaving_out([str(reason)])
    except Exception:
        return Result(title="both sides raise an exception")
    if "RESOURCE_EXHAUSTED" in message or "ResourceExhausted" in message:
        return Result().leaving_out([f"it could not run ({message}); audit it with more memory"])
    title = f"the compiled code raises {message}"
    return Result("crash", "exception", title, "Eager runs the same call.", message=message)


class ImportSession(Session):
    """Keeps the first call of each compiled graph."""

    def __init__(self, framework: Framework, request: Json, stream: Stream) -> None:
        super().__init__(framework, request)
        self.link, self.saved, self.gaps = Link(stream, request["table"]), 0, list[str]()

    def leave_out(self, label: str, key: Hashable, reason: str) -> None:
        self.gaps.append(printable(f"{label}: {reason}"))

    def call(self, call: Call, run: Callable[[], Any]) -> Any:
        self.counts[call.key] += 1
        with self.judging():
            try:
                if self.counts[call.key] > 1:
                    raise Refused("only the first of its calls is kept")
                with np.errstate(all="ignore"):
                    importing.save(self.link, call.program(), f"call 1 of {call.label}", self.saved)
                self.saved += 1
            except Exception as error:
                why = str(error) if isinstance(error, Refused | Unsupported) else brief(error)
                self.gaps.append(gap(f"{call.label} is left out ({why})", "audit the script"))
            return run()

    def finish(self, ending: BaseException | None) -> None:
        if ending:
            self.gaps.append(gap(f"the script ended with {brief(ending)}", "let it run to its end"))
        if not self.saved:
            self.link.fail(
                self.gaps[0] if self.gaps else f"it compiled nothing: {self.how_to_compile}"
            )
        self.link.ask("end", gaps=list(dict.fromkeys(self.gaps)))


def main(framework: Framework, stream: Stream, request: Json, words: list[str]) -> None:
    path, *arguments = words
    if "table" in request:
        importer = ImportSession(framework, request, stream)
        framework.install(importer)
        importer.finish(script.execute(path, arguments))
        return
    session = Session(framework, request)
    session.connect(stream, request["seconds"], path)
    try:
        if session.device == "cuda" or session.crosses_devices:
            session.target_name()
    except Refusal as refusal:
        script.tell(stream, end=True, error=str(refusal))
        return
    framework.install(session)
    ending = script.execute(path, arguments, TimeIsUp)
    session.wait_for_script()
    session.process = 0
    session.store_findings(is_hurried=isinstance(ending, KeyboardInterrupt))
    advice = f"it has to run under {sys.executable}, with its arguments after `--`"
    script.tell(stream, end=True, error=printable(session.conclude(ending, advice)))
