"""Gives eager code the random numbers that compiled code drew."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._inductor import inductor_prims
from torch.fx.experimental.proxy_tensor import make_fx

from ..importer.tracer import DispatchMode
from .thread_state import state

GENERATORS = (inductor_prims.random, inductor_prims.randint)
Draw = Callable[[], Tensor]


class Unmatched(Exception):
    """Eager draws in a way that cannot be paired with Inductor's."""


@functools.cache
def generator(
    op: Any, arguments: tuple[Any, ...], options: tuple[Any, ...], device: torch.device
) -> Any:
    """Outside generated code these ops ignore their seed, so one is compiled by itself."""

    def draw(seeds: Tensor) -> Any:
        seed = inductor_prims.lookup_seed(seeds, 0)
        return op(*(seed if each is Tensor else each for each in arguments), **dict(options))

    example = torch.zeros(1, dtype=torch.int64, device=device)
    # In a thread, since this one is in the midst of compiled code, with its dispatch keys.
    with ThreadPoolExecutor(initializer=setattr, initargs=(state, "is_judging", True)) as pool:
        return pool.submit(
            lambda: torch._inductor.compile(make_fx(draw)(example), [example])
        ).result()


def inductor_draw(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Draw:
    """Holds only the seed, since a model's masks are as large as its activations."""
    [seed] = [each.reshape(1).clone() for each in args if isinstance(each, Tensor)]
    key = tuple(
        Tensor if isinstance(x, Tensor) else tuple(x) if isinstance(x, list) else x for x in args
    )
    return lambda: generator(op, key, tuple(kwargs.items()), seed.device)(seed)


def in_place_of(name: str, drawn: Tensor, args: Sequence[Any]) -> Any:
    """What Inductor's decomposition of a random op makes of its numbers."""
    if name == "native_dropout":
        mask = drawn.view(args[0].shape) > args[1]
        return args[0] * mask * (1 / (1 - args[1])), mask
    if name == "bernoulli_" and len(args) == 2 and isinstance(args[1], float):  # within dropout
        return args[0].copy_(drawn.view(args[0].shape) > 1 - args[1])
    raise Unmatched(name)


@dataclass
class Randomness:
    """What a call started from, and what its generated code drew."""

    states: list[Tensor]
    draws: list[Draw]
    # Where the draws were not seen, eager has the same numbers only if it ends here too.
    end: "Randomness | None" = None

    @staticmethod
    def devices() -> range:
        return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)

    @staticmethod
    def now() -> "Randomness":
        return Randomness(
            [torch.get_rng_state(), *map(torch.cuda.get_rng_state, Randomness.devices())], []
        )

    def restore(self) -> None:
        torch.set_rng_state(self.states[0])
        for device, each in enumerate(self.states[1:]):
            torch.cuda.set_rng_state(each, device)

    def has_moved(self) -> bool:
        return not all(map(torch.equal, self.states, Randomness.now().states))

    def replaying(self) -> DispatchMode:
        """Pairs the draws in the order of the program."""
        waiting = iter(self.draws)

        def handle(op: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = op.overloadpacket.__name__
            if torch.Tag.nondeterministic_seeded not in op.tags or "attention" in name:
                return op(*args, **kwargs)
            drawn = next(waiting, Tensor)()
            try:
                if name.removesuffix("_like") in ("rand", "randn", "randint"):
                    own = op(*args, **kwargs)
                    return own.copy_(drawn.view(own.shape))
                return in_place_of(name, drawn, args)
            except RuntimeError as error:  # it has another size
                raise Unmatched(name) from error

        return DispatchMode(handle)
