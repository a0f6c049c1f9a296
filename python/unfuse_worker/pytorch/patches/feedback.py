"""Watches Inductor at work."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torch._dynamo.utils import counters

from .. import errors
from ..private import MISMATCHES, replacing


class Report:
    """What Inductor did to each program of a unit, and the code that it wrote."""

    def __init__(self, program_count: int) -> None:
        self.features: list[set[str]] = [set() for _ in range(program_count)]
        self.sources: list[str] = []

    def note_kernel(self, kernel: Any) -> None:
        """Notes the ops that are left after all rewrites, their kind of kernel, and fusions."""
        for part in kernel.get_nodes():
            kind = type(getattr(part.node, "data", part.node)).__name__
            for node in errors.fx_nodes(part):
                program = errors.program_of(node)
                if program is None:
                    continue
                dtype = getattr(node.meta.get("val"), "dtype", "")
                origin = node.meta.get("original_aten", "")
                self.features[program] |= {
                    f"{node.target} {dtype} in {kind}",
                    f"{node.target} from {origin}",
                    f"{kind} in {type(kernel).__name__}",
                }

    def watched(self, codegen: Callable[..., Any]) -> Callable[..., Any]:
        def watched_codegen(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
            with contextlib.suppress(*MISMATCHES):  # the search does without these features
                for kernel in scheduler.nodes:
                    self.note_kernel(kernel)
            return codegen(scheduler, *args, **kwargs)

        return watched_codegen

    def note_source(self, *args: Any, **_: Any) -> None:
        self.sources += [each for each in args if isinstance(each, str)]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        counters.clear()
        with (
            replacing("torch._inductor.scheduler.Scheduler.codegen", self.watched),
            replacing(
                "torch._inductor.graph.GraphLowering.save_output_code", lambda _: self.note_source
            ),
        ):
            yield
        if len(self.features) == 1:  # counters do not say which program they count for
            self.features[0] |= {f"counter {name}" for name in counters["inductor"]}
