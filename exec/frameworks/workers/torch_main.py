"""Starts the torch worker: sets its environment, checks the set-up, and then serves."""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

from . import cache, startup
from .protocol import Json, Refusal, Unit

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
    preload_sleef()


def choose_folders(root: Path) -> None:
    """Inductor's keys leave out torch's headers, so after an upgrade it would load old kernels."""
    import torch

    kernels = root / "kernels" / f"{torch.__version__}-{torch.version.git_version[:8]}"
    headers = root / "headers"
    for folder in (kernels, headers):
        folder.mkdir(parents=True, exist_ok=True)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(kernels)
    os.environ["TMPDIR"] = str(kernels)  # what a killed compiler leaves is trimmed with the rest
    tempfile.tempdir = str(headers)  # where Inductor keeps its precompiled headers


def check(hello: Json, device: str) -> Json:
    from . import torch_setup

    return torch_setup.check(hello["settings"], device) | {"max_programs": MAX_PROGRAMS}


def start(hello: Json) -> Json:
    device = hello["device"]
    root = cache.folder("torch")
    set_environment(device)
    torch = startup.import_framework("torch", OLDEST_RELEASE)
    choose_folders(root)
    if device != "cpu":
        info = startup.ask_in_fork(
            lambda: check(hello, "cuda") if torch.cuda.is_available() else {}
        )
        if "lost" in info:
            raise Refusal(f"torch died while starting CUDA ({info['lost']}): use torch:cpu")
        if "device" in info:
            return info
    if device == "cuda":
        raise startup.no_cuda("torch", "torch")
    return check(hello, "cpu")


def load(request: Json, data: bytes, device: str) -> Unit:
    from . import torch_unit

    return torch_unit.load(request, data, device)


def main() -> None:
    startup.main(start, load)
