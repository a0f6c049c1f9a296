"""Answers a `seed` request: traces a program into a draft, as `import` does."""

import contextlib
import functools
import random
from typing import Any, NoReturn

import torch

from ..importer.draft import Draft, Link, Node, Refused
from ..importer.inputs import tensors_in
from ..importer.rows import Table
from ..importer.tracer import DispatchMode, FunctionMode, Tracer
from ..protocol import Json, Stream
from ..pytorch import aten
from . import entries
from .entries import Program
from .expressions import Unfit

TRIES = 12
MOST_OPS = 48
# Of the seeds: those with one number changed, and those in which a value has a second user.
OTHER_NUMBER_SHARE, SECOND_USER_SHARE = 0.15, 0.15
# A graph states the shape of each result, and its inputs decide every value.
UNFIT_TAGS = {
    torch.Tag.dynamic_output_shape,
    torch.Tag.data_dependent_output,
    torch.Tag.nondeterministic_seeded,
}
# Ops that leave elements open: they are never written, or written twice through drawn strides.
OPEN_RESULTS = ("empty", "resize", "as_strided_scatter")


class OtherNumber(FunctionMode):
    """Changes one number among the arguments of one call."""

    def __init__(self, rng: random.Random, place: int) -> None:
        super().__init__(self.call)
        self.rng, self.left = rng, place

    def vary(self, value: Any) -> Any:
        if type(value) not in (int, float):
            return value
        self.left -= 1
        return self.rng.choice((value + 1, value - 1, -value)) if self.left == -1 else value

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(*map(self.vary, args), **{k: self.vary(v) for k, v in kwargs.items()})


def inputs_of(program: Program) -> list[torch.Tensor]:
    """Runs it, and gives its inputs."""
    inputs: dict[int, torch.Tensor] = {}
    made: dict[int, torch.Tensor] = {}

    def check(op: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_gather = op is torch.ops.aten.index.Tensor
        is_gather = is_gather and all(x.dtype != torch.bool for x in tensors_in(args[1]))
        if UNFIT_TAGS.intersection(op.tags) and not is_gather:
            raise Unfit
        return op(*args, **kwargs)

    def note(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        inputs.update({id(x): x for x in tensors_in(args, kwargs) if id(x) not in made})
        with DispatchMode(check):
            result = function(*args, **kwargs)
        made.update({id(x): x for x in tensors_in(result)})
        return result

    with FunctionMode(note):
        program.run()
    return list(inputs.values())


class SeedLink(Link):
    def fail(self, error: str) -> NoReturn:
        """A seed past a limit is only drawn again."""
        raise Unfit(error)


class Seed:
    def __init__(self, link: Link, table: Table, program: Program, rng: random.Random) -> None:
        self.program, self.rng = program, rng
        self.draft = Draft(link, program.settings)
        self.tracer = Tracer(self.draft, table, "cpu", None)
        self.variables: list[torch.Tensor] = []

    def add_input(self, tensor: torch.Tensor, fixes_indices: bool) -> None:
        dtype, shape = self.draft.link.dtype_name(tensor.dtype), list(tensor.shape)
        if tensor.is_floating_point() and any(tensor is x for x in self.program.weights):
            node = self.draft.add("w", f"parameter({shape}, {self.rng.randrange(100)}, {dtype})")
        elif fixes_indices and tensor.dtype == torch.int64:
            flat = self.draft.add("indices", f"tensor({tensor.flatten().tolist()}, dtype=i64)")
            node = self.draft.add("i", f"view({flat.name}, {shape})") if len(shape) != 1 else flat
        else:
            node = self.tracer.nodes.take("x", tensor)
            self.variables += [tensor] * tensor.is_floating_point()
        self.tracer.nodes.bind(tensor, node)

    def trace(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is self.program.whole_op:
            return self.tracer.as_itself(function, args, kwargs)
        return self.tracer.trace(function, *args, **kwargs)

    def gradients(self, output: torch.Tensor) -> list[Node]:
        """Those that eager has."""
        root, found = self.tracer.nodes.node(output), []
        seed = self.tracer.nodes.take("seed", torch.randn(output.shape).to(output.dtype))
        for variable in self.variables:
            name = self.tracer.nodes.node(variable).name
            with contextlib.suppress(Refused, RuntimeError):
                variable.requires_grad_()
                tensors_in(self.program.run())[0].sum().backward(inputs=[variable])
                if variable.grad is not None:
                    found.append(
                        self.draft.add(f"d{name}", f"grad({root.name}, {name}, {seed.name})")
                    )
        return found

    def finish(self, results: list[torch.Tensor]) -> None:
        tracer, calls = self.tracer, [node for node in self.draft.nodes if not node.is_input]
        outputs = [tracer.nodes.node(each) for each in results[:4]]
        if self.rng.random() < SECOND_USER_SHARE:
            outputs += {self.rng.choice(calls)} - set(outputs)
        is_open = any(part in op for op in tracer.aten_ops.values() for part in OPEN_RESULTS)
        if tracer.omissions or tracer.nodes.reasons or is_open or len(calls) > MOST_OPS:
            raise Unfit
        for op in tracer.aten_ops.values():
            aten.check_op(op)  # a pattern may name an overload that only TorchScript has
        if self.program.is_training and results[0].is_floating_point():
            outputs += self.gradients(results[0])
        self.draft.finish(outputs, [], "")


def draft_program(link: Link, table: Table, program: Program, rng: random.Random) -> None:
    # A single op's numbers are drawn anew each time, and each within its range.
    place = rng.randrange(6) if program.is_pattern and rng.random() < OTHER_NUMBER_SHARE else -1
    inputs = inputs_of(program)
    # The other input sets keep to the indices that a row takes. Those of an ATen op are not known.
    for fixes_indices in (False, True):
        seed = Seed(link, table, program, rng)
        for tensor in inputs:
            seed.add_input(tensor, fixes_indices)
        with FunctionMode(seed.trace), OtherNumber(rng, place):
            results = tensors_in(program.run())
        if not seed.tracer.aten_ops or not any(x.dtype == torch.int64 for x in inputs):
            break
    seed.finish(results)


@functools.cache
def link_to(stream: Stream) -> tuple[Link, Table]:
    link = SeedLink(stream, Link(stream, {}).ask("table").header)
    return link, Table(link.table["rows"])


def answer(stream: Stream, request: Json) -> Json:
    rng = random.Random(request["random"])
    torch.manual_seed(request["random"])
    for _ in range(TRIES):
        # Most draws do not fit together, and eager has every kind of exception to say so.
        with contextlib.suppress(Exception):
            draft_program(*link_to(stream), entries.makers()[request["name"]](rng), rng)
            return {"drafted": True}
    return {}
