"""Makes torch.compile take less time to write the same code."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import sympy
import torch._functorch.config
from torch.utils._sympy import functions

from ..private import replacing

T = TypeVar("T")

INDEX_FUNCTIONS = (
    functions.FloorDiv,
    functions.ModularIndexing,
    functions.Min,
    functions.Max,
    sympy.Min,
    sympy.Max,
    sympy.Abs,
)
STACK_WORDS = 1 << 17
EARLY_BACKWARD = "force_non_lazy_backward_lowering"


def is_plain_index(expression: Any) -> bool:
    """Whether it is a sum of whole multiples of symbols, or of index functions of such sums."""
    for term in sympy.Add.make_args(expression):
        factor, rest = term.as_coeff_Mul()
        if not factor.is_Integer:
            return False
        if isinstance(rest, INDEX_FUNCTIONS):
            if not all(map(is_plain_index, rest.args)):
                return False
        elif not (rest.is_Symbol or rest is sympy.S.One):
            return False
    return True


def simplify(in_full: Any, expression: Any, *args: Any, **options: Any) -> Any:
    """Inductor spends a quarter of its time on simplifying indices that come back unchanged."""
    if isinstance(expression, sympy.Expr) and is_plain_index(expression):
        return expression
    return in_full(expression, *args, **options)


def with_deep_stack(work: Callable[[], T]) -> T:
    """Python maps and unmaps a block whenever a call crosses the end of its stack's last one.

    A frame this large starts a block with as much room again, which no compile outgrows.
    """
    return work()


with_deep_stack.__code__ = with_deep_stack.__code__.replace(co_stacksize=STACK_WORDS)


def only_once(initialise: Callable[..., None]) -> Callable[..., None]:
    once = functools.cache(initialise)
    return lambda *args, **kwargs: once(*args, **kwargs)


@contextlib.contextmanager
def taken(in_pack: bool) -> Iterator[None]:
    # This puts the kernels of both passes in one file. Older releases lack it.
    early_backward = in_pack and hasattr(torch._functorch.config, EARLY_BACKWARD)
    with (
        # Inductor sets this singleton up again for every op, which takes a sixth of its time.
        replacing(
            "torch._inductor.dtype_propagation.DtypePropagationOpsHandler.__init__", only_once
        ),
        replacing("sympy.simplify", lambda in_full: functools.partial(simplify, in_full)),
        # Dynamo times its guards for a log, and flushes the processor's caches to do so.
        replacing("torch._dynamo.guards.profile_guard_manager", lambda _: lambda *_, **__: 0),
        torch._functorch.config.patch({EARLY_BACKWARD: True} if early_backward else {}),
    ):
        yield
