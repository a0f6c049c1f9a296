"""Takes the place of the autograd engine while AOTAutograd traces for a GPU that is not there.

The engine asks the driver for the streams of any CUDA tensor, even a fake one. This calls the same
derivative formulas in the same order.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge


def nodes_behind(outputs: Sequence[torch.Tensor]) -> list[Any]:
    """The latest first. A node is made after all that it leads to."""
    found, waiting = set(), [each.grad_fn for each in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found:
            found.add(node)
            waiting += [following for following, _ in node.next_functions]
    formulas = [node for node in found if node.next_functions]
    return sorted(formulas, key=lambda node: node._sequence_nr(), reverse=True)


def add_gradient(totals: dict[Any, torch.Tensor], node: Any, slot: int, gradient: Any) -> None:
    """As the engine does, this undoes the forward op's broadcasting and promotion."""
    if node is None or gradient is None:
        return
    expected = node._input_metadata[slot]
    if gradient.shape != tuple(expected.shape):
        gradient = gradient.sum_to_size(expected.shape)
    gradient = gradient.to(expected.dtype)
    totals[node, slot] = totals[node, slot] + gradient if (node, slot) in totals else gradient


def run_backward(
    outputs: Sequence[torch.Tensor],
    seeds: Sequence[torch.Tensor],
    _retain_graph: bool,
    create_graph: bool,
    inputs: Sequence[torch.Tensor],
    *_: Any,
    **__: Any,
) -> tuple[torch.Tensor | None, ...]:
    totals: dict[Any, torch.Tensor] = {}
    edges = [get_gradient_edge(each) for each in (*outputs, *inputs)]
    with torch.set_grad_enabled(create_graph):
        for edge, seed in zip(edges, seeds, strict=False):
            add_gradient(totals, edge.node, edge.output_nr, seed)
        for node in nodes_behind(outputs):
            # The partitioner and Inductor's reports know a backward op by its forward one.
            torch.fx.traceback.set_stack_trace(node.metadata.get("traceback_", []))
            torch.fx.traceback.set_grad_fn_seq_nr(node._sequence_nr())
            results = node(*(totals.get((node, slot)) for slot in range(len(node._input_metadata))))
            results = results if isinstance(results, tuple) else (results,)
            for (following, slot), gradient in zip(node.next_functions, results, strict=True):
                add_gradient(totals, following, slot, gradient)
            torch.fx.traceback.reset_grad_fn_seq_nr()
    return tuple(totals.get((edge.node, edge.output_nr)) for edge in edges[len(outputs) :])
