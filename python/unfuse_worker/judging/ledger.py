"""The verdicts of an audit, and the time that it may spend on them. It knows no framework."""

import abc
import dataclasses
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from ..protocol import brief
from . import findings
from .result import Result, worst_of
from .summary import summary_text

# Calls after a graph's first are judged while that has taken less than this many seconds, and this
# share of the script's own time.
FREE_SECONDS, OVERHEAD = 5, 0.25


class Ledger(abc.ABC):
    how_to_compile: str

    def __init__(self, database: str | os.PathLike[str] | None, target: str) -> None:
        self.database, self.target = database, target
        self.results: list[Result] = []
        self.start, self.spent, self.spent_on_repeats = time.monotonic(), 0.0, 0.0

    @property
    def result(self) -> Result:
        return worst_of(
            self.results or [Result().leaving_out([f"nothing was compiled; {self.how_to_compile}"])]
        )

    def __str__(self) -> str:
        counts = self.call_counts()
        return summary_text(self.result, self.results, len(counts), sum(counts))

    __repr__ = __str__

    def on_step(self, what: str) -> None:  # noqa: B027
        """Is told what compiled code is about to run or to be built."""

    def on_return(self) -> None:  # noqa: B027
        """Is told when it has returned."""

    def on_result(self) -> None:  # noqa: B027
        """Is told when there is another result."""

    @abc.abstractmethod
    def is_active(self) -> bool:
        """False in a fork of the script, and while a call is being judged."""

    @abc.abstractmethod
    def judging(self) -> AbstractContextManager[None]: ...

    @abc.abstractmethod
    def call_counts(self) -> list[int]:
        """For each compiled graph."""

    @abc.abstractmethod
    def advice_for(self, result: Result) -> str:
        """How to avoid a fault whose cause is not known."""

    def target_name(self) -> str:
        return self.target

    def can_afford_a_repeat(self) -> bool:
        own = time.monotonic() - self.start - self.spent
        return self.spent_on_repeats < FREE_SECONDS + OVERHEAD * own

    def record(self, label: str, judge: Callable[[], Result], keeps_agreement: bool = True) -> None:
        if not self.is_active():
            return
        start = time.monotonic()
        try:
            with self.judging():
                result = judge()
        except Exception as error:  # no failure of ours may reach the script
            result = Result().leaving_out(
                [f"it could not be judged ({brief(error)}); report this to unfuse"]
            )
        seconds = time.monotonic() - start
        self.spent += seconds
        self.spent_on_repeats += 0 if label.endswith(", call 1") else seconds
        if keeps_agreement or result.verdict != "agree":
            self.results.append(dataclasses.replace(result, call=label, target=self.target_name()))
            self.on_result()

    def store_findings(self, is_hurried: bool) -> None:
        known: dict[tuple[str, ...], Result] = {}
        for index, result in enumerate(self.results):
            key = result.verdict, result.origin, result.message, result.source
            is_finding = result.is_fault or result.verdict in ("unstable", "unexplained")
            if is_finding and self.database is not None and key not in known:
                whole = dataclasses.replace(result, graph="") if is_hurried else result
                known[key] = findings.stored(whole, self.database)
            first = known.get(key, result)
            same = dataclasses.replace(
                result, finding=first.finding, cause=first.cause, setting=first.setting
            )
            same.setting = same.setting or (self.advice_for(same) if same.is_fault else "")
            self.results[index] = same.leaving_out(first.unchecked)
