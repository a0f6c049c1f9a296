"""Turns settings into a call of torch.compile."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config

from .. import startup
from ..protocol import Json, Refusal
from . import private
from .patches import cpp_builds

Function = Callable[..., Any]

OWN_KEYS = (
    "torch.backend",
    "torch.mode",
    "torch.dynamic",
    "torch.tf32",
    "torch.emulate",
    "torch.build",
)
NOT_COMPILED = "torch.compile ran the function without compiling it: mend the installation"
RECOMPILE_LIMIT = 128

# Past its limit Dynamo would run eager, and every case would agree.
torch._dynamo.config.cache_size_limit = RECOMPILE_LIMIT
torch._dynamo.config.fail_on_cache_limit_hit = True
torch._dynamo.config.suppress_errors = False
# Each gradient is its own backward call, and a graph with donated buffers allows only one.
torch._functorch.config.donated_buffer = False


def unknown(kind: str, name: object, known: Iterable[str], advice: str) -> Refusal:
    return startup.unknown(f"torch {torch.__version__}", kind, name, known, advice)


def backend_of(settings: Json) -> str:
    backend = str(settings.get("torch.backend", "inductor"))
    known = torch._dynamo.list_backends(exclude_tags=())
    if backend not in known:
        usual = ["eager", "aot_eager", *torch._dynamo.list_backends()]
        raise unknown("backend", backend, known, f"use one of {', '.join(usual)}")
    return backend


def inductor_options(settings: Json) -> Json:
    """torch.compile takes a mode or options but not both, so the mode is spelled out."""
    modes = torch._inductor.list_mode_options()
    mode = settings.get("torch.mode", "default")
    if mode not in modes:
        raise unknown("mode", mode, modes, f"use one of {', '.join(modes)}")
    options = dict(modes[mode])
    for key, value in settings.items():
        if key.startswith("inductor."):
            options[key.removeprefix("inductor.")] = value
    known = torch._inductor.config.get_config_copy() if options else {}
    for name in options.keys() - known.keys():
        raise unknown("Inductor option", name, known, "see torch._inductor.list_options()")
    return options


def compile_function(function: Function, settings: Json) -> Function:
    for key in settings:
        if key.startswith("torch.") and key not in OWN_KEYS:
            raise unknown("setting", key, OWN_KEYS, f"use one of {', '.join(OWN_KEYS)}")
    dynamic = settings.get("torch.dynamic")
    if not isinstance(dynamic, bool | None):
        raise Refusal(f"torch.dynamic is '{dynamic}': use true, false or none")
    if not isinstance(settings.get("torch.tf32", True), bool):
        raise Refusal(f"torch.tf32 is '{settings['torch.tf32']}': use true or false")
    backend = backend_of(settings)
    options = inductor_options(settings) if backend == "inductor" else {}
    try:
        compiled: Function = torch.compile(
            function, backend=backend, fullgraph=True, dynamic=dynamic, options=options or None
        )
    except Exception as error:
        raise Refusal(f"torch.compile refuses these settings, so change them: {error}") from error
    return compiled


@contextlib.contextmanager
def caches(remember_graphs: bool, stock: bool = False) -> Iterator[None]:
    """Compiled kernels are shared, except with a stock compile. Whole graphs never are.

    Their cache has had faults of its own, by which one case would change the result of another. A
    case with several calls can show those faults, so it gets an empty cache to itself.
    """
    # Dynamo remembers by its name alone that a float argument had to be specialised.
    floats = private.find("torch._dynamo.symbolic_convert.TensorifyState")
    if floats:
        floats.force_specializations.clear()
    cpp_builds.current.prepare(sharing=not stock, afresh=stock or remember_graphs)
    with contextlib.ExitStack() as stack:
        if not remember_graphs:
            stack.enter_context(torch._inductor.config.patch(fx_graph_cache=False))
            stack.enter_context(torch._functorch.config.patch(enable_autograd_cache=False))
        yield
