"""Something that compiled code has computed, in a form that can be run again eagerly."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..judging.distance import Widened, to_double
from ..judging.traced import Tensors, Traced, Values
from ..kernels.calls import after_key, gradient_key, name_outputs, seed_key
from .copies import copies
from .draws import Randomness, Unmatched

Results = dict[str, Any]
# In epsilons. Enough to tip a comparison that another order of operations could tip.
JITTER = 16


@dataclass(frozen=True)
class Modes:
    wants_gradients: bool = False
    autocast: tuple[tuple[str, torch.dtype | None], ...] = (("cpu", None), ("cuda", None))

    @staticmethod
    def now() -> "Modes":
        dtypes = tuple(
            (
                device,
                torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None,
            )
            for device in ("cpu", "cuda")
        )
        return Modes(torch.is_grad_enabled(), dtypes)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self.wants_gradients))
            for device, dtype in self.autocast:
                if dtype or torch.is_autocast_enabled(device):
                    stack.enter_context(
                        torch.autocast(device, dtype, bool(dtype), cache_enabled=False)
                    )
            yield


def jittered(value: Any) -> Any:
    if not (isinstance(value, Tensor) and value.is_floating_point()):
        return value
    step = min(JITTER * torch.finfo(value.dtype).eps, max(torch.finfo(value.dtype).eps, 1e-5))
    signs = torch.randint(-1, 2, value.shape, generator=torch.Generator().manual_seed(0))
    return value + value * signs.to(value) * step


@dataclass
class Program:
    function: Callable[..., Any]
    arguments: dict[str, Any]  # as they were; never written to
    shared: Collection[int]  # the arguments that the function only reads
    target: str
    modes: Modes = field(default_factory=Modes)
    randomness: Randomness | None = None
    written: Collection[str] = ()  # no leaves, since autograd lets only those be written to
    seeds: Tensors = field(default_factory=dict)  # the upstream gradients of results
    variables: Sequence[str] = ()

    def results_of(self, returned: Any, arguments: Sequence[Any]) -> Results:
        named = enumerate(zip(self.arguments, arguments, strict=True))
        return name_outputs(returned) | {
            after_key(key): x
            for i, (key, x) in named
            if isinstance(x, Tensor) and i not in self.shared
        }

    def fresh(self) -> dict[str, Any]:
        return dict(
            zip(self.arguments, copies(list(self.arguments.values()), self.shared), strict=True)
        )

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.modes.entered())
            if self.randomness:
                stack.callback(Randomness.now().restore)
                self.randomness.restore()
                if self.randomness.draws:
                    stack.enter_context(self.randomness.replaying())
            yield
            if self.randomness and self.randomness.end and self.randomness.end.has_moved():
                raise Unmatched

    def call(self, leaves: dict[str, Any], function: Callable[..., Any] | None = None) -> Results:
        given = [x.clone() if key in self.written else x for key, x in leaves.items()]
        return self.results_of((function or self.function)(*given), given)

    def run_on(self, leaves: dict[str, Any], function: Callable[..., Any] | None = None) -> Results:
        with self.as_it_was():
            results = self.call(leaves, function)
        if not self.variables:
            return {key: x.detach() if isinstance(x, Tensor) else x for key, x in results.items()}
        roots = [key for key in self.seeds if results[key].requires_grad]
        variables = [leaves[key] for key in self.variables]
        seeds = [self.seeds[key].to(results[key].dtype) for key in roots]
        with Modes().entered():
            found = torch.autograd.grad(
                [results[key] for key in roots], variables, seeds, materialize_grads=True
            )
        return dict(zip(map(gradient_key, self.variables), found, strict=True))

    def converted(
        self, convert: Callable[[Any], Any], skipped: Collection[int] = ()
    ) -> dict[str, Any]:
        leaves = self.fresh()
        for index, (key, value) in enumerate(leaves.items()):
            if isinstance(value, Tensor) and index not in skipped:
                leaves[key] = convert(value.detach()).requires_grad_(value.requires_grad)
        return leaves

    def run(self, function: Callable[..., Any] | None = None) -> Results:
        """Gives the gradients, if there are variables."""
        return self.run_on(self.fresh(), function)

    def run_jittered(self) -> Results:
        return self.run_on(self.converted(jittered))

    def run_exactly(self, function: Callable[..., Any] | None = None) -> Results | None:
        """Weights are widened one op at a time, so that they are not all held twice."""

        def widened(*args: Any) -> Any:
            with Widened(), torch.set_grad_enabled(bool(self.variables)):
                return (function or self.function)(*args)

        try:
            return self.run_on(self.converted(to_double, self.shared), widened)
        except Exception:  # not every op has a float64 kernel
            return None

    def trace(self, keys: Collection[str]) -> Traced:
        leaves = self.fresh()
        tensors = {key: x for key, x in leaves.items() if isinstance(x, Tensor)}
        tensors |= {seed_key(key): seed for key, seed in self.seeds.items()}
        traced = Traced(Values.of(tensors), tensors)
        with self.as_it_was(), traced.tracing():
            results = self.call(leaves)
        for key in self.seeds or keys:
            traced.add_output(key, results[key])
        if variables := {
            gradient_key(key): key for key in self.variables if gradient_key(key) in keys
        }:
            traced.add_gradients({key: seed_key(key) for key in self.seeds}, variables)
        traced.finish()
        return traced
