"""Reads torch's exceptions: what went wrong, whose fault it is, and in which program."""

import os
import re
import sys
import traceback
from collections.abc import Iterator

import torch

from .. import machine
from ..protocol import Failure, Refusal, printable
from . import private
from .patches import cpp_builds

PROGRAM_FILE = re.compile(r"unfuse_unit\d+_program(\d+)")
# Not torch's "CUDA out of memory", which a program gets when it asks for too large a tensor.
GPU_IS_FULL = re.compile(r"(CUDA error|\[CUDA\]): (out of memory|CUBLAS_STATUS_ALLOC_FAILED)")
# How functionalization and AOTAutograd decline a program, by design.
DECLINED = re.compile(
    r"is banned|not allowed in the functionalization pass|aot_autograd\(\) does not yet handle|"
    r"aot_autograd does not (currently )?support|This is not supported today|"
    r"Could not (guard on|extract specialized integer from) data-dependent|"
    r"not supported in this architecture"
)
# Without fullgraph=True, Dynamo would end the graph at one of these and run the op eagerly.
GRAPH_BREAKS = (
    "Unsupported",
    "DataDependentOutputException",
    "DynamicOutputShapeException",
    "UnsupportedOperatorException",
    "UncapturedHigherOrderOpError",
    "GuardOnDataDependentSymNode",
)
MAX_LINE = 400
MOST_FRAMES = 12
TORCH_FOLDER = os.path.dirname(torch.__file__) + "/"
HELPER_FOLDER = TORCH_FOLDER + "utils/_sympy/"
# A failed check in generated C++ names its kernel and file, which differ with every compile.
KERNEL_PLACE = re.compile(r"\bkernel\w*, .*?\.cpp:\d+, ")
CACHE_FOLDER = re.compile(r"/[^\s'\"]*/unfuse/torch/[^\s:'\"]*/")
PATCHES = ("batch_kernels", "cpp_builds", "fast_compile", "feedback")


def program_file(unit: int, program: int) -> str:
    """The file name under which a program's source is run, by which stack traces name it."""
    return f"unfuse_unit{unit}_program{program}.py"


def causes(error: BaseException) -> list[BaseException]:
    """The exception and those behind it, the innermost last."""
    chain = [error]
    while True:
        last = chain[-1]
        inner = getattr(last, "inner_exception", None) or last.__cause__
        # Torch's wrappers hide their context. Any other exception's is not the reason for it.
        if inner is None and isinstance(last, torch._dynamo.exc.TorchDynamoException):
            inner = last.__context__
        if inner is None and type(last).__name__ == "LoweringException":
            inner = last.__context__
        if not isinstance(inner, BaseException) or inner in chain or is_cpp_error(last):
            return chain
        chain.append(inner)


def is_cpp_error(error: BaseException) -> bool:
    return type(error).__name__ == "CppCompileError"


def raising_site(error: BaseException) -> str:
    """The function of torch that raised it. A shared helper is named by its way in."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    codes = [code for code in codes if code.co_filename.startswith(TORCH_FOLDER)]
    if not codes:
        return ""
    file = codes[-1].co_filename
    while file.startswith(HELPER_FOLDER) and len(codes) > 1 and codes[-2].co_filename == file:
        codes.pop()
    return f"\nin {codes[-1].co_name}, torch/{file.removeprefix(TORCH_FOLDER)}"


def describe(error: BaseException) -> str:
    """The innermost exception's type and first line, and then where torch raised it."""
    inner = causes(error)[-1]
    # Triton's errors open with the kernel's source, and keep the reason apart.
    text = str(getattr(inner, "error_message", None) or inner)
    diagnostic = re.search(r"\berror: (.*)", text) if is_cpp_error(inner) else None
    line = diagnostic[1] if diagnostic else next(iter(text.strip().splitlines()), "")
    line, from_kernel = KERNEL_PLACE.subn("", line)
    line = CACHE_FOLDER.sub("", line)
    message = f"{type(inner).__name__}: {line[:MAX_LINE]}".removesuffix(": ")
    if not (from_kernel or is_cpp_error(inner)):
        message += raising_site(inner)
    return printable(message)


def summary(error: BaseException) -> str:
    return describe(error).partition("\n")[0]


def is_from_a_patch(error: BaseException) -> bool:
    """Whether a line of ours, and not what it called, tripped over a name or a signature."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    is_ours = any(modules[-1:] == [f"{__package__}.patches.{name}"] for name in PATCHES)
    return is_ours and isinstance(error, private.MISMATCHES)


def is_declined(error: BaseException) -> bool:
    # Dynamo wraps what an op raised in the same type.
    breaks = type(error).__name__ in GRAPH_BREAKS and "Observed exception" not in str(error)
    return breaks or bool(DECLINED.search(str(error)))


def check_survivable(error: BaseException) -> None:
    """Returns only if the machine and our patches are in order, and this process can go on."""
    for cause in causes(error):
        if isinstance(cause, Refusal):
            raise Refusal(str(cause))
        cpp_builds.stop_if_hindered(cause)
    inner = causes(error)[-1]
    text = str(inner)
    if is_from_a_patch(inner):
        raise private.mismatch(inner) from error
    if GPU_IS_FULL.search(text):
        raise Refusal(f"the GPU is out of memory: use fewer --jobs ({describe(error)})") from error
    if "CUDA error" in text or "Triton Error [CUDA]" in text:
        print(describe(error), file=sys.stderr, flush=True)
        os._exit(1)  # the context is lost for good
    if machine.fails_on_files(inner) and not machine.lacks_memory(inner):
        raise Refusal(
            f"torch cannot use its files in {cpp_builds.current.root} ({summary(error)}): "
            "make room, or point XDG_CACHE_HOME elsewhere"
        ) from error


def last_frames(error: BaseException) -> str:
    """Those within torch, which name no file of the user's."""
    frames = traceback.extract_tb(causes(error)[-1].__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(TORCH_FOLDER)][-MOST_FRAMES:]
    text = "".join(
        f'\n  File "torch/{x.filename.removeprefix(TORCH_FOLDER)}", line {x.lineno}, in {x.name}'
        f"\n    {x.line}"
        for x in own
    )
    return printable(f"\nTraceback (most recent call last):{text}") if own else ""


def failure_of(error: BaseException, with_traceback: bool = False) -> Failure:
    check_survivable(error)
    chain = causes(error)
    if any(map(machine.lacks_memory, chain)):
        return Failure(f"memory ran short: {summary(error)}", "unchecked")
    if is_declined(chain[-1]):
        return Failure(f"PyTorch declines to compile this: {summary(error)}", "unchecked")
    return Failure(describe(error) + (last_frames(error) if with_traceback else ""))


def while_compiling(error: BaseException) -> bool:
    if isinstance(error, torch._dynamo.exc.TorchDynamoException) or is_cpp_error(error):
        return True
    frames = traceback.walk_tb(error.__traceback__)  # a backward pass is compiled on first use
    return any(frame.f_code.co_filename.endswith("compile_fx.py") for frame, _ in frames)


def fx_nodes(value: object) -> Iterator[torch.fx.Node]:
    """The FX nodes that a node of FX, of Inductor's IR or of its scheduler stands for."""
    kinds = {kind.__name__ for kind in type(value).__mro__}
    if "BaseSchedulerNode" in kinds:
        for part in value.get_nodes():  # type: ignore[attr-defined]
            yield from fx_nodes(part.node)
    elif "IRNode" in kinds:
        yield from getattr(value, "origins", ())
    elif "Match" in kinds:
        yield from getattr(value, "nodes", ())
    elif issubclass(type(value), torch.fx.Node):
        yield value


def program_of(node: torch.fx.Node) -> int | None:
    found = PROGRAM_FILE.search(node.meta.get("stack_trace") or "")
    return int(found[1]) if found else None


def suspect(error: BaseException) -> int | None:
    """The program that the compiler was working on. A guess: the caller compiles it alone."""
    chain = causes(error)
    frames = [frame for cause in chain for frame, _ in traceback.walk_tb(cause.__traceback__)]
    for frame in reversed(frames):
        if found := PROGRAM_FILE.search(frame.f_code.co_filename):
            return int(found[1])
        for value in frame.f_locals.values():
            programs = {program_of(node) for node in fx_nodes(value)} - {None}
            if len(programs) == 1:
                return programs.pop()
    found = PROGRAM_FILE.search(str(error))
    return int(found[1]) if found else None
