"""Hooks into torch.compile, picks the calls to judge, and keeps their verdicts."""

import contextlib
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import Any

import torch
import torch._dynamo
import torch._inductor.compile_fx
from torch.fx import GraphModule

from ..judging.ledger import Ledger
from ..judging.result import Result
from ..pytorch.private import find, replacing
from . import capture, places
from .calls import Call
from .compiler import ahead_of_time, inductor
from .copies import Uncopyable
from .graphs import CapturedGraph, eager_form
from .thread_state import setting, state


def is_torchs_own() -> bool:
    """Eager runs cond and while_loop through a compile of its own."""
    in_operator = find("torch._higher_order_ops.utils._in_hop_compile")
    return state.is_judging or torch.compiler.is_exporting() or bool(in_operator and in_operator())


class Audit(Ledger):
    """What `with unfuse.audit()` gives. `result` is the worst of `results`."""

    how_to_compile = "call what torch.compile returns, on tensors"

    def __init__(
        self, db: str | os.PathLike[str] | None = None, is_quiet: bool = False, target: str = ""
    ) -> None:
        super().__init__(db, target)
        self.is_quiet = is_quiet
        self.graphs: list[CapturedGraph] = []
        self.unfinished: set[Call] = set()
        self.packages: weakref.WeakKeyDictionary[Any, CapturedGraph] = weakref.WeakKeyDictionary()
        self.checked_code: set[Any] = set()
        self.process = 0
        self.stack = contextlib.ExitStack()

    def call_counts(self) -> list[int]:
        return [each.call_count for each in self.graphs]

    def is_active(self) -> bool:
        return self.process == os.getpid() and not state.is_judging

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        with setting("is_judging", True), torch.no_grad():
            yield

    def advice_for(self, result: Result) -> str:
        part = f"the module `{result.module}`" if result.module else "that code"
        return f"leave {part} uncompiled, with torch.compiler.disable"

    def target_name(self) -> str:
        return self.target or ("torch:cuda" if torch.cuda.is_initialized() else "torch:cpu")

    def call(self, graph: CapturedGraph, compiled: Callable[..., Any], args: Sequence[Any]) -> Any:
        if capture.is_fork:
            return graph.function(*args)
        if not self.is_active():
            return compiled(*args)
        graph.call_count += 1
        owes_gradients = (
            torch.is_grad_enabled() and not graph.has_judged_gradients and graph.call_count <= 8
        )
        is_sampled = graph.call_count == 1 or owes_gradients or self.can_afford_a_repeat()
        self.on_step(f"{graph.label}, call {graph.call_count}")
        try:
            call = Call(self, graph, args, is_sampled)
        except Uncopyable as reason:
            gap = f"{reason}; pass plain tensors"
            if graph.call_count == 1:
                self.record(f"{graph.label}, call 1", lambda: Result().leaving_out([gap]))
            return compiled(*args)
        try:
            return call.run(compiled, args)
        finally:
            self.on_return()

    def call_package(
        self, loaded: Any, eager: Any, compiled: Callable[..., Any], args: list[Any]
    ) -> Any:
        label = "a package of AOTInductor"
        if not eager:
            gap = "its module is not known; build the package in the same script"
            self.record(label, lambda: Result().leaving_out([gap]), False)
            return compiled(*args)
        if loaded not in self.packages:
            self.packages[loaded] = CapturedGraph(eager, label, self.target_name())
            self.graphs.append(self.packages[loaded])
        self.packages[loaded].function = eager
        return self.call(self.packages[loaded], compiled, args)

    def wrap_backend(self, original: Any) -> Any:
        def compile_graph(output: Any, module: GraphModule, *examples: Any) -> Any:
            if capture.is_fork:
                return module.forward
            if output.export or is_torchs_own():
                return original(output, module, *examples)
            label = places.label_of(output.root_tx.f_code, output.root_tx.f_locals)
            eager, held = eager_form(module)
            graph = CapturedGraph(eager, label, self.target_name(), output.compiler_fn)
            args = [x.meta["grapharg"].example for x in module.graph.find_nodes(op="placeholder")]
            self.on_step(f"the compiler, for {label}")
            try:
                compiled = original(output, module, *examples)
            except torch._dynamo.exc.BackendCompilerFailed as error:
                self.note_failure(graph, [*args, *held], error)
                raise
            self.graphs.append(graph)
            for node in eager.graph.nodes:
                node.meta.pop("grapharg", None)
            count = len(args)
            return lambda *given: self.call(graph, lambda *x: compiled(*x[:count]), [*given, *held])

        return compile_graph

    def note_failure(self, graph: CapturedGraph, args: list[Any], error: Exception) -> None:
        self.graphs.append(graph)
        given = [x.node.hint if isinstance(x, torch.SymInt | torch.SymFloat) else x for x in args]
        with torch._guards.tracing(None):
            self.record(
                f"{graph.label}, call 1", lambda: graph.judge_failure(graph.program(given), error)
            )

    def wrap_entry(self, original: Any) -> Any:
        def choose_callback(callback: Any) -> Any:
            """Dynamo calls it as a compiled function is entered, whenever that was wrapped."""
            chosen, caller = original(callback), sys._getframe(1)
            is_entry = caller.f_code.co_name == "compile_wrapper" and callable(chosen)
            if is_entry and self.is_active() and not is_torchs_own():
                names = caller.f_locals
                if names["prior"] is None:
                    self.check_capture(names["fn"], names["args"], names["kwargs"], chosen)
            return chosen

        return choose_callback

    def check_capture(self, function: Any, args: Any, kwargs: Any, callback: Any) -> None:
        code = getattr(function, "__code__", type(function))
        is_first = code not in self.checked_code
        self.checked_code.add(code)
        if is_first or self.can_afford_a_repeat():
            name = getattr(function, "__qualname__", type(function).__name__)
            wants_gradients = torch.is_grad_enabled()

            def judge() -> Result:
                with torch.set_grad_enabled(wants_gradients):
                    return capture.check(function, args, kwargs, callback)

            self.record(f"{name}, {'call 1' if is_first else 'a later call'}", judge, False)

    def __enter__(self) -> "Audit":
        torch._dynamo.reset()  # what is already compiled lacks our hooks
        self.process, self.start = os.getpid(), time.monotonic()
        for patch in (
            replacing(
                "torch._dynamo.output_graph.OutputGraph.call_user_compiler", self.wrap_backend
            ),
            replacing("torch._dynamo.eval_frame._callback_from_stance", self.wrap_entry),
            *inductor.patches(),
            *ahead_of_time.patches(self.call_package),
        ):
            self.stack.enter_context(patch)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        try:
            for call in list(self.unfinished) if not isinstance(error, KeyboardInterrupt) else ():
                call.end_backward(error)
        finally:
            self.process = 0
            self.stack.close()
        self.store_findings(is_hurried=isinstance(error, KeyboardInterrupt))
        if not self.is_quiet:
            print(self)
