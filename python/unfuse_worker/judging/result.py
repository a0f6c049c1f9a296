"""A verdict with its explanation."""

import dataclasses
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..protocol import Json, printable

# The most serious first. A part that is cleared hides none that is not.
VERDICTS = (
    "miscompile", "crash", "eager-fault", "unexplained", "incomplete", "unstable", "noise", "agree"
)  # fmt: skip
WIDTH = 100


@dataclass
class Result:
    """What `check` and `fuzz` give. `str(result)` explains it."""

    verdict: str = "agree"
    symptom: str = "none"
    title: str = ""
    summary: str = ""
    unchecked: list[str] = field(default_factory=list)  # what the verdict does not cover
    worst: list[dict[str, str]] = field(default_factory=list)  # elements, with their legal range
    target: str = ""
    message: str = ""  # of an exception
    cause: str = ""
    ops: list[str] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    elements: int = 0
    ordinary: bool = False
    from_band: bool = False  # it rests on a float64 run, and not on an envelope
    origin: str = ""
    amplifier: str = ""
    mechanism: str = ""
    nearer: str = ""
    finding: str = ""  # its id, once it is stored
    # Of `check` and `fuzz`.
    cases: int = 0
    refused: list[str] = field(default_factory=list)  # inputs that the candidate does not take
    skipped: list[str] = field(default_factory=list)  # variations that could not be judged
    code: str = ""  # repeats the failure
    # Of `audit`.
    call: str = ""
    module: str = ""
    source: str = ""
    setting: str = ""  # avoids the fault
    distances: dict[str, float] = field(default_factory=dict)  # of each side from float64
    layers: list[Json] = field(default_factory=list)
    graph: str = ""  # shows the fault, with the real values. It is in no output

    @property
    def ok(self) -> bool:
        return self.verdict in ("agree", "noise", "unstable")

    @property
    def is_fault(self) -> bool:
        return self.verdict in ("miscompile", "crash", "eager-fault")

    def __bool__(self) -> bool:
        """So that `assert unfuse.check(...)` can fail."""
        return self.ok

    @staticmethod
    def of(fields: Json) -> "Result":
        names = {each.name for each in dataclasses.fields(Result)} - {"graph"}
        return Result(**{name: value for name, value in fields.items() if name in names})

    def leaving_out(self, sentences: Iterable[str]) -> "Result":
        unchecked = list(dict.fromkeys([*self.unchecked, *sentences]))
        verdict = "incomplete" if unchecked and self.ok else self.verdict
        return dataclasses.replace(self, verdict=verdict, unchecked=unchecked)

    def to_json(self) -> Json:
        fields = {
            name: printable_value(value) for name, value in vars(self).items() if name != "graph"
        }
        return {name: value for name, value in fields.items() if value or name not in OPTIONAL}

    def heading(self) -> str:
        usual = {
            "agree": "the results have the same values",
            "noise": "the results differ only by legal rounding",
            "incomplete": "no fault was seen, but not everything could be checked",
        }
        return f"{self.verdict}: {self.title or usual.get(self.verdict, '')}".removesuffix(": ")

    def __str__(self) -> str:
        fields = [
            ("in", self.call),
            ("module", self.module),
            ("source", self.source),
            ("why", self.summary),
            ("cause", self.cause),
            ("avoid it", self.setting),
            ("finding", self.finding[:8]),
            ("runs", str(self.cases or "")),
            *(("refused", each) for each in self.refused),
            *(("skipped", each) for each in self.skipped),
            *(("unchecked", each) for each in self.unchecked),
        ]
        parts = [
            self.heading(),
            table_text(self.worst, "compiled" if self.call else "candidate"),
            "\n".join(field_text(label, text) for label, text in fields if text),
            self.code and f"This repeats it:\n\n{textwrap.indent(self.code, '    ')}",
        ]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__


OPTIONAL = [
    "finding",
    "cases",
    "refused",
    "skipped",
    "code",
    "call",
    "module",
    "source",
    "setting",
    "distances",
    "layers",
]


def printable_value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(printable_value, value))
    return printable(value) if isinstance(value, str) else value


def field_text(label: str, text: str) -> str:
    start = f"  {label}:".ljust(13)
    return textwrap.fill(text, WIDTH, initial_indent=start, subsequent_indent=" " * len(start))


def table_text(worst: list[dict[str, str]], side: str) -> str:
    if not worst:
        return ""
    rows = [("element", "eager" if side == "compiled" else "reference", side, "legal range")]
    rows += [(at["tensor"] + at["index"], at["eager"], at["fused"], at["envelope"]) for at in worst]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def worst_of(results: Iterable[Result]) -> Result:
    """The first of the most serious, which also says what any of them left unchecked."""
    listed = list(results) or [Result()]
    worst = min(listed, key=lambda result: VERDICTS.index(result.verdict))
    return worst.leaving_out(sentence for each in listed for sentence in each.unchecked)
