"""Judges a candidate on one example: on its own values, and then on sharp ones."""

import dataclasses
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..importer.draft import Refused
from ..judging import core, patterns
from ..judging.distance import Errors, Widened, distance, gross, is_inexact, slight, to_double
from ..judging.result import Result, worst_of
from ..judging.traced import Judgement, Liberties, Tensors, Traced, Values
from ..protocol import brief
from . import failures
from .calls import Arguments, Function, Run, Side, after_key, gradient_key, seed_key, seeded_random
from .devices import Device
from .structure import Structure, structure_of
from .weights import holds_other_tensors, leaves_behind, pair_up, swapped, weights_of

Pairs = dict[str, tuple[Tensor, Tensor]]
# Sharp sets are run until they have taken about this many elements, but no fewer than FEWEST_SETS.
MOST_ELEMENTS, FEWEST_SETS = 1 << 27, 4


@dataclass(frozen=True)
class Task:
    reference: Function
    candidate: Function
    has_gradients: bool
    device: Device
    is_compiled: bool  # the candidate is the reference, compiled


def form_of(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"


def compare_forms(expected: dict[str, Any], found: dict[str, Any]) -> Result | None:
    for key in expected | found:
        if key not in found or key not in expected:
            title = (
                f"the candidate gives no {key}"
                if key in expected
                else f"the reference gives no {key}"
            )
            return Result("miscompile", "shape", title)
        a, b = expected[key], found[key]
        if form_of(a) != form_of(b) and not (isinstance(a, float) and isinstance(b, float)):
            has_shape = isinstance(a, Tensor) and isinstance(b, Tensor) and a.shape == b.shape
            title = f"the {key} is {form_of(b)}, and the reference's is {form_of(a)}"
            return Result("miscompile", "dtype" if has_shape else "shape", title)
    return None


class Checker:
    def __init__(
        self,
        task: Task,
        arguments: Arguments,
        seed: int,
        upstream: Sequence[Tensor] | None = None,
        structures: dict[str, Structure | None] | None = None,
    ) -> None:
        """`structures` are those of an example, which a small variation is too short to show."""
        self.task, self.seed = task, seed
        self.upstream = None if upstream is None else list(upstream)
        weights, own = weights_of(task.reference), weights_of(task.candidate)
        weights = {f"self.{name}": each for name, each in weights.items()}
        own = {f"self.{name}": each for name, each in own.items()}
        paired = pair_up(weights, own)
        others = {
            name: each for name, each in own.items() if not any(each is x for x in paired.values())
        }
        self.reference = Side(task.reference, arguments, weights)
        self.candidate = Side(task.candidate, arguments, paired, others)
        self.liberties = Liberties(task.device.target, not task.is_compiled)
        self.tensors = arguments.tensors | weights
        self.structures = structures or {key: structure_of(x) for key, x in self.tensors.items()}
        self.is_variation = structures is not None
        self.seeds: Tensors = {}
        self.runs = 0
        self.written: list[str] = []
        self.is_suspect = False  # some sharp set differs grossly, and no envelope says why

    def first_seed(self, key: str, output: Tensor) -> Tensor | None:
        if key not in self.seeds and self.upstream is None:
            generator = torch.Generator().manual_seed(self.seed + zlib.crc32(key.encode()))
            self.seeds[key] = torch.randn(output.shape, generator=generator).to(output)
        elif key not in self.seeds and self.upstream:
            self.seeds[key] = self.upstream.pop(0)
        seed = self.seeds.get(key)
        return seed if seed is not None and seed.shape == output.shape else None

    def run(self, side: Side, values: Values) -> Run:
        tensors = values.tensors()

        def seed_for(key: str, output: Tensor) -> Tensor | None:
            return tensors.get(seed_key(key)) if self.runs else self.first_seed(key, output)

        return side.run(tensors, seed_for if self.task.has_gradients else None)

    def run_candidate(self, values: Values) -> Run | Result:
        try:
            with self.task.device.running() as check_written:
                run = self.run(self.candidate, values)
                check_written([*run.results().values(), *run.given.values()])
        except Exception as error:
            return failures.result_of(error)
        return run

    def find_captured(self, values: Values) -> Values:
        """Tensors that want a gradient, and that a closure or a global holds."""
        tensors = values.tensors()
        with torch.enable_grad():
            outputs = self.reference.run(tensors, None).outputs.values()
        known = {id(each) for each in (*tensors.values(), *self.reference.weights.values())}
        leaves = leaves_behind(each for each in outputs if isinstance(each, Tensor))
        captured = {
            f"captured {form_of(x)} {i}": x for i, x in enumerate(leaves) if id(x) not in known
        }
        self.reference.captured = captured
        unpaired = {
            k: x for k, x in self.reference.weights.items() if k not in self.candidate.weights
        }
        self.candidate.captured = captured | unpaired
        return values | Values.of(captured)

    def trace(self, values: Values, expected: Run) -> Traced:
        side, tensors = self.reference, values.tensors()
        wants_gradients = self.task.has_gradients or torch.is_grad_enabled()
        with (
            seeded_random(),
            swapped(side.weights, tensors),
            torch.set_grad_enabled(wants_gradients),
        ):
            traced = Traced(values, tensors | side.weights | side.captured)
            with traced.tracing():
                run = side.call(tensors)
            for key, each in run.outputs.items():
                if isinstance(each, Tensor):
                    traced.add_output(key, each)
            for key in self.written:
                traced.add_output(after_key(key), (run.given | side.weights)[key])
        variables = {
            gradient_key(key): key for key, each in expected.gradients.items() if each is not None
        }
        if variables:
            traced.add_gradients({key: seed_key(key) for key in expected.seeds}, variables)
        traced.finish()
        return traced

    def changed(self, values: Values, run: Run) -> list[str]:
        tensors = values.tensors() if any(x.grad_fn for x in run.given.values()) else {}
        return [
            key
            for key, each in run.given.items()
            if (distance(tensors[key], each) > 0 if each.grad_fn else not values.holds(key, each))
        ]

    def pairs(self, values: Values, expected: Run, found: Run) -> Pairs | Result:
        """The tensors of both sides, unless they differ in more than their values."""
        wanted = expected.outputs | {
            after_key(k): expected.given[k] for k in self.written if k in found.given
        }
        given = found.outputs | {
            after_key(k): found.given[k] for k in self.written if k in found.given
        }
        if (wrong := compare_forms(wanted, given)) is not None:
            return wrong
        if stray := [key for key in self.changed(values, found) if key not in self.written]:
            summary = (
                "If the kernel is meant to work in place, give it a clone inside the candidate."
            )
            return Result(
                "miscompile",
                "value",
                f"the candidate changes {stray[0]}, and the reference does not",
                summary,
            )
        pairs = {
            key: (each, given[key]) for key, each in wanted.items() if isinstance(each, Tensor)
        }
        for key, gradient in expected.gradients.items():
            other = found.gradients.get(key)
            is_own = key in self.candidate.arguments.tensors or key in self.candidate.weights
            if gradient is not None and other is None and is_own and gradient.count_nonzero():
                return Result("miscompile", "value", f"the candidate gives no gradient of {key}")
            if other is not None:
                pairs[gradient_key(key)] = (
                    torch.zeros_like(other) if gradient is None else gradient,
                    other,
                )
        return pairs

    def explain(self, judgement: Judgement, pairs: Pairs, context: str = "") -> Result:
        result, key = judgement.result, judgement.key
        if not result.worst or result.verdict == "incomplete":
            return result
        for at in result.worst:
            at["tensor"] = key
        first = result.worst[0]
        title = (
            f"{key}{first['index']} is {first['fused']}, and the reference gives {first['eager']}"
        )
        summary = (
            result.summary
            if result.verdict != "miscompile"
            else (
                (
                    f"{patterns.describe(*pairs[key], judgement.element)} No rounding or order of "
                    f"operations explains it. {self.task.device.remark()}"
                ).strip()
            )
        )
        return dataclasses.replace(result, title=title, summary=f"{summary} {context}".strip())

    def against_float64(self, values: Values, pairs: Pairs) -> Iterator[tuple[str, Errors, Errors]]:
        tensors = {
            key: to_double(x.detach()).requires_grad_(x.requires_grad)
            for key, x in values.tensors().items()
        }
        seed_for = (lambda key, _: tensors.get(seed_key(key))) if self.task.has_gradients else None
        with Widened():
            run = self.reference.run(tensors, seed_for)
        exact = run.results() | {after_key(key): each for key, each in run.given.items()}
        for key, (expected, found) in pairs.items():
            if is_inexact(expected):
                yield key, Errors.of(exact[key], expected), Errors.of(exact[key], found)

    def confirm(self, judgement: Judgement, values: Values, pairs: Pairs) -> Result:
        """In a deep reference, envelopes grow wide enough to hold a wrong answer, or are out of
        reach. So the candidate must also be about as near to float64 as the reference is."""
        result = self.explain(judgement, pairs)
        try:
            measured = list(self.against_float64(values, pairs))
        except Exception:  # not every op has a float64 kernel
            return result
        has_tf32 = self.liberties.to_json()["tf32"]  # as precise as f16
        for key, eager, own in measured:
            dtype = pairs[key][0].dtype
            dtype = torch.float16 if has_tf32 and dtype == torch.float32 else dtype
            if pairs[key][0].any() and own.is_usually_beyond(eager, dtype):
                summary = (
                    f"A typical element is {own.usual:.2g} of its size from the float64 "
                    "result, and the "
                    f"reference's only {eager.usual:.2g}. The reference is too deep for an "
                    "envelope to "
                    "prove it wrong: check a smaller part."
                )
                return Result(
                    "unexplained",
                    "value",
                    f"the {key} is far from float64",
                    summary,
                    from_band=True,
                )
        is_vouched = len(measured) == len(pairs) and not any(
            own.is_ever_beyond(eager, pairs[key][0].dtype) for key, eager, own in measured
        )
        if judgement.is_unbounded and is_vouched:
            summary = (
                "The reference is too deep for an envelope. The candidate is as near to float64 "
                "as it is."
            )
            return Result("noise", "value", summary=summary, from_band=True)
        return result

    def judge(self, traced: Traced, values: Values, pairs: Pairs) -> Result:
        gaps = {key: gap for key, pair in pairs.items() if (gap := distance(*pair))}
        if not gaps:
            return Result()
        pairs = {key: pairs[key] for key in gaps}
        if foreign := [key for key in pairs if key not in traced.outputs]:
            is_gross = any(gaps[key] > gross(pairs[key][0].dtype) for key in foreign)
            return Result(
                "unexplained" if is_gross else "incomplete", "value", f"the {foreign[0]} differs"
            )
        is_slight = all(gap <= slight(pairs[key][0].dtype) for key, gap in gaps.items())
        judgement = traced.judge(values, pairs, self.liberties, samples=is_slight)
        if (
            judgement.result.is_fault
            or traced.without_envelope
            or (is_slight and not judgement.is_unbounded)
        ):
            return self.explain(judgement, pairs)
        # At a variation's smallest sizes results cancel, and a share of their size means nothing.
        if (self.task.is_compiled or self.is_variation) and not judgement.is_unbounded:
            return self.explain(judgement, pairs)
        return self.confirm(judgement, values, pairs)

    def judge_sharply(self, traced: Traced, values: Values, pairs: Pairs, text: str) -> Result:
        """These inputs are ours, so only a proven fault counts, and none near an overflow."""
        pairs = {
            key: pair
            for key, pair in pairs.items()
            if key in traced.outputs
            and distance(*pair) > slight(pair[0].dtype) / 4
            and pair[0].isfinite().all()
        }
        if not pairs:
            return Result()
        judgement = traced.judge(values, pairs, self.liberties, samples=True)
        self.is_suspect |= judgement.result.verdict in ("unstable", "unexplained")
        if judgement.result.verdict != "miscompile":
            return Result()
        return self.explain(
            judgement, pairs, f"The example's own values hide it. It shows on {text}."
        )

    def varies(self, key: str) -> bool:
        if key in self.reference.captured:
            return False
        if key not in self.reference.weights:
            return True
        is_whole = len(self.candidate.weights) == len(self.reference.weights)
        return is_whole and not holds_other_tensors(self.task.candidate, self.candidate.weights)

    def other_values(self, traced: Traced, sets: Iterable[int]) -> Iterator[tuple[Values, str]]:
        """The last has no text: it is the example's own values, in another order."""
        own = traced.values
        varying = {key for key in own.buffers if self.varies(key)}
        structures = {key: each for key in varying if (each := self.structures.get(key))}
        for index in sets:
            values, text = traced.sharp_values(index, self.seed, varying.__contains__)
            for key, structure in structures.items():
                tensor = values.tensors()[key].detach()
                try:
                    tensor.copy_(structure.impose(tensor))
                except RuntimeError:  # its elements share memory
                    tensor = own.tensors()[key].detach()
                values = values.with_tensor(key, tensor)
            yield values, text
        if self.is_suspect:
            turned = {
                key: data[len(data) // 16 * 8 :] + data[: len(data) // 16 * 8]
                for key, data in own.buffers.items()
                if key in varying - structures.keys() - self.reference.weights.keys()
                and own.placement(key).dtype.is_floating_point
            }
            yield Values(own.declared, own.buffers | turned), ""

    def check_others(self, traced: Traced, sets: Iterable[int]) -> Iterator[Result]:
        for values, text in (
            list(self.other_values(traced, sets))
            if traced.depends_on_values
            else self.other_values(traced, sets)
        ):
            found = self.run_candidate(values)
            try:
                expected = self.run(self.reference, values)
            except Exception:  # it does not take these values
                continue
            self.runs += 1
            pairs = found if isinstance(found, Result) else self.pairs(values, expected, found)
            if isinstance(pairs, Result):
                yield (
                    dataclasses.replace(
                        pairs,
                        summary=f"{pairs.summary} It shows on {text or 'other values'}.".strip(),
                    )
                    if pairs.is_fault
                    else pairs
                )
                continue
            graph = self.trace(values, expected) if traced.depends_on_values else traced
            yield (
                self.judge_sharply(graph, values, pairs, text)
                if text
                else self.judge(graph, values, pairs)
            )

    def without_graph(self, pairs: Pairs, reason: str) -> Result:
        wrong = [key for key, pair in pairs.items() if distance(*pair) > gross(pair[0].dtype)]
        result = (
            Result("unexplained", "value", f"the {wrong[0]} differs grossly") if wrong else Result()
        )
        return result.leaving_out(
            [f"{reason}; write the reference with the ops that `unfuse ops` lists"]
        )

    def sets_for(self, traced: Traced) -> Iterator[int]:
        elements = max(sum(each.numel() for each in self.tensors.values()), 1)
        yield from range(min(traced.sharp_count, max(FEWEST_SETS, MOST_ELEMENTS // elements)))
        while self.task.device.has_untried_choices():
            yield self.runs % traced.sharp_count

    def check(self, most_sets: int | None = None) -> Result:
        """An exception of the reference's on the example is the caller's to see."""
        with core.lock:
            try:
                values = Values.of(self.tensors)
            except Refused as refusal:
                return Result().leaving_out([f"{refusal}; convert it inside both callables"])
            results = []
            for result in self.results(values, most_sets):
                results.append(result)
                if result.is_fault:
                    break
        refused = list(dict.fromkeys(sentence for each in results for sentence in each.refused))
        return dataclasses.replace(
            worst_of(results), cases=self.runs, refused=refused, target=self.liberties.target
        )

    def results(self, values: Values, most_sets: int | None) -> Iterator[Result]:
        # Where it can, the candidate goes first, so that no memory holds the reference's answer.
        early = None if self.task.has_gradients else self.run_candidate(values)
        if self.task.has_gradients:
            values = self.find_captured(values)
        expected = self.run(self.reference, values)
        if self.task.has_gradients and not expected.gradients:
            raise ValueError(
                "gradients=True, but no output depends on a tensor that requires a gradient"
            )
        values |= Values.of({seed_key(key): seed for key, seed in self.seeds.items()})
        self.runs += 1
        found = self.run_candidate(values) if early is None else early
        self.written = self.changed(values, expected)
        pairs = found if isinstance(found, Result) else self.pairs(values, expected, found)
        if isinstance(pairs, Result):
            yield pairs
            return
        try:
            traced = self.trace(values, expected)
        except Exception as error:
            yield self.without_graph(
                pairs,
                "the reference cannot be traced "
                f"({error if isinstance(error, Refused) else brief(error)})",
            )
            return
        if traced.omissions:
            yield self.without_graph(pairs, f"in the reference, {traced.omissions[0]}")
            return
        result = self.judge(traced, values, pairs)
        if traced.is_random and not result.ok:
            yield Result().leaving_out(
                [
                    "the reference draws random numbers, and the candidate others; pass them "
                    "in as an argument"
                ]
            )
            return
        yield result.leaving_out(self.gaps(traced, expected, pairs))
        drawn = (
            self.sets_for(traced)
            if most_sets is None
            else ((self.seed + 5 * i) % traced.sharp_count for i in range(most_sets))
        )
        yield from self.check_others(traced, drawn)

    def gaps(self, traced: Traced, expected: Run, pairs: Pairs) -> Iterator[str]:
        for op in traced.without_envelope:
            yield f"{op} has no envelope; check the parts of the kernel before and after it apart"
        for key, gradient in expected.gradients.items():
            if gradient is not None and gradient_key(key) not in pairs:
                yield (
                    f"the candidate has no tensor equal to {key}, so that gradient is not "
                    "compared; give both the same weights"
                )
        for key, each in expected.outputs.items():
            if isinstance(each, float):
                yield f"the {key} is a Python number; return it as a tensor"
