"""Judges the results of a whole model, whose envelope would hold anything, against float64."""

import dataclasses
import math
import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from ..judging.distance import HALVES, TOLERATED_RATIO, floor_of, gross, is_inexact, widened
from ..judging.result import Result
from ..protocol import Json
from . import places
from .program import Program, Results
from .short import Pairs, sample_of, worst_element

# Gradients that differ by less than this share of a gross difference are spared a float64 run,
# which would hold the model's activations at twice their size.
USUAL_SHARE = 0.1


def size_of(tensor: Tensor) -> float:
    tensor = widened(tensor)
    size = float(torch.linalg.vector_norm(tensor))
    if not math.isfinite(size):
        size = float(torch.linalg.vector_norm(tensor.double().nan_to_num(0, 0, 0)))
    return size / math.sqrt(max(tensor.numel(), 1))


def rms_gap(right: Tensor, other: Tensor, least_size: float = 0) -> float:
    """As a share of the tensor's size. Infinite if they are not finite in the same places."""
    if not is_inexact(right):
        return 0 if torch.equal(right, other) else math.inf
    a, b = widened(right), widened(other)
    gaps = a - b
    if not gaps.sum().isfinite():
        is_same = (a == b) | (a.isnan() & b.isnan())
        if not (is_same | gaps.isfinite()).all():
            return math.inf
    return size_of(gaps) / max(size_of(a), least_size, 1e-300)


def gaps_from(right: Results, found: Results, are_gradients: bool) -> dict[str, float]:
    """A gradient that is zero in exact arithmetic, as a key's bias has, is all rounding. So each is
    measured against the others' size too."""
    least = statistics.median(size_of(right[key]) for key in found) / 10 if are_gradients else 0
    return {key: rms_gap(right[key], tensor, least) for key, tensor in found.items()}


class Sampler(Interpreter):  # type: ignore[misc]
    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.samples: dict[Node, Tensor] = {}
        self.has_halves = False
        self.extra_traceback = False

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if node.op.startswith("call") and isinstance(value, Tensor) and is_inexact(value):
            with torch._C.DisableTorchFunction():
                self.samples[node] = sample_of(value.detach())
                self.has_halves |= value.dtype in HALVES
        return value


def growth_by_layer(eager: Sampler, exact: Sampler) -> tuple[list[Json], Node | None, Node | None]:
    """Eager's error after each layer, the node where it starts, and the one that multiplies it
    most."""
    errors = {
        node: rms_gap(exact.samples[node], sample)
        for node, sample in eager.samples.items()
        if node in exact.samples and exact.samples[node].shape == sample.shape
    }
    before = {
        node: max((errors.get(x, 0) for x in node.all_input_nodes), default=0) for node in errors
    }
    gains = {node: errors[node] / error for node, error in before.items() if 0 < error < math.inf}
    layers = {places.module_of(node) or places.op_of(node): error for node, error in errors.items()}
    return (
        [{"module": name, "error": min(error, 1e300)} for name, error in layers.items()],
        next((node for node, error in errors.items() if error), None),
        max(gains, key=gains.__getitem__, default=None),
    )


def layers_of(program: Program, eager: Sampler) -> list[Json]:
    exact = Sampler(eager.module)
    return [] if program.run_exactly(exact.run) is None else growth_by_layer(eager, exact)[0]


def with_growth(result: Result, eager: Sampler | None, exact: Sampler | None) -> Result:
    layers, origin, amplifier = (
        growth_by_layer(eager, exact) if eager and exact else ([], None, None)
    )
    if origin is None or amplifier is None:
        return result
    where = f" in {module}" if (module := places.module_of(amplifier)) else ""
    words = (
        f"Rounding starts in {places.op_of(origin)}, and grows most in "
        f"{places.op_of(amplifier)}{where}."
    )
    return dataclasses.replace(
        result,
        summary=f"{result.summary} {words}",
        layers=layers,
        origin=places.op_of(origin),
        amplifier=places.op_of(amplifier),
        module=module,
        source=places.source_of(amplifier),
    )


def judge(
    program: Program,
    expected: Results,
    pairs: Pairs,
    sampler: Sampler | None,
    precision: torch.dtype,
    narrow: Callable[[], Result],
) -> Result:
    """`sampler` has seen eager's run. `narrow` looks for the op behind a difference."""
    found = {key: pair[1] for key, pair in pairs.items()}
    are_gradients = bool(program.variables)
    gaps = gaps_from(expected, found, are_gradients)
    worst = max(gaps, key=gaps.__getitem__)
    is_gross = gaps[worst] > gross(precision)
    result = Result("unstable" if is_gross else "noise", "value", from_band=True)
    result.title = f"the {worst} differs from eager's by {gaps[worst]:.2g} of its size"
    if are_gradients and gaps[worst] <= USUAL_SHARE * gross(precision) + 4 * floor_of(precision):
        return result
    # An optimizer's step gives only writes, and all that it writes would have to be widened.
    if gaps[worst] <= floor_of(torch.float32) and not any(key.startswith("output") for key in gaps):
        return result
    wide = Sampler(sampler.module) if sampler else None
    if (exact := program.run_exactly(wide.run if wide else None)) is None:
        if is_gross:
            return (
                fault
                if (fault := narrow()).is_fault
                else dataclasses.replace(result, verdict="unexplained")
            )
        return result.leaving_out(
            [
                "the model cannot run in float64, so small differences in its results are "
                "not judged; audit its parts"
            ]
        )
    own = gaps_from(exact, {key: expected[key] for key in found}, are_gradients)
    other = gaps_from(exact, found, are_gradients)

    def beyond(allowed: dict[str, float]) -> list[str]:
        return [
            key
            for key in found
            if other[key] > TOLERATED_RATIO * allowed[key] + floor_of(precision)
        ]

    if beyond(own):
        moved = program.run_jittered()
        if keys := beyond(gaps_from(exact, {key: moved[key] for key in found}, are_gradients)):
            worst = max(keys, key=other.__getitem__)
            result.verdict, result.title = "unexplained", worst_element(worst, *pairs[worst])
    result.distances = {"eager": min(own[worst], 1e300), "compiled": min(other[worst], 1e300)}
    result.nearer = "eager" if own[worst] < other[worst] else "fused"
    result.summary = (
        f"From float64, eager is {own[worst]:.2g} of its size away and the compiled side "
        f"{other[worst]:.2g}."
    )
    if result.verdict != "unexplained":
        return with_growth(result, sampler, wide)
    return fault if (fault := narrow()).is_fault else result
