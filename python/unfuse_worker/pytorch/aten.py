"""Checks the ATen ops that a graph names against the dispatcher, before any of its code runs."""

import difflib
from typing import Any

import torch

from ..protocol import Refusal


def find_op(name: str) -> Any:
    """Takes "aten.NAME.OVERLOAD". Attributes of torch.ops and TorchScript's builtins are no ops."""
    _, base, overload = name.split(".")
    known = torch._C._dispatch_get_all_op_names()
    if f"aten::{base}.{overload}".removesuffix(".default") in known:
        return getattr(getattr(torch.ops.aten, base), overload)
    spelled = [n.replace("::", ".") + ("" if "." in n else ".default") for n in known]
    near = difflib.get_close_matches(name, spelled, n=1, cutoff=0.8)
    hint = f"did you mean {near[0]}?" if near else "import the script with this release"
    raise Refusal(f"torch {torch.__version__} has no op {name}; {hint}")


def returns_tensors(op: Any) -> bool:
    return any("Tensor" in str(result.type) for result in op._schema.returns)


def check_op(name: str) -> None:
    op = find_op(name)
    if op._schema.is_mutable:
        raise Refusal(f"{name} writes to an argument: call the form that does not, and then copy_")
    if not returns_tensors(op):
        raise Refusal(f"{name} gives no tensor, so it cannot be a line of a graph")
