"""Watches Inductor at work."""

import contextlib
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch.fx.traceback
from torch._dynamo.utils import counters

from .. import changes, errors
from ..private import MISMATCHES, find, replacing

PATTERNS = "torch._inductor.pattern_matcher"
ENTRIES = ("LoweringPatternEntry", "GraphPatternEntry", "ReplacementPatternEntry")
# Finding the program that a line runs for is slow, so a line in an inner loop stops being asked.
MOST_VISITS = 200


def name_of(entry: Any) -> str:
    handler = getattr(entry, "handler", None)
    own = getattr(entry, "pattern_name", None) or getattr(handler, "__qualname__", None)
    return str(own or getattr(entry.pattern, "fns", ["pattern"])[0]).replace(".<locals>", "")


def pattern_names() -> list[str]:
    """Those that are registered once something has been compiled. Variants may share a name."""
    kind = find(f"{PATTERNS}.PatternEntry")
    return sorted({name_of(each) for each in gc.get_objects() if kind in type(each).__mro__})


def running_program() -> int | None:
    """The one that the compiler is working on now, if its stack shows that."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        nodes = [node for value in frame.f_locals.values() for node in errors.fx_nodes(value)]
        if len(programs := set(map(errors.program_of, nodes)) - {None}) == 1:
            return programs.pop()
    traced = torch.fx.traceback.get_current_meta().get("stack_trace") or ""
    return int(found[1]) if (found := errors.PROGRAM_FILE.search(traced)) else None


class Report:
    """What Inductor did to each program of a unit, and the code that it wrote."""

    def __init__(self, program_count: int) -> None:
        self.features: list[set[str]] = [set() for _ in range(program_count)]
        self.sources: list[str] = []
        self.visits = Counter[str]()

    def credit(self, feature: str, program: int | None) -> None:
        """To every program, if it is not known which."""
        for features in self.features if program is None else self.features[program:][:1]:
            features.add(feature)

    def note_line(self, line: str) -> None:
        self.visits[line] += 1
        if self.visits[line] < MOST_VISITS:
            self.credit(line, running_program())

    def noting_pattern(self, apply: Callable[..., Any]) -> Callable[..., Any]:
        def noted_apply(entry: Any, match: Any, graph: Any, node: Any) -> Any:
            self.credit(name_of(entry), errors.program_of(node))
            return apply(entry, match, graph, node)

        return noted_apply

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
            contextlib.ExitStack() as stack,
            replacing("torch._inductor.scheduler.Scheduler.codegen", self.watched),
            replacing(
                "torch._inductor.graph.GraphLowering.save_output_code", lambda _: self.note_source
            ),
        ):
            for kind in ENTRIES:
                stack.enter_context(replacing(f"{PATTERNS}.{kind}.apply", self.noting_pattern))
            changes.on_reach.append(self.note_line)
            stack.callback(changes.on_reach.clear)
            yield
        if len(self.features) == 1:  # counters do not say which program they count for
            self.features[0] |= {f"counter {name}" for name in counters["inductor"]}
