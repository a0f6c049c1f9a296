"""Checks that torch.compile works with the user's settings, and describes the installation."""

import os
import platform
import sys
from datetime import date

import torch
import torch._inductor.config

from .. import builds, cache
from ..protocol import Json, Refusal, printable
from ..startup import processor_name
from . import compiler, errors
from .patches import cpp_builds, guarded_buffers


def check_cpp_compiler() -> None:
    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except Exception as error:
        raise Refusal(
            f"Inductor needs a C++ compiler, and `{os.environ.get('CXX', 'g++')}` does not run: "
            "install g++, or set CXX to a compiler"
        ) from error


def probe(x: torch.Tensor) -> tuple[torch.Tensor, bool]:
    return (x @ x).sin().sum(0), torch.compiler.is_compiling()


def warm_up(settings: Json, device: str) -> None:
    """Proves that compiled code runs, and pays once for all that torch sets up on first use."""
    function = compiler.compile_function(probe, settings)
    try:
        with compiler.caches(False):
            _, compiled = function(torch.ones(32, 32, device=device))
    except Exception as error:
        failure = errors.failure_of(error)
        raise Refusal(
            "torch.compile fails on a trivial function, so mend the installation or change "
            f"--backend, --mode or --option: {failure.text}"
        ) from error
    cpp_builds.current.finish_warm_up()
    if not compiled:
        raise Refusal(compiler.NOT_COMPILED)
    torch._dynamo.reset()


def start_emulating(image: bytes, settings: Json) -> str:
    """Gives Triton's version."""
    from .emulated import programs

    programs.install(image)
    with programs.modes():
        warm_up(settings, "cpu")
    return str(sys.modules["triton"].__version__)


def environment() -> str:
    """What `collect_env` prints. That takes seconds, so it is kept for a day."""
    from torch.utils import collect_env

    key = [sys.executable, torch.__version__, torch.__file__, platform.node(), str(date.today())]
    entry = cache.folder("torch") / "kernels" / f"environment-{cache.digest(str(key).encode())}"
    if (text := cache.read_entry(entry)) is None:
        text = printable(collect_env.get_pretty_env_info()).encode()
        cache.write_entry(entry, text)
    return text.decode()


def check(hello: Json, device: str) -> Json:
    settings = hello["settings"]
    info: Json = {"name": "torch", "device": device, "bands": True}
    versions = [f"torch {torch.__version__}", f"Python {platform.python_version()}"]
    uses_cpp = device != "cuda" and compiler.backend_of(settings) == "inductor"
    if uses_cpp:
        check_cpp_compiler()
    if uses_cpp and device == "cpu":
        guarded_buffers.install()
    if device == "ptx" and uses_cpp:
        versions.append(f"Triton {start_emulating(hello['payload'], settings)}")
    warm_up(settings, "cuda" if device == "cuda" else "cpu")
    if uses_cpp and device == "cpu":
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        isa = pick_vec_isa()
        versions.append(str(isa).upper() if isa else "no vector code")
        info["vector_bits"] = isa.bit_width()
        if not isa:
            info["warning"] = (
                "Inductor emits only scalar CPU code here, which hides the faults of its vector "
                "code: check ATEN_CPU_CAPABILITY and the C++ compiler, or use torch from PyPI"
            )
    if device == "cpu":
        versions.append(f"ATen {torch.backends.cpu.get_cpu_capability()}")
    if device == "cuda":
        versions.append(f"CUDA {torch.version.cuda}")
    versions.append(builds.describe(torch))
    name = "emulated sm_80" if device == "ptx" else processor_name()
    return info | {
        "device_name": torch.cuda.get_device_name() if device == "cuda" else name,
        "versions": ", ".join(versions),
        "folder": os.path.dirname(torch.__file__),
        "options": sorted(torch._inductor.config.get_config_copy()),
    }
