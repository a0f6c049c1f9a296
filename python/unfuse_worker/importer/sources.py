"""Runs a script, or the program in a torch.export file, under the recorder."""

import contextlib
import os
import re
import sys
import threading
import zipfile

import torch
import torch._dynamo
from torch.export.graph_signature import InputKind
from torch.utils._pytree import tree_leaves

from ..protocol import Refusal, brief
from ..script import execute
from .compile import Interceptor, has_symbolic_sizes
from .draft import gap
from .program import Program, Slot
from .recorder import History, Recorder

WANTS_CUDA = re.compile(r"cuda|nvidia", re.IGNORECASE)


def wants_absent_gpu(error: BaseException) -> bool:
    return bool(WANTS_CUDA.search(str(error))) and not torch.cuda.is_available()


def advice_for(ending: BaseException) -> str:
    if wants_absent_gpu(ending):
        return (
            "it asks for CUDA, and this torch finds no GPU: import it on a machine that has one, "
            'or change its device to "cpu" (a graph names no device, and can be checked on any)'
        )
    if isinstance(ending, ImportError):
        return f"install that for {sys.executable}, or name another interpreter with --python"
    if isinstance(ending, SystemExit):
        return "if it needs arguments, give them after `--`"
    return "it has to run under plain Python, at least up to its first compiled call"


def unseen_compiles(recorder: Recorder) -> list[str]:
    gaps = []
    if recorder.has_run_in_fork[0]:
        what = "the calls in a process that the script forks are left out"
        gaps.append(gap(what, "make them in its own process"))
    # Every compile by Inductor is timed under this name, and a hit in its caches is counted.
    is_timed = "compile_fx_inner" in torch._dynamo.utils.compilation_time_metrics
    if is_timed or torch._dynamo.utils.counters["inductor"]:
        what = "what the script gives to Inductor directly, or ahead of time, is left out"
        gaps.append(gap(what))
    return gaps


def run_script(recorder: Recorder, path: str, arguments: list[str]) -> None:
    interceptor = Interceptor(recorder)
    interceptor.install()
    print("running the script; its compiled calls run eagerly here, so it sees no divergence")
    ending = execute(path, arguments)
    if os.getpid() != recorder.process:  # the script has forked, and this is the child
        os._exit(0)
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    recorder.save_gradients()
    if ending and recorder.saved_count:
        remedy = advice_for(ending) if wants_absent_gpu(ending) else "let it run to its end"
        what = f"the script ended with {brief(ending)}, so any later calls are left out"
        recorder.gaps.append(gap(what, remedy))
    if recorder.saved_count:
        recorder.gaps += unseen_compiles(recorder)
        return
    if recorder.gaps:
        raise Refusal("\n".join(["nothing that it compiles could be imported", *recorder.gaps]))
    if ending:
        raise Refusal(
            f"the script failed before it compiled anything, with {brief(ending)}\n"
            f"{advice_for(ending)}"
        )
    if interceptor.compile_count:
        raise Refusal(
            "the script compiled nothing: it has to call what torch.compile returns, on tensors, "
            "in its own process and with TORCHDYNAMO_DISABLE unset"
        )
    raise Refusal(
        "the script compiled nothing: it never calls torch.compile; add a line such as "
        "`torch.compile(model)(x)`"
    )


def is_exported(path: str) -> bool:
    return path.endswith((".pt2", ".pt", ".pth")) or zipfile.is_zipfile(path)


def load_exported(path: str) -> torch.export.ExportedProgram:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:
        advice = "save the model with torch.export.save, with this release or an older one"
        if wants_absent_gpu(error):
            advice = "its tensors are on a GPU: import it on a machine with one"
        raise Refusal(
            f"torch {torch.__version__} cannot load it as an exported program ({brief(error)}); "
            f"{advice}"
        ) from error


def run_exported(recorder: Recorder, path: str, arguments: list[str]) -> None:
    if arguments:
        raise Refusal("an exported program takes no arguments: it runs on its example inputs")
    exported = load_exported(path)
    specs = exported.graph_signature.input_specs
    examples = tree_leaves(exported.example_inputs or ())
    if len(examples) != sum(spec.kind == InputKind.USER_INPUT for spec in specs):
        raise Refusal("it was saved without its example inputs: export and save it again with them")
    stored = exported.state_dict | exported.constants
    values = [
        examples.pop(0) if spec.kind == InputKind.USER_INPUT else stored[spec.target]
        for spec in specs
    ]
    placeholders = list(exported.graph.find_nodes(op="placeholder"))
    slots = [Slot(node.name, node.name) for node in placeholders]
    settings = {"torch.dynamic": "true"} if has_symbolic_sizes(placeholders) else {}
    program = Program(exported.graph_module, slots, "the exported program", settings)
    with torch.no_grad(), contextlib.suppress(Exception):  # the recorder notes it
        recorder.run(program, History(), lambda _: None, *values)
    if not recorder.saved_count:
        raise Refusal("\n".join(recorder.gaps))
