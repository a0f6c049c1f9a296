"""The eager side of a campaign on JAX: the calls that eager would make, without its Python.

Each call is still compiled and run alone. One that only moves elements is left to NumPy, which
spares its compile.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import dispatch, pjit
from jax._src.interpreters import partial_eval
from jax.extend.core import ClosedJaxpr, Literal

Kernel = Callable[..., Any]


def broadcast(
    x: Any, *, shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any
) -> Any:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(dim, 1) for dim in range(len(shape))]), shape)


def reshape(x: Any, *, new_sizes: Sequence[int], dimensions: Any, **_: Any) -> Any:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def take_slice(x: Any, *, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return x[(*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)]


CALLS = ("jit", "pjit")
MOVES: dict[str, Kernel] = {
    "broadcast_in_dim": broadcast,
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "convert_element_type": lambda x, **_: x,
    "reshape": reshape,
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "slice": take_slice,
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "stop_gradient": lambda x: x,
    "transpose": lambda x, permutation: x.transpose(permutation),
}


@functools.cache
def keep_calls_whole() -> None:
    """Eager runs a function of jax.numpy as one call, which a trace would take apart."""
    ((primitive, stage),) = (
        each
        for each in partial_eval.custom_staging_rules.items()
        if each[1] is pjit.pjit_staging_rule
    )
    partial_eval.custom_staging_rules[primitive] = lambda *args, **params: stage(
        *args, **params | {"inline": False}
    )


def only_moves(equation: Any) -> bool:
    if equation.primitive.name == "convert_element_type":  # which may only make a type strong
        return bool(equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype)
    if equation.primitive.name in CALLS:
        return all(map(only_moves, equation.params["jaxpr"].eqns))
    return equation.primitive.name in MOVES


def kernel_for(equation: Any) -> Kernel:
    params = equation.params
    if only_moves(equation):
        if equation.primitive.name in CALLS:
            return Replay(params["jaxpr"])
        move = MOVES[equation.primitive.name]
        return lambda *values: move(*map(np.asarray, values), **params)
    if "call_jaxpr" in params:  # a function with a derivative of its own
        return Replay(params["call_jaxpr"])
    compiled: Kernel = dispatch.xla_primitive_callable(equation.primitive, **params)
    return compiled


class Replay:
    """Keeps each value in a numbered slot."""

    def __init__(self, closed: ClosedJaxpr) -> None:
        program = closed.jaxpr
        self.start: list[Any] = [None] * len(program.invars) + list(closed.consts)
        self.slots = {name: i for i, name in enumerate([*program.invars, *program.constvars])}
        self.calls = [
            (
                kernel_for(each),
                list(map(self.slot_of, each.invars)),
                list(map(self.slot_of, each.outvars)),
                each.primitive.multiple_results,
            )
            for each in program.eqns
        ]
        self.outputs = list(map(self.slot_of, program.outvars))

    def slot_of(self, atom: Any) -> int:
        if isinstance(atom, Literal):
            self.start.append(np.asarray(atom.val, atom.aval.dtype))
            return len(self.start) - 1
        if atom not in self.slots:
            self.slots[atom] = len(self.start)
            self.start.append(None)
        return self.slots[atom]

    def __call__(self, *inputs: Any) -> list[Any]:
        values = [*inputs, *self.start[len(inputs) :]]
        for kernel, operands, results, gives_list in self.calls:
            given = kernel(*[values[slot] for slot in operands])
            for slot, value in zip(results, given if gives_list else [given], strict=True):
                values[slot] = value
        return [values[slot] for slot in self.outputs]


def record(function: Kernel, inputs: list[Any]) -> Kernel:
    keep_calls_whole()
    return Replay(jax.make_jaxpr(function)(*inputs))
