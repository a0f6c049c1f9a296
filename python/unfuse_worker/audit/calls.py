"""One call of a compiled graph, from just before it to the end of its backward pass."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from ..judging.result import Result
from .backward import Watch, edges_of
from .draws import Randomness
from .graphs import CapturedGraph
from .kernels import Observation
from .thread_state import setting, state


class Recorder(Protocol):
    unfinished: set["Call"]

    def record(self, label: str, judge: Callable[[], Result]) -> None: ...


def are_finite(values: Any) -> bool:
    return all(
        x.detach().sum().isfinite() or x.isfinite().all() for x in values if isinstance(x, Tensor)
    )


class Call:
    def __init__(
        self, recorder: Recorder, graph: CapturedGraph, args: Sequence[Any], is_sampled: bool
    ) -> None:
        self.recorder, self.graph, self.is_sampled = recorder, graph, is_sampled
        self.label = f"{graph.label}, call {graph.call_count}"
        self.program = graph.program(args)
        self.observation = Observation(graph.target, is_sampled)
        self.watch: Watch | None = None

    def weight_versions(self) -> list[int]:
        values = list(self.program.arguments.values())
        return [values[i]._version for i in self.program.shared if not values[i].is_inference()]

    def is_due(self, results: Any) -> bool:
        """Results that have just turned non-finite are always judged."""
        was_finite, self.graph.has_been_finite = self.graph.has_been_finite, are_finite(results)
        return self.is_sampled or (was_finite and not self.graph.has_been_finite)

    def run(self, compiled: Callable[..., Any], args: Sequence[Any]) -> Any:
        program, graph = self.program, self.graph
        named = dict(zip(program.arguments, args, strict=True))
        edges = edges_of(named) if torch.is_grad_enabled() else {}
        makers = {key: x.grad_fn for key, x in named.items() if isinstance(x, Tensor)}
        try:
            with setting("observation", self.observation):
                returned = compiled(*args)
        except Exception as error:
            failure = error
            self.recorder.record(self.label, lambda: graph.judge_failure(program, failure))
            raise
        program.written = [
            key for key, maker in makers.items() if maker and named[key].grad_fn is not maker
        ]
        assert program.randomness
        program.randomness.draws = self.observation.draws
        program.randomness.end = None if self.observation.draws else Randomness.now()
        found = program.results_of(returned, args)
        if self.is_due(found.values()):
            self.recorder.record(
                self.label, lambda: graph.judge_results(program, found, self.observation)
            )
        if edges:
            self.versions = self.weight_versions()
            Watch(self.enter_backward, self.end_backward).attach(edges, found)
        return returned

    def enter_backward(self, watch: Watch) -> None:
        if self.watch is None:
            self.watch, self.observation = watch, Observation(self.graph.target, self.is_sampled)
            self.recorder.unfinished.add(self)
        state.observation = self.observation

    def end_backward(self, error: BaseException | None = None) -> None:
        """Also for a pass that an exception has ended."""
        watch, self.watch, state.observation = self.watch, None, None
        assert watch
        self.recorder.unfinished.discard(self)
        seeds, gradients = watch.take()
        label, program, graph = f"the backward pass of {self.label}", self.program, self.graph
        if self.weight_versions() != self.versions:
            gap = (
                "a weight changes between the call and its backward pass, and no copy is kept; "
                "make the step after it"
            )
            self.recorder.record(label, lambda: Result().leaving_out([gap]))
        elif watch.is_inside:
            variables = [
                k for k, x in program.arguments.items() if getattr(x, "requires_grad", False)
            ]
            failed = dataclasses.replace(program, seeds=seeds, variables=variables)
            self.recorder.record(label, lambda: graph.judge_failure(failed, error))
        elif seeds and gradients and self.is_due(gradients.values()):
            gradients |= {key: torch.zeros_like(program.arguments[key]) for key in watch.unreached}
            graph.has_judged_gradients = True
            self.recorder.record(
                label, lambda: graph.judge_gradients(program, seeds, gradients, self.observation)
            )
