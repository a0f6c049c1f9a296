"""Says which elements of a wrong tensor are wrong, and how. That often names the bug."""

import math

import torch
from torch import Tensor

from .distance import floor_of, is_inexact, relative_gaps

# Elements count as wrong down to this share of the gap of the one that was convicted.
LEAST_SHARE = 0.1


def wrong_elements(expected: Tensor, found: Tensor, element: int) -> Tensor:
    if not is_inexact(expected):
        return expected != found
    gaps = relative_gaps(expected, found)
    convicted = float(gaps.flatten()[element])
    least = max(LEAST_SHARE * min(convicted, 0.1), floor_of(expected.dtype))
    return gaps >= min(least, convicted)


def span_text(dim: int, size: int, hit: list[int], rank: int) -> str:
    """For the indices along one dimension that have a wrong element."""
    noun = "column" if dim == rank - 1 else "row" if dim == rank - 2 else f"dimension {dim} at"
    nouns = noun if noun.endswith("at") else f"{noun}s"
    first, last = hit[0], hit[-1]
    if len(hit) == 1:
        return f"{noun} {first}" + " (the last)" * (first == size - 1)
    if len(hit) != last - first + 1:
        parities = {index % 2 for index in hit}
        is_alternating = len(parities) == 1 and len(hit) >= size // 2 > 2
        return f"the {'odd' if first % 2 else 'even'} {nouns}" if is_alternating else ""
    block = first & -first
    is_tail = last == size - 1 and block >= 4 and len(hit) < block
    return f"{nouns} {first} to {last}" + " (the last partial block)" * is_tail


def where_text(wrong: Tensor) -> str:
    count, total = int(wrong.sum()), wrong.numel()
    if count > 0.75 * total:
        return "Every element is" if count == total else "Nearly every element is"
    spans = []
    for dim, size in enumerate(wrong.shape):
        hit = wrong.movedim(dim, 0).reshape(size, -1).any(1).nonzero().flatten().tolist()
        spans += [span_text(dim, size, hit, wrong.dim())] * (0 < len(hit) < size)
    place = " and ".join(filter(None, spans))
    return (
        f"{count} of {total} elements{place and f', all in {place},'} "
        f"{'are' if count > 1 else 'is'}"
    )


def how_text(expected: Tensor, found: Tensor) -> str:
    """For the wrong elements only."""
    if found.isnan().all():
        return "NaN"
    if (found == 0).all():
        return "zero"
    ratios = found.double() / expected.double()
    low, middle, high = (
        ratios[:: 1 + (len(ratios) >> 16)]
        .nanquantile(torch.tensor([0.1, 0.5, 0.9]).double())
        .tolist()
    )
    if not math.isfinite(middle) or high - low > abs(middle - 1):
        return "wrong"
    if abs(middle - 1) >= 0.5:
        return f"{middle:.3g} times the right value"
    return f"too {'large' if middle > 1 else 'small'} by {abs(middle - 1) * 100:.2g}%"


def describe(expected: Tensor, found: Tensor, element: int) -> str:
    expected, found = expected.detach().cpu(), found.detach().cpu()
    wrong = wrong_elements(expected, found, element)
    return f"{where_text(wrong)} {how_text(expected[wrong], found[wrong])}."
