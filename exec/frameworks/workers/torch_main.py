"""Starts the torch worker: sets its environment, checks the set-up, and then serves."""

import ctypes
import gc
import logging
import os
import resource
import sys
import tempfile
import warnings
from pathlib import Path

from . import cache, forkserver, protocol
from .protocol import Json, Message, Refusal, Stream

OLDEST_RELEASE = (2, 6)
MAX_PROGRAMS = 64
INTERPRETER_ADVICE = "or name another interpreter with --python or UNFUSE_PYTHON"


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
    # Jobs are the unit of parallelism, and a process with threads cannot be forked.
    for name in ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "TORCHINDUCTOR_COMPILE"):
        os.environ[f"{name}_THREADS"] = "1"
    os.environ["SYMPY_CACHE_SIZE"] = "20000"  # a pack overflows the default of 1,000
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # deaths are routine
    preload_sleef()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


def import_torch() -> None:
    try:
        import torch
    except Exception as error:
        raise Refusal(
            f"{sys.executable} cannot import torch ({error}): "
            f"run `{sys.executable} -m pip install torch`, {INTERPRETER_ADVICE}"
        ) from error
    if torch.__version__ < OLDEST_RELEASE:
        raise Refusal(
            f"{sys.executable} has torch {torch.__version__}, and unfuse needs 2.6 or later: "
            f"upgrade it, {INTERPRETER_ADVICE}"
        )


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

    return torch_setup.check(hello["settings"], device)


def check_cuda(stream: Stream) -> None:
    """Runs in a fork, because a process that has asked for CUDA can be forked no more."""
    import torch

    while hello := stream.receive():
        try:
            reply = check(hello.header, "cuda") if torch.cuda.is_available() else {}
        except Refusal as refusal:
            reply = {"error": str(refusal)}
        stream.send(Message(reply))


def start(hello: Message) -> Json:
    device = hello.header["device"]
    root = cache.folder("torch")
    set_environment(device)
    import_torch()
    choose_folders(root)
    if device != "cpu":
        info = forkserver.ask_once(check_cuda, hello).header
        if "lost" in info:
            raise Refusal(f"torch died while starting CUDA ({info['lost']}): use torch:cpu")
        if "error" in info:
            raise Refusal(info["error"])
        if "device" in info:
            return info
    if device == "cuda":
        raise Refusal(
            f"the torch of {sys.executable} finds no CUDA device: use --target torch:cpu, or check "
            "nvidia-smi, CUDA_VISIBLE_DEVICES and that this torch was built with CUDA"
        )
    return check(hello.header, "cpu")


def main() -> None:
    gc.disable()  # collections take a third of the import; the relay turns them on again
    stream = protocol.standard_stream()
    hello = stream.receive()
    if hello is None:
        return
    try:
        info = start(hello)
    except Refusal as refusal:
        stream.send(Message({"error": str(refusal)}))
        return
    info |= {"protocol": protocol.VERSION, "refreshes": True, "max_programs": MAX_PROGRAMS}
    stream.send(Message(info))

    def serve(requests: Stream) -> None:
        from . import torch_unit

        protocol.serve(requests, lambda header, data: torch_unit.load(header, data, info["device"]))

    forkserver.relay(stream, serve)
