"""Intercepts torch.compile. Dynamo runs as it would; the recorder takes the compiler's place."""

import contextlib
import functools
import inspect
import operator
import os
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch._dynamo.source import NumpyTensorSource, TensorPropertySource
from torch._dynamo.symbolic_convert import InstructionTranslator

from ..protocol import brief
from .draft import gap
from .inputs import tensors_in
from .program import TORCH_FOLDER, Kind, Program, Slot
from .recorder import History, Recorder
from .settings import Request, Watcher, make_request
from .tracer import FunctionMode

Function = Callable[..., Any]
CALLERS_FOR_THE_USER = ("torch.nn.modules.", "torch.compiler", "torch.testing.")


def read_slot(placeholder: torch.fx.Node) -> Slot:
    argument = placeholder.meta["grapharg"]
    source = argument.source
    kind = Kind.SIZE if isinstance(source, TensorPropertySource) else Kind.ARGUMENT
    is_boxed = argument.pass_arg_as_tensor and not isinstance(source, NumpyTensorSource)
    if is_boxed and argument.fake_tensor.dtype == torch.float64:
        kind = Kind.BOXED_FLOAT
    key = getattr(source, "name", placeholder.name)
    return Slot(key() if callable(key) else key, placeholder.name, kind)


def has_symbolic_sizes(placeholders: list[torch.fx.Node]) -> bool:
    examples = [node.meta.get("example_value", node.meta.get("val")) for node in placeholders]
    shapes = [example.shape for example in examples if isinstance(example, torch.Tensor)]
    return any(isinstance(size, torch.SymInt) for shape in shapes for size in shape)


def name_of_callable(model: Any) -> str:
    model = getattr(model, "__self__", model)
    return str(getattr(model, "__name__", type(model).__name__))


def label_frame(code: types.CodeType, owner: Any) -> str:
    """Block (model.py:14), or forward (model.py:20, after a graph break)."""
    is_users = not code.co_filename.startswith(TORCH_FOLDER)
    name, line = code.co_name, str(code.co_firstlineno)
    if resumed := re.fullmatch(r"torch_dynamo_resume_in_(.*)_at_(\d+)", name):
        name, line = resumed[1], f"{resumed[2]}, after a graph break"
    if owner is not None and (name == "forward" or not is_users):
        name = name_of_callable(owner)
    return f"{name} ({os.path.basename(code.co_filename)}:{line})" if is_users else name


def is_torch_calling() -> bool:
    """torch.cond and others compile for their own ends. A few modules do it for the user."""
    caller: str = sys._getframe(2).f_globals.get("__name__", "")
    return caller.partition(".")[0] == "torch" and not caller.startswith(CALLERS_FOR_THE_USER)


class Flattener:
    """Makes one graph of what a function runs eagerly, for when Dynamo cannot."""

    def __init__(self) -> None:
        self.graph = torch.fx.Graph()
        self.nodes: dict[int, tuple[torch.Tensor, torch.fx.Node]] = {}
        self.inputs: list[torch.Tensor] = []  # as they were when first used

    def node(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self.nodes:
            first_call = next((n for n in self.graph.nodes if n.op != "placeholder"), None)
            with (
                self.graph.inserting_before(first_call) if first_call else contextlib.nullcontext()
            ):
                self.nodes[id(value)] = value, self.graph.placeholder(f"input_{len(self.inputs)}")
            self.inputs.append(value.detach().clone().requires_grad_(value.requires_grad))
        return self.nodes[id(value)][1]

    def record(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        mapped = torch.fx.node.map_aggregate((args, kwargs), self.node)
        result = function(*args, **kwargs)
        node = self.graph.call_function(function, *mapped)
        if isinstance(result, torch.Tensor):
            self.nodes[id(result)] = result, node
        for index, item in enumerate(result if isinstance(result, list | tuple) else ()):
            if isinstance(item, torch.Tensor):
                self.nodes[id(item)] = (
                    item,
                    self.graph.call_function(operator.getitem, (node, index)),
                )
        return result


class Interpreted(torch.nn.Module):  # type: ignore[misc]
    """A graph that needs no Python source, which not every torch function can be printed as."""

    def __init__(self, graph: torch.fx.Graph) -> None:
        super().__init__()
        self.graph = graph
        self.code = repr([(node.target, node.args, node.kwargs) for node in graph.nodes])

    def forward(self, *arguments: Any) -> Any:
        return torch.fx.Interpreter(self, graph=self.graph).run(*arguments)


class Interceptor:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.watcher = Watcher()
        self.histories: dict[object, History] = {}
        self.backends: dict[Request, Function] = {}
        self.compile_count = 0
        self.real_compile, self.real_optimize = torch.compile, torch._dynamo.optimize

    def install(self) -> None:
        @functools.wraps(self.real_compile)
        def compile(*args: Any, **kwargs: Any) -> Any:
            return (self.real_compile if is_torch_calling() else self.compile)(*args, **kwargs)

        @functools.wraps(self.real_optimize)
        def optimize(*args: Any, **kwargs: Any) -> Any:
            return (self.real_optimize if is_torch_calling() else self.optimize)(*args, **kwargs)

        torch.compile, torch._dynamo.optimize = compile, optimize

    def backend_for(self, request: Request) -> Function:
        """One for equal requests, since Dynamo compiles anew for each backend."""
        self.compile_count += 1

        def backend(module: torch.fx.GraphModule, _: Any) -> Function:
            return self.accept(request, module)

        return self.backends.setdefault(request, backend)

    def optimize(self, backend: Any = "inductor", **options: Any) -> Any:
        request = make_request(backend, None, options.get("dynamic"), None)
        return self.real_optimize(self.backend_for(request), **options)

    def compile(self, model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(self.compile, **options)
        kept = [options.pop(name, None) for name in ("backend", "mode", "options")]
        request = make_request(kept[0], kept[1], options.get("dynamic"), kept[2])
        compiled = self.real_compile(model, backend=self.backend_for(request), **options)
        if compiled is not model and isinstance(compiled, torch.nn.Module):
            compiled.forward = self.guard(compiled.forward, model, request)
        elif compiled is not model and inspect.isfunction(compiled):
            compiled = self.guard(compiled, model, request)
        return compiled

    def accept(self, request: Request, module: torch.fx.GraphModule) -> Function:
        frame = InstructionTranslator.current_tx()
        scope = {"L": dict(frame.f_locals), "G": frame.f_globals}
        # torch's own modules all run in the frame of one wrapper, which holds them as `fn`.
        wrapped = (
            frame.f_locals.get("fn") if frame.f_code.co_filename.startswith(TORCH_FOLDER) else None
        )
        label = label_frame(frame.f_code, frame.f_locals.get("self", wrapped))
        function = frame.f_code, id(wrapped)
        is_first = torch._guards.CompileContext.current_compile_id().frame_compile_id == 0
        if is_first or function not in self.histories:  # first again after torch._dynamo.reset()
            self.histories[function] = History()
        history = self.histories[function]

        placeholders = list(module.graph.find_nodes(op="placeholder"))
        settings, gaps = self.watcher.settings(request)
        if not history.count and has_symbolic_sizes(placeholders) and not request.dynamic:
            settings.setdefault("torch.dynamic", "true")
            what = "some sizes are dynamic from the first call, and in a graph all or none are"
            gaps.append(gap(what, "compile with dynamic=True"))
        program = Program(module, list(map(read_slot, placeholders)), label, settings, gaps)

        def lookup(key: str) -> Any:
            with contextlib.suppress(Exception):
                return eval(key, dict(scope))  # Dynamo's own expression, such as L['scale']
            return None

        return lambda *arguments: self.recorder.run(program, history, lookup, *arguments)

    def guard(self, compiled: Function, model: Function, request: Request) -> Function:
        """If Dynamo itself fails, that may be the very fault, so the call is kept all the same."""
        flatten = torch._dynamo.disable(self.flatten)

        @functools.wraps(compiled)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                return compiled(*args, **kwargs)
            except torch._dynamo.exc.TorchDynamoException as error:
                reason = brief(error)
            return flatten(functools.partial(model, *args, **kwargs), request, reason)

        return guarded

    def flatten(self, call: functools.partial[Any], request: Request, reason: str) -> Any:
        flattener = Flattener()
        with FunctionMode(flattener.record):
            results = call()
        flattener.graph.output(list(map(flattener.node, tensors_in(results))))
        slots = [
            Slot(node.name, node.name) for node in flattener.graph.find_nodes(op="placeholder")
        ]
        settings, gaps = self.watcher.settings(request)
        what = f"these are the ops that eager mode ran, as Dynamo failed with {reason}"
        gaps.append(gap(what, "make the function compile"))
        label = name_of_callable(call.func)
        program = Program(Interpreted(flattener.graph), slots, label, settings, gaps)
        with contextlib.suppress(Exception), torch.random.fork_rng([]):  # the recorder notes it
            self.recorder.run(program, History(), lambda _: None, *flattener.inputs)
        return results
