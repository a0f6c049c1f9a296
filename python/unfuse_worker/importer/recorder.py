"""Stands where compiled code would: runs each call eagerly for the script, and keeps it."""

import contextlib
import mmap
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch._dynamo
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..protocol import brief
from . import inputs
from .convert import convert
from .draft import Link, Refused, gap
from .inputs import Declarations, Number, Placement, tensors_in
from .program import Call, Modes, Program, device_of, seed_key
from .rows import Table

# Gives what an argument's key stood for when a graph was compiled, or None.
Lookup = Callable[[str], Any]

# Without --calls: a model's calls each cost its weights on disk, and small ones next to nothing.
USUAL_CALLS, MOST_SMALL_CALLS, SMALL_BYTES = 4, 64, 1 << 20


@dataclass
class PastCall:
    declared: Declarations
    lookup: Lookup
    seeds: Declarations = field(default_factory=dict, compare=False)  # that suit its outputs

    def declare_like(self, present: Declarations) -> Declarations:
        """A number that its graph held fixed is looked up."""
        fixed = {key: self.lookup(key) for key, x in present.items() if isinstance(x, Number)}
        numbers = {key: Number.of(x) for key, x in fixed.items() if isinstance(x, int | float)}
        return numbers | self.declared | self.seeds


@dataclass
class History:
    """The calls of one Python function, of which the compiler may make several graphs."""

    count: int = 0
    distinct: list[PastCall] = field(default_factory=list)
    is_whole: bool = True

    def note(self, link: Link, call: PastCall, results: Any) -> None:
        if call in self.distinct:
            return
        if len(self.distinct) == link.table["earlier_calls"]:
            self.is_whole = False
            return
        self.distinct.append(call)
        for index, output in enumerate(tensors_in(results)):
            with contextlib.suppress(Refused):
                if output.requires_grad:
                    seed = torch.empty(output.shape, dtype=output.dtype)
                    call.seeds[seed_key(index)] = inputs.place(link, seed_key(index), seed)


class Tap(torch.autograd.Function):  # type: ignore[misc]
    """Sees the gradients that reach a call's outputs from outside it."""

    @staticmethod
    def forward(context: Any, listen: Any, *outputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.listen = listen
        context.set_materialize_grads(False)
        return tuple(output.detach() for output in outputs)

    @staticmethod
    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def backward(context: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        context.listen(gradients)
        return None, *gradients


def are_same(kept: torch.Tensor | None, new: torch.Tensor | None) -> bool:
    if kept is None or new is None or kept is new:
        return kept is new
    with contextlib.suppress(RuntimeError):  # sparse and batched gradients cannot be compared
        return bool(torch.allclose(kept, new, 0, 0, equal_nan=True))
    return False


def tap_gradients(call: Call, values: dict[str, Any], results: Any, gaps: list[str]) -> Any:
    """A graph holds one backward pass, straight after its call. Any other is a gap."""
    outputs = tensors_in(results)
    tapped = list({id(each): each for each in outputs if each.grad_fn}.values())
    if not tapped or not torch.is_grad_enabled():
        return results
    # An output that is returned twice gets its gradient once.
    places = [next(i for i, x in enumerate(outputs) if x is each) for each in tapped]
    count, label, after_call = len(outputs), call.program.label, versions(values)

    def listen(gradients: Sequence[torch.Tensor | None]) -> None:
        seeds: list[torch.Tensor | None] = [None] * count
        for place, gradient in zip(places, gradients, strict=True):
            seeds[place] = None if gradient is None else gradient.detach().clone()
        call.seeds = call.seeds or seeds
        if not all(map(are_same, call.seeds, seeds)):
            gaps.append(gap(f"a further backward pass of {label} is left out"))
        if torch.is_grad_enabled():
            gaps.append(gap(f"gradients of the gradients of {label} are left out"))
        if versions(values) != after_call:
            what = f"an input of {label} is written between its call and its backward pass"
            gaps.append(gap(f"{what}, and not in the graph"))

    stand_ins = dict(zip(map(id, tapped), Tap.apply(listen, *tapped), strict=True))
    leaves, structure = tree_flatten(results)
    return tree_unflatten([stand_ins.get(id(leaf), leaf) for leaf in leaves], structure)


def settle_gradients(call: Call, values: dict[str, Any], written: set[str], results: Any) -> None:
    """An input of a graph is a leaf, so one that autograd sees written cannot have a gradient."""
    is_training = any(output.requires_grad for output in tensors_in(results))
    if is_training and any(getattr(call.declared.get(k), "requires_grad", False) for k in written):
        call.gaps.append(gap("the gradient of an input that the function writes to is left out"))
    dropped = {k for k in values if not is_training or k in written}

    def settle(declared: Declarations) -> Declarations:
        return {
            key: replace(x, requires_grad=False)
            if isinstance(x, Placement) and key in dropped
            else x
            for key, x in declared.items()
        }

    call.declared, call.earlier = settle(call.declared), list(map(settle, call.earlier))


def versions(values: dict[str, Any]) -> dict[str, int]:
    tensors = {key: each for key, each in values.items() if isinstance(each, torch.Tensor)}
    return {key: tensor._version for key, tensor in tensors.items() if not tensor.is_inference()}


class Recorder:
    def __init__(self, link: Link, most_calls: int) -> None:
        self.link = link
        self.table = Table(link.table["rows"])
        self.most_calls = most_calls  # or 0, for their size to decide
        self.calls: dict[object, Call] = {}
        self.counts: Counter[object] = Counter()  # of the different calls of each graph
        self.sizes: Counter[object] = Counter()  # of their inputs, in bytes
        self.overfull: set[object] = set()
        self.pool: dict[bytes, bytes] = {}
        self.saved_count = 0
        self.gaps: list[str] = []
        self.has_run_in_fork = mmap.mmap(-1, 1)  # a byte that forks share
        self.process = os.getpid()
        self.lock = threading.RLock()

    def has_room(self, graph: object) -> bool:
        is_small = self.sizes[graph] < SMALL_BYTES
        usual = MOST_SMALL_CALLS if is_small else USUAL_CALLS
        return self.counts[graph] < (self.most_calls or usual)

    def snapshot(
        self, program: Program, history: History, declared: Declarations, values: dict[str, Any]
    ) -> tuple[Call, bool] | None:
        """Gives the call, and whether it is the first with these inputs."""
        graph = program.label, program.module.code, *program.settings.items(), *program.gaps
        if graph in self.overfull:
            return None
        read = inputs.read_buffers(self.link, declared, values)
        buffers = {key: self.pool.setdefault(data, data) for key, data in read.items()}
        modes = Modes.now(device_of(program.module, list(values.values())))
        identity = graph, modes, tuple(declared.items()), tuple(buffers.values())
        if identity in self.calls:
            return self.calls[identity], False
        if not self.has_room(graph):
            self.overfull.add(graph)
            what = f"{program.label} has more calls with other inputs than the {self.counts[graph]}"
            self.gaps.append(gap(f"{what} that were kept", "--calls keeps more"))
            return None
        self.counts[graph] += 1
        self.sizes[graph] += sum(map(len, buffers.values()))
        others = {key: value for key, value in values.items() if key not in declared}
        earlier = [past.declare_like(declared) for past in history.distinct]
        call = Call(program, history.count, modes, declared, buffers, others, earlier)
        if not history.is_whole:
            what = f"earlier calls past the first {len(earlier)} kinds are left out"
            call.gaps.append(gap(what, "give the function fewer shapes and numbers"))
        self.calls[identity] = call
        return call, True

    def run(self, program: Program, history: History, lookup: Lookup, *arguments: Any) -> Any:
        if os.getpid() != self.process:  # a fork, such as a data loader's, has no line to unfuse
            self.has_run_in_fork[0] = 1
            return program.module(*arguments)
        values = dict(zip((slot.key for slot in program.slots), arguments, strict=True))
        with self.lock:
            history.count += 1
            title = f"call {history.count} of {program.label}"
            try:
                declared = program.declare(self.link, values)
                taken = self.snapshot(program, history, declared, values)
            except Exception as error:
                declared, taken = {}, None
                self.note_failure(f"{program.label} is left out", error)
            before = versions(values)
            try:
                results = program.module(*arguments)
            except Exception as error:
                self.note_failure(f"{title} is left out, since it fails in eager mode too", error)
                raise
            history.note(self.link, PastCall(declared, lookup), results)
            if taken is None:
                return results
            call, is_new = taken
            if is_new:
                changed = {key for key, now in versions(values).items() if now != before.get(key)}
                written = {key for key in changed if values[key].grad_fn}
                settle_gradients(call, values, written, results)
                self.save(call, f"{title} is left out")
            return tap_gradients(call, values, results, self.gaps)

    def note_failure(self, what: str, error: Exception) -> None:
        self.gaps.append(gap(f"{what}: {error if isinstance(error, Refused) else brief(error)}"))

    def save(self, call: Call, otherwise: str) -> None:
        place = self.saved_count if call.place is None else call.place
        try:
            convert(self.link, self.table, call, place)
        except Exception as error:
            self.note_failure(otherwise, error)
            return
        self.saved_count += call.place is None
        call.place = place

    def save_gradients(self) -> None:
        with self.lock:
            for call in self.calls.values():
                if call.seeds and call.place is not None:
                    self.save(call, f"the gradients of {call.program.label} are left out")
