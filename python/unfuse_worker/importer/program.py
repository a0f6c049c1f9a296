"""One graph that Dynamo or torch.export has made, and one call of it."""

import contextlib
import enum
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from . import inputs
from .draft import Link
from .inputs import Declarations, Number, tensors_in

TORCH_FOLDER = os.path.dirname(torch.__file__)


class Kind(enum.Enum):
    ARGUMENT = enum.auto()
    BOXED_FLOAT = enum.auto()  # a Python float, which Dynamo passes as a 0-d tensor
    SIZE = enum.auto()  # of a tensor that is an argument too


@dataclass(frozen=True)
class Slot:
    """A placeholder. Its key is the same in every graph that is made of one function."""

    key: str
    name: str
    kind: Kind = Kind.ARGUMENT


@dataclass
class Program:
    module: torch.fx.GraphModule
    slots: list[Slot]
    label: str
    settings: dict[str, str]
    gaps: list[str] = field(default_factory=list)

    def declare(self, link: Link, values: dict[str, Any]) -> Declarations:
        """Leaves out sizes, and objects that are neither tensors nor numbers."""
        tensors, declared = {}, Declarations()
        for slot in self.slots:
            value = values[slot.key]
            if slot.kind == Kind.BOXED_FLOAT:
                declared[slot.key] = Number.of(float(value), is_boxed=True)
            elif isinstance(value, torch.Tensor):
                tensors[slot.key] = value
            elif isinstance(value, int | float) and slot.kind != Kind.SIZE:
                declared[slot.key] = Number.of(value)
        return declared | inputs.place_all(link, tensors)


def tidy_name(placeholder: str) -> str:
    """conv1_weight for Dynamo's l_self_modules_conv1_parameters_weight_, or export's p_conv1_..."""
    name = re.sub(r"^([lg]_(self_|fn_)?|[pb]_(?=.*_))", "", placeholder.lower())
    name = re.sub(r"(?<![a-z0-9])(modules|parameters|buffers)_", "", name)
    return re.sub(r"^args_", "input_", name)


def source_line(node: torch.fx.Node) -> str:
    """The innermost line of the user's own code."""
    frames = re.findall(r'File "(.*?)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(TORCH_FOLDER)]
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""


@dataclass(frozen=True)
class Modes:
    """What besides its arguments decides the result of a call."""

    device: str
    has_gradients: bool
    autocast: torch.dtype | None
    default_dtype: torch.dtype
    random_state: Any = field(default=None, compare=False)

    @staticmethod
    def now(device: str) -> "Modes":
        autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        state = torch.get_rng_state(), torch.cuda.get_rng_state() if device == "cuda" else None
        return Modes(device, torch.is_grad_enabled(), autocast, torch.get_default_dtype(), state)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Leaves the script's own state as it was."""
        devices = [torch.cuda.current_device()] if self.device == "cuda" else []
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(devices))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(self.has_gradients))
            is_on = self.autocast is not None
            stack.enter_context(torch.autocast(self.device, self.autocast, is_on, False))
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(self.default_dtype)
            if self.random_state:
                torch.set_rng_state(self.random_state[0])
            if self.random_state and devices:
                torch.cuda.set_rng_state(self.random_state[1])
            yield


@dataclass
class Call:
    program: Program
    number: int  # among the calls of its function
    modes: Modes
    declared: Declarations
    buffers: dict[str, bytes]
    others: dict[str, Any]  # the arguments that are not declared
    earlier: list[Declarations]
    gaps: list[str] = field(default_factory=list)
    place: int | None = None  # among the graphs that unfuse has saved
    seeds: list[torch.Tensor | None] | None = None  # the gradient that came back for each output

    def arguments(self) -> dict[str, Any]:
        values = self.others | inputs.restore(self.declared, self.buffers)
        return {slot.key: values[slot.key] for slot in self.program.slots}


def seed_key(output: int) -> str:
    """Among the declarations of an earlier call, that of the gradient for one of its outputs."""
    return f"seed {output}"


def device_of(module: torch.fx.GraphModule, arguments: Sequence[Any]) -> str:
    examples = [node.meta.get("example_value") for node in module.graph.nodes]
    return "cuda" if any(each.is_cuda for each in tensors_in(arguments, examples)) else "cpu"
