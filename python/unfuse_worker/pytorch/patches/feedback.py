"""Watches Inductor at work."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torch._dynamo.utils import counters

from .. import coverage, errors, tables
from ..private import MISMATCHES, replacing

ENTRIES = ("LoweringPatternEntry", "GraphPatternEntry", "ReplacementPatternEntry")


def program_of(subject: Any) -> int | None:
    """For a node of any stage, a stack trace, or the frame that Dynamo is tracing."""
    text = subject if type(subject) is str else None
    if type(subject).__name__.endswith("InstructionTranslator"):
        text = subject.f_code.co_filename
    if text:
        return int(found[1]) if (found := errors.PROGRAM_FILE.search(text)) else None
    with contextlib.suppress(*MISMATCHES):  # it may be half built
        programs = map(errors.program_of, errors.fx_nodes(subject))
        return next((each for each in programs if each is not None), None)
    return None


class Report:
    """What Inductor did to each program of a unit, and the code that it wrote."""

    def __init__(self, program_count: int) -> None:
        self.lines = coverage.Lines(program_count, program_of)
        self.features = self.lines.of_program
        self.sources: list[str] = []
        self.owners: dict[str, int] = {}  # the program of each buffer

    def noting_pattern(self, apply: Callable[..., Any]) -> Callable[..., Any]:
        def noted_apply(entry: Any, match: Any, graph: Any, node: Any) -> Any:
            self.features[program_of(match) or 0].add(tables.name_of(entry))
            return apply(entry, match, graph, node)

        return noted_apply

    def noting_backward(self, set_trace: Callable[..., Any]) -> Callable[..., Any]:
        """Autograd gives the stack of the forward op before it runs that op's derivative."""

        def noted_trace(stack: list[str], *args: Any, **kwargs: Any) -> Any:
            self.lines.enter("".join(stack))
            return set_trace(stack, *args, **kwargs)

        return noted_trace

    def note_kernel(self, kernel: Any) -> None:
        """Notes the ops that are left after all rewrites, their kind of kernel, and fusions."""
        for part in kernel.get_nodes():
            kind = type(getattr(part.node, "data", part.node)).__name__
            for node in errors.fx_nodes(part):
                program = errors.program_of(node)
                if program is None:
                    continue
                self.owners.update(dict.fromkeys(part.get_buffer_names(), program))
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
            if coverage.usual:
                for kind in ENTRIES:
                    name = f"{tables.MATCHER}.{kind}.apply"
                    stack.enter_context(replacing(name, self.noting_pattern))
                name = "torch.fx.traceback.set_stack_trace"
                stack.enter_context(replacing(name, self.noting_backward))
                stack.enter_context(self.lines.recording())
            yield
        if len(self.features) == 1:  # counters do not say which program they count for
            self.features[0] |= {f"counter {name}" for name in counters["inductor"]}
