"""The process behind `unfuse kernel`."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from typing import TYPE_CHECKING, Any

from .. import script
from ..protocol import Refusal, printable

if TYPE_CHECKING:
    from ..judging.result import Result


def load(name: str, path: str) -> Any:
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader(name, os.path.abspath(path))
    specification = importlib.util.spec_from_loader(name, loader)
    assert specification
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    exec(compile(loader.get_data(loader.path), loader.path, "exec"), vars(module))
    return module


def member(module: Any, name: str) -> Any:
    if not hasattr(module, name):
        raise Refusal(f"{os.path.basename(module.__file__)} does not define {name}")
    return getattr(module, name)


def device_name(target: str, answer: str) -> str:
    import torch

    wanted = target.partition(":")[2]
    if wanted == "cuda" and not torch.cuda.is_available():
        raise Refusal("this torch finds no GPU: use --target torch:ptx for Triton kernels")
    with open(answer, "rb") as file:
        uses_triton = b"import triton" in (text := file.read()) or b"from triton" in text
    return wanted or ("cuda" if torch.cuda.is_available() else "ptx" if uses_triton else "cpu")


def judge(problem_path: str, answer_path: str, device: str) -> "Result":
    import torch
    from torch.utils._pytree import tree_map_only

    from ..protocol import brief
    from . import api, failures
    from .calls import seeded_random

    pretending: Any = contextlib.nullcontext
    if device == "ptx":
        from .emulation import EmulatedGpu

        pretending = EmulatedGpu().pretending
    place = "cuda" if device == "cuda" else "cpu"

    def build(module: Any, name: str) -> Any:
        with seeded_random(1):  # so that both have the same weights
            return member(module, name)(*member(problem, "get_init_inputs")()).to(place)

    try:
        with pretending():
            problem = load("problem", problem_path)
            reference = build(problem, "Model")
            with seeded_random(2):
                args = tree_map_only(
                    torch.Tensor, lambda x: x.to(place), list(member(problem, "get_inputs")())
                )
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"{problem_path} fails with {brief(error)}") from error
    try:
        with pretending():
            candidate = build(load("answer", answer_path), "ModelNew")
    except (Refusal, ImportError) as error:
        raise Refusal(f"{answer_path} cannot be loaded: {error}") from error
    except Exception as error:
        traceback.print_exc()
        result = failures.result_of(error)
        return result.leaving_out(
            [f"the answer refuses to be built: {each}" for each in result.refused]
        )
    try:
        with torch.no_grad():
            return api.check(
                *api.prepare(reference, args, None, candidate, False, device, 0), 0, None
            )
    except Exception as error:
        raise Refusal(f"the problem's Model fails with {brief(error)}") from error


def main() -> None:
    stream, request, (problem, answer) = script.start()
    from ..judging.result import Result

    try:
        device = device_name(request["target"], answer)
        about = {"file": printable(answer), "target": f"torch:{device}"}
        script.tell(stream, if_lost=Result(title="the answer").to_json() | about)
        result = judge(problem, answer, device)
    except Refusal as refusal:
        script.tell(stream, end=True, error=printable(str(refusal)))
    else:
        script.tell(
            stream, end=True, results=[result.to_json() | about], text=printable(str(result))
        )
