"""What every built-in worker does between its start and its first program."""

import difflib
import gc
import importlib
import logging
import os
import platform
import resource
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import forkserver, protocol, variables
from .protocol import Json, Message, Refusal, Stream, Unit

INTERPRETER_ADVICE = "or name another interpreter with --python or UNFUSE_PYTHON"


def set_environment(device: str) -> None:
    # Jobs are the unit of parallelism, and a process with threads cannot be forked.
    for name in ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM"):
        os.environ[f"{name}_THREADS"] = "1"
    if device in ("cpu", "ptx"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # deaths are routine
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


def import_framework(name: str, oldest: tuple[int, ...]) -> Any:
    try:
        module = importlib.import_module(name)
    except Exception as error:
        raise Refusal(
            f"{sys.executable} cannot import {name} ({error}): "
            f"run `{sys.executable} -m pip install {name}`, {INTERPRETER_ADVICE}"
        ) from error
    version = str(module.__version__)
    if tuple(map(int, version.split(".")[: len(oldest)])) < oldest:
        raise Refusal(
            f"{sys.executable} has {name} {version}, and unfuse needs "
            f"{'.'.join(map(str, oldest))} or later: upgrade it, {INTERPRETER_ADVICE}"
        )
    return module


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def vector_isa() -> str:
    """The widest that the processor has, which a compiler for this machine will use."""
    flags = Path("/proc/cpuinfo").read_text().split()
    widest = (name for name in ("avx512f", "avx2", "avx", "sve") if name in flags)
    return next(widest, platform.machine()).upper()


def unknown(owner: str, kind: str, name: object, known: Iterable[str], advice: str) -> Refusal:
    near = difflib.get_close_matches(str(name), known, n=1)
    hint = f" (did you mean '{near[0]}'?)" if near else ""
    return Refusal(f"{owner} has no {kind} '{name}'{hint}: {advice}")


def no_cuda(target: str, framework: str) -> Refusal:
    return Refusal(
        f"the {framework} of {sys.executable} finds no CUDA device: use --target {target}:cpu "
        f"(without --eager-device), or check nvidia-smi, CUDA_VISIBLE_DEVICES and that this "
        f"{framework} was built with CUDA"
    )


def ask_in_fork(question: Callable[[], Json]) -> Json:
    """For one that would leave this process unfit to fork. Gives "lost" if the fork died."""

    def answer(stream: Stream) -> None:
        while stream.receive():
            try:
                reply = question()
            except Refusal as refusal:
                reply = {"error": str(refusal)}
            stream.send(Message(reply))

    reply = forkserver.ask_once(answer, Message({})).header
    if "error" in reply:
        raise Refusal(reply["error"])
    return reply


def device_of(request: Json, device: str) -> str:
    """Where the programs of a `load` run, in a worker whose device is `device`."""
    crosses = request["side"] == "eager" and request["settings"].get("eager.device") == "cpu"
    return "cpu" if crosses else device


def note_variables(info: Json, ignored: list[str]) -> None:
    info["versions"] = ", ".join([info["versions"], *variables.recorded()])
    if ignored:
        note = f"ignoring {', '.join(ignored)}: set the compiler with --option, which is recorded"
        info["warning"] = "; ".join(filter(None, [info.get("warning"), note]))


def main(
    own_variables: str,
    start: Callable[[Json], Json],
    load: Callable[[Json, bytes, str], Unit],
    process_of: Callable[[Json, str], str] = lambda request, device: "",
    ask: Callable[[Stream, Json, str], Json] = lambda stream, request, device: {},
) -> None:
    """`start` answers hello. Loads that `process_of` tells apart never share a process."""
    gc.disable()  # collections take a third of the import; the relay turns them on again
    stream = protocol.standard_stream()
    hello = stream.receive()
    if hello is None:
        return
    ignored = variables.clear(own_variables)
    try:
        info = start(hello.header | {"payload": hello.payload})
    except Refusal as refusal:
        stream.send(Message({"error": str(refusal)}))
        return
    note_variables(info, ignored)
    stream.send(
        Message(info | {"protocol": protocol.VERSION, "refreshes": True, "crosses_devices": True})
    )

    def load_on_device(request: Json, data: bytes) -> Unit:
        return load(request, data, device_of(request, info["device"]))

    def ask_on_device(requests: Stream, request: Json) -> Json:
        return ask(requests, request, info["device"])

    forkserver.relay(
        stream,
        lambda requests: protocol.serve(requests, load_on_device, ask_on_device),
        lambda request: process_of(request, device_of(request, info["device"])),
    )
