"""What JAX and TensorFlow each supply to their common worker, and that worker's start."""

import abc
import contextlib
import functools
import importlib
import json
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from .. import builds, startup, variables
from ..protocol import Json, Refusal, Unit

Function = Callable[..., Any]


class Engine(abc.ABC):
    """A framework on one device, with the settings of one program.

    Making one starts the framework's threads, after which its process can be forked no more.
    """

    target: ClassVar[str]  # its name, and the prefix of its settings
    module: ClassVar[str]
    oldest_release: ClassVar[tuple[int, ...]]
    backends: ClassVar[tuple[str, ...]]  # the default first
    process_wide: ClassVar[tuple[str, ...]] = ()  # prefixes of settings that a process reads once
    shows_for_free: ClassVar[bool] = False  # the generated code takes no second compile
    has_shortcuts: ClassVar[bool] = False  # in this worker

    def __init__(self, device: str, settings: Json, shortcuts: str = "") -> None:
        """`shortcuts` names the side whose shortcuts it takes, if any."""
        self.shortcuts = shortcuts
        own = (f"{self.target}.backend", f"{self.target}.tf32")
        for key in settings:
            if key.startswith(f"{self.target}.") and key not in own:
                raise self.unknown("setting", key, own)
        self.backend = settings.get(own[0], self.backends[0])
        if self.backend not in self.backends:
            raise self.unknown("backend", self.backend, self.backends)
        self.allows_tf32 = settings.get(own[1], True)
        if not isinstance(self.allows_tf32, bool):
            raise Refusal(f"{own[1]} is '{self.allows_tf32}': use true or false")
        self.flags = {f"xla_{name}": value for name, value in under("xla.", settings).items()}

    def unknown(self, kind: str, name: object, known: tuple[str, ...]) -> Refusal:
        return startup.unknown(self.target, kind, name, known, f"use one of {', '.join(known)}")

    @staticmethod
    @abc.abstractmethod
    def set_environment() -> None:
        """Before the framework is imported."""

    @staticmethod
    @abc.abstractmethod
    def find_gpu() -> str | None:
        """Its name, if there is one."""

    @abc.abstractmethod
    def scope(self) -> AbstractContextManager[Any]:
        """Within this, ops run on the engine's device."""

    @abc.abstractmethod
    def tensor(self, array: Any) -> Any: ...

    def tensors(self, arrays: list[Any]) -> list[Any]:
        return list(map(self.tensor, arrays))

    @abc.abstractmethod
    def cast(self, tensor: Any, dtype: Any) -> Any: ...

    @abc.abstractmethod
    def array(self, tensor: Any) -> Any:
        """As NumPy's array, or for a 0-d tensor perhaps its scalar."""

    def op_by_op(self, function: Function, tensors: list[Any]) -> Function:
        """Gives one that runs as eager does, on tensors like these."""
        del tensors
        return function

    @abc.abstractmethod
    def compile(self, function: Function, tensors: list[Any]) -> tuple[Function, Callable[[], str]]:
        """Gives the compiled function, and one that gives its generated code."""


def under(prefix: str, settings: Json) -> Json:
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}


def try_settings(kind: type[Engine], device: str, settings: Json, shortcuts: str = "") -> Json:
    import numpy as np

    try:
        engine = kind(device, settings, shortcuts)
        with engine.scope():
            (x,) = engine.tensors([np.ones((4, 4), np.float32)])
            function, _ = engine.compile(lambda x: (x * x + x,), [x])
            engine.array(function(x)[0])
            engine.array(engine.op_by_op(lambda x: (x * 2,), [x])(x)[0])
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(
            f"{kind.module} fails on a trivial function, so mend the installation or change "
            f"--option: {type(error).__name__}: {str(error).strip().splitlines()[0]}"
        ) from error
    return {}


@functools.cache
def check_settings(kind: type[Engine], device: str, settings: str) -> None:
    """In a fork, because XLA ends its process over a flag that it does not know."""
    reply = startup.ask_in_fork(lambda: try_settings(kind, device, json.loads(settings)))
    if "lost" in reply:
        raise Refusal(
            f"{kind.module} dies on a trivial function with the settings {settings}: check their "
            "spelling against XLA's xla.proto"
        )


def shortcuts_work(kind: type[Engine], device: str) -> bool:
    """They rest on flags and private names, which any release may drop."""
    with contextlib.suppress(Refusal):
        return "lost" not in startup.ask_in_fork(lambda: try_settings(kind, device, {}, "eager"))
    return False


def shortcuts_for(kind: type[Engine], request: Json) -> str:
    return str(request["side"]) if kind.has_shortcuts and not request["stock"] else ""


def start(kind: type[Engine], hello: Json) -> Json:
    asked = hello["device"]
    startup.set_environment(asked)
    kind.set_environment()
    module = startup.import_framework(kind.module, kind.oldest_release)
    reply = {} if asked == "cpu" else startup.ask_in_fork(lambda: {"gpu": kind.find_gpu()})
    if "lost" in reply:
        raise Refusal(f"{kind.module} died while starting CUDA: use --target {kind.target}:cpu")
    gpu = reply.get("gpu")
    if asked == "cuda" and not gpu:
        raise startup.no_cuda(kind.target, kind.module)
    device = "cuda" if gpu else "cpu"
    check_settings(kind, device, json.dumps(hello["settings"], sort_keys=True))
    if kind.has_shortcuts:
        kind.has_shortcuts = bool(hello.get("search")) and shortcuts_work(kind, device)
    versions = [f"{kind.module} {module.__version__}", f"Python {platform.python_version()}"]
    if not gpu:
        versions.append(startup.vector_isa())
    compiler = [importlib.import_module("jaxlib")] if kind.module == "jax" else []
    versions.append(builds.describe(module, *compiler))
    return {
        "name": kind.target,
        "device": device,
        "device_name": gpu or startup.processor_name(),
        "versions": ", ".join(versions),
        "bands": True,
    }


def process_of(kind: type[Engine], request: Json, device: str) -> str:
    settings, shortcuts = request["settings"], shortcuts_for(kind, request)
    if request["side"] == "eager":
        return f"{device} {shortcuts}"
    if under("xla.", settings):
        check_settings(kind, device, json.dumps(settings, sort_keys=True))
    return json.dumps([shortcuts, *(under(x, settings) for x in kind.process_wide)], sort_keys=True)


def load(kind: type[Engine], request: Json, data: bytes, device: str) -> Unit:
    from . import programs

    engine = kind(device, request["settings"], shortcuts_for(kind, request))
    return programs.load(request, data, engine)


def main(kind: type[Engine]) -> None:
    bind = functools.partial
    startup.main(variables.OF_XLA, bind(start, kind), bind(load, kind), bind(process_of, kind))
