"""Where in the user's model and source a node of an FX graph comes from."""

import os
import re
from types import CodeType
from typing import Any

import torch
from torch.fx import Node

TORCH_FOLDER = os.path.dirname(torch.__file__)
FRAME = re.compile(r'File "(.*)", line (\d+)')


def path_text(source: str) -> str:
    """From Dynamo's `L['self']._modules['fc']._parameters['weight']` to `fc.weight`."""
    source = re.sub(r"(\._(modules|parameters|buffers))?\['([^']*)'\]", r".\3", source)
    source = re.sub(r"getattr\(|\)|\._orig_mod", "", re.sub(r", '([^']*)'", r".\1", source))
    return re.sub(r"^[LG]\.(self\.|self$|fn\.|fn$)?", "", source)


def module_of(node: Node) -> str:
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    return path_text(list(stack.values())[-1][0]) if stack else ""


def source_of(node: Node) -> str:
    frames = FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(TORCH_FOLDER)] or frames
    return ":".join(own[-1]) if own else ""


def op_of(node: Node) -> str:
    """As it was before decompositions."""
    target = node.meta.get("original_aten") or node.target
    return str(getattr(getattr(target, "overloadpacket", target), "__name__", target))


def argument_name(node: Node) -> str:
    source = getattr(node.meta.get("grapharg"), "source", None)
    if source is None:
        return str(node.name)
    return path_text(source.name() if callable(source.name) else source.name) or str(node.name)


def label_of(code: CodeType, variables: dict[str, Any]) -> str:
    """For a frame that Dynamo compiles. It enters torch's own modules through a wrapper."""
    owner = variables.get("self", variables.get("fn"))
    if isinstance(owner, torch.nn.Module) and code.co_name in ("forward", "inner", "wrapper"):
        return type(owner).__name__
    name = re.sub(r"torch_dynamo_resume_in_(.*)_at_\d+", r"\1, after a graph break", code.co_name)
    return f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
