"""Judges a few ops by their envelopes, on the operands that they really had."""

import dataclasses
import re
import statistics
from collections.abc import Sequence

import numpy as np

from ..importer.draft import Draft, Refused
from ..judging import core
from ..judging.result import Result
from .program import Operation, Program, Values, gap_between, gross, is_same, size_of
from .writer import Writer

ADVICE = "compare that part with a reference of your own"


def at(operation: Operation, result: Result) -> Result:
    return dataclasses.replace(result, module=operation.module, source=operation.source)


def by_envelope(
    program: Program, operations: Sequence[Operation], values: Values, found: Values, own: bool
) -> Result:
    with core.lock:
        link = core.core()
        writer = Writer(Draft(link, {}), program, values, operations)
        # An input that is returned as it is would be taken for a buffer that no op writes.
        outputs = [writer.alias(writer.operand(name)).write() for name in found]
        writer.draft.finish(outputs, [], "")
        sides = [values[name] for name in found]
        sides += [np.where(values[name] == x, values[name], x) for name, x in found.items()]
        answer = link.ask(
            "judge",
            b"".join(each.tobytes() for each in sides),
            outputs=list(range(len(found))),
            target=program.target,
            own_algorithm=own,
        ).header
        if answer["is_unbounded"] or answer["verdict"] == "rejected":
            raise Refused(f"{len(operations)} ops in a row are too many for an envelope")
        result = Result.of(answer)
        result.graph = link.ask("text").header["text"] if result.is_fault else ""
    name = list(found)[max(answer["output"], 0)]
    last = program.producers.get(name, operations[-1])
    for element in result.worst:
        element["tensor"] = last.kind
    if result.worst:
        first = result.worst[0]
        values_text = f"is {first['fused']}, and eager gives {first['eager']}"
        result.title = f"{last.kind}{first['index']} {values_text}"
    result.summary = re.sub(r"\balias(_\d+)?\b", last.kind, result.summary)
    if result.verdict == "noise":
        return Result("noise", result.symptom)
    named = [op for line, op in writer.places.items() if f"`{line}`" in result.summary]
    return at(named[0] if named and not result.is_fault else last, result)


def judge(
    program: Program,
    operations: Sequence[Operation],
    values: Values,
    found: Values,
    has_own_algorithm: bool = False,
) -> Result:
    """`values` has the ops' operands and eager's results, and `found` some of the other side's."""
    found = {name: x for name, x in found.items() if not is_same(values[name], x)}
    for name, x in found.items():
        expected = values[name]
        if (x.shape, x.dtype) != (expected.shape, expected.dtype) or not operations:
            forms = [f"{each.dtype}{list(each.shape)}" for each in (x, expected)]
            symptom = "shape" if x.shape != expected.shape else "dtype" if operations else "value"
            title = f"{name} is {forms[0]}, and differs from eager's {forms[1]}"
            result = Result("miscompile", symptom, title)
            return at(operations[-1], result) if operations else result
    if not found:
        return Result()
    try:
        return by_envelope(program, operations, values, found, has_own_algorithm)
    except Refused as refusal:
        gap = max(gap_between(values[name], x) for name, x in found.items())
        title = f"{operations[-1].kind} differs from eager's by {gap:.2g} of its size"
        verdict = "unexplained" if gap > gross(found.values()) else "noise"
        result = Result(verdict, "value", title, from_band=True)
        return at(operations[-1], result.leaving_out([f"{refusal}; {ADVICE}"]))


def overall(program: Program, found: Values, others: Values) -> Result:
    """For results that every op's envelope admits. `others` has as many values as are known of
    another correct run, and shows where a difference grows."""
    eager = {label: program.values[program.outputs[label]] for label in found}
    # A gradient that is zero in exact arithmetic is all rounding, so the others' size counts too.
    least = statistics.median(map(size_of, eager.values())) / 10
    gaps = {label: gap_between(eager[label], x, least) for label, x in found.items()}
    worst = max(gaps, key=gaps.__getitem__)
    if not gaps[worst]:
        return Result()
    verdict = "unstable" if gaps[worst] > gross(program.values.values()) else "noise"
    how = f"by {gaps[worst]:.2g} of its size" if gaps[worst] < np.inf else "grossly"
    result = Result(verdict, "value", f"{worst} differs from eager's {how}")
    errors: dict[str, float] = {}
    gains: dict[Operation, float] = {}
    for each in program.operations:
        before = max((errors.get(name, 0) for name in each.inputs), default=0)
        for name in each.outputs:
            is_known = name in others
            errors[name] = gap_between(program.values[name], others[name]) if is_known else before
            if 0 < before < np.inf:
                gains[each] = max(gains.get(each, 0), errors[name] / before)
    origin = next((x for x in program.operations if any(errors[y] for y in x.outputs)), None)
    if not origin:
        return result
    amplifier = max(gains, key=gains.__getitem__, default=origin)
    result.origin, result.amplifier = origin.kind, amplifier.kind
    result.summary = f"Rounding starts in {origin.kind}, and grows most in {amplifier.kind}."
    return at(amplifier, result)
