"""Builds a graph on unfuse's side, line by line (exec/frameworks/import/draft.h)."""

import os
import re
from dataclasses import dataclass
from typing import Any, NoReturn

from ..protocol import Json, Message, Stream, printable

# The parser reads these as values.
TAKEN_NAMES = ("nan", "inf", "infinity", "true", "false", "none", "device")


class Refused(Exception):
    """The graph format cannot say this. The text is the reason."""


class Link:
    """The conversation with unfuse, and what it has said of its table and limits."""

    def __init__(self, stream: Stream, table: Json) -> None:
        self.stream = stream
        self.table = table

    def ask(self, question: str, payload: bytes = b"", **fields: Any) -> Message:
        self.stream.send(Message({"ask": question, **fields}, payload))
        answer = self.stream.receive()
        if answer is None:
            os._exit(1)
        reason = answer.header.get("refused")
        if reason and "the limit" in reason:
            self.fail_for_limit(reason)
        if reason:
            raise Refused(reason)
        return answer

    def fail(self, error: str) -> NoReturn:
        """Leaves at once, since the script could catch an exception and go on."""
        self.ask("end", error=printable(error))
        os._exit(1)

    def fail_for_limit(self, reason: str) -> NoReturn:
        self.fail(
            f"the model is too large for a graph: {reason}; compile a part of it, or give it "
            "smaller inputs (docs/graph-format.md lists the limits)"
        )

    def dtype_name(self, dtype: object) -> str:
        """For one of PyTorch's or NumPy's."""
        name = str(dtype).removeprefix("torch.")
        if name not in self.table["dtypes"]:
            raise Refused(f"a graph has no {name} tensors")
        return str(self.table["dtypes"][name])


def gap(what: str, remedy: str = "compare that with eager mode in the script itself") -> str:
    """A sentence for an `unchecked` line: what `check` will not run, and how to check it."""
    return printable(f"{what}; {remedy}")


@dataclass(frozen=True)
class Node:
    index: int
    name: str
    type: str  # f32[2, 3]
    is_input: bool


class Draft:
    def __init__(self, link: Link, settings: dict[str, str]) -> None:
        self.link = link
        self.settings_left_out: list[str] = link.ask("start", settings=settings).header["left_out"]
        self.nodes: list[Node] = []
        self.texts: dict[Node, str] = {}
        self.data: dict[Node, bytes] = {}  # of the inputs
        self.uses: dict[str, int] = dict.fromkeys((*TAKEN_NAMES, *link.table["dtypes"].values()), 1)

    def free_name(self, wish: str) -> str:
        base = re.sub(r"[^a-z0-9]+", "_", wish.lower()).strip("_")[-80:]
        base = base if base[:1].isalpha() else f"t_{base}".strip("_")
        name = base
        while name in self.uses:
            self.uses[base] += 1
            name = f"{base}_{self.uses[base]}"
        return name

    def add(self, wish: str, text: str, remark: str = "", data: bytes | None = None) -> Node:
        """`data` is None for a call, and for an input holds the bytes of its buffer, if any."""
        name = self.free_name(wish)
        line = f"{name} = {text}"
        answer = self.link.ask("add", data or b"", line=line, remark=printable(remark)).header
        self.uses[name] = 1
        node = Node(answer["node"], name, answer["dtype"] + answer["shape"], data is not None)
        self.nodes.append(node)
        self.texts[node], self.data[node] = text, data or b""
        return node

    def op_of(self, node: Node) -> str:
        op = self.texts[node].partition("(")[0]
        return "the gradient of some op" if op == "grad" else op

    def undo(self, node: Node) -> None:
        """Drops the node and all after it."""
        self.link.ask("undo", node=node.index)
        del self.nodes[node.index :]

    def finish(self, outputs: list[Node], earlier: list[str], target: str) -> Message:
        indices = [node.index for node in outputs]
        return self.link.ask("finish", outputs=indices, earlier=earlier, target=target)
