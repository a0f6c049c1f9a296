"""Judges a compiled call whose kernels cannot be seen, as XLA's cannot.

The ops are cut into windows, much as a compiler cuts them into kernels: a contraction, and the few
ops that follow it. Each window is compiled alone, and judged by its envelope on eager's operands.
The call's real results must then be about as near to eager's as rounding each op anew leaves them.
"""

import abc
import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

import ml_dtypes
import numpy as np

from ..judging.result import Result, worst_of
from . import segments
from .program import Array, Operation, Program, Values, gap_between, is_finite, is_float, is_same

# Envelopes stay narrow for about this many ops.
MOST_WINDOW_OPS = 24
# How far rounding moves a result, in epsilons of its size, and by how much the compiled side may
# outdo that. The second is as in judging/distance.py.
NUDGE_EPSILONS, TOLERATED_RATIO = 2, 8


Users = dict[str, set[Operation | None]]  # None is the caller


class Compilable(Program):
    @abc.abstractmethod
    def run_compiled(
        self, operations: Sequence[Operation], inputs: list[str], outputs: list[str]
    ) -> list[Array]:
        """As one function, on eager's values."""


def cut(program: Program) -> Iterator[list[Operation]]:
    semantics, window = program.semantics, list[Operation]()
    for each in program.behind(program.outputs.values()):
        has_contraction = any(x.kind in semantics.contractions for x in window)
        if window and (
            len(window) == MOST_WINDOW_OPS
            or (has_contraction and each.kind in semantics.contractions)
        ):
            yield window
            window = []
        window.append(each)
    yield from [window] if window else []


def judge_window(program: Compilable, window: list[Operation], users: Users) -> Result:
    """Ops that have no envelope together are tried in halves."""
    made, inside = [name for each in window for name in each.outputs], set(window)
    inputs = list(dict.fromkeys(x for each in window for x in each.inputs if x not in made))
    outputs = [name for name in made if users[name] - inside]
    found = dict(zip(outputs, program.run_compiled(window, inputs, outputs), strict=True))
    result, half = segments.judge(program, window, program.values, found), len(window) // 2
    if not result.from_band or not half:
        return result
    halves = worst_of(judge_window(program, x, users) for x in (window[:half], window[half:]))
    return worst_of([halves, result]) if result.verdict == "unexplained" else halves


def users_of(program: Program) -> Users:
    users: Users = defaultdict(set, {name: {None} for name in program.outputs.values()})
    for each in program.operations:
        for name in each.inputs:
            users[name].add(each)
    return users


def only_picks(program: Program, operation: Operation) -> bool:
    """Such an op does not round, and a later one may compare its result with its operands."""
    result = program.values[operation.outputs[0]].ravel()
    operands = [program.values[x] for x in operation.inputs if is_float(program.values[x])]
    sample = result[:: result.size // 16 | 1]
    return all(y == 0 or any((x == y).any() for x in operands) for y in sample)


def nudged(program: Program) -> Values:
    random = np.random.default_rng(0)

    def nudge(operation: Operation, x: Array) -> Array:
        if not is_float(x) or not x.size or only_picks(program, operation):
            return x
        size = np.nan_to_num(np.abs(x.astype(np.float64)), posinf=0)
        # A sum errs by the size of its terms, however much they cancel.
        size = size + (size.mean() if operation.kind in program.semantics.contractions else 0)
        step = NUDGE_EPSILONS * float(ml_dtypes.finfo(x.dtype).eps) * size
        return np.asarray(x + step * random.uniform(-1, 1, x.shape)).astype(x.dtype)

    return program.rerun(program.operations, {}, nudge)


def against_rounding(program: Program, found: Values) -> Result:
    others = nudged(program)
    result = segments.overall(program, found, others)
    for label, name in program.outputs.items():
        eager = program.values[name]
        floor = float(ml_dtypes.finfo(eager.dtype).eps) if is_float(eager) else 0
        usual, gap = gap_between(eager, others[name]), gap_between(eager, found[label])
        if gap > TOLERATED_RATIO * (usual + floor):
            return Result(
                "unexplained",
                "value",
                f"{label} differs from eager's by {gap:.2g} of its size",
                f"Rounding each op anew moves it by {usual:.2g}, and no few ops are wrong alone.",
                from_band=True,
            )
    return result


def first_overflow(program: Program) -> Operation | None:
    """Where finite operands first leave the range, if that spoils a result of the call. At a pole,
    or outside a function's domain, smaller operands would not help."""
    values = program.values
    for each in program.behind(x for x in program.outputs.values() if not is_finite(values[x])):
        operands = [values[x] for x in each.inputs]
        if all(map(is_finite, operands)) and not all(is_finite(values[x]) for x in each.outputs):
            small = [np.asarray(x.clip(-1, 1), x.dtype) if is_float(x) else x for x in operands]
            if all(map(is_finite, program.run(each, small))):
                return each
    return None


def explain_overflow(program: Program, overflow: Operation, found: Values) -> Result | None:
    """A NaN that comes of an overflow is unstable even if both sides have it: a wider intermediate
    or another order gives something else, and the comparison shows nothing."""
    eager = {label: program.values[name] for label, name in program.outputs.items()}
    spoiled = [
        label
        for label, x in eager.items()
        if is_float(x) and (np.isnan(x).any() or gap_between(x, found[label]) == np.inf)
    ]
    if not spoiled:
        return None
    counts = [np.count_nonzero(~np.isfinite(side[spoiled[0]])) for side in (eager, found)]
    largest = max(np.abs(program.values[x]).max(initial=0) for x in overflow.inputs)
    result = Result(
        "unstable",
        "nan",
        f"{spoiled[0]} has {counts[1]} Inf or NaN after an overflow, and eager gives {counts[0]}",
        f"{overflow.kind} overflows on finite operands of up to {float(largest):.3g}. What follows "
        "depends on the order and the width of its arithmetic.",
        origin=overflow.kind,
        amplifier=overflow.kind,
        mechanism="overflow",
    )
    return segments.at(overflow, result)


def judge_call(program: Compilable, found: Values) -> Result:
    """`found` has the real results, by their labels."""
    named = {program.outputs[label]: x for label, x in found.items()}
    overflow = first_overflow(program)
    # Results that are NaN on both sides would hide whatever went before.
    if not overflow and all(is_same(program.values[name], x) for name, x in named.items()):
        return Result()
    windows, needed = list(cut(program)), program.behind(named)
    explained = explain_overflow(program, overflow, found) if overflow else None
    results = []
    if len(needed) <= MOST_WINDOW_OPS:
        whole = segments.judge(program, needed, program.values, named)
        if whole.is_fault or (len(windows) <= 1 and not explained and not whole.from_band):
            return whole
    users = users_of(program)
    for window in windows:
        result = judge_window(program, window, users)
        if result.is_fault:
            return result
        results.append(result)
        if explained and overflow in window:
            return worst_of([explained, *results])
    final = against_rounding(program, found)
    unstable = [
        each for each in results if each.verdict == "unstable" and each.module == final.module
    ]
    if final.verdict == "unstable" and unstable:
        final = dataclasses.replace(unstable[0], title=final.title)
    return worst_of([final, *(each for each in results if not each.ok)])
