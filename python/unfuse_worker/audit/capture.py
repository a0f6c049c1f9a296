"""Checks Dynamo itself: its tracing, its guards and its replay of side effects.

A compiled function is run in two forks: as plain Python, and through Dynamo with each graph run
eagerly. No compiler is in either, so they should agree, and the script sees nothing of them.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import set_eval_frame
from torch.utils._pytree import keystr, tree_flatten_with_path

from ..judging.distance import HALVES, distance, gross
from ..judging.result import Result
from ..kernels.calls import Arguments, after_key, name_outputs
from ..kernels.checker import form_of
from ..kernels.sandbox import Sandbox
from ..protocol import brief
from . import short

# For each result, its form and a sample of its values.
Sight = dict[str, tuple[str, Any]]
# Python's audit events for what would outlast the fork.
EFFECTS = (
    "os.remove",
    "os.rename",
    "os.mkdir",
    "os.rmdir",
    "os.system",
    "os.kill",
    "os.truncate",
    "os.link",
    "os.symlink",
    "os.posix_spawn",
    "os.fork",
    "subprocess.",
    "socket.",
    "sqlite3.",
    "shutil.",
)
# In seconds. A fork lacks the script's threads, and may wait for one for ever.
DEADLINE = 600

is_fork = False


class Escapes(BaseException):
    pass


def is_in_compiler() -> bool:
    """Eager runs cond and while_loop through Dynamo, which makes its folders."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    skipped = {*sys.stdlib_module_names, "unfuse_worker"}
    nearest = next((name for name in names if name.partition(".")[0] not in skipped), "")
    return bool(nearest.startswith(("torch._dynamo", "torch._inductor", "torch._logging")))


def forbid_effects(event: str, details: tuple[Any, ...]) -> None:
    writes = (
        event == "open"
        and isinstance(details[0], str | bytes | os.PathLike)
        and details[2] & (os.O_WRONLY | os.O_RDWR)
    )
    if (writes or event.startswith(EFFECTS)) and not is_in_compiler():
        raise Escapes(event)


def cut_off(kept: int) -> None:
    """From the script's files, terminal and sockets."""
    global is_fork
    is_fork = sys.dont_write_bytecode = True
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/proc/self/fd")} - {kept, nothing}:
        os.dup2(nothing, descriptor)


def sight_of(value: Any) -> tuple[str, Any]:
    if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_nested:
        sample = value.detach().flatten()[:: value.numel() // short.SAMPLE | 1]
        return form_of(value), (sample.tolist(), value.dtype)
    if isinstance(value, float):
        return "float", ([value], torch.float64)
    return repr(value) if isinstance(value, int | str | None) else "an object", None


def look_at(returned: Any, arguments: Arguments) -> Sight:
    values = name_outputs(returned) | {after_key(key): x for key, x in arguments.tensors.items()}
    for key, value in list(values.items()):
        if hasattr(value, "__dataclass_fields__"):
            values |= {key + keystr(path): x for path, x in tree_flatten_with_path(vars(value))[0]}
    return {key: sight_of(value) for key, value in values.items()}


def compare(plain: Sight, captured: Sight) -> Result:
    result = Result("miscompile", "value", cause="Dynamo's tracing or guards")
    result.summary = "It is wrong even when the captured graphs run eagerly."
    has_halves = torch.is_autocast_enabled("cpu") or any(
        x and x[1] in HALVES for _, x in plain.values()
    )
    for key in plain | captured:
        (form, values), (other_form, others) = (
            side.get(key, ("nothing", None)) for side in (plain, captured)
        )
        if form != other_form:
            result.title = f"the {key} is {other_form}, and plain Python gives {form}"
            return result
        if values:
            a, b = (torch.tensor(numbers, dtype=dtype) for numbers, dtype in (values, others))
            if distance(a, b) > gross(torch.bfloat16 if has_halves else a.dtype):
                result.title = short.worst_element(f"in a sample, the {key}", a, b)
                return result
    return Result()


def check(function: Callable[..., Any], args: Any, kwargs: Any, callback: Any) -> Result:
    """`callback` is what Dynamo would install to evaluate the function's frames."""
    if torch.cuda.is_initialized():
        return Result().leaving_out(
            [
                "Dynamo's guards are checked in a fork, which cannot use the GPU; audit the "
                "script on the CPU too"
            ]
        )

    def answer(through_dynamo: bool) -> Any:
        cut_off(sandbox.connection.fileno())
        arguments = Arguments(function, args, kwargs)
        if not through_dynamo:
            torch._dynamo.eval_frame._stance.stance = "force_eager"
            sys.addaudithook(forbid_effects)
        try:
            set_eval_frame(callback if through_dynamo else None)
            returned = function(*args, **kwargs)
        except Escapes as escape:
            return Result().leaving_out(
                [
                    f"it acts outside its process ({escape}), so it is not run twice, and "
                    "Dynamo's guards are not checked; move that out of the compiled function"
                ]
            )
        except Exception as error:
            set_eval_frame(None)
            return brief(error)
        set_eval_frame(None)
        return look_at(returned, arguments)

    sights: list[Any] = []
    for through_dynamo in (False, True):
        sandbox = Sandbox(answer)
        try:
            sights.append(sandbox.ask(through_dynamo, DEADLINE))
        finally:
            sandbox.close()
        if isinstance(last := sights[-1], Result):
            return (
                last
                if last.unchecked
                else Result().leaving_out(
                    [
                        "it cannot run in a fork, so Dynamo's guards are not checked; keep "
                        "threads out of the compiled function"
                    ]
                )
            )
    plain, captured = sights
    if isinstance(plain, dict) and isinstance(captured, dict):
        return compare(plain, captured)
    if isinstance(plain, str) == isinstance(captured, str):
        return Result()
    if isinstance(plain, str):
        return Result(
            "crash", "exception", f"the compiled function returns, and plain Python raises {plain}"
        )
    if captured.startswith(("Unsupported", "UserError", "Uncaptured", "FailOnRecompile")):
        return Result().leaving_out([f"Dynamo declines it ({captured}); change that code"])
    return Result(
        "crash",
        "exception",
        f"Dynamo raises {captured}",
        "Plain Python runs the same call.",
        message=captured,
    )
