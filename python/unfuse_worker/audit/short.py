"""Judges a kernel, an op or a graph of a few ops: what is short enough for an envelope."""

import dataclasses
from collections.abc import Iterator

import torch
from torch import Tensor

from ..importer.draft import Refused
from ..judging import core, patterns
from ..judging.distance import Errors, distance, floor_of, gross, is_inexact, slight, widened
from ..judging.result import Result
from ..judging.traced import Judgement, Liberties
from .program import Program, Results

Pairs = dict[str, tuple[Tensor, Tensor]]
# With no more than this many times eager's own error, a result needs no envelope to be cleared.
NEAR_RATIO = 2
# A scale is fitted to a sample of about this size, which must have this many distinct values.
SAMPLE, FEWEST_VALUES = 1 << 14, 64


def is_same(a: Tensor, b: Tensor) -> bool:
    """Most tensors hold no NaN, and then the first comparison decides."""
    if torch.equal(a, b):
        return True
    return is_inexact(a) and bool(a.sum().isnan()) and not distance(a, b)


def differing(expected: Results, found: Results) -> Pairs:
    pairs = {key: (x, found[key]) for key, x in expected.items() if isinstance(x, Tensor)}
    return {key: pair for key, pair in pairs.items() if not is_same(*pair)}


def is_gross(eager: Tensor, other: Tensor) -> bool:
    return distance(eager, other) > gross(eager.dtype)


def sample_of(tensor: Tensor) -> Tensor:
    """At an odd step, which meets every column of a usual width."""
    return widened(tensor.flatten()[:: tensor.numel() // SAMPLE | 1]).flatten().double()


def wrong_scale(exact: Tensor, eager: Tensor, compiled: Tensor) -> float | None:
    """Rounding to nearest errs both ways. So where eager shows that the computation is well
    conditioned, it cannot scale a whole tensor, even by less than one element's envelope."""
    if not eager.is_floating_point():
        return None
    right, own, other = map(sample_of, (exact, eager, compiled))
    if len(right.unique()) < FEWEST_VALUES or not (right + own + other).isfinite().all():
        return None
    ratios = [(side / right)[right.abs() > right.abs().median()] for side in (own, other)]
    (own_low, own_high), (low, high) = (
        (each - 1).quantile(each.new_tensor([0.25, 0.75])).tolist() if len(each) else (0, 0)
        for each in ratios
    )
    # A constant or a broadcast operand that is rounded scales it by up to half an epsilon.
    least = max(floor_of(eager.dtype) * 0.75, 1e-4, 2 * max(-own_low, own_high))
    scale = float(ratios[1].median()) if len(ratios[1]) else 1
    return (
        scale if abs(scale - 1) > least and low * high > 0 and high - low < abs(scale - 1) else None
    )


def is_near(exact: Results, pairs: Pairs, ratio: float) -> bool:
    return all(
        is_inexact(eager)
        and Errors.of(exact[key], other).worst
        <= ratio * Errors.of(exact[key], eager).worst + floor_of(eager.dtype)
        for key, (eager, other) in pairs.items()
    )


def worst_element(key: str, eager: Tensor, other: Tensor) -> str:
    wide = torch.complex128 if eager.is_complex() else torch.float64
    gaps = (
        (eager.to(wide) - other.to(wide)).abs().nan_to_num(torch.inf).masked_fill(eager == other, 0)
    )
    gaps = gaps.masked_fill(eager.isnan() & other.isnan(), 0)
    index = tuple(map(int, torch.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{key}{list(index)} is {other[index].item():.7g}, and eager gives "
        f"{eager[index].item():.7g}"
    )


def explained(judgement: Judgement, pairs: Pairs) -> Result:
    result, key = judgement.result, judgement.key
    if not result.worst or key not in pairs:
        return result
    for at in result.worst:
        at["tensor"] = key
    first = result.worst[0]
    title = f"{key}{first['index']} is {first['fused']}, and eager gives {first['eager']}"
    if result.verdict != "miscompile":
        return dataclasses.replace(result, title=title)
    pattern = patterns.describe(*pairs[key], judgement.element)
    return dataclasses.replace(
        result, title=title, summary=f"{pattern} No rounding or order of operations explains it."
    )


def by_envelope(program: Program, pairs: Pairs) -> Result | None:
    """None where no graph says just what the program does."""
    with core.lock:
        try:
            traced = program.trace(pairs)
        except (Refused, RuntimeError, TypeError):
            return None
        if traced.omissions or traced.without_envelope or traced.is_random:
            return None
        judgement = traced.judge(traced.values, pairs, Liberties(program.target, False), False)
        if judgement.is_unbounded or judgement.result.verdict in ("agree", "incomplete"):
            return None
        result = explained(judgement, pairs)
        return dataclasses.replace(result, graph=traced.text()) if result.is_fault else result


def clear_cut(program: Program, exact: Results | None, pairs: Pairs) -> Iterator[str]:
    """The results that no small change moves, and that are grossly wrong all the same."""
    others = [program.run_jittered(), *([exact] if exact else [])]
    for key, (eager, compiled) in pairs.items():
        gap = distance(eager, compiled)
        doubt = max(distance(eager, each[key].to(eager.dtype)) for each in others)
        if gap > gross(eager.dtype) and gap > 16 * doubt and doubt < gross(eager.dtype):
            yield key


def without_envelope(program: Program, exact: Results | None, pairs: Pairs) -> Result:
    wrong = [key for key, pair in pairs.items() if is_gross(*pair)]
    first = (wrong or list(pairs))[0]
    result = Result("unexplained", "value", worst_element(first, *pairs[first]), from_band=True)
    if wrong and (key := next(clear_cut(program, exact, pairs), None)):
        summary = "Neither float64 nor a small change of the inputs moves eager's result that way."
        return dataclasses.replace(
            result, verdict="miscompile", title=worst_element(key, *pairs[key]), summary=summary
        )
    if exact and is_near(exact, pairs, 8):
        summary = "The compiled side is about as near to float64 as eager is."
        return dataclasses.replace(
            result, verdict="unstable" if wrong else "noise", summary=summary
        )
    if wrong:
        return dataclasses.replace(
            result, summary="No envelope covers it, and float64 does not explain it."
        )
    return Result().leaving_out(
        [
            f"{result.title}, which neither an envelope nor float64 vouches for; judge that "
            "part with unfuse.check"
        ]
    )


def judge(program: Program, pairs: Pairs, explains: bool) -> Result:
    """Unless it `explains`, a difference that eager's own error covers is just noise."""
    if not pairs:
        return Result()
    if all(distance(*pair) <= slight(pair[0].dtype) for pair in pairs.values()):
        return Result("noise", "value")
    exact = program.run_exactly()
    scales = {key: wrong_scale(exact[key], *pair) for key, pair in pairs.items()} if exact else {}
    scaled = [key for key, scale in scales.items() if scale is not None]
    needs_words = explains and any(is_gross(*pair) for pair in pairs.values())
    if exact and not scaled and not needs_words and is_near(exact, pairs, NEAR_RATIO):
        return Result("noise", "value", from_band=True)
    result = by_envelope(program, pairs)
    if scaled and (result is None or not result.is_fault):
        summary = (
            f"It is {scales[scaled[0]]:.4g} times the float64 result throughout, and eager is "
            "not. Rounding errs both ways."
        )
        return Result(
            "miscompile",
            "value",
            worst_element(scaled[0], *pairs[scaled[0]]),
            summary,
            from_band=True,
        )
    return without_envelope(program, exact, pairs) if result is None else result


def graph_text(program: Program) -> str:
    """Empty unless a graph can say it."""
    with core.lock:
        try:
            keys = [key for key, x in program.run().items() if isinstance(x, Tensor)]
            traced = program.trace(keys)
        except (Refused, RuntimeError, TypeError):
            return ""
        return "" if traced.omissions else traced.text()
