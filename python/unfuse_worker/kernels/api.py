"""Checks the caller's arguments, and sets up the work. python/unfuse/ documents them."""

import dataclasses
import inspect
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from ..importer.draft import Refused
from ..judging.result import Result
from ..judging.storing import store
from . import devices
from .calls import Arguments, Function
from .checker import Checker, Task
from .fuzzer import Fuzzer
from .sandbox import Sandbox
from .weights import weights_of


def require(
    condition: bool, name: str, wanted: str, value: Any, kind: type[Exception] = TypeError
) -> None:
    if not condition:
        shown = (
            repr(value)
            if isinstance(value, str | int | float | None)
            else f"a {type(value).__name__}"
        )
        raise kind(f"{name} must be {wanted}, not {shown}")


def device_for(name: str | None, tensors: list[Tensor], is_compiled: bool) -> devices.Device:
    own = "cuda" if any(each.is_cuda for each in tensors) else "cpu"
    wanted = f"None or '{own}', where the tensors are" + ", or 'ptx'" * (own == "cpu")
    require(
        name in (None, own) or (name, own) == ("ptx", "cpu"), "device", wanted, name, ValueError
    )
    if name != "ptx":
        return devices.Device(own)
    from . import emulation

    return emulation.EmulatedInductor() if is_compiled else emulation.EmulatedGpu()


def prepare(
    reference: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    candidate: Function | None,
    gradients: bool,
    device: str | None,
    seed: int,
) -> tuple[Task, Arguments]:
    require(callable(reference), "reference", "a function or a module", reference)
    require(candidate is None or callable(candidate), "candidate", "a callable", candidate)
    require(isinstance(args, list | tuple), "args", "a list or a tuple, such as (x,)", args)
    require(kwargs is None or isinstance(kwargs, Mapping), "kwargs", "a dict", kwargs)
    require(isinstance(gradients, bool), "gradients", "True or False", gradients)
    require(isinstance(seed, int), "seed", "an integer", seed)
    arguments = Arguments(reference, args, dict(kwargs or {}))
    tensors = [*arguments.tensors.values(), *weights_of(reference).values()]
    place = device_for(device, tensors, candidate is None)
    other = devices.compiled(reference) if candidate is None else candidate
    return Task(reference, other, gradients, place, candidate is None), arguments


def check(task: Task, arguments: Arguments, seed: int, upstream: Sequence[Tensor] | None) -> Result:
    is_valid = upstream is None or (
        isinstance(upstream, list | tuple) and all(isinstance(g, Tensor) for g in upstream)
    )
    require(is_valid, "upstream", "a list of tensors", upstream)

    def answer(_: None) -> Result:
        result = Checker(task, arguments, seed % (1 << 62), upstream).check()
        is_refused = result.refused and result.cases == 1
        gaps = ["the candidate refuses the example; give it one that it takes"] * bool(is_refused)
        return result.leaving_out(gaps + task.device.omissions())

    if not (task.is_compiled and task.device.target == "torch:ptx"):
        return answer(None)
    sandbox = Sandbox(answer)
    try:
        return sandbox.ask(None, None)
    finally:
        sandbox.close()


def name_of(function: Function) -> str:
    return str(getattr(inspect.unwrap(function), "__qualname__", type(function).__qualname__))


def fuzz(
    task: Task,
    arguments: Arguments,
    seed: int,
    time: float,
    cases: int | None,
    db: str | os.PathLike[str] | None,
) -> Result:
    require(isinstance(time, int | float), "time", "a number of seconds", time)
    require(time > 0 and not math.isnan(time), "time", "positive", time, ValueError)
    require(cases is None or isinstance(cases, int), "cases", "an integer", cases)
    require(cases is None or cases > 0, "cases", "positive", cases, ValueError)
    require(db is None or isinstance(db, str | os.PathLike), "db", "a path", db)
    options = (
        ", candidate=candidate" * (not task.is_compiled) + ", gradients=True" * task.has_gradients
    )
    options += ', device="ptx"' * (task.device.target == "torch:ptx")
    result = Fuzzer(task, arguments, seed % (1 << 62), options).run(time, cases)
    if db is None or not result.is_fault:
        return result
    name = name_of(task.candidate)
    try:
        stored = dataclasses.replace(result, title=f"{name}: {result.title}", cause=name)
        return dataclasses.replace(
            result,
            finding=store(stored, db, f"{result.symptom} {name_of(task.reference)}", result.code),
        )
    except Refused as refusal:
        raise OSError(f"db: {refusal}\n\nThe result was:\n{result}") from None
