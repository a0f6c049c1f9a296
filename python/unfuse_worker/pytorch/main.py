"""Starts the torch worker: sets its environment, checks the set-up, and then serves."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
from pathlib import Path

from .. import cache, startup, variables
from ..protocol import Json, Refusal, Stream, Unit
from . import changes, coverage, private
from .patches import cpp_builds

OLDEST_RELEASE = (2, 6)
MAX_PROGRAMS = 64


def preload_sleef() -> None:
    """conda-forge keeps SLEEF apart, and without it Inductor silently emits scalar code."""
    if not Path(sys.prefix, "conda-meta").is_dir():
        return
    os.environ.setdefault("CONDA_PREFIX", sys.prefix)
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    if sleef.exists():
        ctypes.CDLL(str(sleef), mode=ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = f"{sleef} {os.environ.get('LD_PRELOAD', '')}".strip()


def set_environment(device: str) -> None:
    startup.set_environment(device)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    os.environ["SYMPY_CACHE_SIZE"] = "20000"  # a pack overflows the default of 1,000
    os.environ["OMP_WAIT_POLICY"] = "passive"  # a kernel's threads may share one core
    preload_sleef()


def take_over_builds(root: Path) -> None:
    """Inductor's keys leave out torch's headers, so after an upgrade it would load old kernels."""
    import torch

    release = f"{torch.__version__}-{torch.version.git_version[:8]}"
    try:
        cpp_builds.current = cpp_builds.Builds(root, release)
        cpp_builds.current.install()
    except OSError as error:
        raise cache.cannot_write(root, error) from error


def describe_search(hello: Json) -> Json:
    from ..seeds import entries
    from . import compiler, tables

    if compiler.backend_of(hello["settings"]) != "inductor" and not hello.get("baseline"):
        return {}
    change = changes.current
    patterns = [each.name for each in tables.patterns().values()]
    return {
        "rewrites": change.lines if hello.get("baseline") else patterns,
        "watched": {name: name in change.branches for name in sorted(change.watched)},
        "seeds": entries.describe(),
        "covers_lines": True,
        "routes": True,
        "interprets": True,
    }


def check(hello: Json, device: str) -> Json:
    try:
        from . import setup

        info = setup.check(hello, device) | {"max_programs": MAX_PROGRAMS}
        return info | describe_search(hello) if hello.get("search") else info
    except (AttributeError, ImportError) as error:
        raise private.mismatch(error) from error


def import_compiler() -> None:
    """A process that has started CUDA cannot fork, so none can warm up by compiling. It does all
    that needs no device, which would take each fork several seconds."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or asking for a GPU would start CUDA
    for name in (
        "compile_fx",
        "codegen.triton",
        "fx_passes.post_grad",
        "runtime.triton_heuristics",
    ):
        importlib.import_module(f"torch._inductor.{name}")
    importlib.import_module(f"{__package__}.programs")
    from torch._inductor import codecache
    from torch._inductor.runtime.triton_compat import triton_key

    codecache.torch_key()
    triton_key()


def start_on_gpu(hello: Json) -> Json | None:
    import torch

    if not startup.ask_in_fork(lambda: {"found": torch.cuda.is_available()}).get("found"):
        return None
    with contextlib.suppress(ImportError):  # the check names what is missing
        import_compiler()
    info = startup.ask_in_fork(lambda: check(hello, "cuda"))
    if "lost" in info:
        raise Refusal(f"torch died while starting CUDA ({info['lost']}): use torch:cpu")
    return info


def start(hello: Json) -> Json:
    spec = importlib.util.find_spec("torch")
    if not (hello.get("search") and spec and spec.origin):
        return start_compiler(hello)
    package = Path(spec.origin).parent
    changes.compare(package, Path(hello.get("baseline") or package))
    coverage.install(package, cache.folder("torch") / "lines", changes.current.code)
    info = start_compiler(hello)
    coverage.listen()
    coverage.usual -= changes.current.watched
    return info


def start_compiler(hello: Json) -> Json:
    device = hello["device"]
    root = cache.folder("torch")
    set_environment(device)
    startup.import_framework("torch", OLDEST_RELEASE)
    take_over_builds(root)
    if device in ("cpu", "ptx"):
        return check(hello, device)
    info = start_on_gpu(hello)
    if not info and device == "cuda":
        raise startup.no_cuda("torch", "torch")
    return info or check(hello, "cpu")


def load(request: Json, data: bytes, device: str) -> Unit:
    from . import programs

    if request.get("interpret"):
        from .interpreter.unit import InterpretedUnit

        return InterpretedUnit(request, device.replace("ptx", "cpu"), data)
    if device == "ptx" and request["settings"].get("torch.emulate", True):
        from .emulated.programs import EmulatedUnit

        return programs.load(request, data, "cpu", EmulatedUnit)
    return programs.load(request, data, device.replace("ptx", "cpu"), programs.CompiledUnit)


@functools.cache
def register_patterns(device: str) -> None:
    """On a GPU, the process that this one is a fork of has compiled nothing."""
    from . import setup

    if device == "cuda":
        setup.warm_up({}, device)


def ask(stream: Stream, request: Json, device: str) -> Json:
    from ..seeds import drafting
    from . import setup

    if request["request"] == "environment":
        return {"environment": setup.environment()}
    register_patterns(device)
    return drafting.answer(stream, request)


def main() -> None:
    startup.main(variables.OF_TORCH, start, load, ask=ask)
