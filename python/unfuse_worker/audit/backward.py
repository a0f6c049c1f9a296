"""Sees the gradients that enter and leave the part of the autograd graph that one call has
built."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..judging.traced import Tensors

Edge = tuple[Any, int]
Gradients = Sequence[Tensor | None]


def edges_of(tensors: dict[str, Any]) -> dict[Edge, str]:
    found: dict[Edge, str] = {}
    for key, tensor in tensors.items():
        if isinstance(tensor, Tensor) and tensor.requires_grad:
            edge = torch.autograd.graph.get_gradient_edge(tensor)
            found.setdefault((edge.node, edge.output_nr), key)
    return found


def add(totals: Tensors, key: str, gradient: Tensor) -> None:
    totals[key] = totals[key] + gradient if key in totals else gradient.detach()


class Watch:
    """Holds no node that holds it, so that it goes when the script drops the graph."""

    def __init__(self, on_entry: Callable[["Watch"], None], on_end: Callable[[], None]) -> None:
        self.on_entry, self.on_end = on_entry, on_end
        self.seeds: Tensors = {}
        self.gradients: Tensors = {}
        self.unreached: list[str] = []  # inputs to which the call's graph has no edge
        self.has_begun = self.is_inside = False

    def attach(self, inputs: dict[Edge, str], results: dict[str, Any]) -> None:
        ends = {edge: key for edge, key in edges_of(results).items() if edge not in inputs}
        outside = {node for node, _ in inputs}
        waiting = list({node for node, _ in ends} - outside)
        seen, reached = set(waiting), set()
        for node in waiting:  # it grows
            entering = {place: key for (end, place), key in ends.items() if end is node}
            leaving = {i: inputs[x] for i, x in enumerate(node.next_functions) if x in inputs}
            inner = {i: ends[x] for i, x in enumerate(node.next_functions) if x in ends}
            reached |= set(leaving.values())
            if entering:
                node.register_prehook(self.entry_hook(entering))
            if entering or leaving or inner:
                node.register_hook(self.exit_hook(leaving, inner))
            following = {each for each, _ in node.next_functions if each} - seen - outside
            seen |= following
            waiting += following
        self.unreached = [key for key in inputs.values() if key not in reached]

    def entry_hook(self, entering: dict[int, str]) -> Any:
        def hook(gradients: Gradients) -> None:
            if not self.has_begun:
                self.has_begun = True
                end = torch._dynamo.disable(self.on_end)
                torch.autograd.Variable._execution_engine.queue_callback(end)
            self.is_inside = True
            self.on_entry(self)
            for place, key in entering.items():
                if (gradient := gradients[place]) is not None:
                    add(self.seeds, key, gradient.clone())

        return torch._dynamo.disable(hook)

    def exit_hook(self, leaving: dict[int, str], inner: dict[int, str]) -> Any:
        def hook(gradients: Gradients, _: Gradients) -> None:
            self.is_inside = False
            for place, gradient in enumerate(gradients):
                if gradient is not None and place in leaving:
                    add(self.gradients, leaving[place], gradient)
                # What one result passes to another is no part of that one's upstream gradient.
                if gradient is not None and place in inner:
                    add(self.seeds, inner[place], -gradient)

        return torch._dynamo.disable(hook)

    def take(self) -> tuple[Tensors, Tensors]:

        taken = self.seeds, self.gradients
        self.seeds, self.gradients, self.has_begun = {}, {}, False
        return taken
