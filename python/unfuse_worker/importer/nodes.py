"""Knows which node of the draft stands for each tensor, and spells values as graph text."""

from collections import defaultdict
from typing import Any

import torch

from . import inputs
from .draft import Draft, Node, Refused

RANDOM = "random numbers are drawn once, and are inputs of the graph"


class Symbolic(int):
    """An integer that Dynamo does not hold fixed: a size, or what was computed from one."""


class SymbolicFloat(float):
    """The same for a float."""


class NamedInt(Symbolic):
    node: Node


class NamedFloat(float):
    node: Node


def named_number(value: float, node: Node) -> NamedInt | NamedFloat:
    """A number that torch takes like any other, and that a row's argument spells by its name."""
    number = NamedInt(value) if isinstance(value, int) else NamedFloat(value)
    number.node = node
    return number


def is_dynamic(value: Any) -> bool:
    return isinstance(value, Symbolic | SymbolicFloat | NamedFloat)


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def view_of(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


class Nodes:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        # By storage and view, since autograd hands out new objects for one tensor. Among equal
        # views the very object decides, as only some of them may carry a gradient. The tensors are
        # held, so that no address is used again.
        self.known: dict[int, dict[tuple[object, ...], dict[int, tuple[torch.Tensor, Node]]]] = (
            defaultdict(lambda: defaultdict(dict))
        )
        # Why the graph cannot compute what a storage holds, with a tensor that keeps it alive.
        self.losses: dict[int, tuple[torch.Tensor, str]] = {}
        self.reasons: dict[Node, str] = {}  # to tell the user if the node turns out to matter

    def bind(self, tensor: torch.Tensor, node: Node) -> None:
        self.known[storage_of(tensor)][view_of(tensor)][id(tensor)] = tensor, node

    def entry(self, tensor: torch.Tensor) -> tuple[torch.Tensor, Node] | None:
        inputs.type_of(self.draft.link, tensor)  # refuses what has no storage
        equals = self.known[storage_of(tensor)][view_of(tensor)]
        return equals.get(id(tensor)) or next(reversed(equals.values()), None)

    def find(self, tensor: torch.Tensor) -> Node | None:
        return entry[1] if (entry := self.entry(tensor)) else None

    def is_detached(self, tensor: torch.Tensor) -> bool:
        """Whether its node carries a gradient that it does not, as with x.data."""
        entry = self.entry(tensor)
        return bool(entry and entry[0].requires_grad and not tensor.requires_grad)

    def lose(self, tensor: torch.Tensor, reason: str) -> None:
        """From here on, whatever is read from this tensor's storage becomes an input."""
        if tensor.layout == torch.strided:
            self.known.pop(storage_of(tensor), None)
            self.losses[storage_of(tensor)] = tensor, reason

    def node(self, tensor: torch.Tensor) -> Node:
        """A tensor that no node has made is a constant, or was lost. It is taken as it is now."""
        if node := self.find(tensor):
            return node
        _, reason = self.losses.get(storage_of(tensor), (None, ""))
        node = self.take({RANDOM: "random", "": "constant"}.get(reason, "taken"), tensor)
        if reason:
            self.reasons[node] = reason
        self.bind(tensor, node)
        return node

    def take(self, wish: str, tensor: torch.Tensor) -> Node:
        """Adds an input with the tensor's present values."""
        link = self.draft.link
        placement = inputs.place_all(link, {"": tensor.detach()})[""]
        data = inputs.read_buffers(link, {"": placement}, {"": tensor})[""]
        return self.draft.add(wish, placement.text(None), data=data)

    def text(self, value: Any, operand: Any, names_numbers: bool) -> str:
        """`operand` gives the node for a tensor."""
        if isinstance(value, torch.Tensor):
            return str(operand(value).name)
        if isinstance(value, NamedInt | NamedFloat) and names_numbers:
            return value.node.name
        if isinstance(value, int | float):
            return inputs.number_text(value)
        if isinstance(value, list | tuple):
            return f"[{', '.join(self.text(item, operand, False) for item in value)}]"
        if isinstance(value, torch.dtype):
            return self.draft.link.dtype_name(value)
        if isinstance(value, torch.memory_format):
            return repr(str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return "device"
        if value is None or isinstance(value, str):
            return ascii(value)
        raise Refused(f"a graph has no arguments of type {type(value).__name__}")
