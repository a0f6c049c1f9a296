"""The ONNX Runtime worker: no graph optimizations against all of them."""

import platform
from typing import TYPE_CHECKING, Any

from .. import builds, startup
from ..protocol import Json, Refusal, Unit

if TYPE_CHECKING:
    from .sessions import Setup

OLDEST_RELEASES = {"onnx": (1, 19), "onnxruntime": (1, 18)}
PREFIX = "onnxruntime."
BACKENDS = ("optimizer", "eager")
SWITCHES = ("tf32", "weights")

optimizers: list[str] = []


def setup_for(settings: Json, device: str) -> "Setup":
    from .sessions import Setup

    own = {k.removeprefix(PREFIX): v for k, v in settings.items() if k.startswith(PREFIX)}
    backend = own.pop("backend", BACKENDS[0])
    if backend not in BACKENDS:
        raise startup.unknown("onnxruntime", "backend", backend, BACKENDS, "use optimizer or eager")
    for name, value in own.items():
        if name not in (*SWITCHES, *optimizers):
            advice = "`unfuse fuzz --reach` lists its optimizers"
            raise startup.unknown("onnxruntime", "setting", name, [*SWITCHES, *optimizers], advice)
        if not isinstance(value, bool):
            raise Refusal(f"{PREFIX}{name} is '{value}': use true or false")
    disabled = [name for name in optimizers if not own.get(name, True)]
    return Setup(device, backend != "eager", disabled, own.get("tf32", True))


def import_frameworks() -> list[Any]:
    return [startup.import_framework(name, oldest) for name, oldest in OLDEST_RELEASES.items()]


def start(hello: Json) -> Json:
    asked = hello["device"]
    startup.set_environment(asked)
    onnx, module = import_frameworks()
    from . import programs, sessions  # noqa: F401  # so that no fork has to

    has_gpu = asked != "cpu" and startup.ask_in_fork(lambda: {"gpu": sessions.has_gpu()}).get("gpu")
    if asked == "cuda" and not has_gpu:
        raise startup.no_cuda("onnxruntime", "onnxruntime")
    device = "cuda" if has_gpu else "cpu"
    optimizers[:] = startup.ask_in_fork(lambda: {"all": sessions.optimizer_names(device)})["all"]
    setup_for(hello["settings"], device)
    versions = [f"onnxruntime {module.__version__}", f"onnx {onnx.__version__}"]
    versions += [f"Python {platform.python_version()}", *[startup.vector_isa()] * (not has_gpu)]
    return {
        "name": "onnxruntime",
        "device": device,
        "device_name": "CUDA provider" if has_gpu else startup.processor_name(),
        "versions": ", ".join([*versions, builds.describe(module)]),
        "rewrites": [] if "baseline" in hello else optimizers,
        "switches": [PREFIX + name for name in optimizers],
    }


def load(request: Json, data: bytes, device: str) -> Unit:
    from dataclasses import replace

    from . import programs

    (program,) = request["programs"]
    setup, is_compiled = setup_for(request["settings"], device), request["side"] == "compiled"
    # Without optimizers, weights may as well be inputs, which saves a session for each input set.
    return programs.Unit(
        program,
        setup if is_compiled else replace(setup, optimizes=False),
        is_compiled or request["stock"],
        data[-program["call"]["size"] :],
    )


def main() -> None:
    startup.main("ORT_", start, load)
