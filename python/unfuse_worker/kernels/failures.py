"""What it means when a candidate raises."""

import dis
import os
import traceback

import torch

from ..judging.result import Result
from ..protocol import brief
from ..pytorch.emulated.ptx_emulator import Fault

TORCH_FOLDER = os.path.dirname(torch.__file__)
REFUSALS = (AssertionError, ValueError, NotImplementedError, RuntimeError, TypeError)


def chain_of(error: BaseException) -> list[BaseException]:
    behind = error.__cause__ or getattr(error, "inner_exception", None)
    return [
        error,
        *(chain_of(behind) if isinstance(behind, BaseException) and behind is not error else ()),
    ]


def is_refusal(error: BaseException) -> bool:
    """Whether the candidate's own code raises it, by `assert`, `raise` or a static assertion."""
    if any(type(each).__name__ == "CompileTimeAssertionFailure" for each in chain_of(error)):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not isinstance(error, REFUSALS):
        return False
    package = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    instruction = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    return instruction == "RAISE_VARARGS" and package not in ("torch", "triton", "unfuse_worker")


def place_of(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if not frame.filename.startswith(TORCH_FOLDER)
        and "unfuse_worker" not in frame.filename
        and "/triton/" not in frame.filename
    ]
    return f"{os.path.basename(own[-1].filename)}:{own[-1].lineno}" if own else ""


def result_of(error: Exception) -> Result:
    for each in chain_of(error):
        if isinstance(each, Fault):
            first, _, rest = str(each).partition("\n")
            if each.kind == "unchecked":
                return Result().leaving_out(
                    [
                        "the emulator cannot run this kernel "
                        f"({' '.join(str(each).split())}); run it on a GPU"
                    ]
                )
            return Result("crash", each.kind or "exception", first, rest, message=str(each))
    # Triton's errors open with the kernel's source, and keep the reason apart.
    inner = chain_of(error)[-1]
    own = getattr(inner, "error_message", None)
    reason = f"{type(inner).__name__}: {own}" if own else brief(inner)
    if is_refusal(error):
        return Result(refused=[f"{reason} ({place_of(error)})"])
    return Result(
        "crash",
        "exception",
        f"the candidate raises {reason}",
        message=reason,
        source=place_of(error),
    )
