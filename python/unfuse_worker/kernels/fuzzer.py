"""Checks a candidate on variations of an example, and shrinks the first that fails."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..judging.result import Result, worst_of
from .calls import Arguments, Side, seeded_random
from .checker import Checker, Task
from .sandbox import Sandbox
from .variations import UPSTREAM, Code, Example, Variation, conversion, layout_lines
from .weights import weights_of

SETS_FOR_A_VARIATION = 2
# In seconds. A call that takes this long, and this many times the example's, hangs.
LEAST_DEADLINE, DEADLINE_FACTOR = 60, 20
LONGEST_SHRINKING = 20
# A few seconds of the emulator's time.
MOST_EMULATED_THREADS = 1 << 20
MOST_NOTES = 8
# The verdict for a variation that the reference does not take.
INVALID = "rejected"


class Fuzzer:
    def __init__(self, task: Task, arguments: Arguments, seed: int, options: str) -> None:
        """`options` are further arguments for the code that repeats a failure."""
        self.task, self.seed, self.options = task, seed, options
        fixed = {size for each in weights_of(task.reference).values() for size in each.shape}
        self.example = Example(arguments, fixed)
        self.sandbox = Sandbox(self.answer, is_slow=task.device.target == "torch:ptx")
        self.deadline: float | None = None

    def upstream_lines(self, variation: Variation, arguments: Arguments) -> Iterator[str]:
        side = Side(self.task.reference, arguments, {}, weights_of(self.task.reference))
        with torch.enable_grad():
            copies = {
                k: x.detach().clone().requires_grad_(x.requires_grad)
                for k, x in arguments.tensors.items()
            }
            outputs = side.run(copies, None).outputs.values()
        yield "upstream = []"
        for output in outputs:
            if isinstance(output, Tensor) and output.requires_grad:
                yield f"g = torch.randn({list(output.shape)}){conversion(output)}"
                yield from layout_lines("g", output.dim(), variation.layouts[UPSTREAM])
                yield "upstream.append(g)"

    def build(self, variation: Variation) -> tuple[Arguments, list[Tensor] | None, str]:
        lines, names = self.example.lines(variation), self.example.names()
        scope: dict[str, Any] = {"torch": torch}
        with seeded_random(variation.seed), torch.enable_grad():
            exec("\n".join(lines[1:]), scope)  # the first would seed every GPU too
            args, kwargs = self.example.call(
                variation, {key: scope[name] for key, name in names.items()}
            )
            arguments = Arguments(self.task.reference, args, kwargs)
            more = (
                list(self.upstream_lines(variation, arguments))
                if UPSTREAM in variation.layouts
                else []
            )
            exec("\n".join(more), scope)
        args, kwargs = self.example.call(
            variation, {key: Code(name) for key, name in names.items()}
        )
        given = f"{tuple(args)}, {kwargs}" if kwargs else str(tuple(args))
        given += self.options + ", upstream=upstream" * bool(more)
        call = f"unfuse.assert_correct(reference, {given}, seed={variation.seed})"
        return arguments, scope.get("upstream"), "\n".join([*lines, *more, call])

    def answer(self, request: tuple[Variation | None, int | None] | None) -> Result:
        """In the sandbox. No variation stands for the example, and no request asks what is left."""
        if request is None:
            return Result().leaving_out(self.task.device.omissions())
        variation, most_sets = request
        if variation is None:
            return Checker(self.task, self.example.arguments, self.seed).check()
        self.task.device.most_threads = MOST_EMULATED_THREADS
        try:
            arguments, upstream, _ = self.build(variation)
            checker = Checker(
                self.task, arguments, variation.seed, upstream, self.example.structures
            )
            return checker.check(most_sets)
        except Exception:
            return Result(INVALID)

    def describe(self, variation: Variation) -> str:
        shapes = [f"{key}{self.example.shape(key, variation)}" for key in self.example.tensors]
        layouts = [
            f"{key or 'the upstream gradient'} {each}" for key, each in variation.layouts.items()
        ]
        return ", ".join(layouts if layouts and not variation.sizes else shapes + layouts)

    def shrink(self, variation: Variation, failure: Result) -> tuple[Variation, Result]:
        end, tried = time.monotonic() + LONGEST_SHRINKING, [variation]
        candidates = self.example.simpler(variation)
        while time.monotonic() < end and (simpler := next(candidates, None)):
            if simpler in tried:
                continue
            tried.append(simpler)
            result = self.sandbox.ask((simpler, None), self.deadline)
            if (result.verdict, result.symptom == "exception") == (
                failure.verdict,
                failure.symptom == "exception",
            ):
                variation, failure, candidates = simpler, result, self.example.simpler(simpler)
        return variation, failure

    def smallest(self, variation: Variation | None, failure: Result) -> Result:
        if variation is None:
            variation = Variation(seed=self.seed)
            if self.sandbox.ask((variation, None), self.deadline).verdict != failure.verdict:
                return dataclasses.replace(
                    failure,
                    code=(
                        f"unfuse.assert_correct(reference, args, kwargs{self.options}, "
                        f"seed={self.seed})"
                    ),
                )
        variation, failure = self.shrink(variation, failure)
        summary = (
            f"{failure.summary} The smallest call that was found has {self.describe(variation)}."
        )
        return dataclasses.replace(failure, summary=summary.strip(), code=self.build(variation)[2])

    def cases(self, goes_on: Callable[[int], bool]) -> Iterator[tuple[Variation | None, Result]]:
        start = time.monotonic()
        yield None, self.sandbox.ask((None, None), 10 * LEAST_DEADLINE)
        self.deadline = max(LEAST_DEADLINE, DEADLINE_FACTOR * (time.monotonic() - start))
        count, variations = 1, self.example.variations(self.task.has_gradients, self.seed)
        for tries in itertools.count(1):
            # A reference may take nothing but the example.
            if not goes_on(count) or tries > 100 * (count + 1):
                return
            variation = next(variations)
            if self.example.fits_memory(variation):
                result = self.sandbox.ask((variation, SETS_FOR_A_VARIATION), self.deadline)
                if result.verdict != INVALID:
                    count += 1
                    yield variation, result

    def note(self, notes: dict[str, str], reasons: list[str], variation: Variation | None) -> None:
        """Keeps the first input for each reason."""
        for reason in reasons:
            call = self.describe(variation) if variation else "the example"
            if len(notes) < MOST_NOTES:
                notes.setdefault(reason.rpartition(" (")[2], f"{call}: {reason}")

    def run(self, seconds: float, most_cases: int | None) -> Result:
        """A variation that cannot be judged is listed, and is no case."""
        end = time.monotonic() + seconds
        results: list[Result] = []
        refused, skipped = dict[str, str](), dict[str, str]()
        try:
            for variation, result in self.cases(
                lambda n: n != most_cases and time.monotonic() < end
            ):
                self.note(refused, result.refused, variation)
                if result.is_fault:
                    results.append(self.smallest(variation, result))
                    break
                if variation and result.verdict == "incomplete":
                    self.note(skipped, result.unchecked or [result.title], variation)
                elif not result.refused or result.cases > 1:
                    results.append(result)
            gaps = self.sandbox.ask(None, self.deadline).unchecked if all(results) else []
        finally:
            self.sandbox.close()
        if not results:
            gaps.append("the candidate refuses every input; give it an example that it takes")
        return dataclasses.replace(
            worst_of(results).leaving_out(gaps),
            cases=len(results),
            refused=list(refused.values()),
            skipped=list(skipped.values()),
            target=self.task.device.target,
        )
